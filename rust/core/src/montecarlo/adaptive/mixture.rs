//! `q = Σ αₖ qₖ`. The first coordinate of a point of the unit cube chooses the component, and is
//! then stretched to serve again. So each component gets its share of a Sobol set, still even.

use ndarray::{ArrayRef2, s};

use super::columns::{column_mut, take_exps, take_logs, update, update_with};
use super::component::Component;
use super::side::Side;
use crate::linalg::vector::add_to;
use crate::memory::{copied, filled, try_collect, zeros, zeros_array};
use crate::{Context, Result, ensure};

/// The coordinates of the points that are mapped together: few enough to stay in cache.
const TILE_NUMBERS: usize = 1 << 13;

pub struct Mixture<'a> {
    components: &'a [&'a Component],
    shares: &'a [f64],
}

/// Where draws are written: a row or a number for each.
pub struct Draws<'a> {
    /// Empty if they are not wanted.
    pub free_forms: &'a mut [f64],
    pub points: &'a mut [f64],
    /// `ln q` of the free form.
    pub log_densities: &'a mut [f64],
    /// `ln |dx/dy|`
    pub log_slopes: &'a mut [f64],
    /// The component that made it.
    pub labels: &'a mut [u32],
}

impl<'a> Mixture<'a> {
    pub fn new(components: &'a [&'a Component], shares: &'a [f64]) -> Result<Self> {
        ensure!(
            components.len() == shares.len()
                && shares.iter().all(|&share| share > 0.0)
                && (shares.iter().sum::<f64>() - 1.0).abs() < 1e-9,
            "each component needs a positive share, and the shares must sum to 1"
        );
        Ok(Self { components, shares })
    }

    /// Maps each row of `uniforms` to a point of the region that has these `sides`.
    pub fn draw(
        &self,
        context: &Context,
        sides: &[Side],
        uniforms: &[f64],
        out: Draws,
    ) -> Result<()> {
        let d = sides.len();
        ensure!(
            self.components.iter().all(|component| component.dimension() == d)
                && [uniforms.len(), out.points.len()] == [out.labels.len() * d; 2],
            "the components, sides and points must have one dimension"
        );
        let len = (TILE_NUMBERS / d).clamp(128, 2048);
        let mut free_forms = out.free_forms.chunks_mut(len * d);
        let rows =
            out.points.chunks_mut(len * d).map(|x| (free_forms.next().unwrap_or_default(), x));
        let logs = out.log_densities.chunks_mut(len).zip(out.log_slopes.chunks_mut(len));
        let tiles = rows.zip(logs).zip(out.labels.chunks_mut(len)).zip(uniforms.chunks(len * d));
        context.for_each(tiles, uniforms.len() * (4 + self.shares.len()), |(out, uniforms)| {
            let (((free_forms, points), (log_densities, log_slopes)), labels) = out;
            let out = Draws { free_forms, points, log_densities, log_slopes, labels };
            self.draw_tile(sides, uniforms, out)
        })
    }

    fn draw_tile(&self, sides: &[Side], uniforms: &[f64], out: Draws) -> Result<()> {
        let (d, count) = (sides.len(), out.labels.len());
        let mut starts = zeros(self.shares.len())?;
        for k in 1..starts.len() {
            starts[k] = starts[k - 1] + self.shares[k - 1];
        }
        // The points of each component are brought together, by a counting sort.
        let mut ends: Vec<usize> = zeros(starts.len() + 1)?;
        for (label, row) in out.labels.iter_mut().zip(uniforms.chunks_exact(d)) {
            *label = starts[1..].iter().map(|&start| u32::from(row[0] >= start)).sum();
            ends[*label as usize + 1] += 1;
        }
        (1..ends.len()).for_each(|k| ends[k] += ends[k - 1]);
        let mut order = zeros(count)?;
        for (index, &label) in out.labels.iter().enumerate() {
            order[ends[label as usize]] = index;
            ends[label as usize] += 1;
        }
        let mut points = zeros_array((d, count))?;
        let flat = points.as_slice_mut().expect("C order");
        for (place, &index) in order.iter().enumerate() {
            for (axis, &uniform) in uniforms[index * d..][..d].iter().enumerate() {
                flat[axis * count + place] = uniform;
            }
        }

        let mut first = 0;
        for (k, component) in self.components.iter().enumerate() {
            let mut own = points.slice_mut(s![.., first..ends[k]]);
            first = ends[k];
            if !own.is_empty() {
                update(column_mut(&mut own, 0), |u| (u - starts[k]) / self.shares[k]);
                component.generate(&mut own)?;
            }
        }
        scatter(&self.weigh(&points)?.log_densities, &order, out.log_densities);
        if !out.free_forms.is_empty() {
            scatter(points.as_slice().expect("C order"), &order, out.free_forms);
        }
        let mut log_slopes = zeros(count)?;
        for (axis, side) in sides.iter().enumerate() {
            side.apply(column_mut(&mut points, axis), &mut log_slopes)?;
        }
        scatter(points.as_slice().expect("C order"), &order, out.points);
        scatter(&log_slopes, &order, out.log_slopes);
        Ok(())
    }

    fn weigh(&self, points: &ArrayRef2<f64>) -> Result<Weighing> {
        let logs = self.components.iter().map(|component| component.log_densities(points));
        Weighing::new(try_collect(logs)?, self.shares)
    }
}

/// Writes columns of points, which are in this `order`, as rows.
fn scatter(columns: &[f64], order: &[usize], rows: &mut [f64]) {
    let (count, d) = (order.len(), columns.len() / order.len());
    for (place, &index) in order.iter().enumerate() {
        for (axis, value) in rows[index * d..][..d].iter_mut().enumerate() {
            *value = columns[axis * count + place];
        }
    }
}

/// What a mixture makes of some points.
pub(super) struct Weighing {
    pub log_densities: Vec<f64>,
    /// For each component, its term of each density, over a factor that they share.
    terms: Vec<Vec<f64>>,
    sums: Vec<f64>,
}

impl Weighing {
    /// From each component's log-densities.
    pub fn new(mut terms: Vec<Vec<f64>>, shares: &[f64]) -> Result<Self> {
        let (mut largest, mut sums) = (filled(f64::MIN, terms[0].len())?, zeros(terms[0].len())?);
        terms.iter().for_each(|logs| update_with(&mut largest, logs, f64::max));
        for (term, share) in terms.iter_mut().zip(shares) {
            // An overflow far out gives NaN, which `max` passes over.
            update_with(term, &largest, |log, largest| (log - largest).max(-300.0));
            take_exps(term);
            update(term, |density| share * density);
            add_to(&mut sums, term);
        }
        let mut log_densities = copied(&sums)?;
        take_logs(&mut log_densities);
        add_to(&mut log_densities, &largest);
        Ok(Self { log_densities, terms, sums })
    }

    /// Divides each point's weight among the components, as they account for its density.
    pub fn divide(mut self, weights: &[f64]) -> Vec<Vec<f64>> {
        update_with(&mut self.sums, weights, |sum, weight| weight / sum);
        self.terms.iter_mut().for_each(|term| update_with(term, &self.sums, |t, scale| t * scale));
        self.terms
    }
}
