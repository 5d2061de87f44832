//! When learning ends.

/// Stop once `patience` epochs in a row have not lowered the best objective by `tol`.
#[derive(Clone, Copy, Debug)]
pub struct Plateau {
    pub tol: f64,
    pub patience: usize,
}

#[derive(Clone, Copy, Debug, Default)]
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
    /// The weights get every row right.
    Separated,
    /// They did while they learnt, but prediction rounds some row to the wrong side.
    Imprecise,
    /// The user's [`Plateau`] was reached.
    Levelled,
    /// The mistakes stopped falling.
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

/// One output's way to a [`Plateau`].
#[derive(Clone, Copy, Debug)]
pub struct Objective {
    best: f64,
    stale_epochs: usize,
}

impl Objective {
    pub const START: Self = Self { best: f64::INFINITY, stale_epochs: 0 };

    /// Takes in the value after another epoch.
    pub fn has_levelled(&mut self, value: f64, Plateau { tol, patience }: Plateau) -> bool {
        self.stale_epochs = if value > self.best - tol { self.stale_epochs + 1 } else { 0 };
        self.best = self.best.min(value);
        self.stale_epochs >= patience
    }

    /// Begins a new count of epochs without progress.
    pub fn renew_patience(&mut self) {
        self.stale_epochs = 0;
    }
}

/// How fast a noisy series falls, judged each time that its length has doubled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trend {
    len: usize,
    sum: f64,
    earlier_mean: f64,
}

impl Trend {
    pub fn len(&self) -> usize {
        self.len
    }

    /// At a length of `2ᵏ`: the mean of the later half over that of the quarter before it, or
    /// infinity where that is undefined.
    pub fn push(&mut self, value: f64) -> Option<f64> {
        (self.len, self.sum) = (self.len + 1, self.sum + value);
        self.len.is_power_of_two().then(|| {
            let mean = std::mem::take(&mut self.sum) / self.len.div_ceil(2) as f64;
            (mean / std::mem::replace(&mut self.earlier_mean, mean)).min(f64::INFINITY)
        })
    }
}
