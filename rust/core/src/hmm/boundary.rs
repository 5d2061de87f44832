//! The vectors at the cuts of a long sequence, found without running it from end to end.
//!
//! Most chains forget where they began, so a short warm-up before a cut guesses the prediction
//! there. The segment before the cut later yields the true one. If the two agree in every entry to
//! within a ratio, all that follows agrees to within the same ratio, since a non-negative linear map
//! cannot widen it. If they do not, the segment is run again from the true one.

use std::ops::Range;

use super::emission::Reversed;
use super::pass::{End, Leg, Pass, STREAMS, Scratch, for_each_group};
use super::plan::{Plan, Segment, jobs};
use super::quad::{NEVER, centre};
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

    /// Runs up to four legs forward, in constant memory.
    fn sweep(self, pass: &Pass, scratch: &mut Scratch, legs: &[Leg]) -> Result<[End; STREAMS]> {
        if self == Self::Max {
            return scratch.trellis.forward(pass, legs, false);
        }
        let mut ends = scratch.scaled.forward(pass, legs, false)?;
        for (end, leg) in ends.iter_mut().zip(legs) {
            if end.is_none() {
                *end = Some(scratch.wide.forward(pass, leg, false)?);
            }
        }
        Ok(ends.map(Option::unwrap_or_default))
    }

    fn sweep_one(self, pass: &Pass, leg: Leg) -> Result<End> {
        let [end, ..] = pass.workspace.with(|scratch| self.sweep(pass, scratch, &[leg]))?;
        Ok(end)
    }

    pub fn sweep_all(self, pass: &Pass, legs: &[Leg]) -> Result<Vec<End>> {
        let (jobs, nanos) = jobs(pass, legs.iter().map(|leg| leg.rows.len()), 0);
        let mut ends = crate::numeric::buffer::filled(End::default(), legs.len())?;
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
        let nanos = if guesses.is_some() { 0 } else { rows.saturating_mul(pass.step_nanos()) };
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

    /// The log prediction at each cut of the plan.
    pub fn predictions(self, pass: &Pass, plan: &Plan, care: Care) -> Result<Vec<Vec<f64>>> {
        self.after(pass, &plan.before_cuts(), plan, care)
    }

    /// The logarithm of `q`, up to a constant, of the row after each cut of the plan.
    pub fn futures(self, pass: &Pass, plan: &Plan, care: Care) -> Result<Vec<Vec<f64>>> {
        let emission = Reversed { inner: pass.emission, rows: plan.rows() };
        let reversed = Pass { chain: pass.chain.reversed()?, emission: &emission, ..*pass };
        let mut futures = self.after(&reversed, &plan.before_cuts_in_reverse(), plan, care)?;
        futures.reverse();
        let mut logs = vec![[0.0; 4]; pass.chain.quads];
        for (future, segment) in futures.iter_mut().zip(plan.before_cuts()) {
            let row = segment.rows.end;
            pass.emission.log_likelihoods(row..row + 1, &mut logs, pass.chain.quads)?;
            centre(logs.as_flattened_mut());
            future.iter_mut().zip(logs.as_flattened()).for_each(|(beta, log)| *beta += log);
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

/// The log-likelihood of one sequence, swept from both ends at once: `Σ p ∘ b ∘ β` at its middle.
/// This is for a chain that does not forget, where no other cut can be known in advance.
pub fn meet_in_the_middle(pass: &Pass, rows: usize) -> Result<f64> {
    const STRETCH: usize = 2048;
    let (middle, emission) = (rows / 2, Reversed { inner: pass.emission, rows });
    let reversed = Pass { chain: pass.chain.reversed()?, emission: &emission, ..*pass };
    let halves = [(pass, middle), (&reversed, rows - middle - 1)].into_iter();
    let halves =
        pass.context.map(halves, rows.saturating_mul(pass.step_nanos()), |(pass, len)| {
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

/// The steps until two opposite starts agree, at two places in `rows`; `None` past `patience`.
pub fn steps_to_forget(
    pass: &Pass,
    semiring: Semiring,
    rows: Range<usize>,
    patience: usize,
) -> Result<Option<usize>> {
    let states = pass.chain.states;
    let ramp = |j: usize| -8.0 * j as f64 / states as f64;
    let mut vectors: [Vec<f64>; STREAMS] = std::array::from_fn(|r| {
        (0..states).map(|j| ramp(if r % 2 == 0 { j } else { states - 1 - j })).collect()
    });
    let mut done = 0;
    while done < patience {
        let steps = (done / 3).max(16);
        let legs: [Leg; STREAMS] = std::array::from_fn(|r| {
            let first = rows.start + rows.len() / 8 + r / 2 * (rows.len() / 2) + done;
            Leg { rows: first..first + steps, start: Some(&vectors[r]), closes: false }
        });
        let ends = pass.workspace.with(|scratch| semiring.sweep(pass, scratch, &legs))?;
        vectors = ends.map(|end| end.next);
        done += steps;
        if semiring.agree(&vectors[0], &vectors[1]) && semiring.agree(&vectors[2], &vectors[3]) {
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
