//! A linear SVM under a lasso term on wide data, by Mehrotra's interior-point method.
//!
//! There the problem is a linear programme, or nearly: steps that guess which rows and columns count
//! need thousands of tries, and this method about fifteen. With `A` the rows times their signs `y`,
//! and `cᵢ` a row's share of the weight, the dual and the optimality conditions are
//!
//! ```text
//! max Σ αᵢ − Σ αᵢ² / 4cᵢ  (squared hinge only),   |Aᵀ α| ≤ λ,   y · α = 0,   0 ≤ α ≤ c (hinge only)
//! A θ + y b + α / 2c = 1 + surplus − shortfall,   θ = rise − fall
//! ```
//!
//! Each of `rise`, `fall`, `surplus` and `shortfall` is the multiplier of one of the dual's bounds.
//! A step solves one system with a row per row of the data. Only the columns nearest their bounds
//! enter it (Tits, Absil and Woessner, 2006), but `α` stays feasible for all, so the gap is certain.

use ndarray::ArrayViewMut1;

use super::objective::Objective;
use super::stretch::stretch;
use crate::data::Rows;
use crate::linalg::Cholesky;
use crate::linalg::vector::{add_scaled, dot};
use crate::linear::certificate::{Certificate, History};
use crate::linear::columns::Columns;
use crate::linear::passes::{Copied, Examples, Passes, Target, sum_of_outer_products};
use crate::linear::problem::{Solution, Task};
use crate::memory::{collect, filled, reserve, zeros};
use crate::simd::Real;
use crate::{Context, Result, with_rows};

const LEAST_MEMBERS: usize = 100;

/// Columns in the system, per row.
const BREADTH: usize = 2;

const MOST_STEPS: usize = 150;

/// The share of the way to the nearest bound that a step goes.
const BOLDNESS: f64 = 0.99;

/// A bound of the dual and its multiplier, or a change of them.
#[derive(Clone, Copy, Default)]
struct Pair {
    multiplier: f64,
    room: f64,
}

impl Pair {
    fn centred(room: f64, product: f64) -> Self {
        Self { multiplier: product / room, room }
    }
}

/// A column in the system.
struct Member {
    position: usize,
    /// Of `A`.
    values: Vec<f64>,
    /// `rise` and `fall`.
    pairs: [Pair; 2],
}

struct Solver<'a> {
    objective: &'a Objective<'a>,
    examples: Examples<'a>,
    is_hinge: bool,
    /// Those with weight.
    rows: Vec<usize>,
    signs: Vec<f64>,
    costs: Vec<f64>,
    lasso: Vec<f64>,
    /// `Aᵀ α`.
    pulls: Vec<f64>,
    /// For each row `surplus`, whose room is `α`; then for a hinge each `shortfall`.
    bounds: Vec<Pair>,
    members: Vec<Member>,
    intercept: f64,
}

struct Step {
    /// In the order of [`Solver::pairs`].
    pairs: Vec<Pair>,
    intercept: f64,
    /// The longest steps of the multipliers and of `α` that keep these positive.
    reach: Pair,
}

/// None if not even one step succeeds.
pub fn solve(
    context: &Context,
    examples: Examples,
    columns: &Columns,
    task: &Task,
    history: &mut History,
) -> Result<Option<Solution>> {
    examples.x.check_finite(context, "X")?;
    let objective = &Objective::new(context, Passes::Local(examples), columns, task);
    let (mut solver, rule) =
        (Solver::new(objective, examples, !task.loss.is_smooth())?, task.stopping_rule());
    let mut best: Option<(Vec<f64>, Certificate)> = None;
    for _ in 0..history.left().min(MOST_STEPS) {
        if columns.len() == 0 || !solver.step()? {
            break;
        }
        let (theta, value) = solver.rounded()?;
        history.record(value)?;
        let certificate = Certificate::from_gap(value, (value - solver.dual_value()).abs());
        let violation = rule.violation(certificate);
        if best.as_ref().is_none_or(|best| violation <= rule.violation(best.1)) {
            best = Some((theta, certificate));
        }
        // The last steps gain digits fast, and tell the zeros apart.
        let aim = task.tol * if solver.is_hinge { 1e-2 } else { 1.0 };
        if violation <= aim || solver.mean_product() < 1e-17 * value {
            break;
        }
    }
    best.map(|(theta, certificate)| objective.solution(&theta, certificate)).transpose()
}

impl<'a> Solver<'a> {
    fn new(objective: &'a Objective<'a>, data: Examples<'a>, is_hinge: bool) -> Result<Self> {
        let Target::Class(class) = objective.target else { unreachable!("there is one output") };
        let rows: Vec<usize> =
            (0..data.labels.len()).filter(|&row| data.weight(row) > 0.0).collect();
        let sign = |&row: &usize| if data.labels[row] == class { 1.0 } else { -1.0 };
        let total: f64 = rows.iter().map(|&row| data.weight(row)).sum();
        let mut solver = Self {
            objective,
            examples: data,
            is_hinge,
            signs: rows.iter().map(sign).collect(),
            costs: rows.iter().map(|&row| data.weight(row) / total).collect(),
            rows,
            lasso: collect((0..objective.width()).map(|j| objective.lasso_at(j)))?,
            pulls: Vec::new(),
            bounds: Vec::new(),
            members: Vec::new(),
            intercept: 0.0,
        };
        // Half-way from 0 to the nearest bound, with the classes in balance.
        let entries = || solver.costs.iter().zip(&solver.signs);
        let share = |own: f64| entries().filter(|(_, y)| **y == own).map(|(c, _)| c).sum::<f64>();
        let shares = [share(-1.0), share(1.0)];
        let mut alpha: Vec<f64> =
            entries().map(|(c, &y)| c * shares[usize::from(y < 0.0)]).collect();
        let mut pulls = solver.pulls_of(&alpha)?;
        let excess = pulls.iter().zip(&solver.lasso).map(|(pull, lasso)| pull.abs() / lasso);
        let factor = 0.5 / excess.fold(1.0, f64::max);
        alpha.iter_mut().chain(&mut pulls).for_each(|entry| *entry *= factor);
        let product = alpha.iter().sum::<f64>() / alpha.len() as f64;
        let below_cost = alpha.iter().zip(&solver.costs).map(|(a, c)| c - a).filter(|_| is_hinge);
        let rooms = alpha.iter().copied().chain(below_cost);
        solver.bounds = rooms.map(|room| Pair::centred(room, product)).collect();
        solver.pulls = pulls;
        Ok(solver)
    }

    /// `Aᵀ alpha`, for all columns.
    fn pulls_of(&self, alpha: &[f64]) -> Result<Vec<f64>> {
        let mut factors = zeros(self.objective.n_rows())?;
        for ((&row, sign), alpha) in self.rows.iter().zip(&self.signs).zip(alpha) {
            factors[row] = sign * alpha;
        }
        let mut pulls =
            self.examples.sum_of_rows(self.objective.context, self.objective.columns, &factors)?;
        pulls.pop();
        Ok(pulls)
    }

    fn pairs(&self) -> impl Iterator<Item = &Pair> {
        self.bounds.iter().chain(self.members.iter().flat_map(|member| &member.pairs))
    }

    fn mean_product(&self) -> f64 {
        self.pairs().map(|pair| pair.multiplier * pair.room).sum::<f64>()
            / self.pairs().count() as f64
    }

    /// Lets in the columns nearest their bounds, in place of others.
    fn choose_members(&mut self) -> Result<()> {
        let (objective, product) = (self.objective, self.mean_product());
        let rooms = self.pulls.iter().zip(&self.lasso).map(|(pull, lasso)| lasso - pull.abs());
        let mut ranked = collect(rooms.zip(0usize..))?;
        let count = (BREADTH * self.rows.len()).max(LEAST_MEMBERS).min(ranked.len());
        ranked.select_nth_unstable_by(count - 1, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let mut is_wanted = filled(false, ranked.len())?;
        ranked[..count].iter().for_each(|&(_, j)| is_wanted[j] = true);
        self.members.retain(|member| std::mem::take(&mut is_wanted[member.position]));
        let entering: Vec<usize> = (0..is_wanted.len()).filter(|&j| is_wanted[j]).collect();
        if entering.is_empty() {
            return Ok(());
        }
        let (columns, first) = (objective.columns.select(&entering)?, self.members.len());
        reserve(&mut self.members, entering.len())?;
        for (slot, &position) in entering.iter().enumerate() {
            let (lasso, pull) = (self.lasso[position], self.pulls[position]);
            let offset = columns.centres[slot] * columns.scales[slot];
            self.members.push(Member {
                position,
                values: collect(self.signs.iter().map(|sign| -sign * offset))?,
                pairs: [lasso - pull, lasso + pull].map(|room| Pair::centred(room, product)),
            });
        }
        let mut copy = Copied::default();
        with_rows!(copy.columns_of(objective.context, self.examples.x, &columns.indices, &columns.shift)?, x => {
            for (i, (&row, sign)) in self.rows.iter().zip(&self.signs).enumerate() {
                x.row(row).for_each(|slot, value| {
                    self.members[first + slot].values[i] += sign * value.as_f64() * columns.scales[slot];
                });
            }
        });
        Ok(())
    }

    /// Returns false if rounding errors have ended the progress.
    fn step(&mut self) -> Result<bool> {
        self.choose_members()?;
        let (context, n) = (self.objective.context, self.rows.len());
        let stiffness = |pair: &Pair| pair.multiplier / pair.room;
        let mut system =
            sum_of_outer_products(context, n, self.members.len(), |terms, side, batch| {
                for (member, out) in self.members[terms].iter().zip(batch.chunks_mut(side)) {
                    let root = member.pairs.iter().map(stiffness).sum::<f64>().sqrt();
                    out.iter_mut().zip(&member.values).for_each(|(out, value)| *out = root * value);
                }
            })?;
        for (i, entry) in system.diag_mut().iter_mut().enumerate() {
            *entry += stiffness(&self.bounds[i])
                + self.bounds.get(n + i).map_or(0.5 / self.costs[i], stiffness);
        }
        if self.objective.fit_intercept {
            // Centred columns leave it nearly singular along `y`, in which `α` does not move.
            let lift =
                system.diag().fold(f64::INFINITY, |least, entry| entry.min(least)) / n as f64;
            for (mut row, sign) in system.rows_mut().into_iter().zip(&self.signs) {
                row.scaled_add(lift * sign, &ndarray::aview1(&self.signs));
            }
        }
        system.diag_mut().mapv_inplace(|entry| entry * (1.0 + 1e-14));
        let Some(factor) = Cholesky::new(system)? else { return Ok(false) };
        let mut along_signs = self.signs.clone();
        factor.solve(ArrayViewMut1::from(&mut along_signs));
        let solve = |mut right: Vec<f64>| {
            factor.solve(ArrayViewMut1::from(&mut right));
            if !self.objective.fit_intercept {
                return (right, 0.0);
            }
            let imbalance: f64 = self.bounds.iter().zip(&self.signs).map(|(b, y)| b.room * y).sum();
            let change = (dot(&right, &self.signs) + imbalance) / dot(&along_signs, &self.signs);
            add_scaled(&mut right, -change, &along_signs);
            (right, change)
        };

        let (count, product) = (self.pairs().count(), self.mean_product());
        let trial = self.direction(&vec![0.0; count], solve);
        let (primal, dual) = (trial.reach.multiplier.min(1.0), trial.reach.room.min(1.0));
        let after = |(pair, change): (&Pair, &Pair)| {
            (pair.multiplier + primal * change.multiplier) * (pair.room + dual * change.room)
        };
        let progress =
            self.pairs().zip(&trial.pairs).map(after).sum::<f64>() / (product * count as f64);
        let target = |change: &Pair| product * progress.powi(3) - change.multiplier * change.room;
        let step = self.direction(&trial.pairs.iter().map(target).collect::<Vec<_>>(), solve);

        let moved =
            self.pulls_of(&step.pairs[..n].iter().map(|pair| pair.room).collect::<Vec<_>>())?;
        let entries = moved.iter().zip(&self.pulls).zip(&self.lasso);
        let haste = entries.map(|((moved, pull), lasso)| moved / (lasso.copysign(*moved) - pull));
        let primal = (BOLDNESS * step.reach.multiplier).min(1.0);
        let dual = (BOLDNESS / haste.fold(1.0 / step.reach.room, f64::max)).min(1.0);
        add_scaled(&mut self.pulls, dual, &moved);
        self.intercept += primal * step.intercept;
        let members = self.members.iter_mut().flat_map(|member| &mut member.pairs);
        for (pair, change) in self.bounds.iter_mut().chain(members).zip(step.pairs) {
            pair.multiplier += primal * change.multiplier;
            pair.room += dual * change.room;
        }
        Ok(self.mean_product().is_normal())
    }

    /// Newton's step towards these products of the pairs. `solve` gives the changes of `α` and `b`.
    fn direction(&self, products: &[f64], solve: impl Fn(Vec<f64>) -> (Vec<f64>, f64)) -> Step {
        let n = self.rows.len();
        let aims: Vec<f64> =
            self.pairs().zip(products).map(|(pair, aim)| aim / pair.room).collect();
        let of_row = |i: usize| {
            let shortfall =
                if self.is_hinge { aims[n + i] } else { 0.5 * self.bounds[i].room / self.costs[i] };
            1.0 + aims[i] - shortfall - self.signs[i] * self.intercept
        };
        let mut right: Vec<f64> = (0..n).map(of_row).collect();
        for (member, aims) in self.members.iter().zip(aims[self.bounds.len()..].chunks(2)) {
            add_scaled(&mut right, aims[1] - aims[0], &member.values);
        }
        let (alpha, intercept) = solve(right);
        let of_member = |member: &Member| {
            let moved = dot(&member.values, &alpha);
            [-moved, moved]
        };
        let rooms = (alpha.iter().copied())
            .chain(alpha.iter().filter(|_| self.is_hinge).map(|change| -change))
            .chain(self.members.iter().flat_map(of_member));
        let (mut pairs, mut haste) = (Vec::with_capacity(aims.len()), Pair::default());
        for ((pair, aim), room) in self.pairs().zip(aims).zip(rooms) {
            let multiplier = aim - pair.multiplier * (1.0 + room / pair.room);
            haste.multiplier = haste.multiplier.max(-multiplier / pair.multiplier);
            haste.room = haste.room.max(-room / pair.room);
            pairs.push(Pair { multiplier, room });
        }
        Step {
            pairs,
            intercept,
            reach: Pair { multiplier: 1.0 / haste.multiplier, room: 1.0 / haste.room },
        }
    }

    fn dual_value(&self) -> f64 {
        let term = |(pair, cost): (&Pair, &f64)| match self.is_hinge {
            true => pair.room,
            false => pair.room * (1.0 - 0.25 * pair.room / cost),
        };
        self.bounds.iter().zip(&self.costs).map(term).sum()
    }

    /// `θ`, with 0 wherever an entry is nearer to that than its pull is to its bound; and the
    /// objective there.
    fn rounded(&self) -> Result<(Vec<f64>, f64)> {
        let typical = self.dual_value() / self.rows.len() as f64;
        let (mut theta, mut penalty) = (zeros(self.lasso.len())?, 0.0);
        let mut margins: Vec<f64> = self.signs.iter().map(|sign| sign * self.intercept).collect();
        for Member { position, values, pairs: [rise, fall] } in &self.members {
            let (entry, lasso) = (rise.multiplier - fall.multiplier, self.lasso[*position]);
            if lasso * entry.abs() > typical * rise.room.min(fall.room) / lasso {
                theta[*position] = entry;
                penalty += lasso * entry.abs();
                add_scaled(&mut margins, entry, values);
            }
        }
        theta[self.pulls.len()] = self.intercept;
        let (mut loss, mut worst) = (0.0, 0.0f64);
        for (margin, cost) in margins.iter().zip(&self.costs) {
            let short = (1.0 - margin).max(0.0);
            loss += cost * if self.is_hinge { short } else { short * short };
            worst = worst.max(short);
        }
        let (factor, saving) = stretch(worst, loss, penalty);
        theta.iter_mut().for_each(|entry| *entry *= factor);
        Ok((theta, loss + penalty - saving))
    }
}
