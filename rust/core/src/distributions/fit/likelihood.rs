//! The log-likelihood of one law, per unit of exact weight, as an objective of its smooth parameters.

use super::chart::{Chart, Role, Values, as_values};
use super::families::{Family, family};
use super::jet::Jet;
use super::model::{Model, TILE_LEN};
use super::newton::{Objective, Quadratic};
use super::points::Points;
use super::sample::Sample;
use super::stencil::Stencil;
use crate::linalg::vector::add_to;
use crate::runtime::blocks;
use crate::{Context, Result};

/// The relative error of a law's probabilities.
pub const ROUNDING: f64 = 4e-16;

pub struct Likelihood<'a> {
    pub context: &'a Context<'a>,
    pub model: &'a Model,
    pub sample: &'a Sample<'a>,
    pub chart: Chart,
    pub family: Box<dyn Family + 'a>,
}

impl<'a> Likelihood<'a> {
    pub fn new(context: &'a Context, model: &'a Model, sample: &'a Sample) -> Result<Self> {
        let family = family(context, model.law, &sample.exact)?;
        let anchor = family.anchor().filter(|_| model.is_truncated());
        let chart = Chart { roles: model.roles(), free: model.free(Role::is_smooth), anchor };
        Ok(Self { context, model, sample, chart, family })
    }

    pub fn has_tails(&self) -> bool {
        self.model.is_truncated() || !self.sample.censored.is_empty()
    }

    /// Where to climb from. Censored points count as exact, so that none is too far out.
    pub fn starts(&self) -> Result<Vec<Values>> {
        let fixed = self.model.fixed;
        let starts = if self.sample.censored.is_empty() {
            self.family.starts(fixed)?
        } else {
            family(self.context, self.model.law, &self.sample.pooled(self.context)?)?
                .starts(fixed)?
        };
        let hold = |start: Values| std::array::from_fn(|i| fixed[i].unwrap_or(start[i]));
        Ok(starts.into_iter().map(hold).collect())
    }

    /// The mean log-density of the exact points, less a constant.
    pub fn log_density(&self, at: Values) -> Result<Jet> {
        self.family.log_density(self.chart.jets(at, [0.0; 3]))
    }

    /// The whole objective with its constant, which the other parameters change.
    pub fn value(&self, at: Values) -> Result<f64> {
        let value = self.sums(&self.sample.exact, false, &[at])?[0] + self.tails(&[at])?[0];
        Ok(if value.is_nan() { f64::NEG_INFINITY } else { value })
    }

    /// The terms of the censored points and of the window, at each of the `nodes`.
    fn tails(&self, nodes: &[Values]) -> Result<Vec<f64>> {
        let mut terms = self.sums(&self.sample.censored, true, nodes)?;
        let share = self.sample.total() / self.sample.exact.total;
        for (term, &node) in terms.iter_mut().zip(nodes) {
            *term -= share * self.model.at(self.context, node).log_window()?;
        }
        Ok(terms)
    }

    fn sums(&self, points: &Points, is_censored: bool, nodes: &[Values]) -> Result<Vec<f64>> {
        let work = |range: std::ops::Range<usize>| {
            let (tile, mut terms) = (&points.values[range.clone()], vec![0.0; range.len()]);
            let sum = |&node: &Values| {
                self.model.at(self.context, node).log_terms(tile, is_censored, &mut terms)?;
                Ok(points.weigh(range.clone(), &terms) / self.sample.exact.total)
            };
            nodes.iter().map(sum).collect::<Result<Vec<f64>>>()
        };
        let (tiles, nanos) = (blocks(points.len(), TILE_LEN), 10 * points.len() * nodes.len());
        self.context
            .fold(tiles, nanos, work, vec![0.0; nodes.len()], |all, part| add_to(all, &part))
    }
}

impl Objective for Likelihood<'_> {
    fn expand(&self, at: &[f64]) -> Result<Quadratic> {
        self.context.check()?;
        let (at, chart) = (as_values(at), &self.chart);
        let mut jet =
            if chart.is_inside(at) { self.log_density(at)? } else { Jet::constant(f64::NAN) };
        let (mut noise, mut information_error) = (0.0, None);
        if self.has_tails() && jet.value.is_finite() {
            // A window's term all but cancels the densities, so it needs every digit.
            let stencil = Stencil::new(chart, &jet, self.model.is_truncated())?;
            let tails = stencil.jet(&self.tails(&stencil.nodes(chart, at))?);
            noise = ROUNDING * tails.value.abs();
            if self.model.is_truncated() {
                noise = (noise + ROUNDING) * self.model.at(self.context, at).cancellation()?;
            }
            (jet, information_error) =
                (jet + tails, Some(chart.matrix(stencil.information_error(noise))));
        }
        let (gradient, information) = (chart.vector(jet.gradient), -chart.matrix(jet.hessian));
        Ok(Quadratic { value: jet.value, gradient, information, noise, information_error })
    }

    fn moved(&self, from: &[f64], step: &[f64]) -> Vec<f64> {
        self.chart.moved(as_values(from), step).to_vec()
    }
}
