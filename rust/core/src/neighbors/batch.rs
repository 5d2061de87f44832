//! Checks a batch of queries, shares it among threads, and lays out the answers.

use super::collect::{ALL, Neighbor};
use super::index::Index;
use super::search::Search;
use crate::numeric::Matrix;
use crate::numeric::buffer::{filled, reserve};
use crate::runtime::blocks;
use crate::{Context, Result, ensure, invalid};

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

/// Lists of neighbours of any lengths.
pub struct Ragged(Vec<Part>);

impl Index {
    /// The search, and the index to run it on.
    fn checked<'a>(
        &'a self,
        context: &'a Context,
        request: Request<'a>,
        k: usize,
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
        let fits = |data: &Matrix| (data.n_rows(), data.n_cols()) == (self.n_rows, n_cols);
        let data = if self.needs_data() { data.filter(fits) } else { Some(queries) };
        let data = data.ok_or_else(|| invalid!("the fitted rows have changed shape: fit again"))?;
        queries.check_finite(context, "the query array X")?;
        let index = self.for_batch(context, data, queries.n_rows())?;
        Ok((
            index,
            Search { context, filter: &index.filter, data, queries, k, radii, count_only: false },
        ))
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
        let wanted = (k + usize::from(request.skip != Skip::Nothing)).min(self.n_rows);
        let (index, search) = self.checked(context, request, wanted)?;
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
        let (index, search) = self.checked(context, request, ALL)?;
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
        let (index, search) = self.checked(context, request, ALL)?;
        let n_queries = request.queries.n_rows();
        let (chunk_len, nanos) = index.batching(n_queries, context.threads());
        let parts = context.map(blocks(n_queries, chunk_len), 4 * nanos, |queries| {
            let first = queries.start;
            let spans = filled((0, 0), queries.len())?;
            let mut part = Part { spans, indices: vec![], distances: vec![] };
            index.search(&search, queries, &mut |query, found, _| {
                let start = part.indices.len();
                if by_distance {
                    found.sort_unstable_by_key(Neighbor::rank);
                } else if with_distances {
                    found.sort_unstable_by_key(|neighbor| neighbor.index);
                }
                let kept = found.iter().filter(|neighbor| request.skip.keeps(query, neighbor));
                reserve(&mut part.indices, found.len())?;
                part.indices.extend(kept.clone().map(|neighbor| neighbor.index));
                if with_distances {
                    reserve(&mut part.distances, found.len())?;
                    part.distances.extend(kept.map(|neighbor| neighbor.distance));
                } else if !by_distance {
                    part.indices[start..].sort_unstable();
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
