//! Checks a batch of queries, shares it among threads, and lays out the answers.

use std::sync::atomic::AtomicBool;

use super::collect::{ALL, Neighbor, keep};
use super::index::Index;
use super::search::Search;
use crate::data::Matrix;
use crate::memory::{filled, reserve};
use crate::runtime::blocks;
use crate::{Context, Result, dispatch, ensure, invalid};

/// Which neighbours to leave out when the queries are indexed rows, starting at the given one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Skip {
    Nothing,
    Itself(usize),
    ItselfAndEarlier(usize),
}

impl Skip {
    #[inline(always)]
    fn keeps(self, query: usize, neighbor: &Neighbor) -> bool {
        match self {
            Self::Nothing => true,
            Self::Itself(first) => neighbor.index as usize != first + query,
            Self::ItselfAndEarlier(first) => neighbor.index as usize > first + query,
        }
    }

    /// Those that are kept.
    fn apply(self, query: usize, found: &mut [Neighbor]) -> &mut [Neighbor] {
        match self {
            Self::Nothing => found,
            _ => keep(found, |neighbor| self.keeps(query, neighbor)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// If sparse, with rising columns in each row.
    pub queries: Matrix<'a>,
    /// The indexed rows, if the index [needs them](Index::needs_data).
    pub data: Option<Matrix<'a>>,
    /// Inclusive: one for all queries, or one each.
    pub radii: &'a [f64],
    pub skip: Skip,
}

/// The neighbours of a run of queries, in the order in which those were answered.
struct Part {
    /// The start and length of each query's list.
    spans: Vec<(usize, usize)>,
    indices: Vec<u32>,
    distances: Vec<f64>,
}

impl Part {
    fn append_by_sorting(&mut self, found: &mut [Neighbor], distances: bool, by_distance: bool) {
        if by_distance {
            found.sort_unstable_by_key(Neighbor::rank);
        } else if distances {
            found.sort_unstable_by_key(|neighbor| neighbor.index);
        }
        let start = self.indices.len();
        self.indices.extend(found.iter().map(|neighbor| neighbor.index));
        if distances {
            self.distances.extend(found.iter().map(|neighbor| neighbor.distance));
        } else if !by_distance {
            self.indices[start..].sort_unstable();
        }
    }

    /// Appends a long list by rising index: each row's place is the number of marked rows before it.
    fn append_by_marking(
        &mut self,
        found: &[Neighbor],
        distances: bool,
        n_rows: usize,
        marks: &mut Vec<(u64, usize)>,
    ) -> Result<()> {
        marks.clear();
        reserve(marks, n_rows.div_ceil(64))?;
        marks.resize(n_rows.div_ceil(64), (0, 0));
        for neighbor in found {
            marks[neighbor.index as usize / 64].0 |= 1 << (neighbor.index % 64);
        }
        let mut end = self.indices.len();
        dispatch!(_ => {
            for (bits, place) in marks.iter_mut() {
                (*place, end) = (end, end + bits.count_ones() as usize);
            }
            self.indices.resize(end, 0);
            self.distances.resize(if distances { end } else { 0 }, 0.0);
            for &Neighbor { distance, index } in found {
                let (bits, first) = marks[index as usize / 64];
                let place = first + (bits & ((1 << (index % 64)) - 1)).count_ones() as usize;
                self.indices[place] = index;
                if distances {
                    self.distances[place] = distance;
                }
            }
        });
        Ok(())
    }
}

/// Lists of neighbours of any lengths.
pub struct Ragged(Vec<Part>);

impl Index {
    /// The search, and the index to run it on.
    fn checked<'a>(
        &'a self,
        context: &'a Context,
        request: Request<'a>,
        k: usize,
        data_changed: &'a AtomicBool,
    ) -> Result<(&'a Self, Search<'a>)> {
        let Request { queries, data, radii, .. } = request;
        let (n_cols, found) = (self.n_cols(), queries.n_cols());
        ensure!(found == n_cols, "the queries have {found} columns, but the data has {n_cols}");
        ensure!(
            radii.len() == 1 || radii.len() == queries.n_rows(),
            "there are {} radii for {} queries",
            radii.len(),
            queries.n_rows()
        );
        if let Some(radius) = radii.iter().find(|radius| radius.is_nan() || **radius < 0.0) {
            return Err(invalid!("the radius must be at least 0, got {radius}"));
        }
        let data = data.unwrap_or(queries);
        if self.needs_data() {
            self.check_shape(data)?;
        }
        queries.check_finite(context, "the query array X")?;
        let index = self.for_batch(context, data, queries.n_rows())?;
        let search = Search {
            context,
            filter: &index.filter,
            data,
            fingerprints: &self.fingerprints,
            data_changed,
            queries,
            k,
            radii,
            count_only: false,
        };
        Ok((index, search))
    }

    /// Writes `k` neighbours per query, nearest first. Where fewer are found the rest have an
    /// infinite distance, and the number of rows as their index.
    pub fn nearest(
        &self,
        context: &Context,
        request: Request,
        k: usize,
        (distances, indices): (&mut [f64], &mut [i64]),
    ) -> Result<()> {
        ensure!(k > 0, "k must be at least 1");
        let wanted = (k + usize::from(request.skip != Skip::Nothing)).min(self.n_rows.max(1));
        let data_changed = AtomicBool::new(false);
        let (index, search) = self.checked(context, request, wanted, &data_changed)?;
        let n_queries = request.queries.n_rows();
        let (chunk_len, nanos) = index.batching(n_queries, context.threads());
        let outputs = distances.chunks_mut(chunk_len * k).zip(indices.chunks_mut(chunk_len * k));
        let chunks = blocks(n_queries, chunk_len).zip(outputs);
        context.for_each(chunks, nanos + 15 * k * n_queries, |(queries, (distances, indices))| {
            let first = queries.start;
            index.search(&search, queries, &mut |query, found, _| {
                let distances = &mut distances[(query - first) * k..][..k];
                let indices = &mut indices[(query - first) * k..][..k];
                let mut kept = found.iter().filter(|neighbor| request.skip.keeps(query, neighbor));
                let missing = Neighbor { distance: f64::INFINITY, index: self.n_rows as u32 };
                for (distance, row) in distances.iter_mut().zip(indices) {
                    let neighbor = kept.next().unwrap_or(&missing);
                    (*distance, *row) = (neighbor.distance, neighbor.index.into());
                }
                Ok(())
            })
        })
    }

    /// Writes the number of rows within each query's radius. Nothing is skipped.
    pub fn count(&self, context: &Context, request: Request, counts: &mut [i64]) -> Result<()> {
        let data_changed = AtomicBool::new(false);
        let (index, search) = self.checked(context, request, ALL, &data_changed)?;
        let search = Search { count_only: true, ..search };
        let (chunk_len, nanos) = index.batching(counts.len(), context.threads());
        let chunks = blocks(counts.len(), chunk_len).zip(counts.chunks_mut(chunk_len));
        context.for_each(chunks, 2 * nanos, |(queries, counts)| {
            let first = queries.start;
            index.search(&search, queries, &mut |query, _, counted| {
                counts[query - first] = counted as i64;
                Ok(())
            })
        })
    }

    /// The rows within each query's radius: nearest first if `by_distance`, or else by index.
    pub fn within(
        &self,
        context: &Context,
        request: Request,
        with_distances: bool,
        by_distance: bool,
    ) -> Result<Ragged> {
        let data_changed = AtomicBool::new(false);
        let (index, search) = self.checked(context, request, ALL, &data_changed)?;
        let n_queries = request.queries.n_rows();
        let (chunk_len, nanos) = index.batching(n_queries, context.threads());
        let parts = context.map(blocks(n_queries, chunk_len), 4 * nanos, |queries| {
            let first = queries.start;
            let spans = filled((0, 0), queries.len())?;
            let mut part = Part { spans, indices: vec![], distances: vec![] };
            let mut marks = Vec::new();
            index.search(&search, queries, &mut |query, found, _| {
                let start = part.indices.len();
                let found = request.skip.apply(query, found);
                reserve(&mut part.indices, found.len())?;
                reserve(&mut part.distances, if with_distances { found.len() } else { 0 })?;
                if !by_distance && found.len() >= 32 + self.n_rows / 256 {
                    part.append_by_marking(found, with_distances, self.n_rows, &mut marks)?;
                } else {
                    part.append_by_sorting(found, with_distances, by_distance);
                }
                part.spans[query - first] = (start, part.indices.len() - start);
                Ok(())
            })?;
            Ok(part)
        })?;
        Ok(Ragged(parts))
    }
}

impl Ragged {
    pub fn n_neighbors(&self) -> usize {
        self.0.iter().map(|part| part.indices.len()).sum()
    }

    /// Writes the lists in SciPy's CSR layout. `distances` is empty if none were asked for.
    pub fn write(
        self,
        context: &Context,
        offsets: &mut [i64],
        (mut distances, mut indices): (&mut [f64], &mut [i64]),
    ) -> Result<()> {
        offsets[0] = 0;
        for (i, (_, len)) in self.0.iter().flat_map(|part| &part.spans).enumerate() {
            offsets[i + 1] = offsets[i] + *len as i64;
        }
        let nanos = 4 * indices.len();
        let parts = self.0.into_iter().map(|part| {
            let distances = distances.split_off_mut(..part.distances.len()).unwrap_or_default();
            let indices = indices.split_off_mut(..part.indices.len()).unwrap_or_default();
            (part, distances, indices)
        });
        context.for_each(parts, nanos, |(part, distances, indices)| {
            let mut next = 0;
            for (query, &(start, len)) in part.spans.iter().enumerate() {
                if query % 256 == 255 {
                    context.check()?;
                }
                for (to, &from) in indices[next..].iter_mut().zip(&part.indices[start..][..len]) {
                    *to = from.into();
                }
                if !distances.is_empty() {
                    distances[next..][..len].copy_from_slice(&part.distances[start..][..len]);
                }
                next += len;
            }
            Ok(())
        })
    }
}
