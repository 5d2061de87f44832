//! Where the weights of the states go, a tile at a time: into an output, or into statistics.

use std::ops::Range;

use super::pass::{Leg, Pass};
use super::quad::{Quad, Quads, exponentiate};
use crate::Result;

/// The expected counts of one job, or of all.
#[derive(Default)]
pub struct Statistics {
    pub start: Quads,
    /// `Σₜ αₜ(i) qₜ₊₁(j)` over the scaled legs, which times `Aᵢⱼ` is their flow.
    outer_products: Quads,
    /// The flow of the wide legs, for each piece of a diagonal.
    diagonal_flows: Quads,
    pub emission: Quads,
}

impl Statistics {
    pub fn new(pass: &Pass) -> Result<Self> {
        let quads = pass.chain.quads;
        Ok(Self {
            start: Quads::zeros(quads)?,
            outer_products: Quads::zeros(4 * quads * quads)?,
            diagonal_flows: Quads::default(),
            emission: Quads::zeros(pass.emission.statistics_per_state() * quads)?,
        })
    }

    pub fn merge(&mut self, other: Self) {
        for (total, part) in [
            (&mut self.start, other.start),
            (&mut self.outer_products, other.outer_products),
            (&mut self.diagonal_flows, other.diagonal_flows),
            (&mut self.emission, other.emission),
        ] {
            if total.is_empty() {
                *total = part;
            } else {
                let pairs = total.as_flattened_mut().iter_mut().zip(part.as_flattened());
                pairs.for_each(|(total, part)| *total += part);
            }
        }
    }

    /// The expected number of each transition, row by row.
    pub fn transitions(&self, pass: &Pass) -> Result<Vec<f64>> {
        let (chain, states) = (pass.chain, pass.chain.states);
        let products = self.outer_products.as_flattened().chunks_exact(4 * chain.quads);
        let mut counts = vec![0.0; states * states];
        for (i, products) in products.take(states).enumerate() {
            for j in (0..states).filter(|&j| chain.transition(i, j) > 0.0) {
                counts[i * states + j] = chain.transition(i, j) * products[j];
            }
        }
        if !self.diagonal_flows.is_empty() {
            let add = |i, j, flow| counts[i * states + j] += flow;
            chain.reversed()?.diagonals()?.for_each_flow(&self.diagonal_flows, add);
        }
        Ok(counts)
    }
}

pub enum Destination<'a> {
    /// A row of probabilities for each step.
    Probabilities(&'a mut [f64]),
    /// A row of logarithms for each step, each up to its own constant.
    Logarithms(&'a mut [f64]),
    /// The likeliest state at each step.
    Likeliest(&'a mut [i64]),
    Statistics(Statistics),
}

pub struct Sink<'a> {
    pub destination: Destination<'a>,
    /// The row of the data at which the destination begins.
    pub first_row: usize,
    /// For each leg that follows a cut, its first row and that row's posterior.
    pub after_cuts: Vec<(usize, Vec<f64>)>,
}

impl Sink<'_> {
    /// Takes the weights of `rows`. They need to sum to 1 only for statistics.
    pub fn take(
        &mut self,
        pass: &Pass,
        rows: Range<usize>,
        weights: &[Quad],
        stride: usize,
    ) -> Result<()> {
        let states = pass.chain.states;
        let own = rows.start - self.first_row..rows.end - self.first_row;
        let cells = own.start * states..own.end * states;
        let each_row = weights.chunks(stride).map(|row| &row.as_flattened()[..states]);
        match &mut self.destination {
            Destination::Probabilities(out) => match states {
                2 => normalise_rows(&mut out[cells], weights, stride, 2),
                3 => normalise_rows(&mut out[cells], weights, stride, 3),
                4 => normalise_rows(&mut out[cells], weights, stride, 4),
                _ => normalise_rows(&mut out[cells], weights, stride, states),
            },
            Destination::Logarithms(out) => {
                for (out, row) in out[cells].chunks_exact_mut(states).zip(each_row) {
                    out.iter_mut().zip(row).for_each(|(out, &weight)| *out = libm::log(weight));
                }
            }
            Destination::Likeliest(out) => {
                for (out, row) in out[own].iter_mut().zip(each_row) {
                    let better = |best: usize, j| if row[j] > row[best] { j } else { best };
                    *out = (1..states).fold(0, better) as i64;
                }
            }
            Destination::Statistics(statistics) => {
                pass.emission.accumulate(rows, weights, stride, &mut statistics.emission)?;
            }
        }
        Ok(())
    }

    /// Takes the logarithms of the weights of `rows`, from a tile of one stream.
    pub fn take_logarithms(
        &mut self,
        pass: &Pass,
        rows: Range<usize>,
        logs: &mut [Quad],
    ) -> Result<()> {
        let (states, quads) = (pass.chain.states, pass.chain.quads);
        let Destination::Logarithms(out) = &mut self.destination else {
            exponentiate(logs, quads, rows.len(), states);
            return self.take(pass, rows, logs, quads);
        };
        let out = &mut out[(rows.start - self.first_row) * states..][..rows.len() * states];
        for (out, row) in out.chunks_exact_mut(states).zip(logs.chunks(quads)) {
            out.copy_from_slice(&row.as_flattened()[..states]);
        }
        Ok(())
    }

    /// Takes the posterior of a leg's first row.
    pub fn take_first(&mut self, leg: &Leg, posterior: &[Quad]) {
        let posterior = posterior.as_flattened();
        if leg.start.is_some() {
            self.after_cuts.push((leg.rows.start, posterior.to_vec()));
        } else if let Destination::Statistics(statistics) = &mut self.destination {
            let totals = statistics.start.as_flattened_mut().iter_mut();
            totals.zip(posterior).for_each(|(total, weight)| *total += weight);
        }
    }

    pub fn outer_products(&mut self) -> Option<&mut [Quad]> {
        match &mut self.destination {
            Destination::Statistics(statistics) => Some(&mut statistics.outer_products),
            _ => None,
        }
    }

    /// Empty unless statistics are wanted.
    pub fn diagonal_flows(&mut self, pieces: usize) -> Result<&mut [Quad]> {
        match &mut self.destination {
            Destination::Statistics(statistics) => statistics.diagonal_flows.first(pieces),
            _ => Ok(&mut []),
        }
    }
}

#[inline(always)]
fn normalise_rows(out: &mut [f64], weights: &[Quad], stride: usize, states: usize) {
    for (out, row) in out.chunks_exact_mut(states).zip(weights.chunks(stride)) {
        let mut sums = row[0];
        for quad in &row[1..states.div_ceil(4)] {
            sums = std::array::from_fn(|lane| sums[lane] + quad[lane]);
        }
        let total = (sums[0] + sums[2]) + (sums[1] + sums[3]);
        out.iter_mut().zip(&row.as_flattened()[..states]).for_each(|(out, w)| *out = w / total);
    }
}
