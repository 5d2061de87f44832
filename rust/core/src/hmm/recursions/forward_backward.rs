//! The filter, the posteriors or the expected counts of all the data, segment by segment.

use std::ops::Range;

use super::boundary::Boundaries;
use super::forward::{Semiring, impossibility, jobs, sum_forward};
use super::group::{Stretch, for_each_group};
use super::lanes::{LANES, NEVER, centre};
use super::leak::{Leaky, MOST_LEAKED, carried_nothing};
use super::pass::{Pass, Scratch};
use super::plan::{Plan, Purpose, Segment, share_out};
use super::sink::{Destination, Sink, Statistics};
use super::{scaled, wide};
use crate::Result;
use crate::memory::{collect, copied, filled, reserve};

/// How far the two segments at a cut may differ on a posterior there, relative to its size, so that
/// a rare state's statistics are right too. Such an error only shrinks on its way back.
const RELATIVE_TOLERANCE: f64 = 1e-8;

/// After a guess, which a longer warm-up would improve, they must also be this close.
const GUESS_TOLERANCE: f64 = 1e-11;

/// Smaller differences can come from flushed likelihoods.
const NEGLIGIBLE: f64 = 1e-100;

pub enum Goal<'a> {
    Filter(&'a mut [f64]),
    /// Each row up to its own constant.
    LogFilter(&'a mut [f64]),
    Posteriors(&'a mut [f64]),
    Likeliest(&'a mut [i64]),
    Statistics,
}

impl Goal<'_> {
    fn looks_ahead(&self) -> bool {
        !matches!(self, Self::Filter(_) | Self::LogFilter(_))
    }
}

/// What earlier passes over the same data have shown.
#[derive(Clone, Copy, Default)]
pub struct Hints {
    /// The warm-ups that proved too short.
    misses: u32,
    /// How often the leaky stand-in has failed in a row, and the passes until it is tried again.
    leak_failures: u32,
    leak_pause: u32,
}

#[derive(Default)]
pub struct Smoothed {
    pub log_likelihood: f64,
    pub statistics: Statistics,
    /// The expected number of each transition, where it was needed.
    pub transitions: Vec<f64>,
    /// For each cut, what the segment before it found: the log prediction, and the posterior.
    before_cuts: Vec<(Vec<f64>, Vec<f64>)>,
    /// For each cut, its row and the posterior that the segment after it found.
    after_cuts: Vec<(usize, Vec<f64>)>,
}

pub fn forward_backward(
    pass: &Pass,
    lengths: &[usize],
    mut goal: Goal,
    hints: &mut Hints,
) -> Result<Smoothed> {
    let Hints { misses, leak_failures, leak_pause } = hints;
    let purpose = Purpose { semiring: Semiring::Sum, stores: true, misses: *misses };
    let plan = Plan::new(pass, lengths, purpose)?;
    if *leak_pause > 0 {
        *leak_pause -= 1;
    } else if goal.looks_ahead()
        && let Some(leaky) = Leaky::new(pass, lengths, &plan, purpose)?
    {
        let learns = matches!(goal, Goal::Statistics);
        let stand_in = Pass { chain: &leaky.chain, ..*pass };
        let smoothed = follow_plan(&stand_in, &leaky.plan, &mut goal, true, misses)?;
        if smoothed.log_likelihood > NEVER
            && carried_nothing(pass.chain, &smoothed.transitions, learns)
        {
            *leak_failures = 0;
            return Ok(smoothed);
        }
        *leak_failures += 1;
        *leak_pause = *leak_failures;
    }
    let smoothed = follow_plan(pass, &plan, &mut goal, false, misses)?;
    if smoothed.log_likelihood == NEVER { Err(impossibility(pass, lengths)) } else { Ok(smoothed) }
}

fn follow_plan(
    pass: &Pass,
    plan: &Plan,
    goal: &mut Goal,
    leaks: bool,
    misses: &mut u32,
) -> Result<Smoothed> {
    let looks_ahead = goal.looks_ahead();
    let mut boundaries = plan.warm_up.map_or(Boundaries::Exact, Boundaries::WarmedUp);
    let mut smoothed = loop {
        let [predictions, futures] = &Semiring::Sum.at_cuts(pass, plan, boundaries, looks_ahead)?;
        let ahead = if looks_ahead { Ahead::Futures(futures) } else { Ahead::Nothing };
        let smoothed = run(pass, plan, Cuts { predictions, ahead }, goal, leaks)?;
        // A guess rules out no path that the truth allows, so "impossible" needs no second look.
        if smoothed.log_likelihood == NEVER || smoothed.confirms(predictions, boundaries, leaks) {
            break smoothed;
        }
        if boundaries == Boundaries::Exact {
            let ahead = Ahead::Posteriors(&posteriors_in_turn(pass, plan, predictions)?);
            break run(pass, plan, Cuts { predictions, ahead }, goal, leaks)?;
        }
        (boundaries, *misses) = (Boundaries::Exact, *misses + 1);
    };
    smoothed.transitions = smoothed.statistics.take_transitions(pass.chain);
    Ok(smoothed)
}

/// The posterior after each cut, handed back from one segment to the one before. This is slow, but
/// needs no future, in which a state that the past rules out can round away all the others.
fn posteriors_in_turn(pass: &Pass, plan: &Plan, predictions: &[Vec<f64>]) -> Result<Vec<Vec<f64>>> {
    let mut posteriors = filled(Vec::new(), plan.cuts())?;
    for segment in plan.segments.iter().rev().filter(|segment| !segment.opens) {
        pass.context.check()?;
        let mut unused = filled(0, segment.rows.len())?;
        let sink = Sink {
            destination: Destination::Likeliest(&mut unused),
            statistics: Statistics::default(),
            first_row: segment.rows.start,
            least_weight: 0.0,
            after_cuts: Vec::new(),
        };
        let cuts = Cuts { predictions, ahead: Ahead::Posteriors(&posteriors) };
        let alone = std::slice::from_ref(segment);
        let mut found = pass.workspace.with(|scratch| run_job(pass, scratch, alone, cuts, sink))?;
        posteriors[segment.cut - 1] = found.after_cuts.pop().unwrap_or_default().1;
    }
    Ok(posteriors)
}

impl Smoothed {
    /// Whether the two segments at each cut agree.
    fn confirms(&self, guesses: &[Vec<f64>], boundaries: Boundaries, leaks: bool) -> bool {
        let least = if leaks { 2.0 * MOST_LEAKED } else { NEGLIGIBLE };
        let most = if boundaries == Boundaries::Exact { 1.0 } else { GUESS_TOLERANCE };
        let close = |(a, b): (&f64, &f64)| {
            (a - b).abs() <= (RELATIVE_TOLERANCE * a.max(*b)).clamp(least, most)
        };
        let mut predictions = self.before_cuts.iter().zip(guesses);
        let mut posteriors = self.before_cuts.iter().zip(&self.after_cuts);
        (boundaries == Boundaries::Exact
            || predictions.all(|((truth, _), guess)| Semiring::Sum.agree(truth, guess)))
            && posteriors.all(|((_, before), (_, after))| before.iter().zip(after).all(close))
    }

    fn merge(&mut self, other: Self) {
        self.log_likelihood += other.log_likelihood;
        self.statistics.merge(other.statistics);
        self.before_cuts.extend(other.before_cuts);
        self.after_cuts.extend(other.after_cuts);
    }
}

#[derive(Clone, Copy)]
struct Cuts<'a> {
    predictions: &'a [Vec<f64>],
    ahead: Ahead<'a>,
}

/// What is known of the row after each cut.
#[derive(Clone, Copy)]
enum Ahead<'a> {
    /// When filtering.
    Nothing,
    Futures(&'a [Vec<f64>]),
    Posteriors(&'a [Vec<f64>]),
}

fn run(pass: &Pass, plan: &Plan, cuts: Cuts, goal: &mut Goal, leaks: bool) -> Result<Smoothed> {
    let (segments, states) = (&plan.segments[..], pass.chain.states);
    // A job must be worth the statistics that it clears and merges.
    let least_rows = match goal {
        Goal::Statistics => 2 * pass.emission.statistics_per_state().min(plan.rows() / 8),
        _ => 0,
    };
    let (jobs, nanos) = jobs(pass, segments.iter().map(|segment| segment.rows.len()), least_rows)?;
    let outputs: Vec<Destination> = match goal {
        Goal::Filter(out) | Goal::Posteriors(out) => {
            wrap(share_out(out, states, segments, &jobs)?, Destination::Probabilities)?
        }
        Goal::LogFilter(out) => {
            wrap(share_out(out, states, segments, &jobs)?, Destination::Logarithms)?
        }
        Goal::Likeliest(out) => wrap(share_out(out, 1, segments, &jobs)?, Destination::Likeliest)?,
        Goal::Statistics => collect(jobs.iter().map(|_| Destination::Statistics))?,
    };
    let work = |(job, destination): (Range<usize>, Destination)| {
        let statistics = match destination {
            Destination::Statistics => Statistics::of_emission(pass)?.with_moves(states)?,
            _ if leaks => Statistics::default().with_moves(states)?,
            _ => Statistics::default(),
        };
        let (first_row, least_weight) =
            (segments[job.start].rows.start, if leaks { MOST_LEAKED } else { 0.0 });
        let sink =
            Sink { destination, statistics, first_row, least_weight, after_cuts: Vec::new() };
        pass.workspace.with(|scratch| run_job(pass, scratch, &segments[job], cuts, sink))
    };
    let items = jobs.into_iter().zip(outputs);
    let mut total = Smoothed::default();
    reserve(&mut total.before_cuts, plan.cuts())?;
    reserve(&mut total.after_cuts, plan.cuts())?;
    pass.context.fold(items, nanos.saturating_mul(3), work, total, Smoothed::merge)
}

fn wrap<'a, T>(shares: Vec<T>, kind: fn(T) -> Destination<'a>) -> Result<Vec<Destination<'a>>> {
    collect(shares.into_iter().map(kind))
}

fn run_job(
    pass: &Pass,
    scratch: &mut Scratch,
    segments: &[Segment],
    cuts: Cuts,
    mut sink: Sink,
) -> Result<Smoothed> {
    let (first, last) = (&segments[0], &segments[segments.len() - 1]);
    let mut before_cuts =
        filled(Default::default(), last.cut + usize::from(!last.closes) - first.cut)?;
    let (mut log_likelihood, mut onward) = (0.0, filled([0.0; LANES], pass.chain.states)?);
    let stretches: Vec<Stretch> =
        collect(segments.iter().map(|segment| segment.stretch(cuts.predictions)))?;
    for_each_group(&stretches, |indices, group| {
        let ends = sum_forward(pass, scratch, group, true)?;
        for (lane, (&index, end)) in indices.iter().zip(ends).enumerate() {
            let segment = &segments[index];
            log_likelihood += end.log_mass;
            if !segment.closes {
                let after = match cuts.ahead {
                    Ahead::Nothing => Some(Vec::new()),
                    Ahead::Futures(futures) => posterior(&end.next, &futures[segment.cut])?,
                    Ahead::Posteriors(posteriors) => Some(copied(&posteriors[segment.cut])?),
                };
                let Some(after) = after else {
                    log_likelihood = NEVER;
                    continue;
                };
                onward.iter_mut().zip(&after).for_each(|(lanes, &weight)| lanes[lane] = weight);
                before_cuts[segment.cut - first.cut] = (end.next, after);
            }
        }
        match (cuts.ahead, scratch.is_wide) {
            _ if log_likelihood == NEVER => Ok(()),
            (Ahead::Nothing, false) => scaled::emit_filter(pass, scratch, group, &mut sink),
            (Ahead::Nothing, true) => wide::emit_filter(pass, scratch, group, &mut sink),
            (_, false) => scaled::backward(pass, scratch, group, &onward, &mut sink),
            (_, true) => wide::backward(pass, scratch, group, &onward, &mut sink),
        }
    })?;
    let Sink { statistics, mut after_cuts, .. } = sink;
    after_cuts.sort_unstable_by_key(|(row, _)| *row);
    Ok(Smoothed { log_likelihood, statistics, transitions: Vec::new(), before_cuts, after_cuts })
}

/// `p ∘ q`, normalised, from logarithms; `None` if it is all zero.
fn posterior(prediction: &[f64], future: &[f64]) -> Result<Option<Vec<f64>>> {
    let mut weights = collect(prediction.iter().zip(future).map(|(p, q)| p + q))?;
    if centre(&mut weights) == NEVER {
        return Ok(None);
    }
    weights.iter_mut().for_each(|weight| *weight = libm::exp(*weight));
    let total: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
    Ok(Some(weights))
}
