//! The weights of up to four outputs that learn together.
//!
//! The L2 penalty shrinks a common `scale` instead of every weight: `w = scale × v`. So a step on a
//! sparse row touches only its own columns, and so does averaging (Bottou). With `aₜ` the sum of the
//! scales after the first `t` averaged visits, and `Δᵢ` the change of `v` in visit `i`:
//!
//! ```text
//! w₁ + … + wₜ = aₜ vₜ − Σ aᵢ₋₁ Δᵢ
//! ```

use ndarray::ArrayView1;

use super::batch::Quad;
use super::row::{GROUP_SIZE, Norms, place};
use crate::Result;
use crate::memory::Buffer;
use crate::perceptron::descent::SPARSE_INTERCEPT_RATE;
use crate::perceptron::problem::Rule;

/// What one output has met since its tally was last taken.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// The steps on a hinge loss, of which the perceptron's is one.
    pub mistakes: usize,
    /// While learning, the sum of the losses; otherwise the weight of the mistaken rows. Gradient
    /// descent adds the penalty at each visit, if the group `tallies_penalty`.
    pub loss: f64,
}

/// What each output has of its own, besides its weights.
#[derive(Clone, Copy, Default)]
pub struct Outputs {
    /// The label that each takes as positive.
    pub labels: [i64; GROUP_SIZE],
    /// The signed step on a negative and on a positive row of weight 1. Gradient descent multiplies
    /// it by each visit's rate.
    pub steps: [[f64; 2]; GROUP_SIZE],
    /// A bit for each that still learns.
    pub active: u64,
    pub tallies: [Tally; GROUP_SIZE],
    /// The sums of the intercepts' steps, each times the averaged visits before it.
    pub timed_intercepts: Quad,
}

/// What the outputs share, and each visit changes.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub scale: f64,
    /// The L1 penalty per weight so far.
    pub due: f64,
    /// The visits that have been averaged, and the sum of their scales.
    pub averaged_visits: f64,
    pub averaged_scales: f64,
    /// A bound on the magnitudes in `weights`.
    pub largest_weight: f64,
}

/// The layout of a group, and the extra sums that it keeps.
#[derive(Clone, Copy)]
pub struct Shape {
    /// 1 for a lone output, and otherwise [`GROUP_SIZE`].
    pub size: usize,
    pub n_cols: usize,
    pub sparse: bool,
    pub averages: bool,
    pub tallies_penalty: bool,
}

#[repr(align(128))]
pub struct Group {
    pub rule: Rule,
    pub shape: Shape,
    /// A factor on the schedule's rates.
    pub slowdown: f64,
    pub outputs: Outputs,
    pub progress: Progress,
    pub intercepts: Quad,
    /// `v`, in the order of [`place`].
    pub weights: Buffer<f64>,
    /// With an L1 penalty, and otherwise empty: the signed amount that each weight has paid.
    pub paid: Buffer<f64>,
    /// For averaging, and otherwise empty: `Σ aᵢ₋₁ Δᵢ`.
    pub timed_weights: Buffer<f64>,
    /// Each output's, of `v` as its last step left it. As in scikit-learn, whose fits then end at the
    /// same epoch, a step on a sparse row measures only that row's columns.
    pub norms: Norms<Quad>,
    /// Bounds on the magnitudes in the rows, and on a row's length.
    pub largest_value: f64,
    pub most_terms: f64,
    /// Whether the last batch had mistakes enough for `blocks` to pay.
    pub errs_often: bool,
}

impl Group {
    /// A group with no active output, and all weights 0.
    pub fn new(rule: Rule, shape: Shape) -> Result<Self> {
        let padded = shape.n_cols.next_multiple_of(4);
        let zeros_if = |is_needed| Buffer::zeros_2d(if is_needed { padded } else { 0 }, shape.size);
        Ok(Self {
            rule,
            shape,
            slowdown: 1.0,
            outputs: Outputs { labels: [-1; GROUP_SIZE], ..Outputs::default() },
            progress: Progress { scale: 1.0, ..Progress::default() },
            intercepts: [0.0; 4],
            weights: zeros_if(true)?,
            paid: zeros_if(rule.l1 > 0.0)?,
            timed_weights: zeros_if(shape.averages)?,
            norms: Norms { squares: [0.0; 4], magnitudes: [0.0; 4] },
            largest_value: 0.0,
            most_terms: 0.0,
            errs_often: false,
        })
    }

    /// Where one output's weights lie, column by column.
    fn places(&self, output: usize) -> impl Iterator<Item = usize> + use<> {
        let Shape { size, n_cols, sparse, .. } = self.shape;
        (0..n_cols).map(move |column| place(sparse, size, column, output))
    }

    /// Gives one output its starting weights.
    pub fn start_at(&mut self, output: usize, weights: ArrayView1<f64>, intercept: f64) {
        let (mut squares, mut magnitudes) = (0.0, 0.0);
        let (places, held) = (self.places(output), &mut *self.weights);
        for (at, &weight) in places.zip(weights) {
            held[at] = weight;
            (squares, magnitudes) = (squares + weight * weight, magnitudes + weight.abs());
        }
        (self.norms.squares[output], self.norms.magnitudes[output]) = (squares, magnitudes);
        self.progress.largest_weight = self.progress.largest_weight.max(magnitudes);
        self.intercepts[output] = intercept;
    }

    /// Gives one output the means of its weights and intercept over the earlier visits.
    pub fn start_mean_at(&mut self, output: usize, weights: ArrayView1<f64>, intercept: f64) {
        let visits = self.earlier_averaged_visits();
        for (at, &weight) in self.places(output).zip(weights) {
            self.timed_weights[at] = -visits * weight;
        }
        self.outputs.timed_intercepts[output] = -visits * intercept;
    }

    /// Those of the fit that this one continues.
    fn earlier_averaged_visits(&self) -> f64 {
        let visits = self.rule.descent.and_then(|d| Some(d.first_visit - d.first_averaged?));
        visits.unwrap_or(0.0).max(0.0)
    }

    /// One output's present weights and intercept.
    pub fn last(&self, output: usize) -> (impl Iterator<Item = f64>, f64) {
        let (weights, scale) = (&*self.weights, self.progress.scale);
        (self.places(output).map(move |at| weights[at] * scale), self.intercepts[output])
    }

    /// Their means after each averaged visit, or the present ones if there has been none.
    pub fn averaged(&self, output: usize) -> (impl Iterator<Item = f64>, f64) {
        let Progress { scale, averaged_visits, averaged_scales, .. } = self.progress;
        let (visits, weight_share, intercept_share) =
            match self.earlier_averaged_visits() + averaged_visits {
                0.0 => (1.0, scale, 1.0),
                visits => (visits, averaged_scales / visits, averaged_visits / visits),
            };
        let (weights, timed) = (&*self.weights, &*self.timed_weights);
        let means =
            self.places(output).map(move |at| weights[at] * weight_share - timed[at] / visits);
        let timed_intercept = self.outputs.timed_intercepts[output];
        (means, self.intercepts[output] * intercept_share - timed_intercept / visits)
    }

    /// The share of a step that the intercept takes.
    pub fn intercept_rate(&self) -> f64 {
        let is_damped = self.shape.sparse && self.rule.descent.is_some();
        f64::from(self.rule.fit_intercept) * if is_damped { SPARSE_INTERCEPT_RATE } else { 1.0 }
    }

    /// One for each place in the group.
    pub fn take_tallies(&mut self) -> impl Iterator<Item = Tally> + use<> {
        std::mem::take(&mut self.outputs.tallies).into_iter().take(self.shape.size)
    }
}
