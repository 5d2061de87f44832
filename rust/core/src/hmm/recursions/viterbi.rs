//! The likeliest path of all the data, segment by segment.

use std::ops::Range;

use super::boundary::Boundaries;
use super::forward::{Semiring, impossibility, jobs};
use super::group::{End, Group, Stretch, for_each_group};
use super::lanes::NEVER;
use super::leak::{Leaky, allows};
use super::pass::Pass;
use super::plan::{Plan, Purpose, Segment, share_out};
use super::trellis::{decode, first_best};
use crate::Result;
use crate::memory::{collect, filled, with_capacity};

/// Writes the best path of every sequence, and returns the sum of their log-probabilities.
pub fn viterbi(pass: &Pass, lengths: &[usize], path: &mut [i64]) -> Result<f64> {
    let purpose = Purpose { semiring: Semiring::Max, stores: true, misses: 0 };
    let plan = Plan::new(pass, lengths, purpose)?;
    if let Some(leaky) = Leaky::new(pass, lengths, &plan, purpose)? {
        let log_probability =
            follow_plan(&Pass { chain: &leaky.chain, ..*pass }, &leaky.plan, path)?;
        if log_probability > NEVER && allows(pass.chain, lengths, path) {
            return Ok(log_probability);
        }
    }
    let log_probability = follow_plan(pass, &plan, path)?;
    if log_probability == NEVER { Err(impossibility(pass, lengths)) } else { Ok(log_probability) }
}

fn follow_plan(pass: &Pass, plan: &Plan, path: &mut [i64]) -> Result<f64> {
    let semiring = Semiring::Max;
    let (segments, boundaries) =
        (&plan.segments[..], plan.warm_up.map_or(Boundaries::Exact, Boundaries::WarmedUp));
    let [mut predictions, futures] = semiring.at_cuts(pass, plan, boundaries, true)?;
    let guess_state = |segment: &Segment, end: &End| {
        first_best(end.next.iter().zip(&futures[segment.cut]).map(|(p, q)| p + q))
    };

    let (jobs, nanos) = jobs(pass, segments.iter().map(|segment| segment.rows.len()), 0)?;
    let shares = share_out(path, 1, segments, &jobs)?;
    let work = |(job, path): (Range<usize>, &mut [i64])| {
        let segments = &segments[job];
        let stretches: Vec<Stretch> =
            collect(segments.iter().map(|segment| segment.stretch(&predictions)))?;
        let mut outcomes = filled(Default::default(), stretches.len())?;
        pass.workspace.with(|scratch| {
            for_each_group(&stretches, |indices, group| {
                let choose = |r: usize, end: &End| guess_state(&segments[indices[r]], end);
                let (ends, chosen) =
                    decode(pass, scratch, group, choose, (path, stretches[0].rows.start))?;
                let found = indices.iter().zip(ends.into_iter().zip(chosen));
                found.for_each(|(&index, outcome)| outcomes[index] = outcome);
                Ok(())
            })
        })?;
        Ok(outcomes)
    };
    let items = jobs.into_iter().zip(shares);
    let mut outcomes: Vec<(End, i64)> = pass.context.fold(
        items,
        nanos.saturating_mul(2),
        work,
        with_capacity(segments.len())?,
        Vec::extend,
    )?;

    // Mend wrong guesses: the predictions from first to last, then the states from last to first.
    let redo = |stretch: Stretch, choose: &dyn Fn(&End) -> usize, path: &mut [i64]| -> Result<_> {
        pass.context.check()?;
        let ([end, ..], [chosen, ..]) = pass.workspace.with(|scratch| {
            decode(pass, scratch, Group::new(&[stretch]), |_, end| choose(end), (path, 0))
        })?;
        Ok((end, chosen))
    };
    for (index, segment) in segments.iter().enumerate().filter(|(_, segment)| !segment.opens) {
        let (truth, guess) = (&outcomes[index - 1].0.next, &mut predictions[segment.cut - 1]);
        if boundaries != Boundaries::Exact && !semiring.agree(truth, guess) {
            guess.clone_from(truth);
            outcomes[index] =
                redo(segment.stretch(&predictions), &|end| guess_state(segment, end), path)?;
        }
    }
    let log_probability = outcomes.iter().map(|(end, _)| end.log_mass).sum();
    if log_probability == NEVER {
        return Ok(NEVER);
    }
    for (segment, (_, guess)) in segments.iter().zip(&outcomes).rev().filter(|(s, _)| !s.closes) {
        let truth = path[segment.rows.end];
        if truth != *guess {
            redo(segment.stretch(&predictions), &|_| truth as usize, path)?;
        }
    }
    Ok(log_probability)
}
