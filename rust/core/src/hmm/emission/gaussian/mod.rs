//! A Gaussian, or a mixture of Gaussians, in each state.
//!
//! `diagonal` and `full` are the likelihoods and statistics of one Gaussian a state, `mixture`
//! combines several, and `update` is the maximisation step.

mod diagonal;
mod full;
mod mixture;
mod parameters;
mod update;

use ndarray::{ArrayView2, ArrayViewD, Axis, s};

use self::diagonal::Diagonal;
use self::full::Full;
use self::mixture::Mixture;
use self::parameters::{Covariances, Gaussian};
use super::interface::{
    Boxed, Domain, Emission, Kind, Observations, SEPARATION, Sampler, Spike, Values, as_slice,
    random_direction, row_by_row, typed,
};
use super::probabilities::{self, RowTables};
use super::rules::Rules;
use crate::hmm::recursions::likelihoods::Likelihoods;
use crate::memory::{push, zeros};
use crate::random::Generator;
use crate::{Context, Result, ensure};

pub const DIAGONAL: Kind = Kind {
    name: "diagonal",
    domains: &[Domain::Probabilities, Domain::Locations, Domain::Variances],
    build: |mut arrays| build(Covariances::Diagonal(typed(arrays.pop())?), arrays),
};

pub const FULL: Kind = Kind {
    name: "full",
    domains: &[Domain::Probabilities, Domain::Locations, Domain::Covariances],
    build: |mut arrays| build(Covariances::Full(typed(arrays.pop())?), arrays),
};

fn build<'a>(covariances: Covariances<'a>, mut others: Vec<Values<'a>>) -> Result<Boxed<'a>> {
    let own = Gaussian { means: typed(others.pop())?, weights: typed(others.pop())?, covariances };
    let (states, components, n) = own.means.dim();
    let rows = if own.covariances.is_full() { n } else { 1 };
    ensure!(
        own.weights.dim() == (states, components)
            && own.covariances.matrices().dim() == (states, components, rows, n),
        "the shapes of the model's parameters do not fit together"
    );
    Ok(Box::new(own))
}

impl Gaussian<'_> {
    /// Moves each component of each of `states` by that state's multiple of one random direction,
    /// in standard deviations. Then multiplies the covariances of the first state by `widening`.
    fn shift(
        &mut self,
        states: &[(usize, f64)],
        widening: f64,
        generator: &mut Generator,
    ) -> Result<()> {
        let (first, mut direction) = (states[0].0, zeros(self.columns())?);
        for component in 0..self.components() {
            random_direction(generator, 1.0, &mut direction);
            self.covariances.root(first, component)?.multiply(&mut direction);
            for &(state, distance) in states {
                self.means
                    .slice_mut(s![state, component, ..])
                    .scaled_add(distance, &ndarray::aview1(&direction));
            }
        }
        self.covariances
            .matrices_mut()
            .index_axis_mut(Axis(0), first)
            .mapv_inplace(|entry| entry * widening);
        Ok(())
    }
}

impl Emission for Gaussian<'_> {
    fn kind(&self) -> &'static Kind {
        if self.covariances.is_full() { &FULL } else { &DIAGONAL }
    }

    fn arrays(&self) -> Vec<ArrayViewD<'_, f64>> {
        let covariances = match &self.covariances {
            Covariances::Diagonal(variances) => variances.view().into_dyn(),
            Covariances::Full(matrices) => matrices.view().into_dyn(),
        };
        vec![self.weights.view().into_dyn(), self.means.view().into_dyn(), covariances]
    }

    fn columns(&self) -> usize {
        self.means.len_of(Axis(2))
    }

    fn components(&self) -> usize {
        self.weights.ncols()
    }

    fn likelihoods<'d>(
        &'d self,
        context: &Context,
        data: &'d Observations,
    ) -> Result<Box<dyn Likelihoods + 'd>> {
        let component = |m: usize| -> Result<Box<dyn Likelihoods + 'd>> {
            let (data, means) = (&data.table, self.means.index_axis(Axis(1), m));
            Ok(match &self.covariances {
                Covariances::Diagonal(all) => {
                    Box::new(Diagonal::new(data, means, all.index_axis(Axis(1), m))?)
                }
                Covariances::Full(all) => {
                    Box::new(Full::new(context, data, means, all.index_axis(Axis(1), m))?)
                }
            })
        };
        if self.components() == 1 {
            return component(0);
        }
        let components = (0..self.components()).map(component).collect::<Result<_>>()?;
        Ok(Box::new(Mixture::new(components, self.weights.view())?))
    }

    fn update(
        &mut self,
        context: &Context,
        totals: ArrayView2<f64>,
        rules: &Rules,
    ) -> Result<Vec<Spike>> {
        update::maximise(context, self, totals, rules)
    }

    fn sampler(&self, context: &Context, path: &[i64], _: u64) -> Result<Sampler<'_>> {
        let (tables, count) = (RowTables::new(self.weights.view(), path)?, self.components());
        let (mut roots, means) = (Vec::new(), as_slice(&self.means));
        for (state, component) in ndarray::indices(self.weights.dim()) {
            context.check()?;
            push(&mut roots, self.covariances.root(state, component)?)?;
        }
        Ok(Sampler::Reals(row_by_row(move |generator, state, row| {
            let own = state * count + if count > 1 { tables.draw(state, generator) } else { 0 };
            row.fill_with(|| generator.normal());
            roots[own].multiply(row);
            means[own * row.len()..].iter().zip(row).for_each(|(mean, x)| *x += mean);
        })))
    }

    fn separate(&mut self, twins: [usize; 2], generator: &mut Generator) -> Result<()> {
        probabilities::separate(self.weights.view_mut(), twins, generator);
        // Unequal spreads let the twins part in variance, if their rows share a mean.
        self.shift(&[(twins[0], SEPARATION), (twins[1], -SEPARATION)], 0.7, generator)
    }

    fn displace(&mut self, state: usize, generator: &mut Generator) -> Result<()> {
        self.shift(&[(state, 1.0)], 3.0, generator)
    }

    fn spread(&self, entry: usize) -> f64 {
        let n = self.columns();
        match &self.covariances {
            Covariances::Diagonal(variances) => as_slice(variances)[entry].sqrt(),
            Covariances::Full(matrices) => as_slice(matrices)[entry * n + entry % n].sqrt(),
        }
    }
}
