//! The filter, the posteriors or the expected counts of all the data, segment by segment.

use std::ops::Range;

use super::boundary::{Care, Semiring, impossibility};
use super::pass::{End, Leg, Pass, STREAMS, Scratch, for_each_group};
use super::plan::{Plan, Purpose, Segment, jobs, share_out};
use super::quad::{NEVER, centre};
use super::sink::{Destination, Sink, Statistics};
use crate::Result;

/// How far the two segments at a cut may differ on the posterior there. Such an error only shrinks
/// on its way back through a segment.
const POSTERIOR_TOLERANCE: f64 = 1e-11;

pub enum Goal<'a> {
    Filter(&'a mut [f64]),
    /// Each row up to its own constant.
    LogFilter(&'a mut [f64]),
    Posteriors(&'a mut [f64]),
    Likeliest(&'a mut [i64]),
    Statistics,
}

#[derive(Default)]
pub struct Smoothed {
    pub log_likelihood: f64,
    pub statistics: Statistics,
    /// For each cut, what the segment before it found: the log prediction, and the posterior.
    before_cuts: Vec<(Vec<f64>, Vec<f64>)>,
    /// For each cut, its row and the posterior that the segment after it found.
    after_cuts: Vec<(usize, Vec<f64>)>,
}

/// `misses` counts the warm-ups that proved too short, so that later calls allow for it.
pub fn smooth(
    pass: &Pass,
    lengths: &[usize],
    mut goal: Goal,
    misses: &mut u32,
) -> Result<Smoothed> {
    let semiring = Semiring::Sum;
    let plan = Plan::new(pass, lengths, Purpose { semiring, stores: true, misses: *misses })?;
    let looks_ahead = !matches!(goal, Goal::Filter(_) | Goal::LogFilter(_));
    let mut care = plan.warm_up.map_or(Care::Exact, Care::Guess);
    loop {
        let mut at_cuts = [Vec::new(), Vec::new()];
        if plan.cuts() > 0 {
            let sides = at_cuts.iter_mut().take(1 + usize::from(looks_ahead)).enumerate();
            let steps =
                if let Care::Guess(steps) = care { steps * plan.cuts() } else { plan.rows() };
            pass.context.for_each(sides, 2 * steps * pass.step_nanos(), |(side, vectors)| {
                let find = [Semiring::predictions, Semiring::futures][side];
                find(semiring, pass, &plan, care).map(|found| *vectors = found)
            })?;
        }
        let [predictions, futures] = &at_cuts;
        let cuts = Cuts { predictions, futures: looks_ahead.then_some(futures) };
        let smoothed = run(pass, &plan, cuts, &mut goal)?;
        // A guess rules out no path that the truth allows, so this verdict needs no second look.
        if smoothed.log_likelihood == NEVER {
            return Err(impossibility(pass, lengths));
        }
        if care == Care::Exact || smoothed.confirms(predictions) {
            return Ok(smoothed);
        }
        (care, *misses) = (Care::Exact, *misses + 1);
    }
}

impl Smoothed {
    fn confirms(&self, guesses: &[Vec<f64>]) -> bool {
        let close = |(a, b): (&f64, &f64)| (a - b).abs() <= POSTERIOR_TOLERANCE;
        let mut predictions = self.before_cuts.iter().zip(guesses);
        let mut posteriors = self.before_cuts.iter().zip(&self.after_cuts);
        predictions.all(|((truth, _), guess)| Semiring::Sum.agree(truth, guess))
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
    /// `None` when filtering.
    futures: Option<&'a Vec<Vec<f64>>>,
}

fn run(pass: &Pass, plan: &Plan, cuts: Cuts, goal: &mut Goal) -> Result<Smoothed> {
    let (segments, states) = (&plan.segments[..], pass.chain.states);
    // A job must be worth the statistics that it clears and merges.
    let least_rows = match goal {
        Goal::Statistics => 2 * pass.emission.statistics_per_state().min(plan.rows() / 8),
        _ => 0,
    };
    let (jobs, nanos) = jobs(pass, segments.iter().map(|segment| segment.rows.len()), least_rows);
    let outputs: Vec<Option<Destination>> = match goal {
        Goal::Filter(out) | Goal::Posteriors(out) => {
            wrap(share_out(out, states, segments, &jobs), Destination::Probabilities)
        }
        Goal::LogFilter(out) => {
            wrap(share_out(out, states, segments, &jobs), Destination::Logarithms)
        }
        Goal::Likeliest(out) => wrap(share_out(out, 1, segments, &jobs), Destination::Likeliest),
        Goal::Statistics => jobs.iter().map(|_| None).collect(),
    };
    let work = |(job, output): (Range<usize>, Option<Destination>)| {
        let destination = match output {
            Some(output) => output,
            None => Destination::Statistics(Statistics::new(pass)?),
        };
        pass.workspace.with(|scratch| run_job(pass, scratch, &segments[job], cuts, destination))
    };
    let items = jobs.into_iter().zip(outputs);
    pass.context.fold(items, nanos.saturating_mul(3), work, Smoothed::default(), Smoothed::merge)
}

fn wrap<'a, T>(shares: Vec<T>, kind: fn(T) -> Destination<'a>) -> Vec<Option<Destination<'a>>> {
    shares.into_iter().map(kind).map(Some).collect()
}

fn run_job(
    pass: &Pass,
    scratch: &mut Scratch,
    segments: &[Segment],
    cuts: Cuts,
    destination: Destination,
) -> Result<Smoothed> {
    let (first, last) = (&segments[0], &segments[segments.len() - 1]);
    let mut sink = Sink { destination, first_row: first.rows.start, after_cuts: Vec::new() };
    let mut before_cuts =
        vec![Default::default(); last.cut + usize::from(!last.closes) - first.cut];
    let mut log_likelihood = 0.0;
    // Books a leg's end. Returns the posterior of the row after it, or `None` if it is impossible.
    let mut book = |segment: &Segment, end: End| {
        let onward = match cuts.futures {
            Some(futures) if !segment.closes => posterior(&end.next, &futures[segment.cut]),
            _ => Some(Vec::new()),
        };
        log_likelihood += if onward.is_some() { end.log_mass } else { NEVER };
        let onward = onward.filter(|_| end.log_mass > NEVER)?;
        if !segment.closes {
            before_cuts[segment.cut - first.cut] = (end.next, onward.clone());
        }
        Some(onward)
    };
    let legs: Vec<Leg> = segments.iter().map(|segment| segment.leg(cuts.predictions)).collect();
    for_each_group(&legs, |indices, group| {
        let ends = scratch.scaled.forward(pass, group, true)?;
        let (mut sound, mut onward) = ([false; STREAMS], <[Vec<f64>; STREAMS]>::default());
        for (r, (&index, end)) in indices.iter().zip(ends).enumerate() {
            if let Some(end) = end {
                if let Some(posterior) = book(&segments[index], end) {
                    (sound[r], onward[r]) = (true, posterior);
                }
                continue;
            }
            let end = scratch.wide.forward(pass, &group[r], true)?;
            match (book(&segments[index], end), cuts.futures) {
                (None, _) => {}
                (Some(_), None) => scratch.wide.emit_filter(pass, &group[r], &mut sink)?,
                (Some(onward), _) => scratch.wide.backward(pass, &group[r], &onward, &mut sink)?,
            }
        }
        match cuts.futures {
            _ if sound == [false; STREAMS] => Ok(()),
            None => scratch.scaled.emit_filter(pass, group, sound, &mut sink),
            Some(_) => scratch.scaled.backward(pass, group, sound, &onward, &mut sink),
        }
    })?;
    let Sink { destination, mut after_cuts, .. } = sink;
    after_cuts.sort_by_key(|(row, _)| *row);
    let statistics = match destination {
        Destination::Statistics(statistics) => statistics,
        _ => Statistics::default(),
    };
    Ok(Smoothed { log_likelihood, statistics, before_cuts, after_cuts })
}

/// `p ∘ q`, normalised, from logarithms; `None` if it is all zero.
fn posterior(prediction: &[f64], future: &[f64]) -> Option<Vec<f64>> {
    let mut weights: Vec<f64> = prediction.iter().zip(future).map(|(p, q)| p + q).collect();
    if centre(&mut weights) == NEVER {
        return None;
    }
    weights.iter_mut().for_each(|weight| *weight = libm::exp(*weight));
    let total: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
    Some(weights)
}
