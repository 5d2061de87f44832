//! Arranges the points and coefficients of a model for prediction.

use std::ops::Range;

use ndarray::ArrayView2;

use super::coarse::Coarse;
use super::linear::LinearWeights;
use crate::data::Matrix;
use crate::kernels::function::VectorKernel;
use crate::kernels::gram::{MOST_COLUMNS, padded};
use crate::kernels::groups::{Group, count_outputs};
use crate::kernels::packed::Packed;
use crate::kernels::points::{Embedding, points_of};
use crate::kernels::product::segment_len;
use crate::kernels::source::KernelData;
use crate::kernels::strings::{PreparedStrings, StringColumns};
use crate::memory::{Buffer, collect, filled, with_capacity};
use crate::runtime::blocks;
use crate::simd::Real;
use crate::{Context, Result, invalid};

/// Where single precision may be off by more than these, it and integers settle too few rows.
const MOST_ROUGH_ERROR: f64 = 0.5;
const MOST_ERROR_FOR_COARSE: f64 = 0.05;

/// Rounding a wide query to integers costs as much as it saves on so many points.
const LEAST_COARSE_POINTS: usize = 128;

/// Covers what underflows in single precision.
const TINY: f64 = 1e-19;

/// The points of a model.
pub enum Support<'a> {
    Data(KernelData<'a>),
    /// The columns that they have in a precomputed matrix.
    Columns(&'a [i64]),
}

pub struct Expansion {
    pub(super) groups: Vec<Group>,
    pub(super) n_outputs: usize,
    pub(super) segments: Vec<Segment>,
    pub(super) coefficients: Vec<Buffer<f64>>,
    pub(super) basis: Basis,
    pub(super) row_nanos: f64,
}

/// A run of points within one group.
pub(super) struct Segment {
    pub group: usize,
    pub points: Range<usize>,
}

pub(super) enum Basis {
    Vectors(Embedding, Vec<Packed<f64>>, Option<Rough>),
    Columns(Vec<u32>),
    Strings(Box<PreparedStrings>, Vec<StringColumns>),
    /// The linear kernel needs no points.
    Weights(LinearWeights),
}

/// The model in single precision.
pub(super) struct Rough {
    pub packs: Vec<Packed<f32>>,
    pub coefficients: Vec<Buffer<f32>>,
    pub errors: Vec<f64>,
    pub coarse: Option<Coarse>,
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

    /// A linear model, from a row of weights for each output.
    pub fn from_weights(context: &Context, weights: Matrix) -> Result<Self> {
        let weights = LinearWeights::new(context, weights)?;
        Ok(Self {
            n_outputs: weights.n_outputs,
            groups: vec![],
            segments: vec![],
            coefficients: vec![],
            row_nanos: weights.row_nanos(),
            basis: Basis::Weights(weights),
        })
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
                (Basis::Columns(collect(columns)?), 1.0)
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
            let points = embedding.points::<T>(context, x, &points_of(segment.points.clone())?)?;
            let packed = Packed::new(kernel, &points, &points_of(0..segment.points.len())?)?;
            Ok((packed, points.nanos_per_value(), points.squares))
        };
        let (mut packs, mut errors, mut nanos) = (vec![], with_capacity(x.n_rows())?, 0.0);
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
            let points = embedding.points(context, x, &points_of(0..x.n_rows())?)?;
            coarse = Some(Coarse::new(context, &points, coefficients, &self.groups)?);
        }
        let coefficients = self.lines(coefficients)?;
        Ok(Some(Rough { packs, coefficients, errors, coarse }))
    }
}
