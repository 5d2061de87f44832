//! When one output stops learning.
//!
//! On separable data the weights move ever further from their start until no mistake is left; on
//! other data they stay bounded. So without a limit from the user, learning goes on for as long as
//! each doubling of the epochs still takes the weights further away.

/// The least rows to visit when the user sets no limit, and as many as take a few seconds.
const LEAST_VISITS: usize = 1 << 21;
pub const AMPLE_VISITS: usize = 1 << 28;

/// Large data gets this many epochs, even where that takes more visits.
pub const LEAST_EPOCHS: usize = 16;

/// Starting an epoch costs about as much as this many visits.
const VISITS_PER_START: usize = 32;

/// The distance is averaged over this many epochs of each doubling.
const SAMPLES: usize = 32;

/// The factor by which the squared distance must beat its record.
const GROWTH: f64 = 1.05;

/// Stop once `patience` epochs in a row have not lowered the best objective by `tol`.
#[derive(Clone, Copy, Debug)]
pub struct Plateau {
    pub tol: f64,
    pub patience: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_epochs: Option<usize>,
    pub plateau: Option<Plateau>,
}

impl Limits {
    /// Whether the user has set none.
    pub fn are_open(&self) -> bool {
        self.max_epochs.is_none() && self.plateau.is_none()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The last epoch had no mistakes.
    Separated,
    /// The user's [`Plateau`] was reached.
    Levelled,
    /// The weights stopped moving away.
    Stalled,
    /// No hyperplane separates the classes.
    Overlapping,
    OutOfEpochs,
}

/// How one output's learning ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    pub outcome: Outcome,
    pub epochs: usize,
    /// In the last epoch.
    pub mistakes: usize,
}

/// What one epoch did to one output.
#[derive(Clone, Copy, Debug)]
pub struct Epoch {
    pub mistakes: usize,
    /// Its cost, in rows of the primal form.
    pub visits: usize,
    /// Whether the weights change even without mistakes.
    pub penalised: bool,
    pub objective: f64,
}

#[derive(Clone, Debug)]
pub struct Monitor {
    limits: Limits,
    /// Without a limit from the user, learning ends once it has had both so many epochs and visits.
    pub budget: (usize, usize),
    /// Whether the classes are known to overlap, so that waiting is in vain.
    pub overlaps: bool,
    epochs: usize,
    pub visits: usize,
    best_objective: f64,
    stale_epochs: usize,
    /// Of the squared distance: the mean so far over this doubling, and the largest earlier mean.
    mean: f64,
    record: f64,
}

impl Monitor {
    pub fn new(limits: Limits, budget: (usize, usize)) -> Self {
        Self {
            limits,
            budget,
            overlaps: false,
            epochs: 0,
            visits: 0,
            best_objective: f64::INFINITY,
            stale_epochs: 0,
            mean: 0.0,
            record: 0.0,
        }
    }

    /// A report if that was the last epoch. `squared_distance` is of the weights from their start.
    pub fn after(&mut self, epoch: Epoch, squared_distance: impl Fn() -> f64) -> Option<Report> {
        self.epochs += 1;
        self.visits += epoch.visits + VISITS_PER_START;
        let out_of_epochs = match self.limits.max_epochs {
            Some(max_epochs) => self.epochs >= max_epochs,
            None => self.epochs >= self.budget.0 && self.visits >= self.budget.1,
        };
        let outcome = if epoch.mistakes == 0 && (out_of_epochs || !epoch.penalised) {
            Outcome::Separated
        } else if self.overlaps {
            Outcome::Overlapping
        } else if self.has_levelled(epoch.objective) {
            Outcome::Levelled
        } else if self.has_stalled(squared_distance) {
            Outcome::Stalled
        } else if out_of_epochs {
            Outcome::OutOfEpochs
        } else {
            return None;
        };
        Some(Report { outcome, epochs: self.epochs, mistakes: epoch.mistakes })
    }

    fn has_levelled(&mut self, objective: f64) -> bool {
        let Some(Plateau { tol, patience }) = self.limits.plateau else { return false };
        let stale = objective > self.best_objective - tol;
        self.stale_epochs = if stale { self.stale_epochs + 1 } else { 0 };
        self.best_objective = self.best_objective.min(objective);
        self.stale_epochs >= patience
    }

    fn has_stalled(&mut self, squared_distance: impl Fn() -> f64) -> bool {
        if !self.limits.are_open() {
            return false;
        }
        let span = (self.epochs.next_power_of_two() / 2).max(1);
        if self.epochs.is_multiple_of(span.div_ceil(SAMPLES)) {
            self.mean += squared_distance() / span.min(SAMPLES) as f64;
        }
        if !self.epochs.is_power_of_two() {
            return false;
        }
        let mean = std::mem::take(&mut self.mean);
        let grew = mean > GROWTH * self.record;
        self.record = self.record.max(mean);
        !grew && self.visits >= LEAST_VISITS && self.epochs >= LEAST_EPOCHS
    }
}
