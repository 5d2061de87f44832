//! The log-likelihood of a mixture, per unit of weight, with its derivatives by Louis's formula.
//!
//! Let `r` be a point's probabilities of the components, and `a` and `A` the gradient and the Hessian
//! of `ln(share × density)` for each. The point adds `s = Σ r a` to the gradient, and
//! `Σ r (A + a aᵀ) − s sᵀ` to the Hessian. A share moves by its logarithm, and the last is held.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayViewMut2, Axis, aview1, s};

use crate::distributions::batch::{LANES, exp_in_place, ln_in_place};
use crate::distributions::fit::chart::{Chart, Values, as_values};
use crate::distributions::fit::likelihood::ROUNDING;
use crate::distributions::fit::model::{Model, TILE_LEN};
use crate::distributions::fit::newton::{Objective, Quadratic};
use crate::distributions::fit::points::Points;
use crate::distributions::fit::sample::Sample;
use crate::distributions::fit::stencil::Stencil;
use crate::linalg::add_product;
use crate::linalg::vector::{add_to, dot};
use crate::memory::zeros_array;
use crate::runtime::blocks;
use crate::{Context, Result, dispatch};

/// The numbers of one component in a mixture's state: its parameters, and then its share.
pub const STRIDE: usize = 4;

pub fn share(state: &[f64], component: usize) -> f64 {
    state[STRIDE * component + 3]
}

pub fn values(state: &[f64], component: usize) -> Values {
    as_values(&state[STRIDE * component..])
}

#[derive(Clone, Copy)]
pub struct Components<'a> {
    pub context: &'a Context<'a>,
    pub models: &'a [Model],
}

impl Components<'_> {
    /// One component's log-probability of each point of a tile.
    fn log_terms(
        self,
        component: usize,
        at: Values,
        tile: &[f64],
        is_censored: bool,
        out: &mut [f64],
    ) -> Result<()> {
        let member = self.models[component].at(self.context, at);
        member.log_terms(tile, is_censored, out)?;
        let log_window = member.log_window()?;
        out.iter_mut().for_each(|term| *term -= log_window);
        Ok(())
    }

    /// For each component a row of the points' probabilities of it, and then their log-likelihoods.
    pub fn posterior(self, state: &[f64], tile: &[f64], is_censored: bool) -> Result<Array2<f64>> {
        let (count, len) = (self.models.len(), tile.len());
        let width = len.next_multiple_of(LANES);
        let mut table: Array2<f64> = zeros_array((count + 1, width))?;
        let (rows, sums) = flat(table.view_mut()).split_at_mut(count * width);
        let mut greatest = vec![f64::NEG_INFINITY; width];
        for (component, row) in rows.chunks_mut(width).enumerate() {
            self.log_terms(
                component,
                values(state, component),
                tile,
                is_censored,
                &mut row[..len],
            )?;
            let (support, log_share) =
                (self.models[component].support(), libm::log(share(state, component)));
            let [low, high] = support.ends;
            for ((term, &x), most) in row.iter_mut().zip(tile).zip(&mut greatest) {
                let is_inside =
                    ((is_censored || x > low) && x < high) || support.holds(x, is_censored);
                *term = if is_inside { *term + log_share } else { f64::NEG_INFINITY };
                *most = most.max(*term);
            }
        }
        greatest[len..].fill(0.0);
        for row in rows.chunks_mut(width) {
            row.iter_mut().zip(&greatest).for_each(|(term, most)| *term = (*term - most).max(-1e4));
            dispatch!(simd => exp_in_place(simd, row.as_chunks_mut().0));
            add_to(sums, row);
        }
        for row in rows.chunks_mut(width) {
            row.iter_mut().zip(&*sums).for_each(|(term, sum)| *term /= sum.max(1.0));
        }
        sums.iter_mut().for_each(|sum| *sum = sum.max(1.0));
        dispatch!(simd => ln_in_place(simd, sums.as_chunks_mut().0));
        add_to(sums, &greatest);
        Ok(table.slice_move(s![.., ..len]))
    }
}

fn flat(table: ArrayViewMut2<'_, f64>) -> &mut [f64] {
    table.into_slice().expect("a new array is contiguous")
}

pub struct MixtureLikelihood<'a> {
    pub components: Components<'a>,
    pub sample: &'a Sample<'a>,
    pub charts: Vec<Chart>,
    pub stencils: Vec<Stencil>,
    /// Whether the information is that of the gradients alone, `Σ s sᵀ`, as a corner requires.
    pub by_gradients: bool,
}

/// The weighted sums over some points.
struct Sums {
    value: f64,
    /// Of `s`, `s sᵀ` and `Σ r (A + a aᵀ)`.
    gradient: Array1<f64>,
    outer: Array2<f64>,
    within: Array2<f64>,
}

impl MixtureLikelihood<'_> {
    /// A component's coordinates: those of its free parameters, and then that of its share.
    pub fn coordinates(&self, component: usize) -> Range<usize> {
        let start = self.charts[..component].iter().map(|chart| chart.free.len() + 1).sum();
        start..start + self.charts[component].free.len() + 1
    }

    /// With that of the last share, which is held.
    pub fn side(&self) -> usize {
        self.coordinates(self.charts.len() - 1).end
    }

    fn no_sums(&self) -> Result<Sums> {
        let side = self.side();
        let (outer, within) = (zeros_array((side, side))?, zeros_array((side, side))?);
        Ok(Sums { value: 0.0, gradient: zeros_array(side)?, outer, within })
    }

    fn sums(
        &self,
        state: &[f64],
        points: &Points,
        is_censored: bool,
        range: Range<usize>,
    ) -> Result<Sums> {
        let (tile, len, mut sums) = (&points.values[range.clone()], range.len(), self.no_sums()?);
        let posterior = self.components.posterior(state, tile, is_censored)?;
        let weights: Array1<f64> = range.map(|i| points.weight(i) / self.sample.total()).collect();
        sums.value = posterior.row(self.charts.len()).dot(&weights);
        let mut gradients: Array2<f64> = zeros_array((self.side(), len))?;
        let mut terms = vec![0.0; len];
        for (component, (chart, stencil)) in self.charts.iter().zip(&self.stencils).enumerate() {
            let (own, free) = (self.coordinates(component), chart.free.len());
            let (chances, mut a) =
                (posterior.row(component), gradients.slice_mut(s![own.clone(), ..]));
            let masses = (&chances * &weights).to_vec();
            let mut node_sums = Vec::new();
            for (index, node) in
                stencil.nodes(chart, values(state, component)).into_iter().enumerate()
            {
                self.components.log_terms(component, node, tile, is_censored, &mut terms)?;
                // A point that the component hardly explains may have no finite term.
                for (term, &chance) in terms.iter_mut().zip(chances) {
                    *term = if chance > 1e-30 { *term } else { 0.0 };
                }
                node_sums.push(dot(&masses, &terms));
                if (1..=2 * free).contains(&index) {
                    let (dual, half) =
                        (stencil.duals[(index - 1) / 2], if index % 2 == 1 { 0.5 } else { -0.5 });
                    for (mut row, &i) in a.rows_mut().into_iter().zip(&chart.free) {
                        row.scaled_add(half * dual[i], &aview1(&terms));
                    }
                }
            }
            a.row_mut(free).fill(1.0);
            let (jet, weighted) = (stencil.jet(&node_sums), &a * &aview1(&masses));
            let mut within = sums.within.slice_mut(s![own.clone(), own.clone()]);
            within.slice_mut(s![..free, ..free]).assign(&chart.matrix(jet.hessian));
            add_product(within, 1.0, weighted.view(), a.t())?;
            sums.gradient.slice_mut(s![own]).assign(&weighted.sum_axis(Axis(1)));
            a *= &chances;
        }
        add_product(sums.outer.view_mut(), 1.0, (&gradients * &weights).view(), gradients.t())?;
        Ok(sums)
    }
}

impl Objective for MixtureLikelihood<'_> {
    fn expand(&self, state: &[f64]) -> Result<Quadratic> {
        let (mut sums, count, side) = (self.no_sums()?, self.charts.len(), self.side());
        if !(0..count).all(|k| self.charts[k].is_inside(values(state, k)) && share(state, k) > 0.0)
        {
            sums.value = f64::NAN;
        }
        for (points, is_censored) in self.sample.parts() {
            if sums.value.is_finite() {
                let work = |range| self.sums(state, points, is_censored, range);
                let add = |all: &mut Sums, part: Sums| {
                    all.value += part.value;
                    all.gradient += &part.gradient;
                    all.outer += &part.outer;
                    all.within += &part.within;
                };
                let (tiles, nanos) = (blocks(points.len(), TILE_LEN), 10 * side * points.len());
                sums = self.components.context.fold(tiles, nanos, work, sums, add)?;
            }
        }
        let Sums { value, mut gradient, outer: mut information, mut within } = sums;
        let noise = ROUNDING * (1.0 + value.abs());
        let mut information_error: Array2<f64> = zeros_array((side, side))?;
        // The shares are divided by their sum.
        for k in 0..count {
            let (own, place) = (self.coordinates(k), self.coordinates(k).end - 1);
            gradient[place] -= share(state, k);
            within[[place, place]] -= share(state, k);
            for other in 0..count {
                information[[place, self.coordinates(other).end - 1]] -=
                    share(state, k) * share(state, other);
            }
            let own_blur =
                self.charts[k].matrix(self.stencils[k].information_error(noise * share(state, k)));
            information_error.slice_mut(s![own.start..place, own.start..place]).assign(&own_blur);
            information_error[[place, place]] = 1e-12 * share(state, k);
        }
        if !self.by_gradients {
            information -= &within;
        }
        let held = |matrix: Array2<f64>| matrix.slice(s![..-1, ..-1]).to_owned();
        let gradient = gradient.slice(s![..-1]).to_owned();
        Ok(Quadratic {
            value,
            gradient,
            information: held(information),
            noise,
            information_error: Some(held(information_error)),
        })
    }

    fn moved(&self, from: &[f64], step: &[f64]) -> Vec<f64> {
        let mut state = Vec::new();
        for (k, chart) in self.charts.iter().enumerate() {
            let own = self.coordinates(k);
            state.extend(chart.moved(values(from, k), &step[own.start..own.end - 1]));
            state.push(share(from, k) * libm::exp(*step.get(own.end - 1).unwrap_or(&0.0)));
        }
        normalise(&mut state);
        state
    }
}

/// Makes the shares sum to 1.
pub fn normalise(state: &mut [f64]) {
    let total: f64 = state.chunks(STRIDE).map(|own| own[3]).sum();
    state.chunks_mut(STRIDE).for_each(|own| own[3] /= total);
}
