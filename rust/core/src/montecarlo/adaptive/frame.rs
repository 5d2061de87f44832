//! The map from latent coordinates `t`, which are nearly independent, to a free form:
//!
//! ```text
//! y = bends(centre + scales × H₁ ⋯ Hᵣ (widths × t))
//! ```
//!
//! Reflection `Hₖ` turns axis `k` onto a principal axis of the correlations. Only the axes that
//! stand out from noise get one, so a point costs `r d` steps, a separable target keeps its own
//! axes, and the directions that matter get the first and most even coordinates of a Sobol point.

use ndarray::{Array2, ArrayRef2};

use super::columns::{column, column_mut, take_exps, update, update_with};
use super::sample::total;
use crate::Result;
use crate::linalg::Eigen;
use crate::linalg::vector::{add_scaled, add_to, dot, sum_by};
use crate::memory::{collect, copied, copied_array, filled, push, zeros};
use crate::transport::Bend;
use crate::transport::covariance::second_moments;

/// No scale is a smaller share of the one it is measured against, lest rounding decide the density.
const THINNEST: f64 = 1e-11;

#[derive(Clone)]
pub struct Frame {
    bends: Vec<Bend>,
    centre: Vec<f64>,
    scales: Vec<f64>,
    /// `h` of each `H = I − h hᵀ`.
    reflections: Vec<Vec<f64>>,
    widths: Vec<f64>,
}

impl Frame {
    pub fn aligned(centre: &[f64], scales: &[f64]) -> Result<Self> {
        Ok(Self {
            bends: Vec::new(),
            centre: copied(centre)?,
            scales: copied(scales)?,
            reflections: Vec::new(),
            widths: filled(1.0, centre.len())?,
        })
    }

    pub fn dimension(&self) -> usize {
        self.centre.len()
    }

    /// Those of the bends and reflections.
    pub fn parameters(&self) -> f64 {
        let (d, r) = (self.dimension(), self.reflections.len());
        (3 * self.bends.len() + r * d - r * (r + 1) / 2) as f64
    }

    /// Turns latent points into free forms.
    pub fn apply(&self, points: &mut ArrayRef2<f64>) -> Result<()> {
        let mut scratch = zeros(points.ncols())?;
        if !self.reflections.is_empty() {
            for (axis, width) in self.widths.iter().enumerate() {
                update(column_mut(points, axis), |t| t * width);
            }
        }
        self.reflections.iter().rev().for_each(|normal| reflect(points, normal, &mut scratch));
        for (axis, (centre, scale)) in self.centre.iter().zip(&self.scales).enumerate() {
            update(column_mut(points, axis), |t| centre + scale * t);
        }
        for bend in &self.bends {
            update_with(&mut scratch, column(points, bend.parent), |_, y| bend.given(y).1);
            take_exps(&mut scratch);
            update_with(&mut scratch, column(points, bend.child), |scale, y| scale * y);
            update_with(&mut scratch, column(points, bend.parent), |sum, y| sum + bend.given(y).0);
            column_mut(points, bend.child).copy_from_slice(&scratch);
        }
        Ok(())
    }

    /// Turns free forms into latent points. Returns each one's `ln |dt/dy|`.
    pub fn undo(&self, points: &mut ArrayRef2<f64>) -> Result<Vec<f64>> {
        let mut log_slopes = straighten(&self.bends, points)?;
        for (axis, (centre, scale)) in self.centre.iter().zip(&self.scales).enumerate() {
            standardise(column_mut(points, axis), *centre, *scale);
        }
        if !self.reflections.is_empty() {
            let mut scratch = zeros(points.ncols())?;
            self.reflections.iter().for_each(|normal| reflect(points, normal, &mut scratch));
            for (axis, width) in self.widths.iter().enumerate() {
                standardise(column_mut(points, axis), 0.0, *width);
            }
        }
        let log_volume = log_product(&self.scales) + log_product(&self.widths);
        update(&mut log_slopes, |log| log - log_volume);
        Ok(log_slopes)
    }
}

/// A frame, and the sample that it was fitted to as [`Frame::undo`] leaves it.
pub struct Framed {
    pub frame: Frame,
    pub latents: Array2<f64>,
    pub log_slopes: Vec<f64>,
    /// The sample's weights without its outliers, so that the moments of a heavy tail settle.
    trimmed: Vec<f64>,
}

impl Framed {
    /// Without reflections.
    pub fn aligned(points: &ArrayRef2<f64>, weights: &[f64], bends: Vec<Bend>) -> Result<Self> {
        const MOST_TRIMS: usize = 4;
        let d = points.nrows();
        let mut frame = Frame { bends, ..Frame::aligned(&zeros(d)?, &filled(1.0, d)?)? };
        let mut latents = copied_array(points.view())?;
        let mut log_slopes = straighten(&frame.bends, &mut latents)?;
        let (mut trimmed, farthest) = (copied(weights)?, 25.0 + 3.0 * d as f64);
        for trims in 0.. {
            let scale = total(&trimmed).recip();
            update(&mut trimmed, |weight| weight * scale);
            for axis in 0..d {
                let (values, scale) = (column_mut(&mut latents, axis), frame.scales[axis]);
                let mean = dot(values, &trimmed);
                frame.centre[axis] += scale * mean;
                let least = THINNEST * frame.centre[axis].abs().max(1e-100) / scale;
                let spread = spread_about(values, mean, &trimmed).max(least);
                frame.scales[axis] *= spread;
                standardise(values, mean, spread);
            }
            let radii = squared_radii(&latents)?;
            let far = sum_by([&radii, &trimmed], |[r, w]| if r > farthest { r * w } else { 0.0 });
            if trims == MOST_TRIMS || far < 0.1 {
                break;
            }
            update_with(&mut trimmed, &radii, |w, r| if r > farthest { 0.0 } else { w });
        }
        let log_volume = log_product(&frame.scales);
        update(&mut log_slopes, |log| log - log_volume);
        Ok(Self { frame, latents, log_slopes, trimmed })
    }

    /// An aligned frame turned onto its principal axes, if `effective` points show any.
    pub fn turned(&self, effective: f64) -> Result<Option<Self>> {
        let (mut latents, mut scratch) =
            (copied_array(self.latents.view())?, copied(&self.trimmed)?);
        update(&mut scratch, f64::sqrt);
        for axis in 0..latents.nrows() {
            update_with(column_mut(&mut latents, axis), &scratch, |t, root| t * root);
        }
        let Some(eigen) = Eigen::new(second_moments(latents.t(), 1.0)?.view())? else {
            return Ok(None);
        };
        let mut frame = self.frame.clone();
        for index in outstanding(eigen.values.as_slice().expect("contiguous"), effective) {
            let direction = collect(eigen.vectors.column(index).iter().copied())?;
            let normal = next_reflection(&frame.reflections, direction);
            push(&mut frame.reflections, normal)?;
        }
        if frame.reflections.is_empty() {
            return Ok(None);
        }
        latents.assign(&self.latents);
        frame.reflections.iter().for_each(|normal| reflect(&mut latents, normal, &mut scratch));
        for (axis, width) in frame.widths.iter_mut().enumerate() {
            let values = column_mut(&mut latents, axis);
            *width = spread_about(values, 0.0, &self.trimmed).max(THINNEST);
            standardise(values, 0.0, *width);
        }
        let (mut log_slopes, log_volume) = (copied(&self.log_slopes)?, log_product(&frame.widths));
        update(&mut log_slopes, |log| log - log_volume);
        Ok(Some(Self { frame, latents, log_slopes, trimmed: Vec::new() }))
    }
}

/// The indices of the ascending eigenvalues that lie outside the band over which noise spreads
/// equal ones (Marchenko and Pastur), the farthest first.
fn outstanding(values: &[f64], effective: f64) -> Vec<usize> {
    let (mut low, mut high, mut indices) = (0, values.len() - 1, Vec::new());
    while low < high && effective > values.len() as f64 + 2.0 {
        let count = (high - low + 1) as f64;
        let mean = values[low..=high].iter().sum::<f64>() / count;
        let [below, above] = [low, high].map(|i| ((values[i] / mean).max(0.0).sqrt() - 1.0).abs());
        if below.max(above) < (count.sqrt() + 1.0) / effective.sqrt() {
            break;
        }
        indices.push(if above > below { high } else { low });
        (low, high) = if above > below { (low, high - 1) } else { (low + 1, high) };
    }
    indices
}

/// The step of Householder's QR that takes a unit `direction` to the next axis.
fn next_reflection(earlier: &[Vec<f64>], mut direction: Vec<f64>) -> Vec<f64> {
    for normal in earlier {
        let projection = dot(normal, &direction);
        add_scaled(&mut direction, -projection, normal);
    }
    let axis = earlier.len();
    direction[..axis].fill(0.0);
    direction[axis] += 1f64.copysign(direction[axis]);
    let scale = (2.0 / dot(&direction, &direction)).sqrt();
    update(&mut direction, |entry| entry * scale);
    direction
}

fn reflect(points: &mut ArrayRef2<f64>, normal: &[f64], projections: &mut [f64]) {
    let entries = || normal.iter().enumerate().filter(|(_, entry)| **entry != 0.0);
    projections.fill(0.0);
    entries().for_each(|(axis, entry)| add_scaled(projections, *entry, column(points, axis)));
    entries().for_each(|(axis, entry)| add_scaled(column_mut(points, axis), -entry, projections));
}

/// Undoes `bends`. Returns the logarithm of each point's slope.
fn straighten(bends: &[Bend], points: &mut ArrayRef2<f64>) -> Result<Vec<f64>> {
    let mut log_slopes = zeros(points.ncols())?;
    for bend in bends.iter().rev() {
        let mut offsets = copied(column(points, bend.parent))?;
        let mut slopes = copied(&offsets)?;
        update(&mut slopes, |parent| -bend.given(parent).1);
        add_to(&mut log_slopes, &slopes);
        take_exps(&mut slopes);
        update_with(&mut offsets, column(points, bend.child), |parent, y| y - bend.given(parent).0);
        update_with(&mut offsets, &slopes, |offset, slope| offset * slope);
        column_mut(points, bend.child).copy_from_slice(&offsets);
    }
    Ok(log_slopes)
}

pub fn squared_radii(points: &ArrayRef2<f64>) -> Result<Vec<f64>> {
    let mut radii = zeros(points.ncols())?;
    for axis in 0..points.nrows() {
        update_with(&mut radii, column(points, axis), |sum, t| sum + t * t);
    }
    Ok(radii)
}

fn standardise(values: &mut [f64], centre: f64, scale: f64) {
    let inverse = scale.recip();
    update(values, |value| (value - centre) * inverse);
}

fn spread_about(values: &[f64], centre: f64, weights: &[f64]) -> f64 {
    sum_by([values, weights], |[value, weight]| weight * (value - centre) * (value - centre)).sqrt()
}

fn log_product(values: &[f64]) -> f64 {
    values.iter().map(|&value| libm::log(value)).sum()
}
