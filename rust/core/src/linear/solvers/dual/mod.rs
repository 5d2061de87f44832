//! Coordinate descent on the dual (Hsieh and others, 2008), for wide data under a ridge penalty.
//!
//! With `Cᵢ = C wᵢ` and `β = Σ aᵢ xᵢ`, it minimises `‖β‖² / 2` plus a term for each row, one row at
//! a time: `binary` and `joint` have the terms. An unpenalised intercept adds the constraint
//! `S = Σ aᵢ = 0`, which the method of multipliers enforces: the intercept is `b + ρ S`, and `b`
//! catches up after each epoch. The constraint also lets the rows be centred.
//!
//! Few epochs are needed where the rows are nearly orthogonal. Where the classes are nearly
//! separable, most rows soon settle, and the work goes to the others. Under a hinge, shrinking drops
//! the rows that a bound holds, and a few free ones move together by `conjugate_gradients`, while
//! many gather `momentum`. Under a smooth loss the rows that lag are visited again. Where none of this
//! is enough, it gives up.

mod binary;
mod conjugate_gradients;
mod geometry;
mod joint;
mod momentum;
mod state;

use binary::{ABOVE, Binary};
pub use geometry::Geometry;
use joint::Joint;
use state::{DualRow, State, Tally, Variables, Visit};

use super::stretch::stretch;
use crate::linalg::product::Layout;
use crate::linalg::vector::dot;
use crate::linear::certificate::{Certificate, History};
use crate::linear::passes::{Examples, Target};
use crate::linear::problem::{LossKind, Solution, Task};
use crate::memory::{Buffer, collect, copied, filled, push, with_capacity, zeros_array};
use crate::random::{Generator, Seed};
use crate::{Context, Result};

/// Among few rows, one is shrunk if its bound holds it by this share of the steepest derivative.
const SHRINKING_SHARE: f64 = 0.1;

/// Shrunk rows come back after so many epochs' worth of visits.
const UNSHRINKING_EPOCHS: usize = 6;

/// Some rows are visited again if an epoch leaves this share of the gap.
const LOGISTIC_SLOW: f64 = 0.4;
const SQUARED_HINGE_SLOW: f64 = 0.5;

/// Conjugate gradients beat epochs that leave this share of it.
const HINGE_CRAWLING: f64 = 0.7;
const SQUARED_HINGE_CRAWLING: f64 = 0.8;

/// Under a squared hinge, a row is visited again if its derivative is this share of the steepest, and
/// at most so many times.
const STEEP: f64 = 0.2;
const MOST_REVISITS: usize = 20;

/// Among more active rows, conjugate gradients meet too many bounds to pay.
const MOST_MOVED_TOGETHER: usize = 2000;

/// Rows that stay together when many are shuffled: a jump in memory costs as much as a sparse row.
const NEIGHBOURS: usize = 16;
const MANY_ROWS: usize = 8192;

/// Gives up once it foresees more epochs than `patience`. None if it has found nothing finite.
pub fn solve(
    context: &Context,
    examples: Examples,
    geometry: &Geometry,
    task: &Task,
    patience: f64,
    history: &mut History,
) -> Result<Option<Solution>> {
    let visitor = |(row, &[along_mean, square]): (usize, &[f64; 2])| {
        let (label, cost) =
            (examples.labels[row], examples.weight(row) / (task.ridge * task.weight));
        (cost > 0.0).then_some(DualRow {
            row,
            label,
            is_shrunk: false,
            cost,
            along_mean,
            square,
            urgency: 0.0,
        })
    };
    let mut visitors = with_capacity(examples.labels.len())?;
    visitors.extend(geometry.products.iter().enumerate().filter_map(visitor));
    let (n_rows, n_outputs) = (visitors.len(), task.target.n_outputs());
    // Large enough to move the intercept, too small to shorten the rows' own steps.
    let softness = (200.0 / n_rows as f64).clamp(0.01, 0.1);
    let augmentation =
        if task.fit_intercept { softness * geometry.spread + 4.0 * task.ridge } else { 0.0 };
    visitors.iter_mut().for_each(|visitor| visitor.square += augmentation);
    let layout = Layout::best_for(examples.x, n_outputs);
    let (sums, centrings) = (Buffer::zeros(layout.size())?, filled(Default::default(), n_outputs)?);
    let state =
        State { context, examples, geometry, visitors, layout, sums, centrings, augmentation };
    let variables: Box<dyn Variables> = match task.target {
        Target::Class(class) => Box::new(Binary::new(task.loss, class, n_rows)?),
        Target::Value => Box::new(Binary::new(task.loss, ABOVE, n_rows)?),
        Target::Joint(_) => Box::new(Joint::new(task.loss, &state)?),
    };
    let generator = Generator::new(Seed([0; 4]), 0);
    let mut dual = Dual { task, state, variables, generator, softness, visits: 0, slow_epochs: 0 };
    let (certificate, stretch) = dual.minimise(history.left(), patience)?;
    history.skip(dual.visits.div_ceil(n_rows))?;
    certificate.value.is_finite().then(|| dual.solution(certificate, stretch)).transpose()
}

struct Dual<'a> {
    task: &'a Task,
    state: State<'a>,
    variables: Box<dyn Variables>,
    generator: Generator,
    /// `ρ` over a row's mean square.
    softness: f64,
    /// Of rows, so far. As many as there are rows count as an iteration.
    visits: usize,
    /// In a row.
    slow_epochs: usize,
}

impl Dual<'_> {
    /// Returns the certificate of the model stretched by a factor, and that factor.
    fn minimise(&mut self, most_epochs: usize, patience: f64) -> Result<(Certificate, f64)> {
        let (rule, n_rows) = (self.task.stopping_rule(), self.state.visitors.len());
        let (is_logistic, power) =
            (self.task.loss == LossKind::Logistic, if rule.is_smooth { 2 } else { 1 });
        let tol = self.task.tol.max(1e-12);
        // The logarithm of the factor by which the gap must yet fall.
        let distance = |value, gap| {
            libm::log((rule.violation(Certificate::from_gap(value, gap)) / tol).powi(power))
        };
        let everyone = collect(0..n_rows as u32)?;
        let (mut active, mut unshrunk_at, mut firm) = (copied(&everyone)?, 0, f64::INFINITY);
        let (mut value, mut last_gap, mut least_gap, mut reviews) =
            (self.task.baseline, f64::INFINITY, f64::INFINITY, Vec::new());
        loop {
            let is_whole = active.len() == n_rows;
            let tally = self.epoch(&active, firm)?;
            for centring in &mut self.state.centrings {
                centring.multiplier += self.state.augmentation * centring.imbalance;
            }
            let visited = copied(&active)?;
            active.retain(|&index| !self.state.visitors[index as usize].is_shrunk);
            firm = tally.steepest * if active.len() < MANY_ROWS { SHRINKING_SHARE } else { 1.0 };

            let (Certificate { value: rough_value, excess: gap, .. }, _) =
                self.certify(&tally, false);
            let (fall, epochs) = ((gap / last_gap).min(1.0), self.visits as f64 / n_rows as f64);
            let mut is_hopeless = gap.is_nan() || epochs >= most_epochs as f64;
            if is_whole && last_gap.is_finite() {
                value = rough_value.min(if is_logistic { self.task.baseline } else { value });
                // Shrunk rows that come back can raise the gap for an epoch or two.
                least_gap = least_gap.min(gap);
                push(&mut reviews, (epochs, libm::log(least_gap)))?;
                // The fewer rows count, the slower the fallback would be too.
                let patience = patience * (n_rows as f64 / (1 + active.len()) as f64).min(8.0);
                is_hopeless |=
                    foreseen_epochs(&reviews, distance(value, least_gap), patience) > patience;
            }
            // Many more rows on a squared hinge's slope than there are columns never settle.
            let is_crowded = self.task.loss == LossKind::SquaredHinge
                && active.len() > 3 * self.state.layout.n_cols;
            is_hopeless |= is_crowded && epochs > 3.0 && patience.is_finite();

            // The tally saw each row before its step, so the gap is smaller by now.
            let is_close = last_gap.is_finite() && distance(value, gap * fall) <= 0.0;
            if is_hopeless || is_close {
                let tally = self.variables.epoch(&mut self.state, &everyone, Visit::Measure)?;
                let (certificate, stretch) =
                    self.certify(&tally, !is_logistic && self.task.has_margin());
                if is_hopeless || distance(certificate.value, certificate.excess) <= 0.0 {
                    return Ok((certificate, stretch));
                }
                value = certificate.value;
            } else if self.has_momentum() {
                self.variables.extrapolate(&mut self.state, &visited)?;
            } else {
                self.speed_up(&active, fall, tally.steepest)?;
            }
            last_gap = gap.max(f64::MIN_POSITIVE);
            if is_close || self.visits >= unshrunk_at + UNSHRINKING_EPOCHS * n_rows {
                (active, unshrunk_at) = (copied(&everyone)?, self.visits);
            }
        }
    }

    /// Among many rows, which do not move together, slow epochs mount up. Momentum then stays to the end.
    fn has_momentum(&self) -> bool {
        self.slow_epochs >= 3 && self.task.target.n_outputs() == 1
    }

    /// Does extra work on some rows, if the last epoch left too large a share `fall` of the gap.
    fn speed_up(&mut self, active: &[u32], fall: f64, steepest: f64) -> Result<()> {
        if self.task.loss == LossKind::Logistic {
            return if fall > LOGISTIC_SLOW { self.revisit(active, 1.0) } else { Ok(()) };
        }
        let is_squared = self.task.loss == LossKind::SquaredHinge;
        if is_squared && fall > SQUARED_HINGE_SLOW {
            self.revisit_steepest(active, STEEP * steepest)?;
        }
        let crawling = if is_squared { SQUARED_HINGE_CRAWLING } else { HINGE_CRAWLING };
        self.slow_epochs = if fall > crawling { self.slow_epochs + 1 } else { 0 };
        if self.slow_epochs >= 2 && active.len() < MOST_MOVED_TOGETHER {
            let most = 4 * self.state.visitors.len();
            self.visits += self.variables.move_together(&mut self.state, active, most)?;
            self.slow_epochs = 0;
        }
        Ok(())
    }

    /// Steps these rows in a random order.
    fn epoch(&mut self, rows: &[u32], firm: f64) -> Result<Tally> {
        self.state.context.check()?;
        let together = if rows.len() < MANY_ROWS { 1 } else { NEIGHBOURS };
        let mut starts = collect((0..rows.len() as u32).step_by(together))?;
        for i in (1..starts.len()).rev() {
            starts.swap(i, self.generator.below(i as u64 + 1) as usize);
        }
        let mut order = with_capacity(rows.len())?;
        starts.iter().for_each(|&start| order.extend(rows[start as usize..].iter().take(together)));
        self.visits += rows.len().max(16);
        self.variables.epoch(&mut self.state, &order, Visit::Step { firm })
    }

    fn more_urgent_than(&self, least: f64, rows: &[u32]) -> Result<Vec<u32>> {
        collect(rows.iter().copied().filter(|&i| self.state.visitors[i as usize].urgency > least))
    }

    /// Nearly equal rows trade their weight for long after the others have settled. If few rows are
    /// steeper than `least`, they get about as many visits again as all these had.
    fn revisit_steepest(&mut self, rows: &[u32], least: f64) -> Result<()> {
        let steep = self.more_urgent_than(least, rows)?;
        if steep.len() > 1 && 5 * steep.len() < rows.len() {
            for _ in 0..(rows.len() / steep.len()).min(MOST_REVISITS) {
                self.variables.epoch(
                    &mut self.state,
                    &steep,
                    Visit::Step { firm: f64::INFINITY },
                )?;
                self.visits += steep.len();
            }
        }
        Ok(())
    }

    /// Similar rows undo each other's steps, for long after the others have settled. So the rows whose
    /// stiffness exceeds `least` get about as many visits again as all these had, and the stiffest more.
    fn revisit(&mut self, rows: &[u32], least: f64) -> Result<()> {
        let stiff = self.more_urgent_than(least, rows)?;
        if stiff.len() < 2 || !(f64::MIN_POSITIVE..1e12).contains(&least) {
            return Ok(());
        }
        if 2 * stiff.len() > rows.len() {
            return self.revisit(rows, 2.0 * least);
        }
        for _ in 0..(rows.len() / stiff.len()).min(4) {
            self.epoch(&stiff, f64::INFINITY)?;
            self.revisit(&stiff, 4.0 * least)?;
        }
        Ok(())
    }

    /// In the task's units; and the factor that the model is to be stretched by.
    fn certify(&self, tally: &Tally, may_stretch: bool) -> (Certificate, f64) {
        let State { sums, centrings, geometry, augmentation, .. } = &self.state;
        let penalty =
            0.5 * (dot(sums, sums) + centrings.iter().map(|c| c.square(geometry)).sum::<f64>());
        let (factor, saving) =
            if may_stretch { stretch(tally.worst, tally.loss, penalty) } else { (1.0, 0.0) };
        // The gap's part `|S| |b − b*|`, with a generous estimate of how far `b` has yet to go.
        let imbalance = centrings.iter().map(|c| c.imbalance * c.imbalance).sum::<f64>();
        let gap = (tally.gap - saving).abs() + augmentation * imbalance / self.softness;
        let value = tally.loss + penalty - saving;
        (Certificate::from_gap(self.task.ridge * value, self.task.ridge * gap), factor)
    }

    fn solution(&self, certificate: Certificate, stretch: f64) -> Result<Solution> {
        let State { sums, centrings, geometry, layout, .. } = &self.state;
        let mut coefficients = zeros_array((layout.n_outputs, layout.n_cols))?;
        for ((k, mut row), centring) in
            coefficients.rows_mut().into_iter().enumerate().zip(centrings)
        {
            for (j, (entry, mean)) in row.iter_mut().zip(&*geometry.mean).enumerate() {
                *entry = stretch * (sums[layout.index(k, j)] - centring.imbalance * mean);
            }
        }
        let at_origin = self.state.per_imbalance(0.0);
        let intercepts =
            collect(centrings.iter().map(|centring| stretch * centring.offset(at_origin)))?.into();
        Ok(Solution { coefficients, intercepts, certificate, separation: None })
    }
}

/// The epochs still needed for the gap's logarithm to fall by `distance`, at its pace over the later
/// half of the `reviews`. Those are the epochs so far and that logarithm. The first tenth of the
/// `patience` says too little.
fn foreseen_epochs(reviews: &[(f64, f64)], distance: f64, patience: f64) -> f64 {
    let (now, last) = reviews[reviews.len() - 1];
    let Some(&(then, earlier)) = reviews.iter().rev().find(|review| review.0 <= 0.5 * now) else {
        return 0.0;
    };
    if now < 0.1 * patience { 0.0 } else { distance * (now - then) / (earlier - last).max(1e-3) }
}
