//! Laplace's approximation, from values alone: where a density's mass lies, and its shape there.
//!
//! This is Newton's method on finite differences about one standard deviation wide. It carries a
//! frame of axes, which each iteration rescales and turns until the density looks like a standard
//! normal along them. So units, offsets and correlation cost it only a few iterations, where a walk
//! would need thousands of steps. The result is only a first guess for warm-up to improve on.

use std::f64::consts::TAU;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, Zip, s};

use super::chain::Site;
use crate::Result;
use crate::linalg::{Cholesky, matrix_product};
use crate::memory::{collect, copied_array, zeros_array};

/// Past this, the dense matrices of this method and of an adaptive walk are a hopeless cost.
pub const MOST_DIMENSIONS: usize = 500;

const MOST_ITERATIONS: usize = 60;
const MOST_RESCALINGS: usize = 60;

/// The second difference that an axis should have, and the range that will do.
const CURVATURE: f64 = 0.64;
const LEAST_CURVATURE: f64 = 0.15;
const MOST_CURVATURE: f64 = 2.5;

/// The log-density at each row, or anything but a finite number where there is no mass.
pub type Probe<'a> = &'a dyn Fn(&[f64]) -> Result<Vec<f64>>;

pub struct Laplace {
    pub centre: Vec<f64>,
    /// One axis per row, each a standard deviation long: `AᵀA` is the covariance.
    pub axes: Array2<f64>,
    /// The approximation at each iteration, from the start on.
    pub path: Vec<Stage>,
}

pub struct Stage {
    pub site: Site,
    pub log_mass: f64,
}

/// The density at both ends of an axis, less that at the centre.
#[derive(Clone, Copy, Default)]
struct Section {
    ahead: f64,
    behind: f64,
}

impl Section {
    /// Whether an end has left the support.
    fn is_walled(self) -> bool {
        !(self.ahead + self.behind).is_finite()
    }

    fn slope(self) -> f64 {
        if self.is_walled() { 0.0 } else { (self.ahead - self.behind) / 2.0 }
    }

    /// The size of the second difference. Beside a wall, that of the change on the open side.
    fn bend(self) -> f64 {
        if self.is_walled() { self.ahead.max(self.behind) } else { self.ahead + self.behind }.abs()
    }

    fn curvature(self) -> f64 {
        if self.is_walled() { CURVATURE } else { self.bend().max(LEAST_CURVATURE) }
    }
}

struct Newton<'a> {
    probe: Probe<'a>,
    centre: Array1<f64>,
    height: f64,
    axes: Array2<f64>,
    /// `ln |det axes|`
    log_volume: f64,
}

/// Climbs from `start`.
///
/// Of the points on the way it returns the one with most mass (height times volume), not the
/// highest, which in a funnel is at the bottom of the neck.
pub fn approximate(probe: Probe, start: &Site) -> Result<Laplace> {
    let (d, centre) = (start.free.len(), Array1::from(start.free.clone()));
    let mut axes = zeros_array((d, d))?;
    for (i, x) in centre.iter().map(|x| x.abs()).enumerate() {
        axes[(i, i)] = if (1e-12..1.0).contains(&x) { 0.1 * x } else { (1e-8 * x).max(0.1) };
    }
    let log_volume = axes.diag().ln().sum();
    let mut newton = Newton { probe, centre, height: start.log_target, axes, log_volume };
    let mut path = Vec::new();
    let (mut best, mut best_mass, mut stalls) = (None, f64::NEG_INFINITY, 0);
    for iteration in 0..MOST_ITERATIONS {
        let (sections, kept_lengths) = newton.calibrate()?;
        let lengths: Array1<f64> = sections.iter().map(|s| s.curvature().sqrt().recip()).collect();
        let widths: f64 = lengths.iter().map(|length| (length * TAU.sqrt()).ln()).sum();
        let mass = newton.height + newton.log_volume + widths;
        let site = Site { free: newton.centre.to_vec(), log_target: newton.height };
        path.push(Stage { site, log_mass: mass });
        let rise: f64 = sections.iter().map(|s| s.slope().powi(2) / s.curvature()).sum();
        let is_summit = iteration > 0 && kept_lengths && rise < 0.1 * (d as f64).sqrt();
        if best.is_none() || mass > best_mass - 0.5 {
            let axes = copied_array(newton.axes.view())? * lengths.insert_axis(Axis(1));
            best = Some((newton.centre.to_vec(), axes));
        }
        stalls = if mass > best_mass + 0.3 { 0 } else { stalls + 1 };
        best_mass = best_mass.max(mass);
        let is_lost = mass < best_mass - 10.0 - 1e-3 * best_mass.abs();
        if is_summit || is_lost || stalls == 3 || !newton.newton_step(&sections)? {
            break;
        }
    }
    let (centre, axes) = best.expect("the first iteration is kept");
    Ok(Laplace { centre, axes, path })
}

impl Newton<'_> {
    /// Far out, the log-density is so large that a change of 1 is lost in its rounding.
    fn unit(&self) -> f64 {
        (1e-10 * self.height.abs()).max(1.0)
    }

    /// The log-density on each side of the centre at each of `offsets`, in units.
    fn sections(&self, offsets: ArrayView2<f64>) -> Result<Vec<Section>> {
        let mut points = zeros_array((offsets.nrows(), 2, offsets.ncols()))?;
        for (side, sign) in [1.0, -1.0].into_iter().enumerate() {
            let ends = Zip::from(points.slice_mut(s![.., side, ..])).and_broadcast(&self.centre);
            ends.and(offsets).for_each(|end, x, step| *end = x + sign * step);
        }
        let change = |value: f64| match value.is_finite() {
            true => (value - self.height) / self.unit(),
            false => f64::NEG_INFINITY,
        };
        let section = |ends: &[f64]| Section { ahead: change(ends[0]), behind: change(ends[1]) };
        collect((self.probe)(points.as_slice().expect("C order"))?.chunks(2).map(section))
    }

    /// Rescales each axis until its curvature is in range, and says if all already were close. An
    /// axis grows by small factors, so as never to probe far beyond the mass.
    fn calibrate(&mut self) -> Result<(Vec<Section>, bool)> {
        let d = self.centre.len();
        let mut sections = vec![Section::default(); d];
        // The lengths known to be too short and too long, as multiples of the present one.
        let mut brackets = vec![(0.0, f64::INFINITY); d];
        let (mut pending, mut kept_lengths): (Vec<usize>, _) = ((0..d).collect(), true);
        for round in 0..MOST_RESCALINGS {
            let mut offsets = zeros_array((pending.len(), d))?;
            for (mut offset, &i) in offsets.outer_iter_mut().zip(&pending) {
                offset.assign(&self.axes.row(i));
            }
            let measured = self.sections(offsets.view())?;
            for (i, section) in std::mem::take(&mut pending).into_iter().zip(measured) {
                sections[i] = section;
                let (bend, (short, long)) = (section.bend(), &mut brackets[i]);
                kept_lengths &= (0.6..1.6).contains(&(bend / CURVATURE));
                let is_steep = section.slope().abs() > 30.0;
                if bend > MOST_CURVATURE {
                    *long = 1.0;
                } else if bend < LEAST_CURVATURE && !is_steep {
                    *short = 1.0;
                } else {
                    continue;
                }
                if *long < 1.5 * *short || round + 1 == MOST_RESCALINGS {
                    continue;
                }
                let guess = (CURVATURE / bend).sqrt().clamp(1.0 / 30.0, 4.0);
                let is_bracketed = *short > 0.0 && long.is_finite();
                let factor = if is_bracketed { f64::sqrt(*short * *long) } else { guess };
                brackets[i] = (*short / factor, *long / factor);
                self.axes.row_mut(i).mapv_inplace(|entry| entry * factor);
                self.log_volume += factor.ln();
                pending.push(i);
            }
            if pending.is_empty() {
                break;
            }
        }
        Ok((sections, kept_lengths))
    }

    /// The lower triangle of minus the Hessian along the axes. A walled axis is left uncoupled.
    fn curvatures(&self, sections: &[Section]) -> Result<Array2<f64>> {
        let d = sections.len();
        let mut matrix = zeros_array((d, d))?;
        (0..d).for_each(|i| matrix[(i, i)] = sections[i].curvature());
        let pairs = (0..d).flat_map(|i| (0..i).map(move |j| (i, j)));
        let is_open =
            |&(i, j): &(usize, usize)| !sections[i].is_walled() && !sections[j].is_walled();
        let second = |section: Section| -(section.ahead + section.behind);
        for pairs in collect(pairs.filter(is_open))?.chunks(512) {
            let mut diagonals = zeros_array((pairs.len(), d))?;
            for (mut diagonal, &(i, j)) in diagonals.outer_iter_mut().zip(pairs) {
                diagonal.assign(&self.axes.row(i));
                diagonal += &self.axes.row(j);
            }
            let measured = self.sections(diagonals.view())?;
            for (&(i, j), both) in pairs.iter().zip(measured).filter(|(_, s)| !s.is_walled()) {
                let cross = (second(both) - second(sections[i]) - second(sections[j])) / 2.0;
                let most = (sections[i].curvature() * sections[j].curvature()).sqrt();
                matrix[(i, j)] = cross.clamp(-most, most);
            }
        }
        Ok(matrix)
    }

    /// Turns the axes to the Hessian's and moves uphill. False if the Hessian is of no use.
    fn newton_step(&mut self, sections: &[Section]) -> Result<bool> {
        let Some(factor) = damped_cholesky(self.curvatures(sections)?.view())? else {
            return Ok(false);
        };
        let mut multiples: Array1<f64> = sections.iter().map(|section| section.slope()).collect();
        factor.solve(multiples.view_mut());
        let step = matrix_product(multiples.view().insert_axis(Axis(0)), self.axes.view())?;
        self.search_line(step.row(0), multiples.dot(&multiples).sqrt())?;

        // With H = L Lᵀ, the new axes are the rows of L⁻¹ A, at the curvature that they should have.
        let mut columns = copied_array(self.axes.t())? * CURVATURE.sqrt();
        factor.solve_lower(columns.view_mut());
        self.axes.assign(&columns.t());
        let d = sections.len() as f64;
        self.log_volume += (d * CURVATURE.ln() - factor.log_determinant()) / 2.0;
        Ok(true)
    }

    /// Moves along `step`, which is `length` axes long: outwards from near the centre, by way of the
    /// whole step, for as long as the density rises.
    fn search_line(&mut self, step: ArrayView1<f64>, length: f64) -> Result<()> {
        if !length.is_normal() {
            return Ok(());
        }
        let origin = self.centre.clone();
        let mut multiple = 0.25f64.powf((length / 2.0).log(4.0).ceil().max(0.0));
        while multiple <= 4.0 {
            let mut point = origin.clone();
            point.scaled_add(multiple, &step);
            let height = (self.probe)(point.as_slice().expect("contiguous"))?[0];
            if !(height.is_finite() && height > self.height) {
                break;
            }
            (self.centre, self.height) = (point, height);
            multiple *= if multiple < 1.0 { 4.0 } else { 2.0 };
        }
        Ok(())
    }
}

/// The Cholesky factor of `matrix`, with its diagonal raised until it is safely positive definite.
fn damped_cholesky(matrix: ArrayView2<f64>) -> Result<Option<Cholesky>> {
    for damping in (0..13).map(|power| 1e-4 * 4f64.powi(power)) {
        if Cholesky::with_raised_diagonal(matrix, [damping])?.is_some() {
            return Cholesky::with_raised_diagonal(matrix, [2.0 * damping]);
        }
    }
    Ok(None)
}
