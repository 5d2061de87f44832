//! Lists the pairs within a radius, sorted by both rows.
//!
//! Each `group` of nearby points makes its own lists, which are then written out in the order of the
//! rows.

use bytemuck::{Pod, Zeroable};

use super::group::{GROUP, Listing, Part, Scratch, Task};
use super::join::Join;
use crate::memory::{Buffer, with_capacity};
use crate::runtime::blocks;
use crate::{Context, Result, dispatch, ensure};

/// Where a row's list is.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Span {
    part: u32,
    len: u32,
    start: usize,
}

pub struct PairLists {
    parts: Vec<Part>,
    spans: Buffer<Span>,
    with_distances: bool,
}

impl Join<'_> {
    pub fn lists(&self, context: &Context, listing: Listing) -> Result<PairLists> {
        ensure!(listing.radius >= 0.0, "the radius must be at least 0, got {}", listing.radius);
        ensure!(!listing.later_only || self.is_with_itself(), "two trees have no order of rows");
        let groups = if self.is_empty() { Vec::new() } else { self.first.subtrees(GROUP)? };
        let task = Task::new(context, self, listing);
        let mut parts = with_capacity(groups.len())?;
        parts.resize_with(groups.len(), Part::default);
        context.for_each_with(
            groups.iter().zip(&mut parts),
            self.first.n_rows() * 30 * self.ruler.n_dims + self.second.n_rows(),
            || Scratch::new(self),
            |scratch, (&group, part)| {
                *part = task.list_node(group, scratch)?;
                Ok(())
            },
        )?;
        let mut spans = Buffer::zeros(self.first.n_rows())?;
        for (number, part) in parts.iter().enumerate() {
            let mut start = 0;
            for &(row, len) in &part.members {
                spans[row as usize] = Span { part: number as u32, len, start };
                start += len as usize;
            }
        }
        Ok(PairLists { parts, spans, with_distances: listing.with_distances })
    }
}

impl PairLists {
    pub fn n_pairs(&self) -> usize {
        self.parts.iter().map(|part| part.rows.len()).sum()
    }

    /// The length of a record: the two rows, then the bits of their distance if it was asked for.
    pub fn record_len(&self) -> usize {
        2 + usize::from(self.with_distances)
    }

    /// Writes one record for each pair.
    pub fn write(&self, context: &Context, mut records: &mut [i64]) -> Result<()> {
        // Far enough apart that two threads seldom fault in the same huge page.
        const RECORDS_PER_CHUNK: usize = 1 << 18;
        const AHEAD: usize = 8;
        let (n_rows, n_pairs) = (self.spans.len(), self.n_pairs());
        let n_chunks = (n_pairs / RECORDS_PER_CHUNK).max(4);
        let chunks = blocks(n_rows, n_rows.div_ceil(n_chunks)).map(|rows| {
            let len: usize = self.spans[rows.clone()].iter().map(|span| span.len as usize).sum();
            (rows, records.split_off_mut(..len * self.record_len()).expect("each pair has room"))
        });
        context.for_each(chunks, 2 * n_pairs + 10 * n_rows, |(rows, mut records)| {
            dispatch!(_ => for row in rows {
                if let Some(later) = self.spans.get(row + AHEAD).filter(|span| span.len > 0) {
                    let list = &self.parts[later.part as usize].rows[later.start..];
                    crate::simd::prefetch(&list[0]);
                    crate::simd::prefetch(&list[later.len as usize - 1]);
                }
                let Span { part, len, start } = self.spans[row];
                let Some(part) = self.parts.get(part as usize) else { break };
                let (row, list) = (row as i64, start..start + len as usize);
                let out = records.split_off_mut(..list.len() * self.record_len()).unwrap_or_default();
                if self.with_distances {
                    let found = part.rows[list.clone()].iter().zip(&part.distances[list]);
                    for (record, (&other, distance)) in out.as_chunks_mut().0.iter_mut().zip(found) {
                        *record = [row, other.into(), distance.to_bits() as i64];
                    }
                } else {
                    for (record, &other) in out.as_chunks_mut().0.iter_mut().zip(&part.rows[list]) {
                        *record = [row, other.into()];
                    }
                }
            });
            Ok(())
        })
    }
}
