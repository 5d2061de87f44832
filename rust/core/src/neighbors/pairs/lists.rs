//! Lists the pairs within a radius, sorted by both rows.
//!
//! For a *group* of nearby points, the candidates are the points within the radius of its box. They
//! are sorted by row once, so each member's scan of them gives its list already in order, and a scan
//! for later rows only starts part of the way through.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i32x8, mask32x8, mask32x16, mask64x8, u32x8, u32x16};
use fearless_simd_macros::simd;

use super::join::Join;
use super::sort::Sorter;
use crate::memory::{copied, filled, push, resize, with_capacity};
use crate::neighbors::filter::{BLOCK, at_most, first};
use crate::neighbors::pair::Pair;
use crate::neighbors::tree::boxes::{LANES, PADDING};
use crate::runtime::blocks;
use crate::{Context, Result, dispatch, ensure};

/// A larger group shares the walk and the sort among more points, but each scans more candidates.
const GROUP: usize = 128;

/// Values scanned between checks for Ctrl-C.
const VALUES_PER_CHECK: usize = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub struct Listing {
    pub radius: f64,
    /// Whether to list only the pairs whose second row has the higher number.
    pub later_only: bool,
    pub with_distances: bool,
}

/// The lists of one group's members, one after another.
struct Part {
    /// Each member's row, and the length of its list.
    members: Vec<(u32, u32)>,
    rows: Vec<u32>,
    distances: Vec<f64>,
}

/// Where a row's list is.
#[derive(Clone, Copy, Default)]
struct Span {
    part: u32,
    len: u32,
    start: usize,
}

pub struct PairLists {
    parts: Vec<Part>,
    spans: Vec<Span>,
    with_distances: bool,
}

/// The vectors only grow, and have a block to spare.
struct Scratch<'a> {
    pair: Pair<'a>,
    sorter: Sorter,
    positions: Vec<u32>,
    /// Each candidate's row in the upper half, and its position in the lower.
    keys: Vec<u64>,
    /// What a scan writes for each candidate: its row, or its position if it is yet to be measured.
    labels: Vec<u32>,
    /// The candidates in blocks, each column by column.
    points: Vec<[f64; BLOCK]>,
    rows: Vec<u32>,
    distances: Vec<f64>,
}

impl Join<'_> {
    pub fn lists(&self, context: &Context, listing: Listing) -> Result<PairLists> {
        ensure!(listing.radius >= 0.0, "the radius must be at least 0, got {}", listing.radius);
        let groups = if self.is_empty() { Vec::new() } else { self.first.subtrees(GROUP)? };
        let limit = self.limits(listing.radius).possible;
        let mut parts = with_capacity(groups.len())?;
        parts.resize_with(groups.len(), || Part {
            members: vec![],
            rows: vec![],
            distances: vec![],
        });
        context.for_each_with(
            groups.iter().zip(&mut parts),
            self.first.n_rows() * 30 * self.ruler.n_dims + self.second.n_rows(),
            || Scratch::new(self),
            |scratch, (&group, part)| {
                let task = Task { context, join: self, listing, limit, group };
                *part = dispatch!(simd => list_group(simd, &task, scratch))?;
                Ok(())
            },
        )?;
        let mut spans = filled(Span::default(), self.first.n_rows())?;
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

struct Task<'a> {
    context: &'a Context<'a>,
    join: &'a Join<'a>,
    listing: Listing,
    /// No pair at a larger reduced distance is within the radius.
    limit: f64,
    /// A node of the first tree.
    group: usize,
}

impl<'a> Scratch<'a> {
    fn new(join: &Join<'a>) -> Result<Self> {
        let pair = Pair::dense(&join.filter.metric)?;
        let (sorter, positions, keys, labels, points, rows, distances) = Default::default();
        Ok(Self { pair, sorter, positions, keys, labels, points, rows, distances })
    }
}

/// Lengthens `values` to at least `len`.
#[inline(always)]
fn grow<T: Copy + Default>(values: &mut Vec<T>, len: usize) -> Result<()> {
    if values.len() < len { resize(values, len, T::default()) } else { Ok(()) }
}

#[simd]
fn list_group<S: Simd>(simd: S, task: &Task, scratch: &mut Scratch) -> Result<Part> {
    let (join, Listing { later_only, with_distances, .. }) = (task.join, task.listing);
    let group = &join.first.nodes[task.group];
    find_candidates(simd, task, scratch)?;
    scratch.sorter.sort(&mut scratch.keys, join.second.n_rows())?;
    lay_out_candidates(join, scratch)?;

    let (mut members, mut total) = (with_capacity(group.len)?, 0);
    let n_candidates = scratch.keys.len();
    for position in group.positions().filter(|&position| join.first.rows[position] != PADDING) {
        if n_candidates * join.ruler.n_dims > VALUES_PER_CHECK {
            task.context.check()?;
        }
        grow(&mut scratch.rows, total + n_candidates + BLOCK)?;
        grow(&mut scratch.distances, if with_distances { scratch.rows.len() } else { 0 })?;
        let row = join.first.rows[position] as u32;
        let is_skipped = |key: &u64| (key >> 32) as u32 <= row;
        let skipped = if later_only { scratch.keys.partition_point(is_skipped) } else { 0 };
        let mut end = scan(simd, task, scratch, position, skipped, total);
        if !join.is_exact {
            end = measure(task, scratch, position, total..end);
        }
        push(&mut members, (row, (end - total) as u32))?;
        total = end;
    }
    let distances = &mut scratch.distances[..if with_distances { total } else { 0 }];
    if join.is_exact {
        distances.iter_mut().for_each(|distance| *distance = join.distance_from(*distance));
    }
    Ok(Part { members, rows: copied(&scratch.rows[..total])?, distances: copied(distances)? })
}

/// Fills `keys` with the points that are within the limit of the group's box.
#[simd]
fn find_candidates<S: Simd>(simd: S, task: &Task, scratch: &mut Scratch) -> Result<()> {
    let Join { first, second: tree, ruler, .. } = *task.join;
    let extents = first.extents(task.group);
    let members = first.rows[first.nodes[task.group].positions()].iter();
    let skipped_up_to = match task.listing.later_only {
        true => members.map(|&row| row as u32).min().unwrap_or(0) as i32,
        false => PADDING,
    };
    let (rows, lanes) = (tree.rows.as_chunks().0, u32x8::from_fn(simd, |lane| lane as u32));
    let (mut number, mut len) = (0, 0);
    while let Some(node) = tree.nodes.get(number) {
        if ruler.box_to_box(simd, extents, tree.extents(number)).near[0] > task.limit {
            number = node.next;
            continue;
        }
        number += 1;
        if node.is_cell() {
            grow(&mut scratch.positions, len + node.positions().len())?;
            for panel in node.panels.clone() {
                let near = ruler.panel_to_box(simd, tree.panel(panel), extents).near;
                let wanted = i32x8::load_array_ref(simd, &rows[panel]).simd_gt(skipped_up_to);
                let bits = near.simd_le(task.limit).to_bitmask() & wanted.to_bitmask();
                (lanes + (panel * LANES) as u32)
                    .compress(mask32x8::from_bitmask(simd, bits))
                    .store_slice(&mut scratch.positions[len..][..LANES]);
                len += bits.count_ones() as usize;
            }
        }
    }
    resize(&mut scratch.keys, len, 0)?;
    let rows = &tree.rows[..];
    for (key, &position) in scratch.keys.iter_mut().zip(&scratch.positions) {
        *key = (rows[position as usize] as u64) << 32 | u64::from(position);
    }
    Ok(())
}

/// Fills `labels` and `points` in the order of `keys`.
#[inline(always)]
fn lay_out_candidates(join: &Join, scratch: &mut Scratch) -> Result<()> {
    let (n_dims, n_blocks) = (join.ruler.n_dims, scratch.keys.len().div_ceil(BLOCK));
    grow(&mut scratch.labels, n_blocks * BLOCK)?;
    grow(&mut scratch.points, n_blocks * n_dims)?;
    let shift = if join.is_exact { 32 } else { 0 };
    for (label, key) in scratch.labels.iter_mut().zip(&scratch.keys) {
        *label = (key >> shift) as u32;
    }
    for (keys, block) in scratch.keys.chunks(BLOCK).zip(scratch.points.chunks_exact_mut(n_dims)) {
        for (lane, &key) in (0..BLOCK).zip(keys) {
            for (column, value) in block.iter_mut().zip(join.second.point(key as u32 as usize)) {
                column[lane] = value;
            }
        }
    }
    Ok(())
}

/// Writes, from `end` on, the candidates after the first `skipped` that are within the limit of the
/// member at `position`. Returns the new end.
#[inline(always)]
fn scan<S: Simd>(
    simd: S,
    task: &Task,
    scratch: &mut Scratch,
    position: usize,
    skipped: usize,
    mut end: usize,
) -> usize {
    const HALF: usize = BLOCK / 2;
    let (ruler, len) = (task.join.ruler, scratch.keys.len());
    let (member, lane) =
        (&task.join.first.panel(position / LANES)[..ruler.n_dims], position % LANES);
    let (labels, rows) = (scratch.labels.as_chunks::<BLOCK>().0, &mut scratch.rows[..]);
    let mut wanted = !first(skipped % BLOCK);
    for block in skipped / BLOCK..len.div_ceil(BLOCK) {
        let points = &scratch.points[block * ruler.n_dims..][..ruler.n_dims];
        let reduced = ruler.between(
            simd,
            #[inline(always)]
            |column| {
                let mut gaps = [f64x8::splat(simd, member[column][lane]); BLOCK / LANES];
                for (gap, values) in gaps.iter_mut().zip(points[column].as_chunks().0) {
                    *gap -= f64x8::load_array_ref(simd, values);
                }
                gaps
            },
        );
        let bits = at_most(&reduced, task.limit) & wanted & first(len - block * BLOCK);
        wanted = !0;
        if task.listing.with_distances {
            let mut end = end;
            for (reduced, bits) in reduced.iter().zip(bits.to_le_bytes()) {
                let kept = reduced.compress(mask64x8::from_bitmask(simd, bits.into()));
                kept.store_slice(&mut scratch.distances[end..][..LANES]);
                end += bits.count_ones() as usize;
            }
        }
        for (labels, bits) in labels[block].as_chunks().0.iter().zip([bits & 0xffff, bits >> HALF])
        {
            let mask = mask32x16::from_bitmask(simd, bits.into());
            u32x16::load_array_ref(simd, labels)
                .compress(mask)
                .store_slice(&mut rows[end..][..HALF]);
            end += bits.count_ones() as usize;
        }
    }
    end
}

/// Keeps those of a scan's positions that are within the radius, as rows. Returns the new end.
fn measure(
    task: &Task,
    scratch: &mut Scratch,
    position: usize,
    found: std::ops::Range<usize>,
) -> usize {
    let (Join { first, second, ruler, .. }, mut end) = (task.join, found.start);
    for i in found {
        let other = scratch.rows[i] as usize;
        let distance =
            ruler.distance(&mut scratch.pair, first.point(position), second.point(other));
        scratch.rows[end] = second.rows[other] as u32;
        if task.listing.with_distances {
            scratch.distances[end] = distance;
        }
        end += usize::from(distance <= task.listing.radius);
    }
    end
}
