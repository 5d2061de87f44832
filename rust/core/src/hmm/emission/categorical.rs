//! One symbol a row. The statistics are the weight of each symbol, and last that of missing rows.

use std::ops::Range;
use std::sync::OnceLock;

use fearless_simd::prelude::*;

use super::{Emission, Table, Values};
use crate::hmm::quad::{Quad, Quads, add_to, load, quads_for, take_logarithms};
use crate::{Error, Result, dispatch, invalid};

pub struct Categorical<'a> {
    data: Table<'a>,
    /// A row for each state.
    probabilities: &'a [f64],
    states: usize,
    symbols: usize,
    /// A padded row for each symbol and one for a missing symbol: as they are, and as logarithms.
    by_symbol: [OnceLock<Result<Quads>>; 2],
}

impl<'a> Categorical<'a> {
    pub fn new(data: Table<'a>, states: usize, probabilities: &'a [f64]) -> Self {
        let symbols = probabilities.len() / states;
        Self { data, probabilities, states, symbols, by_symbol: Default::default() }
    }

    fn probability(&self, symbol: usize, state: usize) -> f64 {
        if symbol < self.symbols { self.probabilities[state * self.symbols + symbol] } else { 1.0 }
    }

    fn out_of_range(&self, row: usize) -> Error {
        invalid!(
            "X has the symbol {} at row {row}, but the model has n_features={}: symbols are whole \
             numbers from 0 to {}",
            self.data.doubles(&(row..row + 1))[0],
            self.symbols,
            self.symbols - 1
        )
    }

    /// Hands `visit` each row's place in a tile and its symbol, which is `self.symbols` if missing.
    #[inline(always)]
    fn for_each_symbol(
        &self,
        rows: Range<usize>,
        stride: usize,
        mut visit: impl FnMut(usize, usize),
    ) -> Result<()> {
        let symbols = self.symbols;
        macro_rules! visit_integers {
            ($values:expr) => {
                for (t, &symbol) in $values[rows.clone()].iter().enumerate() {
                    if symbol as usize >= symbols {
                        return Err(self.out_of_range(rows.start + t));
                    }
                    visit(t * stride, symbol as usize);
                }
            };
        }
        match self.data.values {
            Values::I64(values) => visit_integers!(values),
            Values::I32(values) => visit_integers!(values),
            Values::U8(values) => visit_integers!(values),
            _ => {
                for (t, &value) in self.data.doubles(&rows).iter().enumerate() {
                    let symbol = value as u32;
                    let is_symbol = f64::from(symbol) == value && (symbol as usize) < symbols;
                    if !is_symbol && !value.is_nan() {
                        return Err(self.out_of_range(rows.start + t));
                    }
                    visit(t * stride, if is_symbol { symbol as usize } else { symbols });
                }
            }
        }
        Ok(())
    }

    fn look_up(
        &self,
        rows: Range<usize>,
        tile: &mut [Quad],
        stride: usize,
        logs: bool,
    ) -> Result<()> {
        let quads = quads_for(self.states);
        if self.data.rows < self.symbols {
            // Too few rows to repay turning the whole matrix.
            return self.for_each_symbol(rows, stride, |at, symbol| {
                let row = &mut tile[at..at + quads];
                for (state, out) in row.as_flattened_mut().iter_mut().enumerate() {
                    *out = if state < self.states { self.probability(symbol, state) } else { 0.0 };
                }
                if logs {
                    take_logarithms(row);
                }
            });
        }
        let table = self.by_symbol[usize::from(logs)].get_or_init(|| {
            let entry = |symbol, state| self.probability(symbol, state);
            let mut table = Quads::from_fn(self.symbols + 1, self.states, 0.0, entry)?;
            if logs {
                take_logarithms(&mut table);
            }
            Ok(table)
        });
        let table = &table.as_ref().map_err(Clone::clone)?[..];
        dispatch!(simd => match quads {
            1 => self.copy_rows(simd, rows, table, tile, stride, 1),
            2 => self.copy_rows(simd, rows, table, tile, stride, 2),
            _ => self.copy_rows(simd, rows, table, tile, stride, quads),
        })
    }

    #[inline(always)]
    fn copy_rows<S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        table: &[Quad],
        tile: &mut [Quad],
        stride: usize,
        quads: usize,
    ) -> Result<()> {
        let table = &table[..(self.symbols + 1) * quads];
        self.for_each_symbol(
            rows,
            stride,
            #[inline(always)]
            |at, symbol| {
                for quad in 0..quads {
                    load(simd, &table[symbol * quads + quad]).store_array(&mut tile[at + quad]);
                }
            },
        )
    }

    #[inline(always)]
    fn add_rows<S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        (weights, stride): (&[Quad], usize),
        totals: &mut [Quad],
        quads: usize,
    ) -> Result<()> {
        self.for_each_symbol(
            rows,
            stride,
            #[inline(always)]
            |at, symbol| {
                for quad in 0..quads {
                    add_to(&mut totals[symbol * quads + quad], load(simd, &weights[at + quad]));
                }
            },
        )
    }
}

impl Emission for Categorical<'_> {
    fn states(&self) -> usize {
        self.states
    }

    fn row_nanos(&self) -> usize {
        self.states / 8
    }

    fn log_likelihoods(&self, rows: Range<usize>, tile: &mut [Quad], stride: usize) -> Result<()> {
        self.look_up(rows, tile, stride, true)
    }

    fn likelihoods(&self, rows: Range<usize>, tile: &mut [Quad], stride: usize) -> Result<f64> {
        self.look_up(rows, tile, stride, false).map(|()| 0.0)
    }

    fn statistics_per_state(&self) -> usize {
        self.symbols + 1
    }

    fn accumulate(
        &self,
        rows: Range<usize>,
        weights: &[Quad],
        stride: usize,
        totals: &mut [Quad],
    ) -> Result<()> {
        dispatch!(simd => match quads_for(self.states) {
            1 => self.add_rows(simd, rows, (weights, stride), totals, 1),
            quads => self.add_rows(simd, rows, (weights, stride), totals, quads),
        })
    }
}
