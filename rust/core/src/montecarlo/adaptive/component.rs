//! Independent laws along the axes of a frame.

use ndarray::ArrayRef2;

use super::axis::AxisLaw;
use super::columns::{column, column_mut, take_logs};
use super::frame::{Frame, Framed};
use super::sample::Sample;
use crate::linalg::vector::{add_to, dot};
use crate::memory::{copied_array, filled, try_collect, with_capacity, zeros};
use crate::transport::{Bend, Quantiles};
use crate::{Result, ensure};

/// The densities of so many axes can be multiplied without underflow, at any point that is drawn.
const AXES_PER_LOGARITHM: usize = 8;

/// Bends are fitted to at most so many points.
const MOST_BEND_POINTS: usize = 400;

/// What bends or reflections must add to the mean log-density. They mix the axes' long tails, which
/// does more harm than a slight gain does good.
const LEAST_GAIN: f64 = 0.1;

pub struct Component {
    frame: Frame,
    laws: Vec<AxisLaw>,
}

/// A component that was fitted to a sample.
pub struct Fitted {
    pub component: Component,
    /// The mean log-density that it may be expected to give to new points.
    pub score: f64,
    /// What the sample's own points flatter it by: its parameters over the effective size.
    pub optimism: f64,
}

impl Component {
    /// Independent normals, with a little mass in long tails.
    pub fn normal(centre: &[f64], scales: &[f64]) -> Result<Self> {
        ensure!(
            !centre.is_empty()
                && centre.len() == scales.len()
                && centre
                    .iter()
                    .zip(scales)
                    .all(|(x, &scale)| (x + scale).is_finite() && scale > 0.0),
            "each axis needs a finite centre and a positive scale"
        );
        let laws = filled(AxisLaw::normal(), centre.len())?;
        Ok(Self { frame: Frame::aligned(centre, scales)?, laws })
    }

    pub fn dimension(&self) -> usize {
        self.laws.len()
    }

    pub(super) fn frame(&self) -> &Frame {
        &self.frame
    }

    /// Turns points of the unit cube into draws.
    pub(super) fn generate(&self, points: &mut ArrayRef2<f64>) -> Result<()> {
        for (axis, law) in self.laws.iter().enumerate() {
            law.take_quantiles(column_mut(points, axis))?;
        }
        self.frame.apply(points)
    }

    pub(super) fn log_densities(&self, points: &ArrayRef2<f64>) -> Result<Vec<f64>> {
        let mut latents = copied_array(points.view())?;
        let log_slopes = self.frame.undo(&mut latents)?;
        self.log_densities_from(&latents, log_slopes)
    }

    fn log_densities_from(&self, latents: &ArrayRef2<f64>, mut logs: Vec<f64>) -> Result<Vec<f64>> {
        let mut products = zeros(logs.len())?;
        for (group, laws) in self.laws.chunks(AXES_PER_LOGARITHM).enumerate() {
            products.fill(1.0);
            for (axis, law) in (group * AXES_PER_LOGARITHM..).zip(laws) {
                law.multiply_densities(column(latents, axis), &mut products);
            }
            take_logs(&mut products);
            add_to(&mut logs, &products);
        }
        Ok(logs)
    }
}

impl Fitted {
    /// The best of the frames with and without bends and reflections.
    pub fn new(sample: &Sample) -> Result<Self> {
        let (straight, bends) = (Self::bent(sample, Vec::new())?, bends_for(sample)?);
        Ok(if bends.is_empty() { straight } else { straight.or(Self::bent(sample, bends)?) })
    }

    fn bent(sample: &Sample, bends: Vec<Bend>) -> Result<Self> {
        let aligned = Framed::aligned(&sample.points, &sample.weights, bends)?;
        let turned = aligned.turned(sample.effective)?;
        let plain = Self::in_frame(sample, aligned)?;
        Ok(match turned {
            Some(turned) => plain.or(Self::in_frame(sample, turned)?),
            None => plain,
        })
    }

    fn in_frame(
        sample: &Sample,
        Framed { frame, latents, log_slopes, .. }: Framed,
    ) -> Result<Self> {
        let d = sample.dimension();
        let (mut laws, mut parameters) = (with_capacity(d)?, frame.parameters());
        for axis in 0..d {
            let (law, more) =
                AxisLaw::fit(column(&latents, axis), &sample.weights, sample.effective, d);
            laws.push(law);
            parameters += more;
        }
        let (component, optimism) = (Component { frame, laws }, parameters / sample.effective);
        let logs = component.log_densities_from(&latents, log_slopes)?;
        Ok(Self { component, score: dot(&logs, &sample.weights) - optimism, optimism })
    }

    fn or(self, elaborate: Self) -> Self {
        if elaborate.score > self.score + LEAST_GAIN { elaborate } else { self }
    }
}

fn bends_for(sample: &Sample) -> Result<Vec<Bend>> {
    let count = MOST_BEND_POINTS.min(sample.effective as usize);
    if sample.dimension() == 1 || count < 10 * sample.dimension() {
        return Ok(Vec::new());
    }
    let rows = sample.resampled(count)?;
    let quantiles = try_collect(rows.columns().into_iter().map(Quantiles::of))?;
    // Resampling adds as much noise again.
    Bend::fit_all(rows.as_slice().expect("C order"), &quantiles, count as f64 / 2.0)
}
