//! Extrapolation along the ridges on which Baum-Welch creeps (SQUAREM, by Varadhan and Roland).
//!
//! From three successive models, with `r = θ₁ − θ₀` and `v = θ₂ − 2θ₁ + θ₀`, the next is
//! `θ₀ + 2ar + a²v`, where the step length is `a = ‖r‖ / ‖v‖`.

use ndarray::{ArrayD, ArrayView2, ArrayViewD, Zip};

use crate::Result;
use crate::hmm::emission::{Domain, as_slice, probabilities};
use crate::hmm::model::Model;
use crate::linalg::Cholesky;
use crate::memory::copied_array;

/// No probability is taken below this, from where an update could hardly bring it back.
const SMALL_PROBABILITY: f64 = 1e-12;

/// A step this short is no better than two plain iterations.
const LEAST_LENGTH: f64 = 1.5;

/// One array of parameters in the three models.
struct Trajectory<'a> {
    domain: Domain,
    values: [ArrayViewD<'a, f64>; 3],
}

/// The extrapolated model and its step length, which is at most `longest`; or none if no step of a
/// useful length gives a valid model.
pub fn extrapolate(models: [&Model; 3], longest: f64) -> Result<Option<(Model<'static>, f64)>> {
    let last = models[2];
    // The start is too weakly known to matter.
    let values = models.map(|model| model.transitions.view().into_dyn());
    let transitions = Trajectory { domain: Domain::Probabilities, values };
    let [a, b, c] = models.map(|model| model.emission.arrays());
    let arrays = a.into_iter().zip(b).zip(c).zip(last.emission.kind().domains);
    let emission = arrays.map(|(((a, b), c), &domain)| Trajectory { domain, values: [a, b, c] });
    let all: Vec<Trajectory> = [transitions].into_iter().chain(emission).collect();

    let squares = all.iter().map(|own| own.squared_norms(last));
    let (r, v) = squares.fold((0.0, 0.0), |total, own| (total.0 + own.0, total.1 + own.1));
    let ideal = (r / v).sqrt();
    let mut length = if ideal.is_nan() { 0.0 } else { ideal.min(longest) };
    while length > LEAST_LENGTH {
        let arrays = all.iter().map(|own| own.at(length)).collect::<Result<Option<Vec<_>>>>()?;
        if let Some(mut emission) = arrays {
            let transitions = emission.remove(0).into_dimensionality().expect("it is a matrix");
            let model =
                last.with_parameters(copied_array(last.start.view())?, transitions, emission)?;
            return Ok(Some((model, length)));
        }
        length /= 2.0;
    }
    Ok(None)
}

impl Trajectory<'_> {
    fn width(&self) -> usize {
        self.values[2].shape().last().copied().unwrap_or(1)
    }

    /// `‖r‖²` and `‖v‖²`, with each entry in its standard error so that the data's units do not matter.
    fn squared_norms(&self, last: &Model) -> (f64, f64) {
        let ([a, b, c], n) = (self.values.each_ref().map(as_slice), self.width());
        let (mut r, mut v) = (0.0, 0.0);
        for at in (0..c.len()).filter(|&at| c[at] != b[at]) {
            let deviation = |d: usize| c[at - at % (n * n) + d * (n + 1)].sqrt();
            let unit = match self.domain {
                Domain::Probabilities | Domain::Rates => {
                    a[at].max(c[at]).max(SMALL_PROBABILITY).sqrt()
                }
                Domain::Locations => last.emission.spread(at),
                Domain::Variances => c[at],
                Domain::Covariances => deviation(at / n % n) * deviation(at % n),
            };
            r += ((b[at] - a[at]) / unit).powi(2);
            v += (((c[at] - b[at]) - (b[at] - a[at])) / unit).powi(2);
        }
        (r, v)
    }

    /// The values after a step of that length, if they are valid.
    fn at(&self, length: f64) -> Result<Option<ArrayD<f64>>> {
        let ([a, b, c], n) = (self.values.each_ref().map(as_slice), self.width());
        let mut moved = copied_array(self.values[2].view())?;
        if b == c {
            return Ok(Some(moved));
        }
        let entries = moved.as_slice_mut().expect("a copy is in C order");
        Zip::from(entries).and(a).and(b).for_each(|c, a, b| {
            let moved = a + length * (2.0 * (b - a) + length * ((*c - b) - (b - a)));
            // A positive number falls at most to a quarter, so it stays so.
            *c = match self.domain {
                Domain::Locations | Domain::Covariances => moved,
                Domain::Probabilities if *c < SMALL_PROBABILITY => *c,
                Domain::Probabilities | Domain::Rates | Domain::Variances => moved.max(*c / 4.0),
            };
        });
        if self.domain == Domain::Probabilities {
            probabilities::normalise(moved.view_mut());
        }
        if self.domain == Domain::Covariances {
            for entries in as_slice(&moved).chunks_exact(n * n) {
                let matrix = ArrayView2::from_shape((n, n), entries).expect("it is square");
                if Cholesky::new(copied_array(matrix)?)?.is_none() {
                    return Ok(None);
                }
            }
        }
        Ok(as_slice(&moved).iter().all(|value| value.is_finite()).then_some(moved))
    }
}
