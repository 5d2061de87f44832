//! A fitted kernel model, `f(x) = intercept + Σⱼ coefficientⱼ k(xⱼ, x)`, prepared for prediction.
//!
//! There may be many outputs, which share their kernel values. The points come in consecutive
//! groups, and each group says which output each row of the coefficients feeds. A plain model is one
//! group; a one-against-one classifier has a group per class.
//!
//! `evaluate` gives the outputs. `decide` gives what follows from their signs, first through `coarse`.

mod coarse;
mod decide;
mod evaluate;

use std::ops::Range;

use coarse::Coarse;
pub use decide::Rule;
pub use evaluate::{Finish, Queries};
use ndarray::ArrayView2;

use super::packed::{Packed, padded};
use super::points::Embedding;
use super::product::{MOST_COLUMNS, segment_len};
use super::strings::{PreparedStrings, StringColumns};
use super::{KernelData, VectorKernel};
use crate::data::Matrix;
use crate::memory::{Buffer, filled};
use crate::runtime::blocks;
use crate::simd::Real;
use crate::{Context, Result, ensure, invalid};

/// Where single precision may be off by more than these, it and integers settle too few rows.
const MOST_ROUGH_ERROR: f64 = 0.5;
const MOST_ERROR_FOR_COARSE: f64 = 0.05;

/// Rounding a wide query to integers costs as much as it saves on so many points.
const LEAST_COARSE_POINTS: usize = 128;

/// Covers what underflows in single precision.
const TINY: f64 = 1e-19;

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

pub struct Expansion {
    groups: Vec<Group>,
    n_outputs: usize,
    segments: Vec<Segment>,
    coefficients: Vec<Buffer<f64>>,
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
    coefficients: Vec<Buffer<f32>>,
    errors: Vec<f64>,
    coarse: Option<Coarse>,
}

impl Expansion {
    /// `coefficients` has a column per point, and a row per output of a group. `for_signs` prepares
    /// for [`decide`](Self::decide) to be quick.
    pub fn new(
        context: &Context,
        support: Support,
        coefficients: ArrayView2<f64>,
        groups: Vec<Group>,
        for_signs: bool,
    ) -> Result<Self> {
        let (height, count) = coefficients.dim();
        let n_points = match &support {
            Support::Data(KernelData::Vectors(_, x) | KernelData::Precomputed(x)) => x.n_rows(),
            Support::Data(KernelData::Strings(_, strings)) => strings.len(),
            Support::Columns(columns) => columns.len(),
        };
        let mut model = Self {
            n_outputs: count_outputs(&groups, coefficients, n_points)?,
            groups,
            segments: vec![],
            coefficients: vec![],
            basis: Basis::Columns(vec![]),
            row_nanos: 0.0,
        };
        let value_nanos;
        (model.basis, value_nanos) = model.arrange(context, support, coefficients, for_signs)?;
        model.coefficients = model.lines(coefficients)?;
        model.row_nanos = 20.0 + count as f64 * (value_nanos + height as f64 / 24.0);
        Ok(model)
    }

    fn cut_segments(&mut self, widest: usize) {
        let mut start = 0;
        for (group, &Group { len, .. }) in self.groups.iter().enumerate() {
            let runs =
                blocks(len, segment_len(len, widest)).map(|r| start + r.start..start + r.end);
            self.segments.extend(runs.map(|points| Segment { group, points }));
            start += len;
        }
    }

    /// Each segment's columns of the coefficients, in [`padded`] lines.
    fn lines<T: Real>(&self, coefficients: ArrayView2<f64>) -> Result<Vec<Buffer<T>>> {
        let lines = |Segment { points, .. }: &Segment| {
            let stride = padded::<T>(points.len());
            let mut lines = Buffer::zeros_2d(coefficients.nrows(), stride)?;
            for (line, source) in lines.chunks_mut(stride).zip(coefficients.rows()) {
                line.iter_mut().zip(points.clone()).for_each(|(c, j)| *c = T::from_f64(source[j]));
            }
            Ok(lines)
        };
        self.segments.iter().map(lines).collect()
    }

    /// The points as columns, and the rough time of one kernel value.
    fn arrange(
        &mut self,
        context: &Context,
        support: Support,
        coefficients: ArrayView2<f64>,
        for_signs: bool,
    ) -> Result<(Basis, f64)> {
        Ok(match support {
            Support::Data(KernelData::Vectors(kernel, x)) => {
                x.check_finite(context, "support_vectors_")?;
                let is_gaussian = matches!(kernel, VectorKernel::Gaussian { .. });
                let embedding = Embedding::new(kernel, x, is_gaussian)?;
                self.cut_segments(embedding.most_columns::<f64>());
                let (packs, _, nanos) = self.pack(context, &embedding, x)?;
                let rough = for_signs.then(|| self.roughen(context, &embedding, x, coefficients));
                (Basis::Vectors(embedding, packs, rough.transpose()?.flatten()), nanos)
            }
            Support::Data(KernelData::Strings(kernel, strings)) => {
                let prepared = PreparedStrings::new(context, kernel, strings)?;
                self.cut_segments(MOST_COLUMNS);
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
                self.cut_segments(MOST_COLUMNS);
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
            let points = embedding.points::<T>(context, x, &points_of(segment.points.clone()))?;
            let packed = Packed::new(kernel, &points, &points_of(0..segment.points.len()))?;
            Ok((packed, points.nanos_per_value(), points.squares))
        };
        let (mut packs, mut errors, mut nanos) = (vec![], vec![], 0.0);
        for part in context.map(self.segments.iter(), 2 * x.n_rows() * depth, pack)? {
            packs.push(part.0);
            nanos = part.1.max(nanos);
            errors.extend(part.2.iter().map(|&square| kernel.rounding::<T>(square, 1.0, depth)));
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
                let terms =
                    points.clone().map(|point| line[point].abs() * (rounding[point] + TINY));
                errors[output] += 2.0 * terms.sum::<f64>() + TINY;
            }
        }
        let within = |most: f64| errors.iter().all(|&error| error < most);
        if !within(MOST_ROUGH_ERROR) {
            return Ok(None);
        }
        let mut coarse = None;
        let is_gaussian = matches!(embedding.kernel, VectorKernel::Gaussian { .. });
        let repays = x.n_rows() >= embedding.depth().min(LEAST_COARSE_POINTS);
        if is_gaussian && !embedding.has_tails() && repays && within(MOST_ERROR_FOR_COARSE) {
            let points = embedding.points(context, x, &points_of(0..x.n_rows()))?;
            coarse = Some(Coarse::new(context, &points, coefficients, &self.groups)?);
        }
        let coefficients = self.lines(coefficients)?;
        Ok(Some(Rough { packs, coefficients, errors, coarse }))
    }
}

fn points_of(range: Range<usize>) -> Vec<u32> {
    (range.start as u32..range.end as u32).collect()
}

/// Checks that the groups and the coefficients suit each other and the points.
pub(super) fn count_outputs(
    groups: &[Group],
    coefficients: ArrayView2<f64>,
    n_points: usize,
) -> Result<usize> {
    let (height, count) = coefficients.dim();
    let grouped = groups.iter().fold(0usize, |sum, group| sum.saturating_add(group.len));
    ensure!(
        count == n_points
            && grouped == n_points
            && height > 0
            && !groups.is_empty()
            && groups.iter().all(|group| group.outputs.len() == height),
        "the fitted attributes do not match: there are {n_points} support vectors, the counts add \
         up to {grouped}, and the coefficients have shape ({height}, {count})"
    );
    ensure!(coefficients.iter().all(|c| c.is_finite()), "the coefficients must be finite");
    let last = groups.iter().flat_map(|group| &group.outputs).max().copied().unwrap_or(0);
    ensure!(last < groups.len() * height, "output {last} is beyond those that can be fed");
    Ok(last + 1)
}
