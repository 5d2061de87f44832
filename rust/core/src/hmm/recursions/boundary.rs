//! The vectors at the cuts of a long sequence, found without running it from end to end.
//!
//! Most chains forget where they began, so a short warm-up before a cut guesses the prediction
//! there. The segment before the cut later yields the true one. If the two agree in every entry to
//! within a ratio, all that follows agrees to within the same ratio, since a non-negative linear map
//! cannot widen it. If they do not, the segment is run again from the true one.

use super::batch::Batch;
use super::forward::Semiring;
use super::group::{End, Stretch};
use super::lanes::{LANES, centre, centre_tile};
use super::likelihoods::Reversed;
use super::pass::Pass;
use super::plan::{Plan, Segment};
use crate::Result;
use crate::memory::{collect, filled, push};

/// How the vectors at the cuts are found.
#[derive(Clone, Copy, PartialEq)]
pub enum Boundaries {
    /// From a warm-up of this many steps. The caller must check the result.
    WarmedUp(usize),
    Exact,
}

impl Semiring {
    /// A guess at the prediction after each segment, from its last `steps` rows.
    fn guess<'a>(
        self,
        pass: &Pass,
        segments: impl Iterator<Item = &'a Segment>,
        steps: usize,
    ) -> Result<Vec<Vec<f64>>> {
        let flat = vec![0.0; pass.chain.states];
        let warm_up = |Segment { rows, .. }: &Segment| Stretch {
            rows: rows.end - steps.min(rows.len())..rows.end,
            start: Some(&flat),
            closes: false,
        };
        let stretches = collect(segments.map(warm_up))?;
        collect(self.forward_all(pass, &stretches)?.into_iter().map(|end| end.next))
    }

    /// The true end of every segment.
    pub fn ends(
        self,
        pass: &Pass,
        segments: &[Segment],
        warm_up: Option<usize>,
    ) -> Result<Vec<End>> {
        let before_cuts = segments.iter().filter(|segment| !segment.closes);
        let guesses = warm_up.map(|steps| self.guess(pass, before_cuts, steps)).transpose()?;
        let attempt = |segment: &Segment| match &guesses {
            None if !segment.opens => Stretch { rows: 0..0, start: None, closes: true },
            _ => segment.stretch(guesses.as_deref().unwrap_or(&[])),
        };
        let mut ends = self.forward_all(pass, &collect(segments.iter().map(attempt))?)?;

        let (mut rest, mut sequences, mut rows) = (&mut ends[..], Vec::new(), 0);
        for sequence in segments.chunk_by(|_, next| !next.opens) {
            let ends = rest.split_off_mut(..sequence.len()).expect("each segment has an end");
            if sequence.len() > 1 {
                rows += sequence[sequence.len() - 1].rows.end - sequence[0].rows.end;
                push(&mut sequences, (sequence, ends))?;
            }
        }
        let nanos = if guesses.is_some() { 0 } else { rows.saturating_mul(pass.lone_step_nanos()) };
        pass.context.for_each(sequences.into_iter(), nanos, |(sequence, ends)| {
            for (index, segment) in sequence.iter().enumerate().skip(1) {
                let truth = &ends[index - 1].next;
                if !guesses.as_ref().is_some_and(|all| self.agree(&all[segment.cut - 1], truth)) {
                    pass.context.check()?;
                    let (rows, closes) = (segment.rows.clone(), segment.closes);
                    ends[index] =
                        self.forward_one(pass, Stretch { rows, start: Some(truth), closes })?;
                }
            }
            Ok(())
        })?;
        Ok(ends)
    }

    /// The log prediction at each cut of the plan and, if it `looks_ahead`, the future there.
    pub fn at_cuts(
        self,
        pass: &Pass,
        plan: &Plan,
        boundaries: Boundaries,
        looks_ahead: bool,
    ) -> Result<[Vec<Vec<f64>>; 2]> {
        let mut vectors = [Vec::new(), Vec::new()];
        let sides = if plan.cuts() > 0 { 1 + usize::from(looks_ahead) } else { 0 };
        let nanos = match boundaries {
            Boundaries::WarmedUp(steps) => steps * plan.cuts() * pass.step_nanos(),
            Boundaries::Exact => plan.rows() * pass.lone_step_nanos(),
        };
        pass.context.for_each(
            vectors[..sides].iter_mut().enumerate(),
            2 * nanos,
            |(side, out)| {
                *out = match side {
                    0 => self.after(pass, &plan.before_cuts()?, plan, boundaries)?,
                    _ => self.futures(pass, plan, boundaries)?,
                };
                Ok(())
            },
        )?;
        Ok(vectors)
    }

    /// The logarithm of `q`, up to a constant, of the row after each cut of the plan.
    fn futures(self, pass: &Pass, plan: &Plan, boundaries: Boundaries) -> Result<Vec<Vec<f64>>> {
        let emission = Reversed { inner: pass.emission, rows: plan.rows() };
        let reversed = Pass { chain: pass.chain.reversed()?, emission: &emission, ..*pass };
        let mut futures =
            self.after(&reversed, &plan.before_cuts_in_reverse()?, plan, boundaries)?;
        futures.reverse();
        let (mut batch, mut logs) = (Batch::default(), filled([0.0; LANES], pass.chain.states)?);
        for (futures, segments) in futures.chunks_mut(LANES).zip(plan.before_cuts()?.chunks(LANES))
        {
            batch.aim(segments.iter().map(|segment| segment.rows.end), 1);
            pass.emission.log_likelihoods(&mut batch, &mut logs)?;
            centre_tile(&mut logs, 1);
            for (lane, future) in futures.iter_mut().enumerate() {
                future.iter_mut().zip(&logs).for_each(|(beta, log)| *beta += log[lane]);
            }
        }
        Ok(futures)
    }

    fn after(
        self,
        pass: &Pass,
        segments: &[Segment],
        plan: &Plan,
        boundaries: Boundaries,
    ) -> Result<Vec<Vec<f64>>> {
        match boundaries {
            Boundaries::WarmedUp(steps) => self.guess(pass, segments.iter(), steps),
            Boundaries::Exact => {
                let ends = self.ends(pass, segments, plan.warm_up)?;
                collect(ends.into_iter().map(|end| end.next))
            }
        }
    }
}

/// The log-likelihood of each sequence.
pub fn log_likelihoods(pass: &Pass, plan: &Plan) -> Result<Vec<f64>> {
    let segments = &plan.segments;
    if plan.warm_up.is_none() && plan.cuts() > 0 && plan.cuts() + 1 == segments.len() {
        return Ok(vec![meet_in_the_middle(pass, plan.rows())?]);
    }
    let mut ends = Semiring::Sum.ends(pass, segments, plan.warm_up)?.into_iter();
    let sum =
        |sequence: &[Segment]| ends.by_ref().take(sequence.len()).map(|end| end.log_mass).sum();
    collect(segments.chunk_by(|_, next| !next.opens).map(sum))
}

/// The log-likelihood of one sequence, run from both ends at once: `Σ p ∘ b ∘ β` at its middle.
/// This is for a chain that does not forget, where no other cut can be known in advance.
fn meet_in_the_middle(pass: &Pass, rows: usize) -> Result<f64> {
    const BLOCK_ROWS: usize = 2048;
    let (middle, emission) = (rows / 2, Reversed { inner: pass.emission, rows });
    let reversed = Pass { chain: pass.chain.reversed()?, emission: &emission, ..*pass };
    let halves = [(pass, middle), (&reversed, rows - middle - 1)].into_iter();
    let halves =
        pass.context.map(halves, rows.saturating_mul(pass.lone_step_nanos()), |(pass, len)| {
            crate::runtime::blocks(len, BLOCK_ROWS).try_fold(End::default(), |before, rows| {
                pass.context.check()?;
                let start = (rows.start > 0).then_some(&before.next[..]);
                let end =
                    Semiring::Sum.forward_one(pass, Stretch { rows, start, closes: false })?;
                Ok(End { log_mass: before.log_mass + end.log_mass, next: end.next })
            })
        })?;
    let mut both: Vec<f64> =
        halves[0].next.iter().zip(&halves[1].next).map(|(p, beta)| p + beta).collect();
    let log_scale = halves[0].log_mass + halves[1].log_mass + centre(&mut both);
    let stretch = Stretch { rows: middle..middle + 1, start: Some(&both), closes: true };
    Ok(log_scale + Semiring::Sum.forward_one(pass, stretch)?.log_mass)
}
