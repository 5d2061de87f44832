//! The Euclidean neighbours of eight nearby queries at once, one query per vector lane.
//!
//! A single query spends its time on mispredicted branches. A packet shares one descent, and keeps
//! each lane's best keys sorted by vector minima and maxima alone:
//!
//! ```text
//! key = | the leading bits of the squared distance, in f32 | the run, 8 bits | the point in it, 5 bits |
//! ```
//!
//! Coordinates are taken relative to one of the queries, `c`. Rounding them to `f32` then moves a
//! distance `D` from query `q` by at most `2⁻²⁴ (2 ‖q − c‖ + D)`. A lane whose keys cannot tell its
//! k-th neighbour from two others is left for the search by single queries.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, i32x8, u32x8};
use fearless_simd_macros::simd;

use super::layout::{Link, Tree};
use super::router::Cell;
use crate::neighbors::collect::Neighbor;
use crate::neighbors::filter::{BLOCK, Filter, first, load};
use crate::neighbors::search::Search;
use crate::simd::{Real, prefetch};

pub const LANES: usize = 8;
const MOST_DIMS: usize = 4;
const MOST_NEIGHBORS: usize = 48;

/// Queries share enough leaves if there are at most this many rows, over `2ᵈ`, to each.
const ROWS_PER_QUERY: usize = 200;

/// Keys beyond the k-th, to see whether it has close rivals.
const SPARE_KEYS: usize = 2;

/// The descent is recursive, and each level adds a rounding to its bounds.
const MOST_DEPTH: usize = 128;
const RATIO: f32 = 1.0001;

/// The most runs that can hold candidates.
const MOST_RUNS: usize = 256;
const SLOT: u32 = (MOST_RUNS * BLOCK - 1) as u32;

/// Offsets from `c`, and distances, whose squares `f32` holds with all their digits.
const LENGTHS: Range<f32> = 1e-17..1e17;

pub struct Packet {
    k: usize,
    points: [[f64; LANES]; MOST_DIMS],
    centre: [f64; MOST_DIMS],
    /// `points` less `centre`.
    queries: [[f32; LANES]; MOST_DIMS],
    /// As in the search by single queries: what each column adds to the current cell's bound.
    terms: [[f32; LANES]; MOST_DIMS],
    /// The box, relative to `centre`, that holds every lane's neighbours.
    reach: [[f64; 2]; MOST_DIMS],
    /// The filter's allowance for rounding, as a distance.
    least_margin: f32,
    margins: [f32; LANES],
    /// Negative in a lane that has given up.
    limits: [f32; LANES],
    /// The start and length of the positions that each lane has seen before the descent.
    homes: [[u32; LANES]; 2],
    keys: [[u32; LANES]; MOST_NEIGHBORS + SPARE_KEYS],
    n_runs: usize,
    runs: [Link; MOST_RUNS],
    /// The run being scanned, relative to `centre`, and its squared distances.
    offsets: [[f32; BLOCK]; MOST_DIMS],
    squares: [[u32; LANES]; BLOCK + 1],
    pub runs_scanned: usize,
}

impl Packet {
    /// `None` if packets do not suit the search.
    pub fn new<T: Real>(tree: &Tree<T>, search: &Search, n_queries: usize) -> Option<Box<Self>> {
        let suits = search.filter.is_plain()
            && search.filter.spread == 1.0
            && search.k <= MOST_NEIGHBORS
            && tree.n_dims() <= MOST_DIMS
            && tree.shape.depth <= MOST_DEPTH
            && n_queries * (ROWS_PER_QUERY >> tree.n_dims()) >= tree.rows.len();
        suits.then(|| {
            Box::new(Self {
                k: search.k,
                points: [[0.0; _]; _],
                centre: [0.0; _],
                queries: [[0.0; _]; _],
                terms: [[0.0; _]; _],
                reach: [[0.0; _]; _],
                least_margin: 2.0 * search.filter.slack.floor.sqrt() as f32 + LENGTHS.start,
                margins: [0.0; _],
                limits: [0.0; _],
                homes: [[0; _]; _],
                keys: [[0; _]; _],
                n_runs: 0,
                runs: [Link::default(); _],
                offsets: [[0.0; _]; _],
                // The last is never written, and pads the keys to be entered.
                squares: [[u32::MAX; _]; _],
                runs_scanned: 0,
            })
        })
    }

    /// A subtree of this many points gives a query its first limit.
    pub fn home_len(&self) -> usize {
        3 * (self.k + SPARE_KEYS)
    }

    /// Sets up a lane for a query that lies in `cell`.
    #[inline(always)]
    pub fn start<T: Real>(
        &mut self,
        tree: &Tree<T>,
        filter: &Filter,
        lane: usize,
        point: &[f64],
        radius: f64,
        cell: &Cell,
    ) {
        for (column, &value) in self.points.iter_mut().zip(point) {
            column[lane] = value;
        }
        self.limits[lane] = match radius {
            f64::INFINITY => f32::INFINITY,
            _ => filter.estimate_at(radius, 1.0) as f32,
        };
        let (mut link, mut home) = (cell.link, cell.positions.clone());
        while link.is_node() && home.len() > self.home_len() {
            let node = &tree.shape.nodes[link.first as usize];
            let is_right = point[node.column as usize] > node.cut();
            link = node.children[usize::from(is_right)];
            home = std::hint::select_unpredictable(
                is_right,
                node.middle..home.end,
                home.start..node.middle,
            );
        }
        // A long flat leaf is left to the descent.
        let len = if home.len() > self.home_len().max(BLOCK) { 0 } else { home.len() };
        (self.homes[0][lane], self.homes[1][lane]) = (home.start, len as u32);
    }

    /// Fills `found` with the rows that can be a lane's neighbours, nearly in order, and with
    /// estimates as `Filter::estimate` rounds them. Returns false if the lane has failed.
    #[inline(always)]
    pub fn candidates<T: Real>(
        &self,
        tree: &Tree<T>,
        lane: usize,
        query: &[f64],
        found: &mut Vec<Neighbor>,
    ) -> bool {
        let (limit, keys) = (self.limits[lane], &self.keys[..self.k + SPARE_KEYS]);
        let last_key = limit.to_bits() | SLOT;
        if !(0.0..LENGTHS.end.powi(2)).contains(&limit) || keys[keys.len() - 1][lane] <= last_key {
            return false;
        }
        let mut len = self.k + usize::from(keys[self.k][lane] <= last_key);
        while len > 0 && keys[len - 1][lane] > last_key {
            len -= 1;
        }
        let points = &tree.points[..];
        found.resize(len, Neighbor::default());
        // With the length fixed, the loop over columns unrolls.
        match query.len() {
            2 => self.estimate(points, lane, &query[..2], found),
            3 => self.estimate(points, lane, &query[..3], found),
            _ => self.estimate(points, lane, query, found),
        }
        true
    }

    #[inline(always)]
    fn estimate<T: Real>(&self, points: &[T], lane: usize, query: &[f64], found: &mut [Neighbor]) {
        for (found, keys) in found.iter_mut().zip(&self.keys) {
            let slot = (keys[lane] & SLOT) as usize;
            let Link { first, count } = self.runs[slot / BLOCK];
            let start = first as usize * query.len() + slot % BLOCK;
            let mut distance = 0.0;
            for (column, value) in query.iter().enumerate() {
                distance += (value - points[start + column * count as usize].as_f64()).powi(2);
            }
            *found = Neighbor { distance, index: first + (slot % BLOCK) as u32 };
        }
    }

    /// Whether a position lies in the home of one of the first `lanes` lanes.
    #[inline(always)]
    fn is_home<S: Simd>(&self, simd: S, position: u32, lanes: usize) -> bool {
        let [starts, lens] =
            [u32x8::load_array(simd, self.homes[0]), u32x8::load_array(simd, self.homes[1])];
        (u32x8::splat(simd, position) - starts).simd_lt(lens).to_bitmask() & ((1 << lanes) - 1) != 0
    }
}

/// Searches for the queries of all lanes.
#[simd]
pub fn search<S: Simd, T: Real>(simd: S, tree: &Tree<T>, packet: &mut Packet) {
    packet.keys[..packet.k + SPARE_KEYS].fill([u32::MAX; LANES]);
    packet.n_runs = 0;
    let zero = f32x8::splat(simd, 0.0);
    let mut offsets = zero;
    for (column, points) in packet.points.iter().enumerate().take(tree.n_dims()) {
        packet.centre[column] = points[LANES / 2];
        let (low, high) = (f64::load_f64x8(simd, points) - points[LANES / 2]).split();
        packet.queries[column] = low.narrow(high).to_array();
        offsets += low.narrow(high).abs();
    }
    let margins = offsets * (3.0 * f32::EPSILON) + packet.least_margin;
    // `start` has left the estimates at the radii in `limits`.
    let radii = f32x8::load_array(simd, packet.limits).sqrt() + margins;
    if !offsets.simd_lt(LENGTHS.end).all_true() {
        packet.limits = [-1.0; LANES];
        return;
    }
    packet.margins = margins.to_array();
    packet.limits = (radii * radii * RATIO).to_array();
    for lane in 0..LANES {
        // Homes are the largest subtrees under one size, so they are equal or disjoint.
        if packet.is_home(simd, packet.homes[0][lane], lane) {
            continue;
        }
        let mut first = packet.homes[0][lane];
        let end = first + packet.homes[1][lane];
        while first < end {
            let count = tree.run_len(first as usize) as u32;
            scan(simd, tree, packet, Link { first, count });
            first += count;
        }
    }
    let mut bound = zero;
    let radii = f32x8::load_array(simd, packet.limits).max(zero).sqrt();
    let radii = radii + f32x8::load_array(simd, packet.margins);
    for (column, &[low, high]) in tree.shape.extents.iter().enumerate() {
        let (centre, queries) =
            (packet.centre[column], f32x8::load_array(simd, packet.queries[column]));
        let gap =
            (-queries + (low - centre) as f32).max(queries - (high - centre) as f32).max(zero);
        packet.terms[column] = (gap * gap).to_array();
        bound += gap * gap;
        packet.reach[column] =
            [(queries - radii).reduce_min().into(), (queries + radii).reduce_max().into()];
    }
    descend(simd, tree, packet, tree.shape.root, bound);
}

#[simd]
fn descend<S: Simd, T: Real>(
    simd: S,
    tree: &Tree<T>,
    packet: &mut Packet,
    mut link: Link,
    bound: f32x8<S>,
) {
    while link.is_node() {
        let node = &tree.shape.nodes[link.first as usize];
        let column = node.column as usize % MOST_DIMS;
        let (centre, [low, high]) = (packet.centre[column], packet.reach[column]);
        let (left_end, right_start) = (node.left_end - centre, node.right_start - centre);
        if high < right_start {
            link = node.children[0];
        } else if low > left_end {
            link = node.children[1];
        } else {
            let queries = f32x8::load_array(simd, packet.queries[column]);
            let before = f32x8::load_array(simd, packet.terms[column]);
            let mut sides = [
                (node.children[0], queries - left_end as f32),
                (node.children[1], -queries + right_start as f32),
            ];
            if low + high > left_end + right_start {
                sides.reverse();
            }
            for (child, gap) in sides {
                let term = (gap.max(0.0) * gap.max(0.0)).max(before);
                let bound = bound + (term - before);
                if bound.simd_le(f32x8::load_array(simd, packet.limits)).any_true() {
                    packet.terms[column] = term.to_array();
                    match child.is_node() {
                        true => descend(simd, tree, packet, child, bound),
                        false => visit(simd, tree, packet, child, bound),
                    }
                }
            }
            packet.terms[column] = before.to_array();
            return;
        }
    }
    visit(simd, tree, packet, link, bound);
}

#[inline(always)]
fn visit<S: Simd, T: Real>(
    simd: S,
    tree: &Tree<T>,
    packet: &mut Packet,
    leaf: Link,
    bound: f32x8<S>,
) {
    if packet.is_home(simd, leaf.first, LANES) {
        return;
    }
    if leaf.count as usize <= BLOCK {
        return scan(simd, tree, packet, leaf);
    }
    let limits = f32x8::load_array(simd, packet.limits);
    packet.limits = bound.simd_le(limits).select(f32x8::splat(simd, -1.0), limits).to_array();
}

/// Enters the points of one run into the keys of the lanes.
#[simd]
fn scan<S: Simd, T: Real>(simd: S, tree: &Tree<T>, packet: &mut Packet, run: Link) {
    let (n_dims, count) = (tree.n_dims().min(MOST_DIMS), (run.count as usize).min(BLOCK));
    packet.runs_scanned += 1;
    let points = &tree.points[run.first as usize * n_dims..];
    for column in 0..n_dims {
        let values = points[column * count..].first_chunk().expect("the points are padded");
        let ([a, b, c, d], centre) = (load(simd, values), packet.centre[column]);
        let (low, high) = packet.offsets[column].split_at_mut(BLOCK / 2);
        (a - centre).narrow(b - centre).store_slice(low);
        (c - centre).narrow(d - centre).store_slice(high);
    }
    let limits = f32x8::load_array(simd, packet.limits);
    // In each lane, one bit per point, shifted in from the last point to the first.
    let mut passed = i32x8::splat(simd, 0);
    for group in (0..count.div_ceil(8)).rev() {
        let mut squares = [f32x8::splat(simd, 0.0); 8];
        for (queries, offsets) in packet.queries.iter().zip(&packet.offsets).take(n_dims) {
            let queries = f32x8::load_array_ref(simd, queries);
            for (square, &offset) in squares.iter_mut().zip(&offsets.as_chunks::<8>().0[group]) {
                // Fused or not, the rounding is within `RATIO`, and no result depends on it.
                *square = (queries - offset).mul_add(queries - offset, *square);
            }
        }
        for (i, square) in squares.iter().enumerate().rev() {
            packet.squares[8 * group + i] = square.to_bits().to_array();
            passed = passed + passed - square.simd_le(limits).to_vector();
        }
    }
    let passed = passed.to_array().iter().fold(0, |any, bits| any | bits) as u32 & first(count);
    if passed == 0 {
        return;
    }
    if packet.n_runs == MOST_RUNS {
        packet.limits = [-1.0; LANES];
        return;
    }
    let (first_slot, mut passed) = ((packet.n_runs * BLOCK) as u32, passed);
    prefetch(&tree.rows[run.first as usize]);
    prefetch(&tree.rows[run.first as usize + count - 1]);
    packet.runs[packet.n_runs] = run;
    packet.n_runs += 1;
    let keys = &mut packet.keys[..packet.k + SPARE_KEYS];
    while passed != 0 {
        let mut sinking = [u32x8::splat(simd, 0); 4];
        for key in &mut sinking {
            let point = passed.trailing_zeros();
            passed &= passed.wrapping_sub(1);
            let square = u32x8::load_array_ref(simd, &packet.squares[point as usize]);
            *key = square & !SLOT | (first_slot + point);
        }
        for place in &mut *keys {
            let mut key = u32x8::load_array_ref(simd, place);
            for other in &mut sinking {
                (key, *other) = (key.min(*other), key.max(*other));
            }
            *place = key.to_array();
        }
    }
    // Until a lane has `k` keys this is NaN, which tightens nothing.
    let kth = f32x8::from_bits(u32x8::load_array(simd, keys[packet.k - 1]) | SLOT);
    let reach = kth.sqrt() + f32x8::load_array(simd, packet.margins);
    let tighter = reach * reach * RATIO;
    packet.limits = tighter.simd_lt(limits).select(tighter, limits).to_array();
}
