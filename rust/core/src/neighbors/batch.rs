//! Checks a batch of queries, shares it among threads, and lays out the answers.

use super::collect::Neighbor;
use super::index::{Batching, Index};
use super::ragged::{Layout, Part, Ragged};
use super::request::{Answers, Request, Skip, Wanted};
use crate::runtime::blocks;
use crate::{Context, Result, ensure, invalid};

impl Index {
    /// Checks a request, and says how to share out its queries.
    fn prepare(&self, context: &Context, request: &Request) -> Result<Batching> {
        let Request { queries, data, radii, .. } = *request;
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
        if self.needs_data() {
            self.check_shape(data.unwrap_or(queries))?;
        }
        self.check_queries(context, queries)?;
        Ok(self.batching(queries.n_rows(), context.threads()))
    }

    /// Writes `k` neighbours per query, nearest first. Where fewer are found the rest have an
    /// infinite distance, and the number of rows as their index.
    pub fn nearest(
        &self,
        context: &Context,
        request: Request,
        k: usize,
        out: Answers,
    ) -> Result<()> {
        ensure!(k > 0, "k must be at least 1");
        let with_skipped = k + usize::from(request.skip != Skip::Nothing);
        let wanted = Wanted::Nearest(with_skipped.min(self.n_rows().max(1)));
        let Batching { chunk_len, nanos } = self.prepare(context, &request)?;
        let (n_queries, len) = (request.queries.n_rows(), chunk_len * k);
        let outputs = out.distances.chunks_mut(len).zip(out.indices.chunks_mut(len));
        let chunks = blocks(n_queries, chunk_len).zip(outputs);
        let missing = Neighbor { distance: f64::INFINITY, index: self.n_rows() as u32 };
        context.for_each(chunks, nanos + 15 * k * n_queries, |(queries, (distances, indices))| {
            let first = queries.start;
            self.search(context, &request, wanted, queries, &mut |query, found, _| {
                let distances = &mut distances[(query - first) * k..][..k];
                let indices = &mut indices[(query - first) * k..][..k];
                let mut kept = found.iter().filter(|neighbor| request.skip.keeps(query, neighbor));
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
        let Batching { chunk_len, nanos } = self.prepare(context, &request)?;
        let chunks = blocks(counts.len(), chunk_len).zip(counts.chunks_mut(chunk_len));
        context.for_each(chunks, 2 * nanos, |(queries, counts)| {
            let first = queries.start;
            self.search(context, &request, Wanted::Count, queries, &mut |query, _, counted| {
                counts[query - first] = counted as i64;
                Ok(())
            })
        })
    }

    /// The rows within each query's radius.
    pub fn within(&self, context: &Context, request: Request, layout: Layout) -> Result<Ragged> {
        let Batching { chunk_len, nanos } = self.prepare(context, &request)?;
        let chunks = blocks(request.queries.n_rows(), chunk_len);
        let parts = context.map(chunks, 4 * nanos, |queries| {
            let (first, mut marks) = (queries.start, Vec::new());
            let mut part = Part::new(queries.len(), self.n_rows(), layout)?;
            self.search(context, &request, Wanted::All, queries, &mut |query, found, _| {
                part.append(query - first, request.skip.apply(query, found), &mut marks)
            })?;
            Ok(part)
        })?;
        Ok(Ragged(parts))
    }
}
