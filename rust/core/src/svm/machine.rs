//! From a problem to the function that solves it.

use super::budget::Budget;
use super::proximal::{self, Primal};
use super::settings::{Progress, Report, Status};
use super::solver::{Memory, Solver};
use super::variables::Variables;
use crate::Result;

/// A multiplier times a kernel value may be so many times `tol` before its last bit counts.
const MOST_LEVERAGE: f64 = 1e15;

/// `f(x) = intercept + Σ coefficients[j] k(support[j], x)`.
#[derive(Clone, Debug)]
pub struct Machine {
    pub support: Vec<u32>,
    pub coefficients: Vec<f64>,
    pub intercept: f64,
    /// The weights of a linear machine's columns on which that sum cancels beyond double precision.
    pub solved_weights: Vec<(u32, f64)>,
    pub report: Report,
    /// Of the tolerance.
    pub unit: f64,
}

/// How the multipliers were left, with what they cannot tell.
pub(super) struct Outcome {
    pub report: Report,
    pub primal: Option<Primal>,
}

impl Machine {
    pub(super) fn new(solver: &Solver, solved: &Variables, outcome: Outcome) -> Result<Self> {
        let (support, coefficients) = solved.support()?;
        let (offset, solved_weights) = match outcome.primal {
            Some(Primal { offset, weights }) => (offset, weights),
            None => (solver.source.offset(solver.context, (&support, &coefficients))?, vec![]),
        };
        let intercept = solved.intercept()? - offset;
        let unit = solver.scale.unit(solved, solver.settings.tol)?;
        Ok(Self { support, coefficients, intercept, solved_weights, report: outcome.report, unit })
    }

    /// The function that is `value` everywhere.
    pub(super) fn constant(value: f64) -> Self {
        Self {
            support: vec![],
            coefficients: vec![],
            intercept: value,
            solved_weights: vec![],
            report: Report { status: Status::Optimal, steps: 0, violation: 0.0 },
            unit: 1.0,
        }
    }
}

/// Solves a problem whose multipliers sum to 0, from `start` if there is one. Infinite bounds stand
/// for a hard margin, and [`Status::Unbounded`] then means that there is none.
///
/// The linear kernel leaves this method for the proximal one once its multipliers, times the
/// squares of the data, outgrow double precision.
pub(super) fn optimise(
    solver: &Solver,
    memory: &mut Memory,
    variables: &mut Variables,
    start: Option<&[f64]>,
) -> Result<Outcome> {
    let mut progress = Progress::new(variables.len());
    if let Some(vectors) = solver.source.linear() {
        let tol = solver.settings.tol.clamp(1e-6, 1e-3);
        let most_multiplier = MOST_LEVERAGE * tol / solver.source.magnitude(solver.context)?;
        if variables.widest() > most_multiplier {
            let mut attempt = variables.restarted()?;
            // A start that is already too large is of no use to the attempt.
            let mass = start.map_or(0.0, |start| start.iter().map(|beta| beta.abs()).sum());
            // But a ν-classifier's multipliers count in units of its margin, which is yet to be found.
            let finds_margin = variables.budget == Budget::Exact;
            let most_mass = if finds_margin { f64::INFINITY } else { most_multiplier };
            if mass < most_mass {
                let report =
                    solver.solve_within(memory, &mut progress, &mut attempt, start, most_mass)?;
                let is_resolved = !finds_margin
                    || attempt.widest() <= most_multiplier * solver.scale.unit(&attempt, tol)?;
                if is_resolved && !matches!(report.status, Status::Unbounded | Status::Rounding) {
                    *variables = attempt;
                    return Ok(Outcome { report, primal: None });
                }
            }
            let (report, primal) =
                proximal::solve(solver, vectors, memory, &mut progress, variables, start)?;
            return Ok(Outcome { report, primal: Some(primal) });
        }
    }
    Ok(Outcome { report: solver.solve(memory, &mut progress, variables, start)?, primal: None })
}
