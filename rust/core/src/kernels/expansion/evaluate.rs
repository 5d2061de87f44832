//! The outputs of an [`Expansion`] at new points, a band of rows at a time.

use super::model::{Basis, Expansion};
use crate::data::Matrix;
use crate::data::rows::first_non_finite;
use crate::kernels::gram::padded;
use crate::kernels::packed::dot_lines;
use crate::kernels::points::points_of;
use crate::kernels::stored_gram::gather;
use crate::kernels::string_gram::fill_strings;
use crate::kernels::strings::{StringSet, Strings};
use crate::memory::{Buffer, with_capacity};
use crate::runtime::blocks;
use crate::simd::Real;
use crate::simd::tile::TILE_ROWS;
use crate::{Context, Error, Result, ensure, invalid};

/// The most rows that pass over a segment of points while it is in the cache.
const MOST_BAND_ROWS: usize = 96;

/// What a model is applied to: vectors, rows of a precomputed matrix, or strings.
pub enum Queries<'a> {
    Rows(Matrix<'a>),
    Strings(Strings),
}

impl Queries<'_> {
    pub fn n_rows(&self) -> usize {
        match self {
            Self::Rows(x) => x.n_rows(),
            Self::Strings(strings) => strings.len(),
        }
    }
}

/// From one row's outputs to its part of the result.
pub type Finish<'a, O> = &'a (dyn Fn(&[f64], &mut [O]) -> Result<()> + Sync);

impl Expansion {
    pub fn n_outputs(&self) -> usize {
        self.n_outputs
    }

    /// Fills `out`, which has the same number of entries for each query, through `finish`.
    pub fn evaluate<O: Send>(
        &self,
        context: &Context,
        queries: Queries,
        intercepts: &[f64],
        finish: Finish<O>,
        out: &mut [O],
    ) -> Result<()> {
        let n_rows = queries.n_rows();
        let queries = self.admit(context, queries, intercepts)?;
        let Some(width) = out.len().checked_div(n_rows) else { return Ok(()) };
        let band = self.band(n_rows);
        let bands = blocks(n_rows, band).zip(out.chunks_mut(band * width));
        context.for_each(bands, self.nanos(n_rows), |(rows, out)| {
            let values = match (&self.basis, &queries) {
                (Basis::Weights(weights), Admitted::Rows(x)) => {
                    let values = weights.values(*x, rows.clone(), intercepts)?;
                    if let Some(at) = first_non_finite(&values) {
                        x.check_finite(context, "X")?;
                        return Err(overflow(rows.start + at / self.n_outputs));
                    }
                    values
                }
                _ => self.exact(context, &queries, &points_of(rows)?, intercepts)?,
            };
            let mut rows = values.chunks(self.n_outputs).zip(out.chunks_mut(width));
            rows.try_for_each(|(values, out)| finish(values, out))
        })
    }

    pub(super) fn nanos(&self, n_rows: usize) -> usize {
        (self.row_nanos * n_rows as f64) as usize
    }

    /// How many of `n_rows` to take at a time.
    pub(super) fn band(&self, n_rows: usize) -> usize {
        let band = (100_000.0 / self.row_nanos) as usize;
        if let Basis::Weights(_) = self.basis {
            return band.clamp(16, 2048).min((1 << 18) / self.n_outputs).max(1).next_multiple_of(4);
        }
        let band = band.max(n_rows / 16);
        let band = band.clamp(2 * TILE_ROWS, MOST_BAND_ROWS).min((1 << 20) / self.n_outputs);
        band.max(1).next_multiple_of(TILE_ROWS)
    }

    /// Checks that the queries suit the model.
    pub(super) fn admit<'a>(
        &self,
        context: &Context,
        queries: Queries<'a>,
        intercepts: &[f64],
    ) -> Result<Admitted<'a>> {
        let n_outputs = self.n_outputs;
        ensure!(
            intercepts.len() == n_outputs && intercepts.iter().all(|b| b.is_finite()),
            "intercept_ must be {n_outputs} finite number(s)"
        );
        ensure!(queries.n_rows() < 1 << 32, "X must have under 2**32 rows");
        match (&self.basis, queries) {
            (Basis::Vectors(embedding, ..), Queries::Rows(x)) => {
                let (found, expected) = (x.n_cols(), embedding.n_cols);
                ensure!(found == expected, "X has {found} columns, the support vectors {expected}");
                x.check_finite(context, "X").map(|()| Admitted::Rows(x))
            }
            // Bad input shows in the outputs, which saves a pass as long as the product's.
            (Basis::Weights(weights), Queries::Rows(x)) => {
                let (found, expected) = (x.n_cols(), weights.n_cols);
                ensure!(found == expected, "X has {found} columns, the support vectors {expected}");
                Ok(Admitted::Rows(x))
            }
            (Basis::Columns(columns), Queries::Rows(x)) => {
                let n_cols = x.n_cols();
                ensure!(
                    columns.iter().all(|&column| (column as usize) < n_cols),
                    "support_ has an index outside the {n_cols} columns of the precomputed kernel"
                );
                x.check_finite(context, "X").map(|()| Admitted::Rows(x))
            }
            (Basis::Strings(prepared, _), Queries::Strings(strings)) => {
                Ok(Admitted::Strings(Box::new(prepared.other_set(context, strings)?)))
            }
            _ => Err(invalid!("X is not of the kind that the model was fitted on")),
        }
    }

    /// The outputs of some rows, in double precision.
    pub(super) fn exact(
        &self,
        context: &Context,
        queries: &Admitted,
        rows: &[u32],
        intercepts: &[f64],
    ) -> Result<Vec<f64>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let coefficients = &self.coefficients[..];
        let values = match (&self.basis, queries) {
            (Basis::Vectors(embedding, packs, _), Admitted::Rows(x)) => {
                let points = embedding.points::<f64>(context, *x, rows)?;
                ensure!(points.largest_square() < 1e300, "the kernel overflows on X");
                self.sum(context, rows.len(), coefficients, intercepts, &|segment, rows, lines| {
                    packs[segment].fill(&points, rows, lines);
                    Ok(())
                })
            }
            (Basis::Columns(columns), Admitted::Rows(x)) => self.sum(
                context,
                rows.len(),
                coefficients,
                intercepts,
                &|segment, chosen, lines| {
                    let columns = &columns[self.segments[segment].points.clone()];
                    let lines = lines.chunks_mut(padded::<f64>(columns.len()));
                    for (row, line) in chosen.iter().map(|&i| rows[i as usize] as usize).zip(lines)
                    {
                        match x {
                            Matrix::DenseF32(x) => gather(x.row_slice(row), columns, line),
                            Matrix::DenseF64(x) => gather(x.row_slice(row), columns, line),
                            _ => return Err(invalid!("a precomputed kernel must be dense")),
                        }
                    }
                    Ok(())
                },
            ),
            (Basis::Strings(_, columns), Admitted::Strings(set)) => self.sum(
                context,
                rows.len(),
                coefficients,
                intercepts,
                &|segment, chosen, lines| {
                    let rows: Vec<_> = chosen.iter().map(|&i| rows[i as usize]).collect();
                    fill_strings(context, &columns[segment], (set, &rows), lines)
                },
            ),
            _ => unreachable!("the queries were admitted"),
        }?;
        match first_non_finite(&values) {
            Some(at) => Err(overflow(rows[at / self.n_outputs] as usize)),
            None => Ok(values),
        }
    }

    /// The outputs of `count` rows, where `fill(segment, rows, lines)` gives their kernel values.
    pub(super) fn sum<T: Real>(
        &self,
        context: &Context,
        count: usize,
        coefficients: &[Buffer<T>],
        intercepts: &[f64],
        fill: SegmentFiller<T>,
    ) -> Result<Vec<f64>> {
        let mut values = with_capacity(count * intercepts.len())?;
        (0..count).for_each(|_| values.extend_from_slice(intercepts));
        let rows = points_of(0..count)?;
        let widest = self.segments.iter().map(|s| padded::<T>(s.points.len())).max().unwrap_or(0);
        let mut lines = Buffer::zeros_2d(TILE_ROWS.min(count), widest)?;
        let height = self.groups[0].outputs.len();
        let mut dots = vec![T::zero(); TILE_ROWS * height];
        for (index, segment) in self.segments.iter().enumerate() {
            if index % 32 == 31 {
                context.check()?;
            }
            let (stride, outputs) =
                (padded::<T>(segment.points.len()), &self.groups[segment.group].outputs);
            for (rows, values) in
                rows.chunks(TILE_ROWS).zip(values.chunks_mut(TILE_ROWS * self.n_outputs))
            {
                let lines = &mut lines[..rows.len() * stride];
                fill(index, rows, lines)?;
                dot_lines(lines, &coefficients[index], stride, &mut dots);
                for (values, dots) in values.chunks_mut(self.n_outputs).zip(dots.chunks(height)) {
                    outputs.iter().zip(dots).for_each(|(&o, dot)| values[o] += dot.as_f64());
                }
            }
        }
        Ok(values)
    }
}

fn overflow(row: usize) -> Error {
    invalid!("the kernel overflows on row {row} of X")
}

type SegmentFiller<'a, T> = &'a dyn Fn(usize, &[u32], &mut [T]) -> Result<()>;

pub(super) enum Admitted<'a> {
    Rows(Matrix<'a>),
    Strings(Box<StringSet>),
}
