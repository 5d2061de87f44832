//! One start of Baum-Welch, a pass over the data at a time, wherever those passes are made.
//!
//! Baum-Welch creeps along ridges. From three successive models, with `r = θ₁ − θ₀` and
//! `v = θ₂ − 2θ₁ + θ₀`, a run may leap to `θ₀ + 2ar + a²v`, where `a = ‖r‖ / ‖v‖` (SQUAREM, by
//! Varadhan and Roland). The leap is kept, as one iteration, if it has gained after one update.

use std::borrow::Cow;

use super::{Expected, Rules};
use crate::hmm::model::{Kind, Model};
use crate::hmm::smooth::Experience;
use crate::{Context, Result, linalg};

/// The first iterations choose the optimum, and are left alone.
const ITERATIONS_BEFORE_LEAPS: usize = 4;

/// The limit on `a` at first. It grows by this factor whenever a leap that reaches it is kept.
const REACH: f64 = 4.0;

/// Leaps take no probability below this, from where an update could hardly bring it back.
const SMALL_PROBABILITY: f64 = 1e-12;

pub struct Run {
    /// The outcome of the latest iteration.
    pub model: Model<'static>,
    /// The log-likelihood before each iteration.
    pub history: Vec<f64>,
    pub converged: bool,
    /// Whether a Gaussian has shrunk to its floor around too few rows to estimate it.
    pub degenerate: bool,
    pub(super) experience: Experience,
    /// The limit on `a`; `None` if the run does not leap.
    reach: Option<f64>,
    /// The model before the latest iteration, if no leap has used it.
    previous: Option<Model<'static>>,
    leap: Option<Leap>,
}

struct Leap {
    model: Model<'static>,
    length: f64,
    /// Whether the model has had its update.
    is_settled: bool,
}

impl Run {
    /// Leaps are judged by the likelihood, so they do not suit a fit with priors.
    pub fn new(start: &Model, leaps: bool) -> Result<Self> {
        start.columns()?;
        let own = |values: &Cow<[f64]>| Cow::Owned(values.to_vec());
        let (kind, emission) = (start.kind, start.emission.iter().map(own).collect());
        Ok(Self {
            model: Model {
                kind,
                start: own(&start.start),
                transitions: own(&start.transitions),
                emission,
            },
            history: Vec::new(),
            converged: false,
            degenerate: false,
            experience: Experience::default(),
            reach: leaps.then_some(REACH),
            previous: None,
            leap: None,
        })
    }

    /// The model whose expected counts are wanted next.
    pub fn candidate(&self) -> &Model<'static> {
        self.leap.as_ref().map_or(&self.model, |leap| &leap.model)
    }

    /// Takes the counts of the [`candidate`](Self::candidate).
    pub(super) fn advance(
        &mut self,
        context: &Context,
        rules: &Rules,
        expected: &Expected,
        tolerance: f64,
    ) -> Result<()> {
        let (now, last) = (expected.log_likelihood, self.history.last().copied());
        let mut updated = self.candidate().clone();
        let degenerate = rules.maximise(context, &mut updated, expected)?;
        let Some(leap) = self.leap.take() else {
            let change = |before: f64| if before == now { 0.0 } else { (now - before).abs() };
            self.converged = last.is_some_and(|before| change(before) < tolerance);
            self.degenerate = degenerate;
            self.history.push(now);
            let before = std::mem::replace(&mut self.model, updated);
            match (self.reach, self.previous.take()) {
                (Some(reach), Some(first)) if self.history.len() >= ITERATIONS_BEFORE_LEAPS => {
                    self.leap = Leap::along([&first, &before, &self.model], reach);
                }
                (Some(_), _) => self.previous = Some(before),
                (None, _) => {}
            }
            return Ok(());
        };
        if !leap.is_settled {
            self.leap = Some(Leap { model: updated, is_settled: true, ..leap });
        } else if last.is_some_and(|last| now >= last) && (self.degenerate || !degenerate) {
            self.reach =
                self.reach.map(|reach| if leap.length < reach { reach } else { reach * REACH });
            (self.model, self.degenerate, self.previous) = (updated, degenerate, Some(leap.model));
            self.history.push(now);
        } else {
            self.reach = Some((leap.length / REACH).max(2.0));
        }
        Ok(())
    }
}

/// What a parameter is, which decides its natural unit and its limits.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Each state has a row that sums to 1.
    Probability,
    Rate,
    Mean,
    Variance,
    Covariance,
}

fn roles(kind: Kind) -> &'static [Role] {
    match kind {
        Kind::Given => &[Role::Probability],
        Kind::Categorical | Kind::Multinomial => &[Role::Probability; 2],
        Kind::Poisson => &[Role::Probability, Role::Rate],
        Kind::Diagonal => &[Role::Probability, Role::Probability, Role::Mean, Role::Variance],
        Kind::Full => &[Role::Probability, Role::Probability, Role::Mean, Role::Covariance],
    }
}

/// The arrays that leap, in the order of their roles. The start is too weakly known to matter.
fn arrays<'a>(model: &'a Model) -> impl Iterator<Item = &'a [f64]> {
    [&model.transitions].into_iter().chain(&model.emission).map(|array| &array[..])
}

impl Leap {
    fn along(path: [&Model<'static>; 3], reach: f64) -> Option<Self> {
        let ([first, second, third], n) = (path, path[2].columns().ok()?);
        let each_array =
            || arrays(first).zip(arrays(second)).zip(arrays(third)).zip(roles(third.kind));
        let deviation = |component: usize, d: usize| match third.kind {
            Kind::Full => third.emission[2][(component * n + d) * n + d].sqrt(),
            _ => third.emission[2][component * n + d].sqrt(),
        };
        // Each step is measured against its standard error, so the data's units do not matter.
        let (mut steps, mut bends) = (0.0, 0.0);
        for (((a, b), c), role) in each_array() {
            for at in (0..c.len()).filter(|&at| c[at] != b[at]) {
                let unit = match role {
                    Role::Probability | Role::Rate => {
                        a[at].max(c[at]).max(SMALL_PROBABILITY).sqrt()
                    }
                    Role::Mean => deviation(at / n, at % n),
                    Role::Variance => c[at],
                    Role::Covariance => {
                        deviation(at / (n * n), at / n % n) * deviation(at / (n * n), at % n)
                    }
                };
                steps += ((b[at] - a[at]) / unit).powi(2);
                bends += (((c[at] - b[at]) - (b[at] - a[at])) / unit).powi(2);
            }
        }
        let length = Some((steps / bends).sqrt()).filter(|length| *length > 1.5)?.min(reach);
        let mut model = third.clone();
        let outputs = [&mut model.transitions].into_iter().chain(&mut model.emission);
        for ((((a, b), c), &role), out) in
            each_array().zip(outputs).filter(|(((arrays, c), _), _)| arrays.1 != *c)
        {
            let out = out.to_mut();
            for (at, out) in out.iter_mut().enumerate() {
                let (step, bend) = (b[at] - a[at], (c[at] - b[at]) - (b[at] - a[at]));
                let moved = a[at] + length * (2.0 * step + length * bend);
                // A positive number falls at most to a quarter, so it stays so.
                *out = match role {
                    Role::Mean | Role::Covariance => moved,
                    Role::Rate | Role::Variance => moved.max(c[at] / 4.0),
                    Role::Probability if c[at] < SMALL_PROBABILITY => c[at],
                    Role::Probability => moved.max(c[at] / 4.0),
                };
            }
            if role == Role::Probability {
                for row in out.chunks_exact_mut(c.len() / third.states()) {
                    let total: f64 = row.iter().sum();
                    row.iter_mut().for_each(|p| *p /= total);
                }
            }
            let is_positive = |matrix: &[f64]| linalg::cholesky(&mut matrix.to_vec(), n);
            let is_valid = out.iter().all(|value| value.is_finite())
                && (role != Role::Covariance || out.chunks_exact(n * n).all(is_positive));
            if !is_valid {
                return if length > 3.0 { Self::along(path, length / 2.0) } else { None };
            }
        }
        Some(Self { model, length, is_settled: false })
    }
}
