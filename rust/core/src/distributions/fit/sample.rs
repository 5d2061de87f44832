//! The data of a fit: as they are given, and checked and split into exact and censored points.

use std::borrow::Cow;

use super::model::{Model, Support};
use super::points::Points;
use crate::distributions::all_within;
use crate::memory::collect;
use crate::{Context, Result, ensure, invalid};

/// A large sample is explored on this many of its points of each kind.
pub const PILOT_LEN: usize = 1 << 11;

#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub values: &'a [f64],
    /// How many times each value counts.
    pub weights: Option<&'a [f64]>,
    /// Marks the values that are lower bounds.
    pub censored: Option<&'a [bool]>,
}

#[derive(Clone)]
pub struct Sample<'a> {
    pub exact: Points<'a>,
    pub censored: Points<'a>,
}

/// Checks the weights of `len` values, and tells whether all are positive.
pub fn check_weights(weights: Option<&[f64]>, len: usize) -> Result<bool> {
    ensure!(len > 0, "data is empty");
    let Some(weights) = weights else { return Ok(true) };
    ensure!(weights.len() == len, "weights has {} values, but data has {len}", weights.len());
    let all_positive = all_within(weights, (f64::MIN_POSITIVE, f64::MAX));
    if !all_positive {
        if let Some(index) = weights.iter().position(|weight| !(0.0..=f64::MAX).contains(weight)) {
            let weight = weights[index];
            return Err(invalid!(
                "weights must be finite and non-negative, got {weight:?} at index {index}"
            ));
        }
        ensure!(weights.iter().any(|&weight| weight > 0.0), "weights are all zero");
    }
    Ok(all_positive)
}

impl<'a> Data<'a> {
    fn weight(self, index: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[index])
    }

    fn is_censored(self, index: usize) -> bool {
        self.censored.is_some_and(|marks| marks[index])
    }

    /// The values and weights of one kind, where the other kind has no weight.
    fn pairs(self, censored: bool) -> impl Iterator<Item = (f64, f64)> {
        let own = move |i| if self.is_censored(i) == censored { self.weight(i) } else { 0.0 };
        self.values.iter().enumerate().map(move |(i, &x)| (x, own(i)))
    }

    /// Refuses the first value that counts and is in the support of none of the `models`.
    fn check_each(self, models: &[Model]) -> Result<()> {
        let supports: Vec<Support> = models.iter().map(Model::support).collect();
        let is_wrong = |&i: &usize| {
            let holds = |support: &Support| support.holds(self.values[i], self.is_censored(i));
            self.weight(i) > 0.0 && !supports.iter().any(holds)
        };
        let Some(index) = (0..self.values.len()).find(is_wrong) else { return Ok(()) };
        let value = self.values[index];
        ensure!(value.is_finite(), "data must be finite, got {value:?} at index {index}");
        let kind = if self.is_censored(index) { "the lower bound " } else { "" };
        let place = match models {
            [model] => format!("{}, which for a fit is {}", model.name, supports[0]),
            _ => "every component".into(),
        };
        Err(invalid!("data has {kind}{value:?} at index {index}, outside the support of {place}"))
    }
}

impl<'a> Sample<'a> {
    /// For one model, or the components of a mixture.
    pub fn new(context: &Context, data: Data<'a>, models: &[Model]) -> Result<Self> {
        let len = data.values.len();
        let all_count = check_weights(data.weights, len)?;
        let marks = data.censored.map_or(len, <[bool]>::len);
        ensure!(marks == len, "censored has {marks} values, but data has {len}");
        let is_censored = data.censored.is_some_and(|marks| marks.contains(&true));
        ensure!(
            !(is_censored && models.iter().any(Model::is_circular)),
            "angles have no order, so they cannot be censored"
        );

        let is_discrete = models[0].is_discrete();
        let exact = if is_discrete {
            Points::tallied(context, data.pairs(false))?
        } else if all_count && !is_censored {
            Points::new(context, data.values.into(), data.weights.map(Cow::from))?
        } else {
            Points::from_pairs(context, data.pairs(false))?
        };
        // A bound at the lower end of the support says nothing.
        let lowest = models.iter().map(|model| model.support().ends[0]).fold(f64::MAX, f64::min);
        let bounds = data.pairs(true).filter(|pair| pair.0 != lowest || pair.0.is_infinite());
        let censored =
            if is_censored { Points::tallied(context, bounds)? } else { Points::default() };

        let is_within = |points: &Points, is_censored: bool, support: Support| {
            let extremes = [points.least, points.greatest];
            let values = if is_discrete { &points.values[..] } else { &extremes };
            points.is_empty()
                || (points.mean.is_finite()
                    && values.iter().all(|&x| support.holds(x, is_censored)))
        };
        let holds_all = |own| is_within(&exact, false, own) && is_within(&censored, true, own);
        if !models.iter().map(Model::support).any(holds_all) {
            data.check_each(models)?;
        }
        ensure!(
            !exact.is_empty(),
            "the likelihood has no maximum, since every value is censored and only bounded from below"
        );
        let sample = Self { exact, censored };
        ensure!(sample.total().is_normal(), "the sum of the weights is out of range: rescale them");
        Ok(sample)
    }

    pub fn total(&self) -> f64 {
        self.exact.total + self.censored.total
    }

    pub fn len(&self) -> usize {
        self.exact.len() + self.censored.len()
    }

    /// Each kind of point, and whether it is censored.
    pub fn parts(&self) -> [(&Points<'a>, bool); 2] {
        [(&self.exact, false), (&self.censored, true)]
    }

    /// All the points, as if none were censored.
    pub fn pooled(&self, context: &Context) -> Result<Points<'a>> {
        Points::from_pairs(context, self.exact.pairs().chain(self.censored.pairs()))
    }

    pub fn thinned(&self, context: &Context, count: usize) -> Result<Self> {
        let exact = self.exact.thinned(context, count)?;
        Ok(Self { exact, censored: self.censored.thinned(context, count)? })
    }

    /// The sample and an origin that has been taken from it. That is 0 unless the points are so far
    /// out that a location among them could not move by a small share of their spread.
    pub fn centred(self, context: &Context, models: &[Model]) -> Result<(Self, f64)> {
        if models.iter().any(|model| model.location().is_none()) {
            return Ok((self, 0.0));
        }
        let sketch = self.exact.sketch(16);
        let origin = sketch.quantile(0.5);
        if origin.abs() <= 1e3 * sketch.spread() {
            return Ok((self, 0.0));
        }
        let shift = |points: Points<'a>| {
            let values = collect(points.values.iter().map(|x| x - origin))?;
            Points::new(context, values.into(), points.weights)
        };
        Ok((Self { exact: shift(self.exact)?, censored: shift(self.censored)? }, origin))
    }
}
