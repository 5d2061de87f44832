//! The machine that separates one pair of classes, for one `C` or for a path of them.

use super::calibration::calibrate;
use super::machine::{Machine, optimise};
use super::nu;
use super::settings::{Report, Status};
use super::solver::{Memory, Solver};
use super::variables::Variables;
use super::vote::check_classes;
use crate::memory::{collect, push, with_capacity};
use crate::random::Seed;
use crate::{Result, ensure};

/// A gap below this means that the classes are separated, if not yet by the widest margin.
const SEPARATED_GAP: f64 = 2.0;

/// Multipliers are scaled with `C` while this share of them is at a bound. After that, most settle
/// below the new bounds, and are nearer to where they were.
const LEAST_BOUNDED_TO_SCALE: f64 = 0.8;

#[derive(Clone, Copy, Debug)]
pub struct Examples<'a> {
    pub n_classes: usize,
    pub classes: &'a [i32],
    /// On each point's multipliers. They may be infinite, and 0 leaves the point out.
    pub bounds: &'a [f64],
    /// Makes each machine a ν-classifier, whose multipliers sum to this share of their bounds.
    pub nu: Option<f64>,
}

impl Examples<'_> {
    /// Each class's points, among those given.
    pub(super) fn members(&self, points: &[u32]) -> Result<Vec<Vec<u32>>> {
        let &Self { n_classes, classes, bounds, .. } = self;
        check_classes(n_classes)?;
        ensure!(
            classes.len() == bounds.len() && classes.iter().all(|&c| (c as usize) < n_classes),
            "each row of X must have one of the {n_classes} classes"
        );
        let mut members = vec![Vec::new(); n_classes];
        for &point in points {
            push(&mut members[classes[point as usize] as usize], point)?;
        }
        Ok(members)
    }
}

/// What fitting the sigmoids needs.
#[derive(Clone, Copy)]
pub struct Calibration<'a> {
    /// How much each point counts.
    pub weights: &'a [f64],
    /// Of the folds.
    pub seed: Seed,
}

#[derive(Clone)]
pub(super) struct PairMachine {
    /// Positive for the first class.
    pub machine: Machine,
    /// `(A, B)` of `P(first class) = 1 / (1 + exp(A f + B))`, if it was asked for.
    pub sigmoid: Option<[f64; 2]>,
}

/// What the pairs of one training set share.
pub(super) struct Pairs<'a, 'data> {
    pub solver: Solver<'a, 'data>,
    pub examples: Examples<'a>,
    pub members: &'a [Vec<u32>],
    pub calibration: Option<Calibration<'a>>,
}

impl Pairs<'_, '_> {
    /// A machine for each of the rising `costs`, which multiply the bounds.
    ///
    /// A class without a point loses to every class that has one, by a constant.
    pub fn fit(
        &self,
        memory: &mut Memory,
        (a, b): (usize, usize),
        costs: &[f64],
    ) -> Result<Vec<PairMachine>> {
        let Self { solver, examples: Examples { classes, bounds, .. }, members, calibration } =
            self;
        if members[a].is_empty() || members[b].is_empty() {
            let machine = Machine::constant(if members[b].is_empty() { 1.0 } else { -1.0 });
            let sigmoid = calibration.map(|_| [0.0; 2]);
            return Ok(vec![PairMachine { machine, sigmoid }; costs.len()]);
        }
        // Where the path to a solution can change it, each machine starts afresh, as a lone one does.
        let may_resume = solver.source.is_convex() && solver.settings.max_steps.is_none();
        let mut path: Vec<PairMachine> = with_capacity(costs.len())?;
        let mut last: Option<(f64, Variables)> = None;
        for &cost in costs {
            let describe = |point: usize| match classes[point] as usize == a {
                true => [1.0, 0.0, cost * bounds[point]],
                false => [-1.0, -cost * bounds[point], 0.0],
            };
            let points = collect(members[a].iter().chain(&members[b]).copied())?;
            let mut variables = Variables::new(points, 0.0, describe)?;
            let earlier = path.last().map(|pair| &pair.machine);
            let earlier = earlier.filter(|m| may_resume && m.report.status == Status::Optimal);
            let is_same = earlier.and(last).is_some_and(|(last_cost, solved)| {
                resume(&mut variables, solved, cost / last_cost)
            });
            let machine = match earlier.filter(|_| is_same) {
                Some(machine) => machine.clone(),
                None => self.solve(memory, (a, b), &mut variables)?,
            };
            let sigmoid = calibration.map(|Calibration { weights, seed }| {
                // A class without weight changes no other pair's folds.
                let rank = |class| members[..class].iter().filter(|m| !m.is_empty()).count() as u64;
                calibrate(solver, memory, &variables, weights, seed.child(rank(a)).child(rank(b)))
            });
            path.push(PairMachine { machine, sigmoid: sigmoid.transpose()? });
            last = Some((cost, variables));
        }
        Ok(path)
    }

    fn solve(
        &self,
        memory: &mut Memory,
        (a, b): (usize, usize),
        variables: &mut Variables,
    ) -> Result<Machine> {
        if let Some(nu) = self.examples.nu {
            return nu::solve(&self.solver, memory, variables, nu);
        }
        let is_hard = variables.bound(0).is_infinite();
        let outcome = optimise(&self.solver, memory, variables, None)?;
        let Report { status, violation, .. } = outcome.report;
        let is_stuck = is_hard && status == Status::Rounding && violation >= SEPARATED_GAP;
        ensure!(
            status != Status::Unbounded && !is_stuck,
            "the classes are not separable with this kernel, so C=inf has no solution (classes {a} \
             and {b} in sorted order overlap, or their margin is too thin for double precision): \
             use a finite C, or standardise X"
        );
        Machine::new(&self.solver, variables, outcome)
    }
}

/// Starts `variables` from the solution under bounds that were `ratio` times narrower. Returns
/// whether that is still the solution, as it is if it met no bound.
fn resume(variables: &mut Variables, solved: Variables, ratio: f64) -> bool {
    let is_bounded = |i: usize| solved.beta[i].abs() >= solved.bound(i);
    let bounded = (0..solved.len()).filter(|&i| is_bounded(i)).count();
    let support = solved.beta.iter().filter(|&&beta| beta != 0.0).count();
    if bounded as f64 > LEAST_BOUNDED_TO_SCALE * support as f64 && variables.widest().is_finite() {
        for i in 0..solved.len() {
            let bound = variables.bound(i);
            let size = if is_bounded(i) { bound } else { bound.min(ratio * solved.beta[i].abs()) };
            variables.beta[i] = size * variables.targets[i];
            variables.residuals[i] -= ratio * solved.fitted(i);
        }
        variables.error = ratio * solved.error;
    } else {
        (variables.beta, variables.residuals) = (solved.beta, solved.residuals);
        variables.error = solved.error;
    }
    bounded == 0
}
