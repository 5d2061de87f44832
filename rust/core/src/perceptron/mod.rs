//! Perceptrons: on each row with `y f(x) ≤ 0`, move `f` towards `y`.
//!
//! More than two classes are learnt one against the rest, each as an output of its own.

mod batch;
pub mod dual;
mod learner;
mod order;
mod pass;
pub mod primal;
mod relay;
mod scaling;
mod separation;
mod stopping;
mod team;

pub use stopping::{Limits, Outcome, Plateau, Report};

use crate::{Result, ensure};

const OVERFLOW: &str = "the scores overflow: scale X down, or lower eta0 or the weights";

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

    fn positive_label(&self, output: usize) -> i32 {
        if self.n_outputs() == 1 { 1 } else { output as i32 }
    }

    /// The signed step on a negative and on a positive row of weight 1.
    fn steps(&self, output: usize, rate: f64) -> [f64; 2] {
        let [negative, positive] = self.class_weights[output];
        [-rate * negative, rate * positive]
    }

    /// Each row's signed step.
    fn row_steps(&self, output: usize, rate: f64) -> impl Iterator<Item = f64> {
        let (positive, steps) = (self.positive_label(output), self.steps(output, rate));
        self.labels.iter().enumerate().map(move |(row, &label)| {
            steps[usize::from(label == positive)] * self.weights.map_or(1.0, |weights| weights[row])
        })
    }

    fn check(&self, n_rows: usize, rate: f64) -> Result<()> {
        let factors = self.class_weights.as_flattened().iter().chain(self.weights.unwrap_or(&[]));
        ensure!(
            rate > 0.0 && factors.fold(true, |all, &factor| all & (factor >= 0.0)),
            "the rate must be positive, and the weights not negative"
        );
        ensure!(
            self.labels.len() == n_rows && self.weights.is_none_or(|w| w.len() == n_rows),
            "there must be one label and one weight per row of X"
        );
        Ok(())
    }
}
