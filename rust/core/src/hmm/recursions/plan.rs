//! How sequences are cut into segments. That depends on the model and the data alone, never on
//! the number of threads.

use std::ops::Range;

use super::forward::{Semiring, steps_to_forget};
use super::group::Stretch;
use super::lanes::LANES;
use super::pass::Pass;
use crate::Result;
use crate::memory::{collect, push, reserve};

/// The most numbers that a lane may store, which bounds a thread's scratch space at 32 MB.
const MOST_STORED: usize = 1 << 18;

#[derive(Clone)]
pub struct Segment {
    pub rows: Range<usize>,
    pub opens: bool,
    pub closes: bool,
    /// The number of the cut after it, if it does not close. The cut before it is one less.
    pub cut: usize,
}

impl Segment {
    /// The segment as a stretch, given the prediction at each cut.
    pub fn stretch<'a>(&self, predictions: &'a [Vec<f64>]) -> Stretch<'a> {
        let start = (!self.opens).then(|| &predictions[self.cut - 1][..]);
        Stretch { rows: self.rows.clone(), start, closes: self.closes }
    }
}

/// What a plan is for.
#[derive(Clone, Copy)]
pub struct Purpose {
    pub semiring: Semiring,
    /// Whether every step of a segment is stored.
    pub stores: bool,
    /// How often a warm-up has proved too short on this data.
    pub misses: u32,
}

pub struct Plan {
    pub segments: Vec<Segment>,
    /// The steps after which the chain has probably forgotten where it began; `None` if it does not.
    pub warm_up: Option<usize>,
}

impl Plan {
    pub fn new(pass: &Pass, lengths: &[usize], purpose: Purpose) -> Result<Self> {
        let (most_rows, warm_up) = segment_size(pass, lengths, purpose)?;
        let (mut segments, mut first, mut cut) = (Vec::new(), 0, 0);
        reserve(&mut segments, lengths.len())?;
        for &len in lengths {
            let mut pieces = len.div_ceil(most_rows);
            if lengths.len() == 1 && pieces > 1 {
                // A lone sequence fills the lanes of one job, or of an even number.
                pieces = pieces.next_multiple_of(if pieces <= LANES { LANES } else { 2 * LANES });
            }
            let (size, longer) = if pieces == 1 { (len, 0) } else { (len / pieces, len % pieces) };
            for piece in 0..pieces {
                let rows = first..first + size + usize::from(piece < longer);
                first = rows.end;
                let closes = piece + 1 == pieces;
                push(&mut segments, Segment { rows, opens: piece == 0, closes, cut })?;
                cut += usize::from(!closes);
            }
        }
        Ok(Self { segments, warm_up })
    }

    pub fn cuts(&self) -> usize {
        self.segments.last().map_or(0, |last| last.cut)
    }

    pub fn rows(&self) -> usize {
        self.segments.last().map_or(0, |last| last.rows.end)
    }

    /// The segments that end at a cut.
    pub fn before_cuts(&self) -> Result<Vec<Segment>> {
        collect(self.segments.iter().filter(|segment| !segment.closes).cloned())
    }

    /// The same for the data in reverse, each stopping one row short of its cut. So the prediction
    /// after it is `β` of the first row past that cut.
    pub fn before_cuts_in_reverse(&self) -> Result<Vec<Segment>> {
        let after_cuts = self.segments.iter().rev().filter(|segment| !segment.opens);
        let mirror = |(cut, segment): (usize, &Segment)| {
            let end = segment.rows.end + usize::from(!segment.closes);
            let rows = self.rows() - end..self.rows() - segment.rows.start - 1;
            Segment { rows, opens: segment.closes, closes: false, cut }
        };
        collect(after_cuts.enumerate().map(mirror))
    }
}

/// The most rows in a segment, and the warm-up.
fn segment_size(
    pass: &Pass,
    lengths: &[usize],
    purpose: Purpose,
) -> Result<(usize, Option<usize>)> {
    const UNCUT: (usize, Option<usize>) = (usize::MAX, None);
    let (mut total, mut longest) = (0, 0..0);
    for &len in lengths {
        if len > longest.len() {
            longest = total..total + len;
        }
        total += len;
    }
    let (states, len) = (pass.chain.states, longest.len());
    let roomy = (MOST_STORED / states).max(512);
    let cached = (4096 / states).clamp(512, 1024);
    let wanted = if purpose.stores { cached } else { cached.max(total / 256) };
    let passes = if purpose.stores { 3 } else { 1 };
    let is_brief = len < 512 || len * passes * pass.lone_step_nanos() < 16_000;
    let is_one_of_many = len <= (4 * wanted).min(total / 16).min(roomy);
    if is_brief || is_one_of_many {
        return Ok(UNCUT);
    }
    let fitting = |rows: usize| if purpose.stores { rows.min(roomy) } else { rows };
    let most = fitting(total.div_ceil(LANES));
    let patience = (len / 16).min(most / 2).min(1 << 14);
    let patience = if pass.chain.order().is_some() { 0 } else { patience };
    let warm_up = steps_to_forget(pass, purpose.semiring, longest.clone(), patience)?
        .map(|steps| (2 * steps) << purpose.misses.min(16))
        .filter(|&steps| steps <= most);
    Ok(match warm_up {
        Some(steps) => {
            let fills_two_threads =
                total * passes * pass.step_nanos() > 100_000 && 4 * LANES * steps <= total;
            let most = if fills_two_threads { most.min(total.div_ceil(2 * LANES)) } else { most };
            (wanted.max(12 * steps).min(most), warm_up)
        }
        // Exact cuts cost a pass from each end, which is repaid only if the lanes would idle.
        None if len <= fitting(total / 4) || (!purpose.stores && len < 4096) => UNCUT,
        None => (wanted.min(most), None),
    })
}

/// Splits `values`, which has `per_row` entries for each row, among the jobs.
pub fn share_out<'a, T>(
    mut values: &'a mut [T],
    per_row: usize,
    segments: &[Segment],
    jobs: &[Range<usize>],
) -> Result<Vec<&'a mut [T]>> {
    let share = |job: &Range<usize>| {
        let rows = segments[job.end - 1].rows.end - segments[job.start].rows.start;
        values.split_off_mut(..rows * per_row).expect("the output has a place for each row")
    };
    collect(jobs.iter().map(share))
}
