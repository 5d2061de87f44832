//! What a pass is asked, and what it answers.

use ndarray::Array2;

use crate::Result;
use crate::linalg::product::Layout;
use crate::linalg::vector::sum_by;
use crate::linear::columns::Columns;
use crate::memory::{with_capacity, zeros};

#[derive(Clone, Copy)]
pub enum Loss<'a> {
    Logistic,
    SquaredHinge,
    /// Smoothed about some multipliers.
    Hinge(Multipliers<'a>),
}

/// The state of the method of multipliers.
#[derive(Clone, Copy)]
pub struct Multipliers<'a> {
    /// The loss's derivatives in the scores at the last update: for each eight rows, output
    /// after output. Padded with a longest run of rows.
    pub derivatives: &'a [f64],
    /// `σ`, the augmented Lagrangian's penalty parameter.
    pub stiffness: f64,
}

/// Which scores there are.
#[derive(Clone, Copy)]
pub enum Target {
    /// One, for this class against all others.
    Class(i32),
    /// One for each of so many classes.
    Joint(usize),
    /// One, for labels that are values.
    Value,
}

impl Target {
    pub fn n_outputs(self) -> usize {
        match self {
            Self::Class(_) | Self::Value => 1,
            Self::Joint(n_classes) => n_classes,
        }
    }
}

/// A loss at a point.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub columns: &'a Columns,
    pub fit_intercept: bool,
    pub loss: Loss<'a>,
    pub target: Target,
    /// One row per output: an entry for each of the `columns`, then the intercept.
    pub theta: &'a [f64],
    /// The pass reads one run of rows in every `stride`.
    pub stride: usize,
    /// Whether float32 products are good enough.
    pub in_float32: bool,
}

/// Coefficients of the shifted columns, ready for a product.
pub struct Model {
    pub layout: Layout,
    pub weights: Vec<f64>,
    pub intercepts: Vec<f64>,
}

impl Query<'_> {
    pub fn model(&self, layout: Layout) -> Result<Model> {
        let (mut weights, mut intercepts) =
            (zeros(layout.size())?, with_capacity(layout.n_outputs)?);
        let (Columns { indices, centres, scales, .. }, n) = (self.columns, self.columns.len());
        for (k, theta) in self.theta.chunks(n + 1).enumerate() {
            intercepts
                .push(theta[n] - sum_by([&theta[..n], scales, centres], |[t, s, c]| t * s * c));
            let row = theta.iter().zip(scales).map(|(theta, scale)| theta * scale);
            layout.scatter(k, indices, row, &mut weights);
        }
        Ok(Model { layout, weights, intercepts })
    }
}

/// Weighted sums over the rows.
pub struct Totals {
    pub weight: f64,
    pub loss: f64,
    /// Of the loss in `θ`.
    pub gradient: Vec<f64>,
    /// The second derivative in each score.
    pub curvatures: Vec<f64>,
    /// Like `θ`: for each output, the rows times about their second derivative in its score. Empty
    /// unless the pass gets them nearly for free.
    pub moments: Vec<f64>,
}

/// The Hessian of the loss is a sum of terms `h (v ⊗ x)(v ⊗ x)ᵀ`. With one output `v` is 1; with
/// several it is `eₖ − eₗ`, for each pair of classes.
#[derive(Clone, Copy)]
pub struct Term {
    pub row: usize,
    /// `k` and `l`.
    pub classes: [u32; 2],
    /// `h`.
    pub size: f64,
}

/// Which terms a Hessian is made of.
#[derive(Clone, Copy)]
pub struct Sampling {
    /// If so, a term stands for the diagonal block of one class, and all classes share one matrix,
    /// in which each has its own intercept.
    pub is_shared: bool,
    /// Terms of at least this size are all kept. Smaller ones are kept with a probability in
    /// proportion to their size, and raised to it.
    pub threshold: f64,
    /// Whether the smaller ones are all left out instead.
    pub drops_small: bool,
}

/// A sum of terms, and the weight of the rows that they were drawn from.
pub struct HessianSum {
    pub matrix: Array2<f64>,
    pub weight: f64,
}

/// What a direction does to the rows' margins.
#[derive(Clone, Copy, Default)]
pub struct MarginChanges {
    pub rise: f64,
    pub fall: f64,
    /// The largest margin before it.
    pub widest: f64,
}
