//! The perceptron on a kernel: `f(x) = b + Σⱼ αⱼ yⱼ k(xⱼ, x)`.
//!
//! On a row with `yᵢ f(xᵢ) ≤ 0`, both `αᵢ` and `yᵢ b` grow by the row's step. Every row's score is kept
//! up to date, so a right answer costs nothing and a mistake costs one row of the Gram matrix.
//!
//! A row of the cache is added at once. Any other goes at first only to the block of points that is
//! being visited, and reaches the rest with many more in one parallel product.
//!
//! Without a limit from the user, an output ends once its mistakes stop falling. It then keeps the
//! mean of `f` over all visits (Freund and Schapire).

use super::duplicates;
use super::order::Order;
use super::problem::{Model, OVERFLOW, Targets};
use super::stopping::{Outcome, Report, Trend};
use crate::data::Row;
use crate::data::rows::first_non_finite;
use crate::kernels::{Gram, RowCache, Source, add_product, padded};
use crate::memory::{Buffer, collect, with_capacity, zeros};
use crate::random::Seed;
use crate::{Context, Result, dispatch, ensure};

/// Learning goes on while doubling the epochs cuts the mistakes to this share.
const FALL: f64 = 0.8;

/// The trend is judged only after so many epochs, mistakes and kernel values: a few mistakes per
/// epoch are noisy, and cheap to go on with.
const LEAST_EPOCHS: usize = 4;
const LEAST_MISTAKES: usize = 1 << 13;
const LEAST_VALUES: usize = 1 << 23;

/// After this many epochs, so many pairs of points are checked for being one point in both classes.
const EPOCHS_BEFORE_DUPLICATES: usize = 16;
const MOST_PAIRS: usize = 64;

/// The points that are visited together, and the mistakes that make a product with all points.
const BLOCK: usize = 256;
const PRODUCT_TERMS: usize = 96;

/// Values that take this long are always worth keeping. Others are only while an epoch's mistakes
/// need so few that they stay in the processor's cache.
const COSTLY_NANOS: f64 = 2.0;
const FEW_VALUES: usize = 1 << 20;

/// Computing a row is mostly reading the columns, which this many rows can do together.
const BAND: usize = 6;

#[derive(Clone, Copy)]
pub struct Settings {
    pub rate: f64,
    pub fit_intercept: bool,
    pub max_epochs: Option<usize>,
    /// The rows are shuffled if there is one.
    pub seed: Option<Seed>,
    pub cache_bytes: usize,
}

/// Writes each output's `αⱼ yⱼ` for every row, and its `b`, to `model`.
pub fn fit(
    context: &Context,
    source: &Source,
    targets: Targets,
    settings: Settings,
    mut model: Model,
) -> Result<Vec<Report>> {
    let len = source.n_points();
    targets.check(len, settings.rate)?;
    let gram = source.double(context)?;
    let rows = (settings.cache_bytes / size_of::<f64>() / padded::<f64>(len)).min(len);
    let mut storage = Buffer::zeros_2d(rows, padded::<f64>(len))?;
    let mut cache = RowCache::new(gram, &mut storage);
    cache.reset(collect(0..len as u32)?)?;
    let rounding = collect((0..len as u32).map(|point| 4.0 * gram.rounding(point)))?;
    let mut learner = Learner { gram, cache, rounding, settings };
    let mut reports = with_capacity(targets.n_outputs())?;
    for output in 0..targets.n_outputs() {
        let steps = collect(targets.row_steps(output, settings.rate))?;
        let (report, mut f) = learner.learn(context, &steps)?;
        if matches!(report.outcome, Outcome::Stalled | Outcome::Overlapping) {
            f.average(settings.fit_intercept);
        }
        model.set(output, (f.coefficients.into_iter(), f.intercept), None)?;
        reports.push(report);
    }
    Ok(reports)
}

/// What the outputs share.
struct Learner<'a> {
    gram: &'a dyn Gram<f64>,
    cache: RowCache<'a, f64>,
    /// The error in each row's score per unit of `Σ α`.
    rounding: Vec<f64>,
    settings: Settings,
}

/// One output's `f`.
#[derive(Default)]
struct Function {
    coefficients: Vec<f64>,
    intercept: f64,
    total_alpha: f64,
    /// For averaging: each point's steps, each times the visits before it.
    timed_coefficients: Vec<f64>,
    visits: usize,
    /// Each point's score, without the intercept and the pending steps.
    sums: Vec<f64>,
    pending: (Vec<u32>, Vec<f64>),
}

impl Function {
    /// Becomes its mean over all visits. A step after `t` of them is missing from the first `t`.
    fn average(&mut self, fit_intercept: bool) {
        for (coefficient, timed) in self.coefficients.iter_mut().zip(&self.timed_coefficients) {
            *coefficient -= timed / self.visits as f64;
        }
        self.intercept = if fit_intercept { self.coefficients.iter().sum() } else { 0.0 };
    }
}

impl Learner<'_> {
    /// One output, given each row's step with the sign of its `y`.
    fn learn(&mut self, context: &Context, steps: &[f64]) -> Result<(Report, Function)> {
        let Settings { max_epochs, seed, .. } = self.settings;
        let len = steps.len();
        let mut order = Order::new(len, seed)?;
        let mut f = Function {
            coefficients: zeros(len)?,
            timed_coefficients: zeros(len)?,
            sums: zeros(len)?,
            ..Function::default()
        };
        let is_costly = self.gram.nanos_per_value() > COSTLY_NANOS && !self.gram.has_product();
        let (mut points, mut mistakes) = (with_capacity(len)?, len);
        let (mut trend, mut all_mistakes) = (Trend::default(), 0);
        let least_mistakes = LEAST_MISTAKES.max(LEAST_VALUES / len);
        loop {
            order.start_epoch();
            order.list(0..len, &mut points);
            let keeps = is_costly || mistakes * len <= FEW_VALUES;
            mistakes = 0;
            for (index, block) in points.chunks(BLOCK).enumerate() {
                context.check()?;
                mistakes += self.visit(context, block, steps, keeps, &mut f)?;
                f.visits += block.len();
                let (terms, is_last) = (&mut f.pending, (index + 1) * BLOCK >= len);
                if terms.0.len() >= if is_last { 1 } else { PRODUCT_TERMS } {
                    let all = self.cache.points();
                    add_product(context, self.gram, all, (&terms.0, &terms.1), &mut f.sums)?;
                    f.pending = Default::default();
                }
            }
            let is_finite = f.total_alpha.is_finite() && first_non_finite(&f.sums).is_none();
            ensure!(is_finite, "{OVERFLOW}");
            all_mistakes += mistakes;
            let is_slow = trend.push(mistakes as f64).is_some_and(|share| share > FALL);
            let epochs = trend.len();
            let outcome = match max_epochs {
                _ if mistakes == 0 => Outcome::Separated,
                Some(limit) if epochs >= limit => Outcome::OutOfEpochs,
                None if is_slow && epochs >= LEAST_EPOCHS && all_mistakes >= least_mistakes => {
                    Outcome::Stalled
                }
                None if epochs == EPOCHS_BEFORE_DUPLICATES
                    && self.has_duplicate(context, steps, &f)? =>
                {
                    Outcome::Overlapping
                }
                _ => continue,
            };
            return Ok((Report { outcome, epochs, mistakes }, f));
        }
    }

    /// Whether the kernel cannot tell some positive point from a negative one.
    fn has_duplicate(&self, context: &Context, steps: &[f64], f: &Function) -> Result<bool> {
        let tolerance = |point: usize| self.rounding[point] * f.total_alpha;
        let pairs = duplicates::candidates(&f.sums, |point| steps[point], tolerance)?;
        let stride = padded::<f64>(2);
        let mut values = vec![0.0; 2 * stride];
        for &[a, b] in pairs.iter().take(MOST_PAIRS) {
            let pair = [a as u32, b as u32];
            self.gram.columns(context, &pair)?(context, &pair, &mut values)?;
            let (between, own) = (values[1], [values[0], values[stride + 1]]);
            if own.iter().all(|own| (own - between).abs() <= self.rounding[a]) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Learns from a block of points, and returns its mistakes. Their rows join the cache if `keeps`.
    fn visit(
        &mut self,
        context: &Context,
        block: &[u32],
        steps: &[f64],
        keeps: bool,
        f: &mut Function,
    ) -> Result<usize> {
        // What the pending steps add to the block's scores.
        let mut late = [0.0; BLOCK];
        if !f.pending.0.is_empty() {
            let terms = (&f.pending.0[..], &f.pending.1[..]);
            add_product(context, self.gram, block, terms, &mut late[..block.len()])?;
        }
        let (mut mistakes, mut places, mut columns) = (0, 0..block.len(), None);
        loop {
            // A margin within rounding of 0 is a mistake, or prediction might get the row wrong.
            let is_mistake = |&place: &usize| {
                let point = block[place] as usize;
                let (step, score) = (steps[point], f.sums[point] + late[place] + f.intercept);
                score * step.signum() <= self.rounding[point] * f.total_alpha && step != 0.0
            };
            let Some(place) = places.find(is_mistake) else { return Ok(mistakes) };
            let (point, cache) = (block[place], &mut self.cache);
            if keeps && !cache.contains(point as usize) && cache.room() > 0 {
                let likely = [place].into_iter().chain(places.clone().filter(is_mistake));
                let absent = likely.map(|at| block[at]).filter(|&p| !cache.contains(p as usize));
                let points: Vec<_> = absent.take(BAND.min(cache.room())).collect();
                cache.fetch(context, &points)?;
            }
            let step = steps[point as usize];
            if cache.contains(point as usize) {
                let row = Row::Dense(cache.row(point as usize));
                dispatch!(_ => row.add_scaled_to(step, &mut f.sums));
            } else {
                let fill = match &columns {
                    Some(fill) => fill,
                    None => columns.insert(self.gram.columns(context, block)?),
                };
                let line = &mut [0.0; BLOCK][..padded::<f64>(block.len())];
                fill(context, &[point], line)?;
                dispatch!(_ => Row::Dense(line).add_scaled_to(step, &mut late));
                f.pending.0.push(point);
                f.pending.1.push(step);
            }
            f.coefficients[point as usize] += step;
            f.timed_coefficients[point as usize] += step * (f.visits + place) as f64;
            f.intercept += if self.settings.fit_intercept { step } else { 0.0 };
            f.total_alpha += step.abs();
            mistakes += 1;
        }
    }
}
