//! The linear machine on columns too wide for its multipliers, by the proximal point method.
//!
//! On a column as wide as a year in seconds, the last bit of a multiplier moves `w = Xᵀβ` by more
//! than `tol` allows. So `w` becomes a variable of its own. Each round adds `½ (w − w₀)ᵀ P (w − w₀)`
//! to the primal objective, where `w₀` is the last round's. With `L Lᵀ = I + P`, that is an ordinary
//! machine on the narrow coordinates `z = L⁻¹ x`, with `anchor · x` taken off its targets:
//!
//! ```text
//! anchor = w₀ − (I + P)⁻¹ w₀        w = anchor + L⁻ᵀ Zᵀβ
//! ```
//!
//! The added term vanishes at a fixed point, so the problem is unchanged. The method ends when the
//! gap is small and `Xᵀβ = w` to within the rounding of that sum, which is usually in two rounds.

use ndarray::aview1;

use super::preconditioner::Preconditioner;
use super::settings::{Progress, Report, Settings, Status};
use super::solver::{Memory, Solver};
use super::split_rows::{SplitRows, column_ranges};
use super::tolerance::Scale;
use super::variables::Variables;
use crate::data::{Csr, Dense, Matrix};
use crate::kernels::{KernelData, Source, VectorKernel, Vectors, combine_rows};
use crate::linalg::vector::{add_scaled, dot};
use crate::memory::{collect, copied, zeros};
use crate::{Result, with_rows};

/// Columns are narrowed until `‖β‖ z²` is so many times `tol`.
const LEVERAGE: f64 = 1e13;

/// The rounding of `Xᵀβ`, as a share of the sizes of its terms.
const ROUNDING: f64 = 1e-14;

/// `P` follows the multipliers, but a row's share in it falls by at most this factor in a round.
/// An outlier's `z` grows as its share falls, and a faster fall outruns the inner solver's precision.
const FASTEST_FALL: f64 = 1e-2;

/// A row so many margins beyond the margin sits the round out, for its `z` may be of any size.
const FAR: f64 = 1e3;

/// A hard margin starts as if a column this much narrower than the narrowest were still wide, since
/// it may lie in the difference of two.
const THINNEST: f64 = 1e-9;

/// Enough for a column that spans a hundred orders of magnitude.
const MOST_ROUNDS: usize = 128;

/// Rounds that may end with too large a gap before the method gives up.
const MOST_SETBACKS: usize = 8;

/// The part of a solution that its multipliers cannot hold.
pub(super) struct Primal {
    /// Of the wide columns.
    pub weights: Vec<(u32, f64)>,
    /// What the function exceeds `targets − residuals` by.
    pub offset: f64,
}

pub(super) fn solve(
    solver: &Solver,
    vectors: &Vectors,
    memory: &mut Memory,
    progress: &mut Progress,
    variables: &mut Variables,
    start: Option<&[f64]>,
) -> Result<(Report, Primal)> {
    let (len, tol) = (variables.len(), solver.settings.tol);
    let leverage = LEVERAGE * tol.clamp(1e-9, 1e-3);
    let ranges = with_rows!(vectors.x(), x => column_ranges(x, &variables.points)?);
    let narrowest = ranges.iter().copied().filter(|&range| range > 0.0).fold(f64::MAX, f64::min);
    let hard_size = (leverage / (THINNEST * narrowest).powi(2)).clamp(1e-200, 1e200);
    // The size that each multiplier is expected to have.
    let bounds = (0..len).map(|i| variables.bound(i));
    let mut sizes = collect(bounds.map(|bound| if bound.is_finite() { bound } else { hard_size }))?;
    let least_range = (leverage / length(&sizes)).sqrt();
    let data =
        with_rows!(vectors.x(), x => SplitRows::new(x, &variables.points, &ranges, least_range)?);

    let mut state = Iterate { weights: zeros(data.wide_columns.len())?, offset: 0.0, excess: 0.0 };
    let mut slopes = variables.slopes()?;
    if let Some(start) = start {
        variables.beta.copy_from_slice(start);
    }
    let (mut rounds, mut setbacks) = (0, 0);
    let report = loop {
        let far = FAR * variables.largest_target();
        let is_far = collect((0..len).map(|i| variables.beta[i] == 0.0 && slopes.slack(i) > far))?;
        let round = Round { solver, data: &data, sizes: &sizes, is_far: &is_far, leverage };
        let status = round.run(memory, progress, variables, &mut state)?;
        variables.update_slopes(&mut slopes)?;
        let gap = slopes.gap() / solver.scale.unit(variables, tol)?;
        let violation = gap.max(state.excess);
        rounds += 1;
        setbacks += usize::from(status == Status::Rounding && gap > tol);
        let status = match status {
            Status::Unbounded => Some(status),
            _ if violation <= tol => Some(Status::Optimal),
            Status::StepLimit | Status::WorkLimit => Some(status),
            _ => (rounds == MOST_ROUNDS || setbacks == MOST_SETBACKS).then_some(Status::Rounding),
        };
        if let Some(status) = status {
            break Report { status, steps: progress.steps, violation };
        }
        let largest = sizes.iter().copied().fold(0.0, f64::max);
        for (i, size) in sizes.iter_mut().enumerate() {
            let is_missed = is_far[i] && slopes.slack(i) < 0.0;
            let expected = if is_missed { largest } else { variables.beta[i].abs() };
            *size = expected.max(FASTEST_FALL * *size);
        }
    };
    let columns = data.wide_columns.iter().map(|&column| vectors.original_column(column));
    Ok((report, Primal { weights: collect(columns.zip(state.weights))?, offset: state.offset }))
}

/// Where a round has left the wide columns.
struct Iterate {
    weights: Vec<f64>,
    /// As in [`Primal`].
    offset: f64,
    /// How far `Xᵀβ` is from the weights beyond its rounding, in hundredths of their length.
    excess: f64,
}

struct Round<'a, 'data> {
    solver: &'a Solver<'a, 'data>,
    data: &'a SplitRows,
    sizes: &'a [f64],
    is_far: &'a [bool],
    leverage: f64,
}

impl Round<'_, '_> {
    /// Takes one proximal step from `state` and the multipliers, and updates both.
    fn run(
        &self,
        memory: &mut Memory,
        progress: &mut Progress,
        variables: &mut Variables,
        state: &mut Iterate,
    ) -> Result<Status> {
        let Self { solver, data, sizes, is_far, leverage } = *self;
        let (context, len, wide) = (solver.context, variables.len(), data.wide.view());
        let heaviest = (0..len).max_by(|&a, &b| sizes[a].total_cmp(&sizes[b])).unwrap_or(0);
        let centre = collect(wide.row(heaviest).iter().copied())?;
        let factor = length(sizes) / sizes.iter().sum::<f64>() / leverage;
        let shares = collect(sizes.iter().map(|size| size * factor))?;
        let map = Preconditioner::new(context, wide, &centre, &shares)?;
        let mut anchor = copied(&state.weights)?;
        add_scaled(&mut anchor, -1.0, &map.to_weights(&map.to_narrow(&state.weights)));
        let (z, anchored) = map.transform(context, wide, &centre, &anchor)?;

        let rows = data.with_wide(&z, is_far)?;
        let x = Csr::new(
            context,
            (&rows.offsets, &rows.columns, &rows.values),
            data.n_cols + z.ncols(),
        )?;
        let kernel = KernelData::Vectors(VectorKernel::Linear, Matrix::CsrF64(x));
        let source = Source::new(context, kernel, true)?;
        let settings = Settings { tol: solver.settings.tol / 4.0, ..solver.settings };
        // Its function is only a step, whose size says nothing about the accuracy that is needed.
        let scale = Scale { spread: f64::INFINITY, ..solver.scale };
        let describe = |i: usize| match is_far[i] {
            true => [0.0; 3],
            false => [variables.targets[i] - anchored[i], variables.lower[i], variables.upper[i]],
        };
        let mut step = Variables::new(collect(0..len as u32)?, variables.epsilon, describe)?;
        step.budget = variables.budget;
        let inner = Solver { context, source: &source, settings, scale };
        // The multipliers can fall by many orders, and the rounding of their sum must fall with them.
        let mut start = copied(&variables.beta)?;
        variables.rebalance(0..len, &mut start);
        let report = inner.solve(memory, progress, &mut step, Some(&start))?;

        let (support, beta) = step.support()?;
        let sums = combine_rows(
            context,
            Matrix::DenseF64(Dense::new(z.view())?),
            (&support, &beta),
            true,
        )?;
        state.weights = anchor;
        add_scaled(&mut state.weights, 1.0, &map.to_weights(&sums));
        state.offset = dot(&state.weights, &centre) + source.offset(context, (&support, &beta))?;
        for i in (0..len).filter(|&i| is_far[i]) {
            step.residuals[i] += variables.targets[i] - anchored[i] - z.row(i).dot(&aview1(&sums));
        }
        (variables.beta, variables.residuals) = (step.beta, step.residuals);
        variables.budget = step.budget;

        // `L⁻¹ (Xᵀβ − w)`, without the entries that rounding explains.
        let mut excess = sums;
        add_scaled(&mut excess, -1.0, &map.to_narrow(&state.weights));
        for (excess, z) in excess.iter_mut().zip(z.columns()) {
            let terms = support.iter().zip(&beta).map(|(&i, beta)| (beta * z[i as usize]).abs());
            if excess.abs() <= ROUNDING * terms.sum::<f64>() {
                *excess = 0.0;
            }
        }
        let square: f64 = (0..len).map(|i| variables.beta[i] * variables.fitted(i)).sum();
        let weight_length = square.max(0.0).sqrt().max(length(&state.weights));
        state.excess = 100.0 * length(&map.to_wide(&excess)) / weight_length.max(f64::MIN_POSITIVE);
        Ok(report.status)
    }
}

/// Free of overflow.
fn length(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |length, value| value.hypot(length))
}
