//! The forward recursion over stretches whose starts are given, by whichever kernel suits them.

use std::ops::Range;

use super::group::{End, Ends, Group, Stretch, for_each_group};
use super::lanes::{LANES, NEVER};
use super::pass::{Pass, Scratch};
use super::{scaled, scan, trellis, wide};
use crate::memory::{filled, push};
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
    fn forward(self, pass: &Pass, scratch: &mut Scratch, group: Group) -> Result<Ends> {
        if let ([stretch], 64..) = (group.stretches, group.longest())
            && let Some(order) = pass.chain.order()
        {
            let scan =
                if self == Self::Max { scan::forward::<true> } else { scan::forward::<false> };
            let mut ends = Ends::default();
            if let Some(end) = scan(pass, scratch, stretch, order)? {
                ends[0] = end;
                return Ok(ends);
            }
        }
        match self {
            Self::Sum => sum_forward(pass, scratch, group, false),
            Self::Max => trellis::forward(pass, scratch, group, false),
        }
    }

    pub fn forward_one(self, pass: &Pass, stretch: Stretch) -> Result<End> {
        let [end, ..] =
            pass.workspace.with(|scratch| self.forward(pass, scratch, Group::new(&[stretch])))?;
        Ok(end)
    }

    pub fn forward_all(self, pass: &Pass, stretches: &[Stretch]) -> Result<Vec<End>> {
        let (jobs, nanos) = jobs(pass, stretches.iter().map(|stretch| stretch.rows.len()), 0)?;
        let mut ends = filled(End::default(), stretches.len())?;
        let mut rest = &mut ends[..];
        let shares = jobs.into_iter().map(|job| (rest.split_off_mut(..job.len()), &stretches[job]));
        pass.context.for_each(shares, nanos, |(ends, stretches)| {
            let ends = ends.expect("each stretch has an end");
            pass.workspace.with(|scratch| {
                for_each_group(stretches, |indices, group| {
                    for (&index, end) in indices.iter().zip(self.forward(pass, scratch, group)?) {
                        ends[index] = end;
                    }
                    Ok(())
                })
            })
        })?;
        Ok(ends)
    }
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

/// Consecutive runs of items with the given numbers of rows. Each fills whole groups of lanes and,
/// except the last, has at least `least_rows`. Also returns their total time.
pub fn jobs(
    pass: &Pass,
    lengths: impl ExactSizeIterator<Item = usize> + Clone,
    least_rows: usize,
) -> Result<(Vec<Range<usize>>, usize)> {
    let (count, total) = (lengths.len(), lengths.clone().sum::<usize>());
    let nanos = pass.step_nanos();
    let target = (total / 32).min(2_000_000 / nanos).max(10_000 / nanos).max(least_rows);
    let (mut jobs, mut first, mut rows) = (Vec::new(), 0, 0);
    for (index, len) in lengths.enumerate() {
        rows += len;
        let next = index + 1;
        if next == count || (rows >= target && (next - first).is_multiple_of(LANES)) {
            push(&mut jobs, first..next)?;
            (first, rows) = (next, 0);
        }
    }
    Ok((jobs, total.saturating_mul(nanos)))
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
        let stretches: [Stretch; LANES] = std::array::from_fn(|r| {
            let first = rows.start + rows.len() / 16 + r / 2 * (rows.len() / 4) + done;
            Stretch { rows: first..first + steps, start: Some(&vectors[r]), closes: false }
        });
        let ends = pass
            .workspace
            .with(|scratch| semiring.forward(pass, scratch, Group::new(&stretches)))?;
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
                let stretch =
                    Stretch { rows: rows.clone(), start: start.as_deref(), closes: false };
                let end = Semiring::Max.forward_one(pass, stretch)?;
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
