//! The perceptron on a kernel: `f(x) = b + Σⱼ αⱼ yⱼ k(xⱼ, x)`.
//!
//! On a row with `yᵢ f(xᵢ) ≤ 0`, both `αᵢ` and `yᵢ b` grow by the row's step. Every row's score is kept
//! up to date, so a right answer costs nothing and a mistake costs one row of the Gram matrix.

use super::gram_rows::GramRows;
use super::order::Order;
use super::stopping::{Epoch, LEAST_EPOCHS, Limits, Monitor, Report};
use super::{OVERFLOW, Targets};
use crate::kernels::Source;
use crate::random::Seed;
use crate::{Context, Result, ensure};

/// An epoch's cost grows with the square of the rows, so far fewer are ample than in the primal.
const AMPLE_EPOCHS: usize = 100;

/// While more than one row in this many is a mistake, epochs are at their dearest and separation is
/// far off, so only the least number of them is ample.
const ROWS_PER_MISTAKE: usize = 16;

/// Computing and adding this many kernel values takes as long as the primal form's visit to one row.
const SCORES_PER_VISIT: usize = 8;

/// How far ahead to look for rows that will probably be mistakes too.
const LOOKAHEAD: usize = 512;

#[derive(Clone, Copy)]
pub struct Settings {
    pub rate: f64,
    pub fit_intercept: bool,
    pub max_epochs: Option<usize>,
    /// The rows are shuffled if there is one.
    pub seed: Option<Seed>,
    pub cache_bytes: usize,
}

/// Writes each output's `αⱼ yⱼ` for every row to `coefficients`, and its `b` to `intercepts`.
pub fn fit(
    context: &Context,
    source: &Source,
    targets: Targets,
    settings: Settings,
    (coefficients, intercepts): (&mut [f64], &mut [f64]),
) -> Result<Vec<Report>> {
    let len = source.n_points();
    targets.check(len)?;
    let gram = source.double(context)?;
    let mut learner = Learner {
        rows: GramRows::new(context, gram, len, settings.cache_bytes)?,
        rounding: (0..len as u32).map(|point| 4.0 * gram.rounding(point)).collect(),
        settings,
    };
    let outputs = coefficients.chunks_mut(len).zip(intercepts).enumerate();
    outputs
        .map(|(output, (coefficients, intercept))| {
            let steps: Vec<_> = targets.row_steps(output, settings.rate).collect();
            learner.learn(context, &steps, coefficients, intercept)
        })
        .collect()
}

/// What the outputs share.
struct Learner<'a> {
    rows: GramRows<'a>,
    /// The error in each row's score per unit of `Σ α`.
    rounding: Vec<f64>,
    settings: Settings,
}

impl Learner<'_> {
    /// One output, given each row's step with the sign of its `y`.
    fn learn(
        &mut self,
        context: &Context,
        steps: &[f64],
        coefficients: &mut [f64],
        intercept: &mut f64,
    ) -> Result<Report> {
        let Settings { fit_intercept, max_epochs, seed, .. } = self.settings;
        let len = steps.len();
        let mut order = Order::new(len, seed)?;
        let mut monitor = Monitor::new(Limits { max_epochs, plateau: None }, AMPLE_EPOCHS);
        let (mut sums, mut points, mut total_alpha) = (vec![0.0; len], Vec::new(), 0.0);
        coefficients.fill(0.0);
        *intercept = 0.0;
        loop {
            context.check()?;
            order.start_epoch();
            order.list(0..len, &mut points);
            let (mut mistakes, mut rest) = (0, points.iter().copied());
            loop {
                // A margin within rounding of 0 is a mistake, or prediction might get the row wrong.
                let is_mistake = |&point: &u32| {
                    let (step, score) = (steps[point as usize], sums[point as usize] + *intercept);
                    score * step.signum() <= self.rounding[point as usize] * total_alpha
                        && step != 0.0
                };
                let Some(point) = rest.find(is_mistake) else { break };
                self.rows.load(context, point, rest.clone().take(LOOKAHEAD).filter(is_mistake))?;
                let step = steps[point as usize];
                self.rows.add(point, step, &mut sums);
                coefficients[point as usize] += step;
                *intercept += if fit_intercept { step } else { 0.0 };
                total_alpha += step.abs();
                mistakes += 1;
                if mistakes % 64 == 0 {
                    context.check()?;
                }
            }
            let errs_often = mistakes * ROWS_PER_MISTAKE > len;
            monitor.ample_epochs = if errs_often { LEAST_EPOCHS } else { AMPLE_EPOCHS };
            let visits = len + mistakes * len.div_ceil(SCORES_PER_VISIT);
            let epoch = Epoch { mistakes, visits, penalised: false, objective: 0.0 };
            let squared_norm = || {
                let terms =
                    coefficients.iter().zip(&sums).map(|(coefficient, sum)| coefficient * sum);
                terms.sum::<f64>() + intercept.powi(2)
            };
            if let Some(report) = monitor.after(epoch, squared_norm) {
                ensure!(
                    total_alpha.is_finite() && sums.iter().all(|sum| sum.is_finite()),
                    "{OVERFLOW}"
                );
                return Ok(report);
            }
        }
    }
}
