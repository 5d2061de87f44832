//! The lists of a *group* of nearby points.
//!
//! Its candidates are the points within the radius of its box. They are sorted by row once, so each
//! member's scan of them gives its list already in order, and a scan for later rows only starts part
//! of the way through. Where the members lie far apart among many points, most candidates would be
//! near none of them, and each member is a group by itself.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i32x8, mask32x8, mask32x16, mask64x8, u32x8, u32x16};
use fearless_simd_macros::simd;

use super::join::{Join, Limits};
use super::sort::Sorter;
use crate::memory::{copied, extend, push, resize};
use crate::neighbors::distance::Pair;
use crate::neighbors::filter::{BLOCK, Norm, at_most, first};
use crate::neighbors::tree::boxes::{LANES, PADDING};
use crate::neighbors::tree::layout::Extent;
use crate::neighbors::tree::periodic::touches_a_wall;
use crate::neighbors::tree::ruler::Ruler;
use crate::{Context, Result, dispatch};

/// A larger group shares the walk and the sort among more points, but each scans more candidates.
pub const GROUP: usize = 128;

/// A member scans this many candidates in about the time that it would take to walk the tree alone.
const FEW_CANDIDATES: usize = 2048;

/// A member scans this many candidates in the time of one step of a walk.
const CANDIDATES_PER_STEP: usize = 24;

/// Values scanned between checks for Ctrl-C.
const VALUES_PER_CHECK: usize = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub struct Listing {
    pub radius: f64,
    /// Whether to list only the pairs whose second row has the higher number, within one tree.
    pub later_only: bool,
    pub with_distances: bool,
}

/// The lists of one group's members, one after another.
#[derive(Default)]
pub struct Part {
    /// Each member's row, and the length of its list.
    pub members: Vec<(u32, u32)>,
    pub rows: Vec<u32>,
    pub distances: Vec<f64>,
}

/// The vectors only grow, and have a block to spare.
pub struct Scratch<'a> {
    pair: Pair<'a>,
    /// The box around the members.
    extents: Vec<Extent>,
    sorter: Sorter,
    positions: Vec<u32>,
    /// Each candidate's row in the upper half, and its position in the lower.
    keys: Vec<u64>,
    /// What a scan writes for each candidate: its row, or its position if it is yet to be measured.
    labels: Vec<u32>,
    /// The candidates in blocks, each column by column.
    points: Vec<[f64; BLOCK]>,
    /// For each position of the group, the candidates that its scan passes over.
    skipped: Vec<u32>,
    /// The lists so far, as in a [`Part`]. They end at `len`.
    members: Vec<(u32, u32)>,
    rows: Vec<u32>,
    distances: Vec<f64>,
    len: usize,
}

impl<'a> Scratch<'a> {
    pub fn new(join: &Join<'a>) -> Result<Self> {
        let pair = Pair::dense(&join.filter.metric)?;
        let (extents, sorter, positions, keys, labels, points, skipped) = Default::default();
        let (members, rows, distances, len) = Default::default();
        Ok(Self {
            pair,
            extents,
            sorter,
            positions,
            keys,
            labels,
            points,
            skipped,
            members,
            rows,
            distances,
            len,
        })
    }
}

/// What the groups of one listing share.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    context: &'a Context<'a>,
    join: &'a Join<'a>,
    ruler: Ruler<'a>,
    listing: Listing,
    limits: Limits,
}

/// Positions of the first tree that are listed together, unless they have too many candidates.
struct Group {
    positions: Range<usize>,
    most_candidates: usize,
}

/// The steps that it took to gather the candidates; or `None` if there were too many.
type Steps = Option<usize>;

impl<'a> Task<'a> {
    pub fn new(context: &'a Context<'a>, join: &'a Join<'a>, listing: Listing) -> Self {
        Self { context, join, ruler: join.ruler, listing, limits: join.limits(listing.radius) }
    }

    /// Whether a scan writes reduced distances.
    #[inline(always)]
    fn keeps_distances(&self) -> bool {
        self.listing.with_distances || !self.join.is_exact
    }

    /// The lists of the points under a node of the first tree.
    pub fn list_node(&self, node: usize, scratch: &mut Scratch) -> Result<Part> {
        let tree = self.join.first;
        let together = |positions, most_candidates, scratch: &mut Scratch| {
            self.list(
                Group { positions, most_candidates },
                tree.extents(node).iter().copied(),
                scratch,
            )
        };
        let alone = |position: usize, scratch: &mut Scratch| {
            let group = Group { positions: position..position + 1, most_candidates: usize::MAX };
            self.list(group, tree.point(position).map(|x| [x; 2]), scratch)
        };
        scratch.members.clear();
        scratch.len = 0;
        let all = tree.nodes[node].positions();
        if together(all.clone(), FEW_CANDIDATES, scratch)?.is_none() {
            // The first member shows what it costs to go alone.
            let (steps, rest) = (alone(all.start, scratch)?.unwrap_or(0), all.start + 1..all.end);
            if together(rest.clone(), steps.saturating_mul(CANDIDATES_PER_STEP), scratch)?.is_none()
            {
                for position in rest.filter(|&position| tree.rows[position] != PADDING) {
                    alone(position, scratch)?;
                }
            }
        }
        let n_distances = if self.listing.with_distances { scratch.len } else { 0 };
        Ok(Part {
            members: copied(&scratch.members)?,
            rows: copied(&scratch.rows[..scratch.len])?,
            distances: copied(&scratch.distances[..n_distances])?,
        })
    }

    fn list(
        &self,
        group: Group,
        extents: impl Iterator<Item = Extent>,
        scratch: &mut Scratch,
    ) -> Result<Steps> {
        scratch.extents.clear();
        extend(&mut scratch.extents, extents)?;
        let mut task = *self;
        if !touches_a_wall(scratch.extents.iter().copied(), self.listing.radius, self.ruler.periods)
        {
            task.ruler.periods = &[];
        }
        dispatch!(simd => match (task.ruler.norm, task.ruler.n_dims, task.ruler.periods) {
            (Norm::Squares, 3, []) => list_in_space::<_, false>(simd, &task, group, scratch),
            (Norm::Squares, 3, _) => list_in_space::<_, true>(simd, &task, group, scratch),
            _ => list_anywhere(simd, &task, group, scratch),
        })
    }
}

/// A copy for Euclidean space, in which the compiler unrolls the loops over the three columns.
#[simd]
#[inline(never)]
fn list_in_space<S: Simd, const PERIODIC: bool>(
    simd: S,
    task: &Task,
    group: Group,
    scratch: &mut Scratch,
) -> Result<Steps> {
    let periods = if PERIODIC { &task.ruler.periods[..3] } else { &[] };
    let ruler = Ruler { norm: Norm::Squares, n_dims: 3, factors: &[], periods, is_fused: false };
    list_group(simd, Task { ruler, ..*task }, group, scratch)
}

#[simd]
#[inline(never)]
fn list_anywhere<S: Simd>(
    simd: S,
    task: &Task,
    group: Group,
    scratch: &mut Scratch,
) -> Result<Steps> {
    let ruler = Ruler { factors: &[], is_fused: false, ..task.ruler };
    list_group(simd, Task { ruler, ..*task }, group, scratch)
}

/// Lengthens `values` to at least `len`.
#[inline(always)]
fn grow<T: Copy + Default>(values: &mut Vec<T>, len: usize) -> Result<()> {
    if values.len() < len { resize(values, len, T::default()) } else { Ok(()) }
}

#[inline(always)]
fn list_group<S: Simd>(simd: S, task: Task, group: Group, scratch: &mut Scratch) -> Result<Steps> {
    let Some(steps) = find_candidates(simd, task, &group, scratch)? else { return Ok(None) };
    let join = task.join;
    scratch.sorter.sort(&mut scratch.keys, join.second.n_rows())?;
    lay_out_candidates(task, scratch)?;
    find_starts(task, group.positions.clone(), scratch)?;

    let (start, n_candidates) = (scratch.len, scratch.keys.len());
    for (member, position) in group.positions.enumerate() {
        let row = join.first.rows[position];
        if row == PADDING {
            continue;
        }
        if (n_candidates + steps) * task.ruler.n_dims > VALUES_PER_CHECK {
            task.context.check()?;
        }
        grow(&mut scratch.rows, scratch.len + n_candidates + BLOCK)?;
        grow(&mut scratch.distances, if task.keeps_distances() { scratch.rows.len() } else { 0 })?;
        let candidates = scratch.skipped[member] as usize..n_candidates;
        let mut end = scan(simd, task, scratch, position, candidates);
        if !join.is_exact {
            end = measure(join, task.listing, task.limits, scratch, position, end);
        }
        push(&mut scratch.members, (row as u32, (end - scratch.len) as u32))?;
        scratch.len = end;
    }
    if task.listing.with_distances && join.is_exact && task.ruler.norm == Norm::Squares {
        scratch.distances[start..scratch.len].iter_mut().for_each(|square| *square = square.sqrt());
    }
    Ok(Some(steps))
}

/// Fills `keys` with the points that may be within the radius of the group's box. A step is a node,
/// a panel or a candidate.
#[inline(always)]
fn find_candidates<S: Simd>(
    simd: S,
    task: Task,
    group: &Group,
    scratch: &mut Scratch,
) -> Result<Steps> {
    let (Join { first, second: tree, .. }, ruler) = (task.join, task.ruler);
    let (extents, limit) = (&scratch.extents[..], task.limits.possible);
    let members = first.rows[group.positions.clone()].iter();
    let skipped_up_to = match task.listing.later_only {
        true => members.map(|&row| row as u32).min().unwrap_or(0) as i32,
        false => PADDING,
    };
    let (rows, lanes) = (tree.rows.as_chunks().0, u32x8::from_fn(simd, |lane| lane as u32));
    let (mut number, mut len, mut steps) = (0, 0, 0);
    while let Some(node) = tree.nodes.get(number) {
        steps += 1;
        if ruler.box_to_box(simd, extents, tree.extents(number)).near[0] > limit {
            number = node.next;
            continue;
        }
        number += 1;
        if node.is_cell() {
            grow(&mut scratch.positions, len + node.positions().len())?;
            let positions = &mut scratch.positions[..];
            for panel in node.panels.clone() {
                let near = ruler.panel_to_box(simd, tree.panel(panel), extents).near;
                let wanted = i32x8::load_array_ref(simd, &rows[panel]).simd_gt(skipped_up_to);
                let bits = near.simd_le(limit).to_bitmask() & wanted.to_bitmask();
                (lanes + (panel * LANES) as u32)
                    .compress(mask32x8::from_bitmask(simd, bits))
                    .store_slice(&mut positions[len..][..LANES]);
                len += bits.count_ones() as usize;
            }
            steps += node.panels.len();
            if len > group.most_candidates {
                return Ok(None);
            }
        }
    }
    resize(&mut scratch.keys, len, 0)?;
    let rows = &tree.rows[..];
    for (key, &position) in scratch.keys.iter_mut().zip(&scratch.positions) {
        *key = (rows[position as usize] as u64) << 32 | u64::from(position);
    }
    Ok(Some(steps + len))
}

/// Fills `labels` and `points` in the order of `keys`.
#[inline(always)]
fn lay_out_candidates(Task { join, ruler, .. }: Task, scratch: &mut Scratch) -> Result<()> {
    let (n_dims, n_blocks) = (ruler.n_dims, scratch.keys.len().div_ceil(BLOCK));
    grow(&mut scratch.labels, n_blocks * BLOCK)?;
    grow(&mut scratch.points, n_blocks * n_dims)?;
    let shift = if join.is_exact { 32 } else { 0 };
    for (label, key) in scratch.labels.iter_mut().zip(&scratch.keys) {
        *label = (key >> shift) as u32;
    }
    let columns = join.second.columns();
    for (keys, block) in scratch.keys.chunks(BLOCK).zip(scratch.points.chunks_exact_mut(n_dims)) {
        for (lane, &key) in (0..BLOCK).zip(keys) {
            let position = key as u32 as usize;
            for (to, from) in block.iter_mut().zip(&columns[position / LANES * n_dims..][..n_dims])
            {
                to[lane] = from[position % LANES];
            }
        }
    }
    Ok(())
}

/// Fills `skipped`. A scan for later rows starts just after the member itself, which is a candidate
/// unless it has the group's first row.
#[inline(always)]
fn find_starts(task: Task, group: Range<usize>, scratch: &mut Scratch) -> Result<()> {
    scratch.skipped.clear();
    // The last place takes the writes for all other candidates, which saves a branch.
    resize(&mut scratch.skipped, group.len() + 1, 0)?;
    if task.listing.later_only {
        let skipped = &mut scratch.skipped[..=group.len()];
        for (count, &key) in (1..).zip(&scratch.keys) {
            skipped[(key as u32 as usize).wrapping_sub(group.start).min(group.len())] = count;
        }
    }
    Ok(())
}

/// Writes, after the lists so far, those of the `candidates` that may be within the radius of the
/// member at `position`. Returns where they end.
#[inline(always)]
fn scan<S: Simd>(
    simd: S,
    task: Task,
    scratch: &mut Scratch,
    position: usize,
    candidates: Range<usize>,
) -> usize {
    const HALF: usize = BLOCK / 2;
    let (Task { join, ruler, limits, .. }, keeps_distances) = (task, task.keeps_distances());
    let mut end = scratch.len;
    let (member, lane) = (&join.first.panel(position / LANES)[..ruler.n_dims], position % LANES);
    let (rows, distances) = (&mut scratch.rows[..], &mut scratch.distances[..]);
    let blocks = candidates.start / BLOCK..candidates.end.div_ceil(BLOCK);
    let labels = &scratch.labels.as_chunks::<BLOCK>().0[blocks.clone()];
    let points = scratch.points[blocks.start * ruler.n_dims..].chunks_exact(ruler.n_dims);
    let mut wanted = !first(candidates.start % BLOCK);
    let mut left = candidates.end - blocks.start * BLOCK;
    for (labels, points) in labels.iter().zip(points) {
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
        let bits = at_most(&reduced, limits.possible) & wanted & first(left);
        (wanted, left) = (!0, left.wrapping_sub(BLOCK));
        if keeps_distances {
            let (out, mut len) = (&mut distances[end..][..BLOCK], 0);
            for (reduced, bits) in reduced.iter().zip(bits.to_le_bytes()) {
                let kept = reduced.compress(mask64x8::from_bitmask(simd, bits.into()));
                kept.store_slice(&mut out[len..][..LANES]);
                len += bits.count_ones() as usize;
            }
        }
        let (out, mut len) = (&mut rows[end..][..BLOCK], 0);
        for (labels, bits) in labels.as_chunks().0.iter().zip([bits as u16, (bits >> HALF) as u16])
        {
            let mask = mask32x16::from_bitmask(simd, bits.into());
            u32x16::load_array_ref(simd, labels)
                .compress(mask)
                .store_slice(&mut out[len..][..HALF]);
            len += bits.count_ones() as usize;
        }
        end += len;
    }
    end
}

/// Keeps those of a scan's positions that are within the radius, as rows. Returns where they end.
fn measure(
    join: &Join,
    listing: Listing,
    limits: Limits,
    scratch: &mut Scratch,
    position: usize,
    scan_end: usize,
) -> usize {
    let (Join { first, second, ruler, .. }, mut end) = (join, scratch.len);
    for i in scratch.len..scan_end {
        let other = scratch.rows[i] as usize;
        scratch.rows[end] = second.rows[other] as u32;
        if !listing.with_distances && scratch.distances[i] <= limits.certain {
            end += 1;
            continue;
        }
        let distance =
            ruler.distance(&mut scratch.pair, first.point(position), second.point(other));
        scratch.distances[end] = distance;
        end += usize::from(distance <= listing.radius);
    }
    end
}
