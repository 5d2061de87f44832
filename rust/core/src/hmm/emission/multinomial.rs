//! The outcomes of `n` trials: `ln b = Σ x ln θ + ln n! − Σ ln x!`.
//!
//! The missing cells of a row are one category, which holds the rest of its trials.

use ndarray::{ArrayView2, ArrayViewD, CowArray, Ix2, s};

use super::densities::counts::{CountLaw, Counts, LARGEST_COUNT, ln_factorial};
use super::interface::{
    Boxed, Domain, Emission, Kind, Observations, Sampler, Spike, Values, row_by_row, typed,
};
use super::probabilities;
use super::rules::Rules;
use crate::hmm::recursions::likelihoods::Likelihoods;
use crate::memory::copied_array;
use crate::random::Generator;
use crate::{Context, Result, ensure};

pub const KIND: Kind = Kind { name: "multinomial", domains: &[Domain::Probabilities], build };

struct Multinomial<'a> {
    /// States × columns.
    probabilities: CowArray<'a, f64, Ix2>,
}

fn build(arrays: Vec<Values>) -> Result<Boxed> {
    Ok(Box::new(Multinomial { probabilities: typed(arrays.into_iter().next())? }))
}

impl Emission for Multinomial<'_> {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn arrays(&self) -> Vec<ArrayViewD<'_, f64>> {
        vec![self.probabilities.view().into_dyn()]
    }

    fn columns(&self) -> usize {
        self.probabilities.ncols()
    }

    fn likelihoods<'d>(
        &'d self,
        _: &Context,
        data: &'d Observations,
    ) -> Result<Box<dyn Likelihoods + 'd>> {
        let probabilities = self.probabilities.view();
        let law = Box::new(Law { probabilities, trials: data.trials });
        Ok(Box::new(Counts::new(&data.table, probabilities, law)?))
    }

    fn update(
        &mut self,
        _: &Context,
        totals: ArrayView2<f64>,
        rules: &Rules,
    ) -> Result<Vec<Spike>> {
        if rules.learns('e') {
            let counts = totals.slice(s![.., ..self.columns()]);
            probabilities::estimate(
                self.probabilities.view_mut(),
                counts,
                rules.probabilities,
                0.0,
            )?;
        }
        Ok(Vec::new())
    }

    /// Each category takes a binomial share of the trials that those before it left.
    fn sampler(&self, _: &Context, _: &[i64], trials: u64) -> Result<Sampler<'_>> {
        let is_valid = self.probabilities.iter().all(|p| p.is_finite() && *p >= 0.0);
        ensure!(is_valid, "emissionprob_ must hold probabilities");
        let mut shares = copied_array(self.probabilities.view())?;
        for mut row in shares.rows_mut() {
            let mut rest = 0.0;
            for share in row.iter_mut().rev() {
                rest += *share;
                *share = if rest > 0.0 { *share / rest } else { 0.0 };
            }
        }
        Ok(Sampler::Counts(row_by_row(move |generator, state, row| {
            let mut left = trials;
            for (count, &share) in row.iter_mut().zip(shares.row(state)) {
                *count = generator.binomial(left, share) as i64;
                left -= *count as u64;
            }
        })))
    }

    fn separate(&mut self, twins: [usize; 2], generator: &mut Generator) -> Result<()> {
        probabilities::separate(self.probabilities.view_mut(), twins, generator);
        Ok(())
    }

    fn displace(&mut self, state: usize, generator: &mut Generator) -> Result<()> {
        probabilities::displace(self.probabilities.view_mut(), state, generator);
        Ok(())
    }
}

struct Law<'a> {
    probabilities: ArrayView2<'a, f64>,
    /// Of every row, of each, or none if unknown.
    trials: &'a [f64],
}

impl Law<'_> {
    /// The trials that fell in the missing cells of a row.
    fn missing_trials(&self, index: usize, row: &[f64]) -> Result<f64> {
        if row.iter().all(|x| x.is_nan()) {
            return Ok(0.0);
        }
        ensure!(
            !self.trials.is_empty(),
            "row {index} of X has missing cells, so n_trials must be given"
        );
        let trials = self.trials[index.min(self.trials.len() - 1)];
        let seen: f64 = row.iter().filter(|x| !x.is_nan()).sum();
        ensure!(seen <= trials, "row {index} of X has {seen} counts, but n_trials is {trials}");
        Ok(trials - seen)
    }

    fn missing_probability(&self, state: usize, row: &[f64]) -> f64 {
        let cells = row.iter().zip(self.probabilities.row(state));
        cells.filter(|(x, _)| x.is_nan()).map(|(_, p)| p).sum()
    }
}

impl CountLaw for Law<'_> {
    fn largest_regular(&self) -> f64 {
        LARGEST_COUNT
    }

    fn is_given_its_total(&self) -> bool {
        true
    }

    fn required_totals(&self) -> &[f64] {
        self.trials
    }

    fn log_likelihood(&self, state: usize, index: usize, row: &[f64]) -> Result<f64> {
        let term = |x: f64, p: f64| if x > 0.0 { x * libm::log(p) - ln_factorial(x) } else { 0.0 };
        let missing = self.missing_trials(index, row)?;
        let present = row.iter().zip(self.probabilities.row(state)).filter(|(x, _)| !x.is_nan());
        let trials = missing + present.clone().map(|(x, _)| x).sum::<f64>();
        Ok(ln_factorial(trials)
            + term(missing, self.missing_probability(state, row))
            + present.map(|(&x, &p)| term(x, p)).sum::<f64>())
    }

    fn imputed_scale(&self, state: usize, index: usize, row: &[f64]) -> Result<f64> {
        let probability = self.missing_probability(state, row);
        let missing = self.missing_trials(index, row)?;
        Ok(if probability > 0.0 { (missing / probability).min(f64::MAX) } else { 0.0 })
    }
}
