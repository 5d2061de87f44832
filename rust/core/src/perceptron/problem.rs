//! What a perceptron learns from, by which rule, and what it has learnt.

use ndarray::{ArrayView1, ArrayView2, ArrayViewMut1, ArrayViewMut2};

use super::descent::Descent;
use super::stopping::Limits;
use crate::data::{Matrix, Standardiser};
use crate::memory::zeros;
use crate::prediction::linear::LinearPredictor;
use crate::random::Seed;
use crate::{Context, Result, ensure};

pub const OVERFLOW: &str = "the scores overflow: scale X down, or lower eta0 or the weights";

pub const NOT_FINITE: &str = "the starting coefficients and intercepts must be finite";

/// What is to be learnt about each row.
#[derive(Clone, Copy)]
pub struct Targets<'a> {
    pub labels: &'a [i32],
    pub weights: Option<&'a [f64]>,
    /// Each output's factor on its negative and on its positive rows.
    pub class_weights: &'a [[f64; 2]],
}

impl Targets<'_> {
    pub fn n_outputs(&self) -> usize {
        self.class_weights.len()
    }

    pub(super) fn positive_label(&self, output: usize) -> i32 {
        if self.n_outputs() == 1 { 1 } else { output as i32 }
    }

    /// The signed step on a negative and on a positive row of weight 1.
    pub(super) fn steps(&self, output: usize, rate: f64) -> [f64; 2] {
        let [negative, positive] = self.class_weights[output];
        [-rate * negative, rate * positive]
    }

    /// Each row's signed step.
    pub(super) fn row_steps(&self, output: usize, rate: f64) -> impl Iterator<Item = f64> {
        let (positive, steps) = (self.positive_label(output), self.steps(output, rate));
        self.labels.iter().enumerate().map(move |(row, &label)| {
            steps[usize::from(label == positive)] * self.weights.map_or(1.0, |weights| weights[row])
        })
    }

    pub(super) fn check(&self, n_rows: usize, rate: f64) -> Result<()> {
        let factors = self.class_weights.as_flattened().iter().chain(self.weights.unwrap_or(&[]));
        ensure!(
            rate > 0.0 && factors.fold(true, |all, &factor| all & (factor >= 0.0)),
            "the rate must be positive, and the weights not negative"
        );
        ensure!(self.n_outputs() > 0, "there must be at least one output");
        ensure!(
            self.labels.len() == n_rows && self.weights.is_none_or(|w| w.len() == n_rows),
            "there must be one label and one weight per row of X"
        );
        Ok(())
    }
}

/// For early stopping: the rows to learn from, and those whose accuracy is the objective.
#[derive(Clone, Copy)]
pub struct Split<'a> {
    pub training: &'a [u32],
    pub validation: &'a [u32],
}

#[derive(Clone, Copy)]
pub struct Examples<'a> {
    pub x: Matrix<'a>,
    pub targets: Targets<'a>,
    pub split: Option<Split<'a>>,
}

impl Examples<'_> {
    pub(super) fn check(&self, rate: f64) -> Result<()> {
        let n_rows = self.x.n_rows();
        ensure!(n_rows > 0 && self.x.n_cols() > 0, "X must not be empty");
        let mut chosen = self.split.iter().flat_map(|s| s.training.iter().chain(s.validation));
        ensure!(chosen.all(|&row| (row as usize) < n_rows), "the split names a row that X lacks");
        self.targets.check(n_rows, rate)
    }
}

/// One step, on a row `x` with sign `y` and weight `c`:
///
/// ```text
/// w ← max(0, 1 − rate × l2) w
/// w ← w + rate c y x  and  b ← b + rate c y      if y (w · x + b) ≤ 0 before the step
/// ```
///
/// Then each weight whose column is not 0 in `x` moves towards 0 by what it still owes of
/// `rate × l1` per step (the cumulative penalty of Tsuruoka, Tsujii and Ananiadou).
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub rate: f64,
    pub l1: f64,
    pub l2: f64,
    pub fit_intercept: bool,
    /// Another loss and a changing rate. On dense rows, every weight then pays the L1 penalty at
    /// every step.
    pub descent: Option<Descent>,
}

impl Rule {
    pub fn is_penalised(&self) -> bool {
        self.l1 > 0.0 || self.l2 > 0.0
    }
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub rule: Rule,
    pub limits: Limits,
    /// The rows are shuffled if there is one.
    pub seed: Option<Seed>,
}

/// A [`Model`] to start from.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    pub coef: ArrayView2<'a, f64>,
    pub intercept: ArrayView1<'a, f64>,
}

/// A row of weights and an intercept for each output.
pub struct Model<'a> {
    pub coef: ArrayViewMut2<'a, f64>,
    pub intercept: ArrayViewMut1<'a, f64>,
}

/// Weights that go from a `start`, or else from 0, to a `model`. That must hold zeros if the last
/// weights have no start.
pub struct Estimate<'a> {
    pub start: Option<Start<'a>>,
    pub model: Model<'a>,
}

impl Estimate<'_> {
    pub(super) fn check_shape(&self, n_outputs: usize, n_cols: usize) -> Result<()> {
        let fits = |start: Start| {
            start.coef.dim() == (n_outputs, n_cols) && start.intercept.len() == n_outputs
        };
        ensure!(
            self.start.is_none_or(fits),
            "the starting weights must have {n_outputs} rows and {n_cols} columns"
        );
        Ok(())
    }

    pub(super) fn check_finite(&self) -> Result<()> {
        let all_finite = |all, value: &f64| all & value.is_finite();
        let is_finite = |Start { coef, intercept }: Start| {
            coef.fold(true, all_finite) && intercept.fold(true, all_finite)
        };
        ensure!(self.start.is_none_or(is_finite), "{NOT_FINITE}");
        Ok(())
    }
}

impl Model<'_> {
    /// Sets one output from weights and an intercept on the columns of the `standardiser`, if any.
    pub(super) fn set(
        &mut self,
        output: usize,
        (weights, mut intercept): (impl Iterator<Item = f64>, f64),
        standardiser: Option<&Standardiser>,
    ) -> Result<()> {
        let mut row = self.coef.row_mut(output);
        row.iter_mut().zip(weights).for_each(|(to, weight)| *to = weight);
        if let Some(standardiser) = standardiser {
            standardiser.to_original(row.view_mut(), &mut intercept);
        }
        self.intercept[output] = intercept;
        ensure!(row.fold(intercept.is_finite(), |all, w| all & w.is_finite()), "{OVERFLOW}");
        Ok(())
    }

    /// Whether prediction, with its own rounding, gets every training row of some weight right.
    pub(super) fn predicts(&self, context: &Context, examples: Examples) -> Result<bool> {
        let Examples { x, targets: Targets { labels, weights, .. }, split } = examples;
        let intercepts = self.intercept.as_slice().expect("a new array is contiguous");
        let mut classes = zeros(x.n_rows())?;
        LinearPredictor::new(x, self.coef.view(), intercepts)?.classes(context, &mut classes)?;
        let is_right = |row: usize| {
            classes[row] == i64::from(labels[row]) || weights.is_some_and(|w| w[row] == 0.0)
        };
        Ok(match split {
            Some(split) => split.training.iter().all(|&row| is_right(row as usize)),
            None => (0..x.n_rows()).all(is_right),
        })
    }
}
