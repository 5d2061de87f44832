//! Newton's method for a maximum, with a line search, which also tells when there is none.
//!
//! The objective is a log-likelihood per unit of weight, in coordinates where 1 is a large step.
//! Near a maximum the steps shrink quadratically. On the way to a limit that no parameters reach,
//! such as the normal law for Student's t, the gains vanish but the steps do not.

use ndarray::{Array1, Array2};

use crate::Result;
use crate::linalg::{Cholesky, Eigen};
use crate::memory::copied_array;

pub const MOST_STEPS: usize = 300;

/// A step within both is the last, and leaves an error of about its square.
const SMALL_STEP: f64 = 1e-5;
const SMALL_GAIN: f64 = 1e-11;

/// Steps whose gain is lost in rounding go on by the derivatives alone, this many times.
const MOST_BLIND_STEPS: usize = 5;

/// An objective near a point.
pub struct Quadratic {
    pub value: f64,
    pub gradient: Array1<f64>,
    /// Minus the Hessian.
    pub information: Array2<f64>,
    /// How far rounding may have moved the value, where that is more than usual.
    pub noise: f64,
    /// The same for the information.
    pub information_error: Option<Array2<f64>>,
}

pub trait Objective {
    fn expand(&self, at: &[f64]) -> Result<Quadratic>;

    fn moved(&self, from: &[f64], step: &[f64]) -> Vec<f64>;
}

pub enum Ending {
    /// With the factor of the information there.
    Maximum(Cholesky),
    /// The objective levels off without a peak.
    Plateau,
    /// It was still rising at the last step that could be taken.
    Rising,
    /// It is not finite at the start.
    Impossible,
}

pub struct Climb {
    pub at: Vec<f64>,
    pub value: f64,
    pub ending: Ending,
    /// The sum of the steps, with more weight on the later ones.
    pub heading: Array1<f64>,
}

impl Climb {
    pub fn is_maximum(&self) -> bool {
        matches!(self.ending, Ending::Maximum(_))
    }
}

pub fn climb(objective: &dyn Objective, start: Vec<f64>, most_steps: usize) -> Result<Climb> {
    let (mut at, mut radius, mut blind_steps) = (start, 1.0, 0);
    let mut here = objective.expand(&at)?;
    let mut heading = Array1::zeros(here.gradient.len());
    if !here.is_finite() {
        return Ok(Climb { at, value: f64::NEG_INFINITY, ending: Ending::Impossible, heading });
    }
    let mut ending = Ending::Rising;
    for _ in 0..most_steps {
        let step = here.step(radius)?;
        let (gain, length) = (here.gradient.dot(&step), longest(&step));
        let noise = here.noise + 1e-14 * (10.0 + here.value.abs());
        if length < SMALL_STEP && gain < SMALL_GAIN {
            // A start in closed form keeps its last bit.
            if length > 1e-14 {
                at = objective.moved(&at, &step.to_vec());
            }
            ending = here.as_ending()?;
            break;
        }
        blind_steps += usize::from(gain < 10.0 * noise);
        let found = if blind_steps > MOST_BLIND_STEPS {
            None
        } else {
            search_line(objective, &at, &step, here.value - noise, gain)?
        };
        let Some((share, next, there)) = found else {
            if gain < 1e-7 + 100.0 * noise {
                ending = if length < 0.01 { here.as_ending()? } else { Ending::Plateau };
            }
            break;
        };
        heading *= 0.9;
        heading.scaled_add(share, &step);
        radius = (2.0 * share * length).clamp(0.25, 8.0);
        (at, here) = (next, there);
    }
    Ok(Climb { at, value: here.value, ending, heading })
}

/// The share of `step` that makes enough of its `gain` over `floor`, and where it leads.
fn search_line(
    objective: &dyn Objective,
    from: &[f64],
    step: &Array1<f64>,
    floor: f64,
    gain: f64,
) -> Result<Option<(f64, Vec<f64>, Quadratic)>> {
    let mut share = 1.0;
    while share > 1e-7 {
        let next = objective.moved(from, &(step * share).to_vec());
        if next == from {
            break;
        }
        if next.iter().all(|value| value.is_finite()) {
            let there = objective.expand(&next)?;
            if there.is_finite() && there.value >= floor + 1e-4 * share * gain {
                return Ok(Some((share, next, there)));
            }
        }
        share *= 0.3;
    }
    Ok(None)
}

/// The highest maximum, unless a plateau is higher. A climb that is still rising counts only if there
/// is neither: it leads to a spike on a few points, which many likelihoods have and nobody wants.
pub fn best(climbs: Vec<Climb>) -> Option<Climb> {
    let rank = |climb: &Climb| match climb.ending {
        Ending::Maximum(_) => (2, climb.value + 1e-9),
        Ending::Plateau => (2, climb.value),
        Ending::Rising => (1, climb.value),
        Ending::Impossible => (0, 0.0),
    };
    climbs.into_iter().reduce(|first, next| if rank(&next) > rank(&first) { next } else { first })
}

fn longest(step: &Array1<f64>) -> f64 {
    step.fold(0.0, |most, entry| entry.abs().max(most))
}

impl Quadratic {
    fn is_finite(&self) -> bool {
        self.value.is_finite()
            && self.gradient.iter().chain(&self.information).all(|entry| entry.is_finite())
    }

    /// Newton's step. If that is too long or leads to no maximum, then along each principal axis the
    /// curvature counts as downward, and as great enough to keep the step within `radius`.
    fn step(&self, radius: f64) -> Result<Array1<f64>> {
        let mut step = self.gradient.clone();
        if let Some(factor) = Cholesky::new(copied_array(self.information.view())?)? {
            factor.solve(step.view_mut());
            if longest(&step) <= radius {
                return Ok(step);
            }
        }
        step.fill(0.0);
        if let Some(Eigen { values, vectors }) = Eigen::new(self.information.view())? {
            for (curvature, axis) in values.iter().zip(vectors.columns()) {
                let slope = axis.dot(&self.gradient);
                let divisor = curvature.abs().max(slope.abs() / radius).max(f64::MIN_POSITIVE);
                step.scaled_add(slope / divisor, &axis);
            }
        }
        Ok(step)
    }

    /// A level point is a maximum if it curves down every way, by more than rounding could explain.
    fn as_ending(&self) -> Result<Ending> {
        let mut certain = copied_array(self.information.view())?;
        certain.diag_mut().mapv_inplace(|entry| entry * (1.0 - 2e-15));
        if let Some(information_error) = &self.information_error {
            certain -= information_error;
        }
        if Cholesky::new(certain)?.is_none() {
            return Ok(Ending::Plateau);
        }
        let factor = Cholesky::new(copied_array(self.information.view())?)?;
        Ok(factor.map_or(Ending::Plateau, Ending::Maximum))
    }
}

/// The standard error of a quantity with this gradient, from the information of one unit of weight.
pub fn standard_error(information: &Cholesky, mut gradient: Array1<f64>, weight: f64) -> f64 {
    let unit = longest(&gradient).max(f64::MIN_POSITIVE);
    gradient /= unit;
    information.solve_lower(gradient.view_mut());
    unit * (gradient.dot(&gradient) / weight).sqrt()
}
