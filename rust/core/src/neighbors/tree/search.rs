//! Answers a batch of queries in the order of the tree's cells, so that each finds its part of the
//! tree in cache, and neighbouring ones can share a packet.

use std::ops::Range;

use super::depth_first::DepthFirst;
use super::layout::Tree;
use super::packet::{self, LANES, Packet};
use super::router::Router;
use crate::neighbors::collect::{Measure, Neighbor, best};
use crate::neighbors::distance::Pair;
use crate::neighbors::search::{Emit, Search};
use crate::simd::{Real, prefetch};
use crate::{Result, dispatch};

/// Fewer queries than this are not worth sorting.
const LEAST_SORTED: usize = 64;

/// Queries are sorted into cells of at most about this many.
const QUERIES_PER_CELL: usize = 4;

/// After a packet has mostly failed, as among many ties, up to this many go without.
const LONGEST_PAUSE: usize = 64;

impl<T: Real> Tree<T> {
    /// Returns the number of leaves that single queries visited.
    pub fn search(&self, search: &Search, queries: Range<usize>, emit: Emit) -> Result<usize> {
        let (n_rows, n_dims) = (self.rows.len(), self.n_dims());
        let points = search.embedded(queries.clone())?;
        let point = |i: u32| &points[i as usize * n_dims..][..n_dims];
        let is_batch = queries.len() >= LEAST_SORTED;
        let mut packet = if is_batch { Packet::new(self, search, queries.len()) } else { None };
        let cell_len = if is_batch { QUERIES_PER_CELL * n_rows / queries.len() } else { n_rows };
        let home_len = packet.as_ref().map_or(0, |packet| packet.home_len());
        let router = Router::new(&self.shape, n_rows, cell_len.max(home_len))?;
        let grouping = router.group(&points)?;

        let (mut single, mut pair) =
            (DepthFirst::new(self, search)?, Pair::dense(&search.filter.metric)?);
        let (mut found, mut next_check, mut pause, mut paused_until) = (Vec::new(), 0, 0, 0);
        let mut cell = 0;
        for (turn, members) in grouping.order.chunks(LANES).enumerate() {
            let later = grouping.order.iter().skip((turn + 1) * LANES).take(LANES);
            later.for_each(|&i| [0, n_dims - 1].iter().for_each(|&end| prefetch(&point(i)[end])));
            let runs_scanned = packet.as_ref().map_or(0, |packet| packet.runs_scanned);
            let packet = packet.as_deref_mut().filter(|_| turn >= paused_until).map(|packet| {
                for lane in 0..LANES {
                    let member = lane.min(members.len() - 1);
                    cell = grouping.key_at(turn * LANES + member, cell);
                    let (i, cell) = (members[member], &router.cells[cell]);
                    let radius = search.radius(queries.start + i as usize);
                    packet.start(self, search.filter, lane, point(i), radius, cell);
                }
                dispatch!(simd => packet::search(simd, self, packet));
                &*packet
            });
            let mut failures = 0;
            for (lane, &i) in members.iter().enumerate() {
                if single.leaves_visited + runs_scanned > next_check {
                    search.context.check()?;
                    next_check = single.leaves_visited + runs_scanned + (1 << 14) / n_dims;
                }
                let (query, point) = (queries.start + i as usize, point(i));
                let radius = search.radius(query);
                if packet.is_some_and(|packet| packet.candidates(self, lane, point, &mut found)) {
                    self.measure(search, &mut pair, query, point, &mut found);
                    emit(query, best(&mut found, search.k, radius), 0)?;
                    continue;
                }
                failures += 1;
                let measure: Measure =
                    &mut |found| self.measure(search, &mut pair, query, point, found);
                single.search(self, point, radius, measure);
                let (found, counted) = single.collector.finish(measure)?;
                emit(query, found, counted)?;
            }
            if packet.is_some() {
                pause = if failures > LANES / 2 { (2 * pause + 1).min(LONGEST_PAUSE) } else { 0 };
                paused_until = turn + pause;
            }
        }
        Ok(single.leaves_visited)
    }

    #[inline(always)]
    fn measure(
        &self,
        search: &Search,
        pair: &mut Pair,
        query: usize,
        point: &[f64],
        candidates: &mut [Neighbor],
    ) {
        let rows = &self.rows[..];
        if search.filter.metric.is_spherical() {
            candidates.iter_mut().for_each(|c| c.index = rows[c.index as usize]);
            return search.measure_rows(pair, query, candidates);
        }
        for candidate in candidates {
            let position = candidate.index as usize;
            let known = search.filter.distance_from(candidate.distance);
            let distance = known.unwrap_or_else(|| self.distance(pair, point, position));
            *candidate = Neighbor { distance, index: rows[position] };
        }
    }

    #[inline(never)]
    fn distance(&self, pair: &mut Pair, point: &[f64], position: usize) -> f64 {
        // Every row finds itself, and an estimate of 0 may also be a square that has underflowed.
        if self.point(position).zip(point).all(|(x, &y)| x.as_f64() == y) {
            return 0.0;
        }
        let columns = pair.point.iter_mut().zip(&mut pair.query).zip(point);
        for (((x, y), &query), value) in columns.zip(self.point(position)) {
            (*x, *y) = (value.as_f64(), query);
        }
        pair.distance()
    }
}
