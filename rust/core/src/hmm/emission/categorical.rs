//! One symbol a row. The statistics are the weight of each symbol, and last that of missing rows.

use std::sync::OnceLock;

use fearless_simd::f64x2;
use fearless_simd::prelude::*;
use ndarray::{ArrayView2, ArrayViewD, CowArray, Ix2, s};

use super::interface::{
    Boxed, Domain, Emission, Kind, Observations, Sampler, Spike, Values, as_slice, row_by_row,
    typed,
};
use super::probabilities::{self, RowTables};
use super::rules::Rules;
use crate::data::{Cells, Table};
use crate::hmm::recursions::batch::{Batch, read_tile};
use crate::hmm::recursions::lanes::{
    LANES, Lanes, MOST_STEPS, NEVER, TWO_52, from_pairs, in_blocks, into_pairs, load, normalise,
    splat, take_logarithms,
};
use crate::hmm::recursions::likelihoods::Likelihoods;
use crate::memory::filled;
use crate::random::Generator;
use crate::{Context, Result, dispatch, ensure};

pub const KIND: Kind = Kind { name: "categorical", domains: &[Domain::Probabilities], build };

struct Categorical<'a> {
    /// States × symbols.
    probabilities: CowArray<'a, f64, Ix2>,
}

fn build(arrays: Vec<Values>) -> Result<Boxed> {
    Ok(Box::new(Categorical { probabilities: typed(arrays.into_iter().next())? }))
}

impl Emission for Categorical<'_> {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn arrays(&self) -> Vec<ArrayViewD<'_, f64>> {
        vec![self.probabilities.view().into_dyn()]
    }

    fn columns(&self) -> usize {
        1
    }

    fn likelihoods<'d>(
        &'d self,
        _: &Context,
        data: &'d Observations,
    ) -> Result<Box<dyn Likelihoods + 'd>> {
        let ((states, symbols), data) = (self.probabilities.dim(), &data.table);
        let (probabilities, by_symbol) = (as_slice(&self.probabilities), Default::default());
        Ok(Box::new(SymbolLikelihoods { data, probabilities, states, symbols, by_symbol }))
    }

    fn update(
        &mut self,
        _: &Context,
        totals: ArrayView2<f64>,
        rules: &Rules,
    ) -> Result<Vec<Spike>> {
        if rules.learns('e') {
            let counts = totals.slice(s![.., ..-1]);
            probabilities::estimate(
                self.probabilities.view_mut(),
                counts,
                rules.probabilities,
                0.0,
            )?;
        }
        Ok(Vec::new())
    }

    fn missing_rows(&self, totals: ArrayView2<f64>, state: usize) -> f64 {
        totals[[state, self.probabilities.ncols()]]
    }

    fn sampler(&self, _: &Context, path: &[i64], _: u64) -> Result<Sampler<'_>> {
        let tables = RowTables::new(self.probabilities.view(), path)?;
        Ok(Sampler::Counts(row_by_row(move |generator, state, row| {
            row[0] = tables.draw(state, generator) as i64;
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

/// A run of symbols for each lane.
type Runs = [[u32; MOST_STEPS]; LANES];

struct SymbolLikelihoods<'a> {
    data: &'a Table<'a>,
    /// A row for each state.
    probabilities: &'a [f64],
    states: usize,
    symbols: usize,
    /// A padded row for each symbol and one for a missing symbol: as they are, and as logarithms.
    by_symbol: [OnceLock<Result<Vec<f64>>>; 2],
}

impl<'a> SymbolLikelihoods<'a> {
    fn probability(&self, symbol: usize, state: usize) -> f64 {
        if symbol < self.symbols { self.probabilities[state * self.symbols + symbol] } else { 1.0 }
    }

    /// Each lane's run of symbols, with `self.symbols` where one is missing.
    fn read<'b>(&self, batch: &'b mut Batch) -> Result<&'b Runs> {
        let (steps, symbols) = (batch.steps, self.symbols as u32);
        let room = batch.spare.first(size_of::<Runs>() / size_of::<Lanes>())?.as_flattened_mut();
        let out = bytemuck::cast_slice_mut(room)
            .as_chunks_mut()
            .0
            .first_chunk_mut()
            .expect("there is room");
        // One more than a missing symbol marks a value that is neither.
        let whole =
            |value: i64| if (value as u64) < symbols.into() { value as u32 } else { symbols + 1 };
        let narrow = |value: u32| if value < symbols { value } else { symbols + 1 };
        let real = |value: f64| match value as u32 {
            symbol if f64::from(symbol) == value && symbol < symbols => symbol,
            _ => symbols + u32::from(!value.is_nan()),
        };
        let firsts = &batch.firsts;
        let column = self.data.panels().next().expect("there is a column");
        let starts = &firsts.map(|first| column.start + first);
        let largest = match column.cells {
            Cells::I64(values) => encode(values, starts, steps, out, whole),
            Cells::I32(values) => encode(values, starts, steps, out, |x| narrow(x as u32)),
            Cells::I16(values) => encode(values, starts, steps, out, |x| narrow(x as u32)),
            Cells::I8(values) => encode(values, starts, steps, out, |x| narrow(x as u32)),
            Cells::U8(values) => encode(values, starts, steps, out, |x| narrow(x.into())),
            Cells::F64(values) => encode(values, starts, steps, out, real),
            Cells::F32(values) => encode(values, starts, steps, out, |x| real(x.into())),
        };
        if largest > symbols {
            let rows =
                out.iter().zip(firsts).flat_map(|(run, first)| run[..steps].iter().zip(*first..));
            let row =
                rows.filter(|(code, _)| **code > symbols).map(|(_, row)| row).min().unwrap_or(0);
            let mut value = [[0.0; LANES]];
            read_tile(self.data, [row; LANES], &mut value);
            ensure!(
                false,
                "X has the symbol {} at row {row}, but the model has n_features={symbols}: symbols \
                 are whole numbers from 0 to {}",
                value[0][0],
                symbols - 1
            );
        }
        Ok(out)
    }

    fn look_up(&self, batch: &mut Batch, tile: &mut [Lanes], logs: bool) -> Result<()> {
        let (steps, width, runs) =
            (batch.steps, self.states.next_multiple_of(2), self.read(batch)?);
        if self.data.n_rows < self.symbols {
            // Too few rows to repay turning the whole matrix.
            for (state, strip) in tile.chunks_exact_mut(steps).enumerate() {
                for (t, out) in strip.iter_mut().enumerate() {
                    *out = runs.each_ref().map(|run| self.probability(run[t] as usize, state));
                }
            }
            if logs {
                take_logarithms(tile.as_flattened_mut());
            }
            return Ok(());
        }
        let table = self.by_symbol[usize::from(logs)].get_or_init(|| {
            let mut table = filled(1.0, (self.symbols + 1) * width)?;
            for (symbol, row) in table.chunks_exact_mut(width).enumerate() {
                (0..self.states).for_each(|state| row[state] = self.probability(symbol, state));
            }
            if logs {
                take_logarithms(&mut table);
            }
            Ok(table)
        });
        let table = table.as_ref().map_err(Clone::clone)?.as_chunks().0;
        dispatch!(simd => match width / 2 {
            1 => copy_rows(simd, (runs, steps), table, 1, tile),
            2 => copy_rows(simd, (runs, steps), table, 2, tile),
            pairs => copy_rows(simd, (runs, steps), table, pairs, tile),
        });
        Ok(())
    }
}

/// Writes the codes of each lane's run, and returns the largest.
fn encode<T: Copy>(
    values: &[T],
    firsts: &[usize; LANES],
    steps: usize,
    out: &mut Runs,
    code: impl Fn(T) -> u32,
) -> u32 {
    dispatch!(_ => {
        let mut largest = [0; LANES];
        for (&first, out) in firsts.iter().zip(out) {
            let (run, out) = (&values[first..][..steps], &mut out[..steps]);
            in_blocks!(first, K in 0..steps, [8, 2, 1] {
                let (run, mut codes) = (&run[first..first + K], [0; K]);
                for k in 0..K {
                    codes[k] = code(run[k]);
                    largest[k] = largest[k].max(codes[k]);
                }
                out[first..first + K].copy_from_slice(&codes);
            });
        }
        largest.into_iter().fold(0, u32::max)
    })
}

#[inline(always)]
fn copy_rows<S: Simd>(
    simd: S,
    (runs, steps): (&Runs, usize),
    table: &[[f64; 2]],
    pairs: usize,
    tile: &mut [Lanes],
) {
    assert!(steps <= MOST_STEPS);
    for t in 0..steps {
        let mut rows: [&[[f64; 2]]; LANES] = [&[]; LANES];
        for lane in 0..LANES {
            rows[lane] = &table[runs[lane][t] as usize * pairs..][..pairs];
        }
        for pair in 0..pairs {
            let [first, second] = from_pairs(
                simd,
                #[inline(always)]
                |lane| rows[lane][pair],
            );
            first.store_array(&mut tile[2 * pair * steps + t]);
            if let Some(out) = tile.get_mut((2 * pair + 1) * steps + t) {
                second.store_array(out);
            }
        }
    }
}

#[inline(always)]
fn add_rows<S: Simd>(
    simd: S,
    (runs, steps): (&Runs, usize),
    weights: &[Lanes],
    pairs: usize,
    totals: &mut [[f64; 2]],
) {
    assert!(steps <= MOST_STEPS);
    for (pair, strips) in weights.chunks(2 * steps).enumerate() {
        // An odd state out fills the padding with its own weights, which nothing reads.
        let (first, second) = (&strips[..steps], &strips[strips.len() - steps..][..steps]);
        let totals = &mut totals[pair..];
        for t in 0..steps {
            let weights = into_pairs(load(simd, &first[t]), load(simd, &second[t]));
            for lane in 0..LANES {
                let total = &mut totals[runs[lane][t] as usize * pairs];
                (f64x2::load_array_ref(simd, total) + weights[lane]).store_array(total);
            }
        }
    }
}

impl Likelihoods for SymbolLikelihoods<'_> {
    fn row_nanos(&self) -> usize {
        self.states / 6
    }

    fn log_likelihoods(&self, batch: &mut Batch, tile: &mut [Lanes]) -> Result<()> {
        self.look_up(batch, tile, true)
    }

    fn likelihoods(&self, batch: &mut Batch, tile: &mut [Lanes]) -> Result<Lanes> {
        self.look_up(batch, tile, false).map(|()| [0.0; LANES])
    }

    fn split_likelihoods(
        &self,
        batch: &mut Batch,
        [mantissas, exponents]: [&mut [Lanes]; 2],
    ) -> Result<Lanes> {
        self.look_up(batch, mantissas, false)?;
        dispatch!(simd => for (mantissa, exponent) in mantissas.iter_mut().zip(exponents) {
            // The factor lifts a subnormal probability.
            let probability = load(simd, mantissa);
            let offset = probability.simd_gt(0.0).select(splat(simd, -52.0), splat(simd, NEVER));
            let parts = normalise(probability * TWO_52, offset);
            parts.0.store_array(mantissa);
            parts.1.store_array(exponent);
        });
        Ok([0.0; LANES])
    }

    fn statistics_per_state(&self) -> usize {
        self.symbols + 1
    }

    fn accumulate(&self, batch: &mut Batch, weights: &[Lanes], totals: &mut [f64]) -> Result<()> {
        let (steps, runs, totals) = (batch.steps, self.read(batch)?, totals.as_chunks_mut().0);
        dispatch!(simd => match self.states.div_ceil(2) {
            1 => add_rows(simd, (runs, steps), weights, 1, totals),
            2 => add_rows(simd, (runs, steps), weights, 2, totals),
            pairs => add_rows(simd, (runs, steps), weights, pairs, totals),
        });
        Ok(())
    }
}
