//! What a fit is asked for, how far it has come, and how it ended.

use super::variables::Variables;

/// Without `max_steps`, the solver gives up after reading this many kernel values (about a minute),
/// plus an allowance per variable.
const MOST_WORK: (f64, f64) = (2e11, 2e7);

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The largest violation that counts as optimal.
    pub tol: f64,
    pub shrinking: bool,
    pub cache_bytes: usize,
    pub max_steps: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Optimal,
    StepLimit,
    WorkLimit,
    /// Rounding, or a kernel that is not symmetric, undoes the progress.
    Rounding,
    /// The multipliers have grown past anything that double precision can resolve.
    Unbounded,
    /// The classes overlap so much that a ν-classifier has no margin.
    NoMargin,
}

#[derive(Clone, Copy, Debug)]
pub struct Report {
    pub status: Status,
    pub steps: u64,
    /// The gap, in the unit of the tolerance.
    pub violation: f64,
}

/// What all the attempts at one problem have taken.
pub(super) struct Progress {
    pub steps: u64,
    pub work: f64,
    most_work: f64,
    /// The `Σ|β|` at which the present attempt ends as [`Status::Unbounded`].
    pub most_mass: f64,
}

impl Progress {
    pub fn new(n_variables: usize) -> Self {
        let most_work = MOST_WORK.0 + MOST_WORK.1 * n_variables as f64;
        Self { steps: 0, work: 0.0, most_work, most_mass: f64::INFINITY }
    }

    /// The limit that has been reached, if any.
    pub fn limit(&self, settings: &Settings, variables: &Variables) -> Option<Status> {
        match settings.max_steps {
            _ if self.most_mass.is_finite() && variables.mass() >= self.most_mass => {
                Some(Status::Unbounded)
            }
            Some(most) => (self.steps >= most).then_some(Status::StepLimit),
            None => (self.work > self.most_work).then_some(Status::WorkLimit),
        }
    }
}
