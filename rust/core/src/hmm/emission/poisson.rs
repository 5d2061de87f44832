//! An independent Poisson count in each column: `ln b = Σ x ln λ − Σ λ − Σ ln x!`.

use ndarray::{ArrayView2, ArrayViewD, Axis, CowArray, Ix2, Zip};

use super::densities::counts::{CountLaw, Counts};
use super::interface::{
    Boxed, Domain, Emission, Kind, Observations, SEPARATION, Sampler, Spike, Values,
    random_direction, row_by_row, typed,
};
use super::rules::{LEAST_WEIGHT, Rules};
use crate::distributions::fit::moments;
use crate::hmm::recursions::likelihoods::Likelihoods;
use crate::memory::zeros;
use crate::random::Generator;
use crate::random::counts::LARGEST_MEAN;
use crate::random::saddle_point::ln_poisson;
use crate::{Context, Result, ensure};

pub const KIND: Kind = Kind { name: "poisson", domains: &[Domain::Rates], build };

/// Above this the terms of the log-probability cancel too many digits.
const LARGE_COUNT: f64 = 1e6;

struct Poisson<'a> {
    /// States × columns.
    rates: CowArray<'a, f64, Ix2>,
}

fn build(arrays: Vec<Values>) -> Result<Boxed> {
    Ok(Box::new(Poisson { rates: typed(arrays.into_iter().next())? }))
}

impl Poisson<'_> {
    /// Moves each of `states` by its multiple of one random direction, in standard deviations.
    fn shift(&mut self, states: &[(usize, f64)], generator: &mut Generator) -> Result<()> {
        let mut direction = zeros(self.columns())?;
        random_direction(generator, 1.0, &mut direction);
        for &(state, distance) in states {
            for (rate, z) in self.rates.row_mut(state).iter_mut().zip(&direction) {
                *rate *= libm::exp(distance * z / (*rate + 1.0).sqrt());
            }
        }
        Ok(())
    }
}

impl Emission for Poisson<'_> {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn arrays(&self) -> Vec<ArrayViewD<'_, f64>> {
        vec![self.rates.view().into_dyn()]
    }

    fn columns(&self) -> usize {
        self.rates.ncols()
    }

    fn likelihoods<'d>(
        &'d self,
        _: &Context,
        data: &'d Observations,
    ) -> Result<Box<dyn Likelihoods + 'd>> {
        let rates = self.rates.view();
        Ok(Box::new(Counts::new(&data.table, rates, Box::new(Law { rates }))?))
    }

    fn update(
        &mut self,
        _: &Context,
        totals: ArrayView2<f64>,
        rules: &Rules,
    ) -> Result<Vec<Spike>> {
        if rules.learns('l') {
            let (sums, rows) = totals.split_at(Axis(1), self.columns());
            let (prior_sums, prior_rows) =
                (rules.mean.shaped(sums.raw_dim())?, rules.mean_weight.shaped(sums.raw_dim())?);
            Zip::from(&mut self.rates)
                .and(sums)
                .and(rows)
                .and(prior_sums)
                .and(prior_rows)
                .for_each(|rate, sum, rows, prior_sum, prior_rows| {
                    if rows + prior_rows > LEAST_WEIGHT {
                        *rate = moments::mean(sum + prior_sum, rows + prior_rows);
                    }
                });
        }
        Ok(Vec::new())
    }

    fn sampler(&self, _: &Context, _: &[i64], _: u64) -> Result<Sampler<'_>> {
        let is_drawable = |rate: &f64| (0.0..=LARGEST_MEAN).contains(rate);
        ensure!(
            self.rates.iter().all(is_drawable),
            "lambdas_ must be at most {LARGEST_MEAN:e} to sample"
        );
        Ok(Sampler::Counts(row_by_row(|generator, state, row| {
            for (count, &rate) in row.iter_mut().zip(self.rates.row(state)) {
                *count = generator.poisson(rate) as i64;
            }
        })))
    }

    fn separate(&mut self, [first, second]: [usize; 2], generator: &mut Generator) -> Result<()> {
        self.shift(&[(first, SEPARATION), (second, -SEPARATION)], generator)
    }

    fn displace(&mut self, state: usize, generator: &mut Generator) -> Result<()> {
        self.shift(&[(state, 1.5)], generator)
    }
}

struct Law<'a> {
    rates: ArrayView2<'a, f64>,
}

impl CountLaw for Law<'_> {
    fn largest_regular(&self) -> f64 {
        LARGE_COUNT
    }

    fn constant(&self, state: usize) -> f64 {
        -self.rates.row(state).sum()
    }

    fn log_likelihood(&self, state: usize, _: usize, row: &[f64]) -> Result<f64> {
        let present = row.iter().zip(self.rates.row(state)).filter(|(x, _)| !x.is_nan());
        Ok(present.map(|(&x, &rate)| ln_poisson(x, rate)).sum())
    }
}
