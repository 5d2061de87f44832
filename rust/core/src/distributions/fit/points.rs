//! Weighted numbers, and the means of functions over them.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::moments::mean;
use crate::distributions::batch::{LANES, load};
use crate::distributions::functions::vector::V;
use crate::linalg::vector::{add_to, dot, sum_by};
use crate::memory::{collect, push, with_capacity};
use crate::runtime::blocks;
use crate::{Context, Result, dispatch};

const BLOCK_LEN: usize = 1 << 13;

/// `N` functions of a point.
pub trait Terms<const N: usize>: Sync {
    fn at<S: Simd>(&self, x: V<S>) -> [V<S>; N];
}

#[derive(Clone, Default)]
pub struct Points<'a> {
    pub values: Cow<'a, [f64]>,
    /// Positive. None stands for ones.
    pub weights: Option<Cow<'a, [f64]>>,
    pub total: f64,
    pub least: f64,
    pub greatest: f64,
    /// Not finite if a value is not.
    pub mean: f64,
}

impl<'a> Points<'a> {
    pub fn new(
        context: &Context,
        values: Cow<'a, [f64]>,
        weights: Option<Cow<'a, [f64]>>,
    ) -> Result<Self> {
        let mut points = Self { values, weights, ..Self::default() };
        let nothing = [0.0, 0.0, f64::INFINITY, f64::NEG_INFINITY];
        let merge = |all: &mut [f64; 4], part: [f64; 4]| {
            *all = [all[0] + part[0], all[1] + part[1], all[2].min(part[2]), all[3].max(part[3])];
        };
        let work = |range| Ok(dispatch!(simd => points.describe(simd, range)));
        let [total, sum, least, greatest] = context.fold(
            blocks(points.len(), BLOCK_LEN),
            points.len() / 2,
            work,
            nothing,
            merge,
        )?;
        points.mean = mean(sum, total);
        if !sum.is_normal() {
            // The sum may be out of range where the mean is not.
            points.mean = points.pairs().map(|(x, weight)| x * (weight / total)).sum();
        }
        if points.mean.is_finite() {
            points.mean = points.mean.max(least).min(greatest);
        }
        Ok(Self { total, least, greatest, ..points })
    }

    /// From values with their weights, of which only the positive ones count.
    pub fn from_pairs(context: &Context, pairs: impl Iterator<Item = (f64, f64)>) -> Result<Self> {
        let most = pairs.size_hint().1.unwrap_or(0);
        let (mut values, mut weights) = (with_capacity(most)?, with_capacity(most)?);
        for (x, weight) in pairs.filter(|pair| pair.1 > 0.0) {
            push(&mut values, x)?;
            push(&mut weights, weight)?;
        }
        Self::new(context, values.into(), Some(weights.into()))
    }

    /// The same, with equal values as one. A small cache finds them, and what it misses only costs time.
    pub fn tallied(context: &Context, pairs: impl Iterator<Item = (f64, f64)>) -> Result<Self> {
        const SLOT_BITS: u32 = 12;
        let (mut values, mut weights) = (Vec::<f64>::new(), Vec::new());
        let mut places = [0_u32; 1 << SLOT_BITS];
        for (x, weight) in pairs.filter(|pair| pair.1 > 0.0) {
            let hash = (x.to_bits() ^ (x.to_bits() >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let place = &mut places[(hash >> (64 - SLOT_BITS)) as usize];
            if values.get(*place as usize) == Some(&x) {
                weights[*place as usize] += weight;
            } else {
                *place = values.len() as u32;
                push(&mut values, x)?;
                push(&mut weights, weight)?;
            }
        }
        Self::new(context, values.into(), Some(weights.into()))
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn weight(&self, index: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[index])
    }

    pub fn pairs(&self) -> impl Iterator<Item = (f64, f64)> {
        self.values.iter().enumerate().map(|(index, &x)| (x, self.weight(index)))
    }

    /// `Σ w term`, for a term of each point in `range`.
    pub fn weigh(&self, range: Range<usize>, terms: &[f64]) -> f64 {
        match &self.weights {
            Some(weights) => dot(&weights[range], terms),
            None => sum_by([terms], |[term]| term),
        }
    }

    /// The weighted mean of each term.
    pub fn means<const N: usize>(
        &self,
        context: &Context,
        terms: &impl Terms<N>,
    ) -> Result<[f64; N]> {
        let work = |range| Ok(dispatch!(simd => self.sums(simd, range, terms)));
        let (ranges, nanos) = (blocks(self.len(), BLOCK_LEN), self.len() * N.div_ceil(4));
        let sums = context.fold(ranges, nanos, work, [0.0; N], |all, part| add_to(all, &part))?;
        Ok(sums.map(|sum| mean(sum, self.total)))
    }

    #[simd]
    fn sums<S: Simd, const N: usize>(
        &self,
        simd: S,
        range: Range<usize>,
        terms: &impl Terms<N>,
    ) -> [f64; N] {
        let mut sums = [V::splat(simd, 0.0); N];
        self.for_each_vector(
            simd,
            range,
            #[inline(always)]
            |x, weight| {
                let terms = terms.at(x);
                for i in 0..N {
                    sums[i] += terms[i] * weight;
                }
            },
        );
        sums.map(|sum| sum.as_slice().iter().sum())
    }

    /// The sum of the weights and of the weighted values, the least value and the greatest.
    #[simd]
    fn describe<S: Simd>(&self, simd: S, range: Range<usize>) -> [f64; 4] {
        let (mut total, mut least) =
            (V::splat(simd, 0.0), V::splat(simd, self.values[range.start]));
        let (mut sum, mut greatest) = (total, least);
        self.for_each_vector(
            simd,
            range,
            #[inline(always)]
            |x, weight| {
                (total, sum) = (total + weight, sum + x * weight);
                (least, greatest) = (least.min(x), greatest.max(x));
            },
        );
        [
            total.as_slice().iter().sum(),
            sum.as_slice().iter().sum(),
            least.as_slice().iter().copied().fold(f64::INFINITY, f64::min),
            greatest.as_slice().iter().copied().fold(f64::NEG_INFINITY, f64::max),
        ]
    }

    /// Visits values and their weights. The last vector is padded with a value that has no weight.
    #[inline(always)]
    fn for_each_vector<S: Simd>(
        &self,
        simd: S,
        range: Range<usize>,
        mut visit: impl FnMut(V<S>, V<S>),
    ) {
        let (vectors, rest) = self.values[range.clone()].as_chunks::<LANES>();
        let weights = self.weights.as_ref().map(|all| all[range.clone()].as_chunks::<LANES>().0);
        for (i, x) in vectors.iter().enumerate() {
            let weight = match weights {
                Some(weights) => load(simd, &weights[i]),
                None => V::splat(simd, 1.0),
            };
            visit(load(simd, x), weight);
        }
        if let Some(&first) = rest.first() {
            let (mut x, mut weight) = ([first; LANES], [0.0; LANES]);
            for (lane, index) in (range.end - rest.len()..range.end).enumerate() {
                (x[lane], weight[lane]) = (self.values[index], self.weight(index));
            }
            visit(load(simd, &x), load(simd, &weight));
        }
    }

    /// One value from each of `count` stretches of equal weight. The place within a stretch varies,
    /// or a period in the data could hide some of them.
    pub fn resample(&self, count: usize) -> Vec<f64> {
        const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
        let (mut index, mut reached) = (0, self.weight(0));
        let draw = |stretch: usize| {
            let place = stretch as f64 + (0.5 + GOLDEN_RATIO * stretch as f64).fract();
            let target = self.total * (place / count as f64);
            let Some(weights) = &self.weights else {
                return self.values[(target as usize).min(self.len() - 1)];
            };
            while reached < target && index + 1 < weights.len() {
                index += 1;
                reached += weights[index];
            }
            self.values[index]
        };
        (0..count).map(draw).collect()
    }

    /// Rough quantiles, from `count` values.
    pub fn sketch(&self, count: usize) -> Sketch {
        let mut values = self.resample(count);
        values.sort_unstable_by(f64::total_cmp);
        Sketch(values)
    }

    /// At most `count` points that stand for these.
    pub fn thinned(&self, context: &Context, count: usize) -> Result<Points<'a>> {
        if self.len() <= count {
            return Self::from_pairs(context, self.pairs());
        }
        let each = self.total / count as f64;
        Self::from_pairs(context, self.resample(count).into_iter().map(|x| (x, each)))
    }

    /// The value with half of the weight on each side, or the middle of two. By quickselect.
    pub fn median(&self, context: &Context) -> Result<f64> {
        let mut pairs = collect(self.pairs())?;
        let (mut rest, mut wanted, mut next) = (&mut pairs[..], 0.5 * self.total, self.greatest);
        while rest.len() > 1 {
            context.check()?;
            let middle = rest.len() / 2;
            rest.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
            let (below, above) = rest.split_at_mut(middle);
            let weight: f64 = below.iter().map(|pair| pair.1).sum();
            if weight >= wanted {
                (next, rest) = (above[0].0, below);
            } else {
                (wanted, rest) = (wanted - weight, above);
            }
        }
        let (x, weight) = rest[0];
        Ok(if weight == wanted { x.midpoint(next) } else { x })
    }
}

/// Sorted values of equal weight.
pub struct Sketch(pub Vec<f64>);

impl Sketch {
    pub fn quantile(&self, level: f64) -> f64 {
        self.0[((level * self.0.len() as f64) as usize).min(self.0.len() - 1)]
    }

    /// The median distance from the median.
    pub fn spread(&self) -> f64 {
        let median = self.quantile(0.5);
        let mut distances: Vec<f64> = self.0.iter().map(|x| (x - median).abs()).collect();
        *distances.select_nth_unstable_by(self.0.len() / 2, f64::total_cmp).1
    }
}
