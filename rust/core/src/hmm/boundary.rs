//! The vectors at the cuts of a long sequence, found without running it from end to end.
//!
//! Most chains forget where they began, so a short warm-up before a cut guesses the prediction
//! there. The segment before the cut later yields the true one. If the two agree in every entry to
//! within a ratio, all that follows agrees to within the same ratio, since a non-negative linear map
//! cannot widen it. If they do not, the segment is run again from the true one.

use std::ops::Range;

use super::emission::{Batch, Reversed};
use super::lanes::{LANES, NEVER, centre, centre_tile};
use super::pass::{End, Ends, Group, Leg, Pass, Scratch, for_each_group};
use super::plan::{Plan, Segment, jobs};
use super::{scaled, scan, trellis, wide};
use crate::{Error, Result, invalid};

#[derive(Clone, Copy, PartialEq)]
pub enum Semiring {
    /// Over all paths.
    Sum,
    /// The best path.
    Max,
}

impl Semiring {
    /// Whether two log predictions differ by no more than the rounding of a long recursion.
    pub fn agree(self, a: &[f64], b: &[f64]) -> bool {
        let tolerance = if self == Self::Sum { 1e-11 } else { 1e-9 };
        let close = |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= tolerance - 1e-14 * a.max(*b);
        a.iter().zip(b).all(close)
    }

    /// Runs a group forward, in constant memory.
    fn sweep(self, pass: &Pass, scratch: &mut Scratch, group: Group) -> Result<Ends> {
        if let ([leg], 64..) = (group.legs, group.longest())
            && let Some(order) = pass.chain.order()
        {
            let scan =
                if self == Self::Max { scan::forward::<true> } else { scan::forward::<false> };
            let mut ends = Ends::default();
            if let Some(end) = scan(pass, scratch, leg, order)? {
                ends[0] = end;
                return Ok(ends);
            }
        }
        match self {
            Self::Sum => sum_forward(pass, scratch, group, false),
            Self::Max => trellis::forward(pass, scratch, group, false),
        }
    }

    fn sweep_one(self, pass: &Pass, leg: Leg) -> Result<End> {
        let [end, ..] =
            pass.workspace.with(|scratch| self.sweep(pass, scratch, Group::new(&[leg])))?;
        Ok(end)
    }

    pub fn sweep_all(self, pass: &Pass, legs: &[Leg]) -> Result<Vec<End>> {
        let (jobs, nanos) = jobs(pass, legs.iter().map(|leg| leg.rows.len()), 0);
        let mut ends = crate::memory::filled(End::default(), legs.len())?;
        let mut rest = &mut ends[..];
        let shares = jobs.into_iter().map(|job| (rest.split_off_mut(..job.len()), &legs[job]));
        pass.context.for_each(shares, nanos, |(ends, legs)| {
            let ends = ends.expect("each leg has an end");
            pass.workspace.with(|scratch| {
                for_each_group(legs, |indices, group| {
                    for (&index, end) in indices.iter().zip(self.sweep(pass, scratch, group)?) {
                        ends[index] = end;
                    }
                    Ok(())
                })
            })
        })?;
        Ok(ends)
    }

    /// A guess at the prediction after each segment, from its last `steps` rows.
    fn guess<'a>(
        self,
        pass: &Pass,
        segments: impl Iterator<Item = &'a Segment>,
        steps: usize,
    ) -> Result<Vec<Vec<f64>>> {
        let flat = vec![0.0; pass.chain.states];
        let warm_up = |Segment { rows, .. }: &Segment| Leg {
            rows: rows.end - steps.min(rows.len())..rows.end,
            start: Some(&flat),
            closes: false,
        };
        let legs: Vec<Leg> = segments.map(warm_up).collect();
        Ok(self.sweep_all(pass, &legs)?.into_iter().map(|end| end.next).collect())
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
            None if !segment.opens => Leg { rows: 0..0, start: None, closes: true },
            _ => segment.leg(guesses.as_deref().unwrap_or(&[])),
        };
        let mut ends = self.sweep_all(pass, &segments.iter().map(attempt).collect::<Vec<_>>())?;

        let (mut rest, mut sequences, mut rows) = (&mut ends[..], Vec::new(), 0);
        for sequence in segments.chunk_by(|_, next| !next.opens) {
            let ends = rest.split_off_mut(..sequence.len()).expect("each segment has an end");
            if sequence.len() > 1 {
                rows += sequence[sequence.len() - 1].rows.end - sequence[0].rows.end;
                sequences.push((sequence, ends));
            }
        }
        let nanos = if guesses.is_some() { 0 } else { rows.saturating_mul(pass.lone_step_nanos()) };
        pass.context.for_each(sequences.into_iter(), nanos, |(sequence, ends)| {
            for (index, segment) in sequence.iter().enumerate().skip(1) {
                let truth = &ends[index - 1].next;
                if !guesses.as_ref().is_some_and(|all| self.agree(&all[segment.cut - 1], truth)) {
                    pass.context.check()?;
                    let (rows, closes) = (segment.rows.clone(), segment.closes);
                    ends[index] = self.sweep_one(pass, Leg { rows, start: Some(truth), closes })?;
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
        care: Care,
        looks_ahead: bool,
    ) -> Result<[Vec<Vec<f64>>; 2]> {
        let mut vectors = [Vec::new(), Vec::new()];
        let sides = if plan.cuts() > 0 { 1 + usize::from(looks_ahead) } else { 0 };
        let nanos = match care {
            Care::Guess(steps) => steps * plan.cuts() * pass.step_nanos(),
            Care::Exact => plan.rows() * pass.lone_step_nanos(),
        };
        pass.context.for_each(
            vectors[..sides].iter_mut().enumerate(),
            2 * nanos,
            |(side, out)| {
                *out = match side {
                    0 => self.after(pass, &plan.before_cuts(), plan, care)?,
                    _ => self.futures(pass, plan, care)?,
                };
                Ok(())
            },
        )?;
        Ok(vectors)
    }

    /// The logarithm of `q`, up to a constant, of the row after each cut of the plan.
    fn futures(self, pass: &Pass, plan: &Plan, care: Care) -> Result<Vec<Vec<f64>>> {
        let emission = Reversed { inner: pass.emission, rows: plan.rows() };
        let reversed = Pass { chain: pass.chain.reversed()?, emission: &emission, ..*pass };
        let mut futures = self.after(&reversed, &plan.before_cuts_in_reverse(), plan, care)?;
        futures.reverse();
        let (mut batch, mut logs) = (Batch::default(), vec![[0.0; LANES]; pass.chain.states]);
        for (futures, segments) in futures.chunks_mut(LANES).zip(plan.before_cuts().chunks(LANES)) {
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
        care: Care,
    ) -> Result<Vec<Vec<f64>>> {
        match care {
            Care::Guess(steps) => self.guess(pass, segments.iter(), steps),
            Care::Exact => {
                let ends = self.ends(pass, segments, plan.warm_up)?;
                Ok(ends.into_iter().map(|end| end.next).collect())
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Care {
    /// From a warm-up of this many steps. The caller must check the result.
    Guess(usize),
    Exact,
}

/// Runs a group forward in plain doubles, or else in the wide recursion. `scratch.is_wide` tells which.
pub fn sum_forward(pass: &Pass, scratch: &mut Scratch, group: Group, keep: bool) -> Result<Ends> {
    if !scratch.is_wide
        && let Some(ends) = scaled::forward(pass, scratch, group, keep)?
    {
        return Ok(ends);
    }
    scratch.is_wide = true;
    wide::forward(pass, scratch, group, keep)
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
    Ok(segments.chunk_by(|_, next| !next.opens).map(sum).collect())
}

/// The log-likelihood of one sequence, swept from both ends at once: `Σ p ∘ b ∘ β` at its middle.
/// This is for a chain that does not forget, where no other cut can be known in advance.
fn meet_in_the_middle(pass: &Pass, rows: usize) -> Result<f64> {
    const STRETCH: usize = 2048;
    let (middle, emission) = (rows / 2, Reversed { inner: pass.emission, rows });
    let reversed = Pass { chain: pass.chain.reversed()?, emission: &emission, ..*pass };
    let halves = [(pass, middle), (&reversed, rows - middle - 1)].into_iter();
    let halves =
        pass.context.map(halves, rows.saturating_mul(pass.lone_step_nanos()), |(pass, len)| {
            crate::runtime::blocks(len, STRETCH).try_fold(End::default(), |before, rows| {
                pass.context.check()?;
                let start = (rows.start > 0).then_some(&before.next[..]);
                let end = Semiring::Sum.sweep_one(pass, Leg { rows, start, closes: false })?;
                Ok(End { log_mass: before.log_mass + end.log_mass, next: end.next })
            })
        })?;
    let mut both: Vec<f64> =
        halves[0].next.iter().zip(&halves[1].next).map(|(p, beta)| p + beta).collect();
    let log_scale = halves[0].log_mass + halves[1].log_mass + centre(&mut both);
    let leg = Leg { rows: middle..middle + 1, start: Some(&both), closes: true };
    Ok(log_scale + Semiring::Sum.sweep_one(pass, leg)?.log_mass)
}

/// The steps until two opposite starts agree, at four places in `rows`; `None` past `patience`.
pub fn steps_to_forget(
    pass: &Pass,
    semiring: Semiring,
    rows: Range<usize>,
    patience: usize,
) -> Result<Option<usize>> {
    let states = pass.chain.states;
    let ramp = |j: usize| -8.0 * j as f64 / states as f64;
    let mut vectors: [Vec<f64>; LANES] = std::array::from_fn(|r| {
        (0..states).map(|j| ramp(if r % 2 == 0 { j } else { states - 1 - j })).collect()
    });
    let mut done = 0;
    while done < patience {
        let steps = (done / 3).max(16);
        let legs: [Leg; LANES] = std::array::from_fn(|r| {
            let first = rows.start + rows.len() / 16 + r / 2 * (rows.len() / 4) + done;
            Leg { rows: first..first + steps, start: Some(&vectors[r]), closes: false }
        });
        let ends =
            pass.workspace.with(|scratch| semiring.sweep(pass, scratch, Group::new(&legs)))?;
        vectors = ends.map(|end| end.next);
        done += steps;
        if vectors.chunks(2).all(|pair| semiring.agree(&pair[0], &pair[1])) {
            return Ok(Some(done));
        }
    }
    Ok(None)
}

/// The error that names the first step that no path can reach, in data known to have one.
pub fn impossibility(pass: &Pass, lengths: &[usize]) -> Error {
    let search = || -> Result<Error> {
        let mut first = 0;
        for (sequence, &len) in lengths.iter().enumerate() {
            let (mut step, mut stride, mut start) = (0, 1024, None::<Vec<f64>>);
            while step < len {
                pass.context.check()?;
                let rows = first + step..first + len.min(step + stride);
                let leg = Leg { rows: rows.clone(), start: start.as_deref(), closes: false };
                let end = Semiring::Max.sweep_one(pass, leg)?;
                if end.log_mass > NEVER {
                    (step, start) = (step + rows.len(), Some(end.next));
                } else if stride > 1 {
                    stride = 1;
                } else {
                    return Ok(invalid!(
                        "the model cannot produce these data: every path has probability 0 at \
                         step {step} of sequence {sequence} (row {})",
                        rows.start
                    ));
                }
            }
            first += len;
        }
        Ok(invalid!("the log-likelihood of these data is below the range of a double"))
    };
    search().unwrap_or_else(|error| error)
}
