//! The perceptron on a kernel: `f(x) = b + Σⱼ αⱼ yⱼ k(xⱼ, x)`.
//!
//! On a row with `yᵢ f(xᵢ) ≤ 0`, both `αᵢ` and `yᵢ b` grow by the row's step. Every row's score is kept
//! up to date, so a right answer costs nothing and a mistake costs one row of the Gram matrix.
//!
//! A row of the cache is added at once. Any other goes at first only to the block of points that is
//! being visited, and reaches the rest with many more in one parallel product.

use super::order::Order;
use super::stopping::{AMPLE_VISITS, Epoch, LEAST_EPOCHS, Limits, Monitor, Report};
use super::{OVERFLOW, Targets};
use crate::data::Row;
use crate::kernels::{Gram, RowCache, Source, add_product, padded};
use crate::memory::Buffer;
use crate::random::Seed;
use crate::{Context, Result, dispatch, ensure};

/// An epoch's cost grows with the square of the rows, so far fewer are ample than in the primal.
const BUDGET: (usize, usize) = (100, AMPLE_VISITS);

/// While more than one row in this many is a mistake, epochs are at their dearest and separation is
/// far off, so the budget is smaller.
const ROWS_PER_MISTAKE: usize = 16;
const SMALL_BUDGET: (usize, usize) = (LEAST_EPOCHS, AMPLE_VISITS / 8);

/// Computing and adding this many kernel values takes as long as the primal form's visit to one row.
const SCORES_PER_VISIT: usize = 8;

/// After this many epochs, so many pairs of points are checked for being one point in both classes.
const EPOCHS_BEFORE_TWINS: usize = 24;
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

/// Writes each output's `αⱼ yⱼ` for every row to `coefficients`, and its `b` to `intercepts`.
pub fn fit(
    context: &Context,
    source: &Source,
    targets: Targets,
    settings: Settings,
    (coefficients, intercepts): (&mut [f64], &mut [f64]),
) -> Result<Vec<Report>> {
    let len = source.n_points();
    targets.check(len, settings.rate)?;
    let gram = source.double(context)?;
    let rows = (settings.cache_bytes / size_of::<f64>() / padded::<f64>(len)).min(len);
    let mut storage = Buffer::zeros_2d(rows, padded::<f64>(len))?;
    let mut cache = RowCache::new(gram, &mut storage);
    cache.reset((0..len as u32).collect());
    let rounding = (0..len as u32).map(|point| 4.0 * gram.rounding(point)).collect();
    let mut learner = Learner { gram, cache, rounding, settings };
    let outputs = coefficients.chunks_mut(len).zip(intercepts).enumerate();
    outputs
        .map(|(output, (coefficients, intercept))| {
            let steps: Vec<_> = targets.row_steps(output, settings.rate).collect();
            let (report, function) = learner.learn(context, &steps)?;
            coefficients.copy_from_slice(&function.coefficients);
            *intercept = function.intercept;
            Ok(report)
        })
        .collect()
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
    /// Each point's score, without the intercept and the pending steps.
    sums: Vec<f64>,
    pending: (Vec<u32>, Vec<f64>),
}

impl Learner<'_> {
    /// One output, given each row's step with the sign of its `y`.
    fn learn(&mut self, context: &Context, steps: &[f64]) -> Result<(Report, Function)> {
        let Settings { max_epochs, seed, .. } = self.settings;
        let len = steps.len();
        let mut order = Order::new(len, seed)?;
        let mut monitor = Monitor::new(Limits { max_epochs, plateau: None }, BUDGET);
        let zeros = vec![0.0; len];
        let mut f = Function { coefficients: zeros.clone(), sums: zeros, ..Function::default() };
        let is_costly = self.gram.nanos_per_value() > COSTLY_NANOS && !self.gram.has_product();
        let (mut points, mut mistakes, mut epochs) = (Vec::new(), len, 0);
        loop {
            order.start_epoch();
            order.list(0..len, &mut points);
            let keeps = is_costly || mistakes * len <= FEW_VALUES;
            mistakes = 0;
            for (index, block) in points.chunks(BLOCK).enumerate() {
                context.check()?;
                mistakes += self.visit(context, block, steps, keeps, &mut f)?;
                let (terms, is_last) = (&mut f.pending, (index + 1) * BLOCK >= len);
                if terms.0.len() >= if is_last { 1 } else { PRODUCT_TERMS } {
                    let all = self.cache.points();
                    add_product(context, self.gram, all, (&terms.0, &terms.1), &mut f.sums)?;
                    f.pending = Default::default();
                }
            }
            epochs += 1;
            if epochs == EPOCHS_BEFORE_TWINS && max_epochs.is_none() && mistakes > 0 {
                monitor.overlaps = self.has_twins(context, steps, &f)?;
            }
            let errs_often = mistakes * ROWS_PER_MISTAKE > len;
            monitor.budget = if errs_often { SMALL_BUDGET } else { BUDGET };
            let visits = len + mistakes * len.div_ceil(SCORES_PER_VISIT);
            let epoch = Epoch { mistakes, visits, penalised: false, objective: 0.0 };
            let squared_norm = || {
                dispatch!(simd => Row::Dense(&f.coefficients).dot(simd, &f.sums))
                    + f.intercept.powi(2)
            };
            if let Some(report) = monitor.after(epoch, squared_norm) {
                ensure!(
                    f.total_alpha.is_finite() && f.sums.iter().all(|sum| sum.is_finite()),
                    "{OVERFLOW}"
                );
                return Ok((report, f));
            }
        }
    }

    /// Whether the kernel cannot tell some positive point from a negative one. Such twins have the
    /// same score, so they are neighbours in its order.
    fn has_twins(&self, context: &Context, steps: &[f64], f: &Function) -> Result<bool> {
        let mut points: Vec<_> = (0..steps.len()).filter(|&point| steps[point] != 0.0).collect();
        points.sort_by(|&a, &b| f.sums[a].total_cmp(&f.sums[b]));
        let pairs = points.windows(2).map(|pair| (pair[0], pair[1])).filter(|&(a, b)| {
            (steps[a] > 0.0) != (steps[b] > 0.0)
                && f.sums[b] - f.sums[a] <= self.rounding[a] * f.total_alpha
        });
        let stride = padded::<f64>(2);
        let mut values = vec![0.0; 2 * stride];
        for (a, b) in pairs.take(MOST_PAIRS) {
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
            f.intercept += if self.settings.fit_intercept { step } else { 0.0 };
            f.total_alpha += step.abs();
            mistakes += 1;
        }
    }
}
