//! What a fit learns, and under which priors.

use ndarray::{ArrayView, Dimension, ShapeBuilder};

use crate::{Result, invalid};

/// A parameter with less weight behind it than this keeps its value.
pub const LEAST_WEIGHT: f64 = 1e-150;

/// One number for all of a parameter's entries, or one for each in C order.
#[derive(Clone, Copy)]
pub struct Prior<'a>(pub &'a [f64]);

impl<'a> Prior<'a> {
    pub fn shaped<D: Dimension>(self, shape: D) -> Result<ArrayView<'a, f64, D>> {
        let view = match self.0.len() {
            1 => ArrayView::from_shape(shape.clone().strides(D::zeros(shape.ndim())), self.0).ok(),
            len if len == shape.size() => ArrayView::from_shape(shape, self.0).ok(),
            _ => None,
        };
        view.ok_or_else(|| invalid!("the shapes of the priors do not fit the model"))
    }
}

/// Which entries of the covariances are one and the same parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tie {
    Nothing,
    Columns,
    Components,
    States,
}

pub struct Rules<'a> {
    /// What is learnt: start, transitions, emission probabilities, mixture weights, means,
    /// covariances and Poisson rates, as the letters s, t, e, w, m, c and l.
    pub letters: &'a str,
    /// Dirichlet parameters; the last is for emission probabilities or mixture weights.
    pub start: Prior<'a>,
    pub transitions: Prior<'a>,
    pub probabilities: Prior<'a>,
    /// A Gaussian mean is pulled to `mean` as if by `mean_weight` rows. A Poisson rate has `mean`
    /// added to its counts, and `mean_weight` to its rows.
    pub mean: Prior<'a>,
    pub mean_weight: Prior<'a>,
    /// Added to the sums of squares, and to the rows behind them.
    pub scatter: Prior<'a>,
    pub scatter_weight: Prior<'a>,
    /// For each column, the least variance.
    pub floor: Prior<'a>,
    /// A Gaussian whose rows vary by less than this share of the floor is a spike.
    pub spike_below: f64,
    /// So is one with less variance than this in a column: nearly all its rows have one value there.
    pub resolution: Prior<'a>,
    pub tie: Tie,
}

impl Rules<'_> {
    pub fn learns(&self, letter: char) -> bool {
        self.letters.contains(letter)
    }

    pub fn is_maximum_likelihood(&self) -> bool {
        let all = |priors: &[Prior], flat| {
            priors.iter().flat_map(|prior| prior.0).all(|&value| value == flat)
        };
        all(&[self.start, self.transitions, self.probabilities], 1.0)
            && all(&[self.mean_weight, self.scatter, self.scatter_weight, self.mean], 0.0)
    }

    /// Whether the priors hold for any order and any number of states.
    pub fn treats_states_alike(&self) -> bool {
        let Self {
            start,
            transitions,
            probabilities,
            mean,
            mean_weight,
            scatter,
            scatter_weight,
            ..
        } = self;
        [start, transitions, probabilities, mean, mean_weight, scatter, scatter_weight]
            .iter()
            .all(|prior| prior.0.len() == 1)
    }
}
