//! A fitted kernel model, `f(x) = intercept + Σⱼ coefficientⱼ k(xⱼ, x)`, prepared for prediction.
//!
//! There may be many outputs, which share their kernel values. The points come in consecutive
//! groups, and each group says which output each row of the coefficients feeds. A plain model is one
//! group; a one-against-one classifier has a group per class.

use std::ops::Range;

use ndarray::ArrayView2;

use super::packed::{Packed, dot_lines, padded};
use super::points::Embedding;
use super::product::segment_len;
use super::source::{fill_strings, gather};
use super::strings::{PreparedStrings, StringColumns, StringSet, Strings};
use super::{KernelData, VectorKernel};
use crate::numeric::buffer::filled;
use crate::numeric::tile::TILE_ROWS;
use crate::numeric::{Buffer, Matrix, Real};
use crate::runtime::blocks;
use crate::{Context, Result, ensure, invalid};

/// The most rows that pass over a segment of points while it is in the cache.
const MOST_BAND_ROWS: usize = 96;

/// Consecutive points, and the output that each row of their coefficients feeds.
#[derive(Clone, Debug)]
pub struct Group {
    pub len: usize,
    pub outputs: Vec<usize>,
}

/// The points of a model.
pub enum Support<'a> {
    Data(KernelData<'a>),
    /// The columns that they have in a precomputed matrix.
    Columns(&'a [i64]),
}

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
pub type Finish<'a, O> = &'a (dyn Fn(&[f64], &mut [O]) + Sync);

/// As [`Finish`], from rough outputs and a bound on each one's error. Returns false if they do not
/// settle the result, which is then computed exactly.
pub type Screen<'a, O> = &'a (dyn Fn(&[f64], &[f64], &mut [O]) -> bool + Sync);

pub struct Expansion {
    groups: Vec<Group>,
    n_outputs: usize,
    segments: Vec<Segment>,
    coefficients: Vec<Vec<f64>>,
    basis: Basis,
    row_nanos: f64,
}

/// A run of points within one group.
struct Segment {
    group: usize,
    points: Range<usize>,
}

enum Basis {
    Vectors(Embedding, Vec<Packed<f64>>, Option<Rough>),
    Columns(Vec<u32>),
    Strings(Box<PreparedStrings>, Vec<StringColumns>),
}

/// The model in single precision.
struct Rough {
    packs: Vec<Packed<f32>>,
    coefficients: Vec<Vec<f32>>,
    errors: Vec<f64>,
}

impl Expansion {
    /// `coefficients` has a column per point, and a row per output of a group.
    pub fn new(
        context: &Context,
        support: Support,
        coefficients: ArrayView2<f64>,
        groups: Vec<Group>,
    ) -> Result<Self> {
        let (height, count) = coefficients.dim();
        let n_points = match &support {
            Support::Data(KernelData::Vectors(_, x) | KernelData::Precomputed(x)) => x.n_rows(),
            Support::Data(KernelData::Strings(_, strings)) => strings.len(),
            Support::Columns(columns) => columns.len(),
        };
        let grouped = groups.iter().fold(0usize, |sum, group| sum.saturating_add(group.len));
        ensure!(
            count == n_points
                && grouped == n_points
                && height > 0
                && groups.iter().all(|group| group.outputs.len() == height),
            "the fitted attributes do not match: there are {n_points} support vectors, the counts \
             add up to {grouped}, and the coefficients have shape ({height}, {count})"
        );
        ensure!(coefficients.iter().all(|c| c.is_finite()), "the coefficients must be finite");
        let n_outputs = groups.iter().flat_map(|g| &g.outputs).max().map_or(0, |last| last + 1);
        let (mut segments, mut start) = (Vec::new(), 0);
        for (group, &Group { len, .. }) in groups.iter().enumerate() {
            let runs = blocks(len, segment_len(len)).map(|run| start + run.start..start + run.end);
            segments.extend(runs.map(|points| Segment { group, points }));
            start += len;
        }
        let mut model = Self {
            coefficients: segments.iter().map(|s| s.lines(coefficients)).collect(),
            groups,
            n_outputs,
            segments,
            basis: Basis::Columns(vec![]),
            row_nanos: 0.0,
        };
        let value_nanos;
        (model.basis, value_nanos) = model.arrange(context, support, coefficients)?;
        model.row_nanos = 20.0 + count as f64 * (value_nanos + height as f64 / 24.0);
        Ok(model)
    }

    /// The points as columns, and the rough time of one kernel value.
    fn arrange(
        &self,
        context: &Context,
        support: Support,
        coefficients: ArrayView2<f64>,
    ) -> Result<(Basis, f64)> {
        Ok(match support {
            Support::Data(KernelData::Vectors(kernel, x)) => {
                x.check_finite(context, "support_vectors_")?;
                let is_gaussian = matches!(kernel, VectorKernel::Gaussian { .. });
                let embedding = Embedding::new(kernel, x, is_gaussian)?;
                let (packs, _, nanos) = self.pack(context, &embedding, x)?;
                let rough = is_gaussian.then(|| self.roughen(context, &embedding, x, coefficients));
                (Basis::Vectors(embedding, packs, rough.transpose()?.flatten()), nanos)
            }
            Support::Data(KernelData::Strings(kernel, strings)) => {
                let prepared = PreparedStrings::new(context, kernel, strings)?;
                let nanos = 1000 * coefficients.ncols();
                let columns = context.map(self.segments.iter(), nanos, |segment| {
                    prepared.columns(context, &segment.points.clone().collect::<Vec<_>>())
                })?;
                let nanos = columns.first().map_or(0.0, |c| c.nanos_per_value(prepared.set()));
                (Basis::Strings(Box::new(prepared), columns), nanos)
            }
            Support::Data(KernelData::Precomputed(_)) => {
                return Err(invalid!("a precomputed model needs the columns of its points"));
            }
            Support::Columns(columns) => {
                let columns = columns.iter().map(|&c| u32::try_from(c).unwrap_or(u32::MAX));
                (Basis::Columns(columns.collect()), 1.0)
            }
        })
    }

    /// Each segment packed, each point's rounding error, and the rough time of one kernel value.
    fn pack<T: Real>(
        &self,
        context: &Context,
        embedding: &Embedding,
        x: Matrix,
    ) -> Result<(Vec<Packed<T>>, Vec<f64>, f64)> {
        let (kernel, depth) = (embedding.kernel, embedding.depth());
        let pack = |segment: &Segment| {
            let rows: Vec<_> = segment.points.clone().map(|point| point as u32).collect();
            let points = embedding.points::<T>(context, x, &rows)?;
            let packed = Packed::new(kernel, &points, &(0..rows.len() as u32).collect::<Vec<_>>())?;
            Ok((packed, points.nanos_per_value(), points.squares))
        };
        let (mut packs, mut errors, mut nanos) = (vec![], vec![], 0.0);
        for part in context.map(self.segments.iter(), 2 * x.n_rows() * depth, pack)? {
            packs.push(part.0);
            nanos = part.1.max(nanos);
            errors.extend(part.2.iter().map(|&square| kernel.rounding::<T>(square, square, depth)));
        }
        Ok((packs, errors, nanos))
    }

    /// `None` where single precision would settle too few rows.
    fn roughen(
        &self,
        context: &Context,
        embedding: &Embedding,
        x: Matrix,
        coefficients: ArrayView2<f64>,
    ) -> Result<Option<Rough>> {
        let (packs, rounding, _) = self.pack::<f32>(context, embedding, x)?;
        let mut errors = filled(0.0, self.n_outputs)?;
        for Segment { group, points } in &self.segments {
            for (line, &output) in coefficients.rows().into_iter().zip(&self.groups[*group].outputs)
            {
                // As if all errors had one sign, and doubled to cover the summation too.
                let terms = points.clone().map(|point| line[point].abs() * rounding[point]);
                errors[output] += 2.0 * terms.sum::<f64>() + f64::from(f32::MIN_POSITIVE.sqrt());
            }
        }
        let coefficients = self.segments.iter().map(|s| s.lines(coefficients)).collect();
        Ok(errors.iter().all(|&error| error < 0.5).then_some(Rough { packs, coefficients, errors }))
    }

    pub fn n_outputs(&self) -> usize {
        self.n_outputs
    }

    /// Fills `out`, which has the same number of entries for each query, through `finish`.
    pub fn evaluate<O: Send>(
        &self,
        context: &Context,
        (queries, intercepts): (Queries, &[f64]),
        (screen, finish): (Option<Screen<O>>, Finish<O>),
        out: &mut [O],
    ) -> Result<()> {
        let (n_rows, n_outputs) = (queries.n_rows(), self.n_outputs);
        ensure!(
            intercepts.len() == n_outputs && intercepts.iter().all(|b| b.is_finite()),
            "intercept_ must be {n_outputs} finite number(s)"
        );
        ensure!(n_rows < 1 << 32, "X must have under 2**32 rows");
        let Some(width) = out.len().checked_div(n_rows) else { return Ok(()) };
        let queries = self.admit(context, queries)?;
        let by_time = (100_000.0 / self.row_nanos) as usize;
        let band = by_time.clamp(4 * TILE_ROWS, MOST_BAND_ROWS).min((1 << 20) / n_outputs).max(1);
        let band = band.next_multiple_of(TILE_ROWS);
        let bands = blocks(n_rows, band).zip(out.chunks_mut(band * width));
        context.for_each(bands, (self.row_nanos * n_rows as f64) as usize, |(band, out)| {
            let mut rows: Vec<u32> = band.clone().map(|row| row as u32).collect();
            let part = |row: u32| (row as usize - band.start) * width..;
            if let (Some(screen), Basis::Vectors(embedding, _, Some(rough)), Admitted::Rows(x)) =
                (screen, &self.basis, &queries)
            {
                let points = embedding.points::<f32>(context, *x, &rows)?;
                let fill = |segment: usize, rows: &[u32], lines: &mut [f32]| {
                    rough.packs[segment].fill(&points, rows, lines);
                    Ok(())
                };
                let values =
                    self.sum(context, rows.len(), (&rough.coefficients, intercepts), &fill)?;
                let mut each = values.chunks(n_outputs).zip(&points.squares);
                rows.retain(|&row| {
                    let settles = |(values, &square): (&[f64], &f64)| {
                        square < 1e20 && screen(values, &rough.errors, &mut out[part(row)][..width])
                    };
                    !each.next().is_some_and(settles)
                });
            }
            if !rows.is_empty() {
                let values = self.exact(context, &queries, &rows, intercepts)?;
                for (&row, values) in rows.iter().zip(values.chunks(n_outputs)) {
                    let is_finite = values.iter().all(|value| value.is_finite());
                    ensure!(is_finite, "the kernel overflows on row {row} of X");
                    finish(values, &mut out[part(row)][..width]);
                }
            }
            Ok(())
        })
    }

    /// Checks that the queries suit the model.
    fn admit<'a>(&self, context: &Context, queries: Queries<'a>) -> Result<Admitted<'a>> {
        match (&self.basis, queries) {
            (Basis::Vectors(embedding, ..), Queries::Rows(x)) => {
                let (found, expected) = (x.n_cols(), embedding.n_cols);
                ensure!(found == expected, "X has {found} columns, the support vectors {expected}");
                x.check_finite(context, "X").map(|()| Admitted::Rows(x))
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

    fn exact(
        &self,
        context: &Context,
        queries: &Admitted,
        rows: &[u32],
        intercepts: &[f64],
    ) -> Result<Vec<f64>> {
        let terms = (&self.coefficients[..], intercepts);
        match (&self.basis, queries) {
            (Basis::Vectors(embedding, packs, _), Admitted::Rows(x)) => {
                let points = embedding.points::<f64>(context, *x, rows)?;
                ensure!(points.largest_square() < 1e300, "the kernel overflows on X");
                self.sum(context, rows.len(), terms, &|segment, rows, lines| {
                    packs[segment].fill(&points, rows, lines);
                    Ok(())
                })
            }
            (Basis::Columns(columns), Admitted::Rows(x)) => {
                self.sum(context, rows.len(), terms, &|segment, chosen, lines| {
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
                })
            }
            (Basis::Strings(_, columns), Admitted::Strings(set)) => {
                self.sum(context, rows.len(), terms, &|segment, chosen, lines| {
                    let rows: Vec<_> = chosen.iter().map(|&i| rows[i as usize]).collect();
                    fill_strings(context, &columns[segment], (set, &rows), lines)
                })
            }
            _ => unreachable!("the queries were admitted"),
        }
    }

    /// The outputs of `count` rows, where `fill(segment, rows, lines)` gives their kernel values.
    fn sum<T: Real>(
        &self,
        context: &Context,
        count: usize,
        (coefficients, intercepts): (&[Vec<T>], &[f64]),
        fill: SegmentFiller<T>,
    ) -> Result<Vec<f64>> {
        let mut values = intercepts.repeat(count);
        let rows: Vec<u32> = (0..count as u32).collect();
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

type SegmentFiller<'a, T> = &'a dyn Fn(usize, &[u32], &mut [T]) -> Result<()>;

enum Admitted<'a> {
    Rows(Matrix<'a>),
    Strings(Box<StringSet>),
}

impl Segment {
    /// This segment's columns of the coefficients, in [`padded`] lines.
    fn lines<T: Real>(&self, coefficients: ArrayView2<f64>) -> Vec<T> {
        let stride = padded::<T>(self.points.len());
        let mut lines = vec![T::zero(); coefficients.nrows() * stride];
        for (line, source) in lines.chunks_mut(stride).zip(coefficients.rows()) {
            line.iter_mut().zip(self.points.clone()).for_each(|(c, j)| *c = T::from_f64(source[j]));
        }
        lines
    }
}
