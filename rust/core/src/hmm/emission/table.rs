//! The observations as the user holds them, read a few rows at a time.

use fearless_simd::prelude::*;

use crate::dispatch;
use crate::hmm::lanes::{LANES, Lanes, from_pairs};

#[derive(Clone, Copy)]
pub enum Values<'a> {
    F64(&'a [f64]),
    F32(&'a [f32]),
    I64(&'a [i64]),
    I32(&'a [i32]),
    U8(&'a [u8]),
}

/// Evaluates the body for whichever type the values have.
macro_rules! with_values {
    ($values:expr, $slice:ident => $body:expr) => {
        match $values {
            Values::F64($slice) => $body,
            Values::F32($slice) => $body,
            Values::I64($slice) => $body,
            Values::I32($slice) => $body,
            Values::U8($slice) => $body,
        }
    };
}

/// NaN is a missing cell.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub values: Values<'a>,
    pub rows: usize,
    pub columns: usize,
    /// Whether the values lie column by column, as those of a data frame do.
    pub by_column: bool,
}

impl Table<'_> {
    /// Fills a tile, which has a strip for each column, with the rows from each lane's first on.
    #[allow(clippy::unnecessary_cast, reason = "one of the types is f64 already")]
    pub(super) fn read(&self, firsts: [usize; LANES], tile: &mut [Lanes]) {
        let steps = tile.len() / self.columns;
        let (parts, columns) = if self.by_column { (self.columns, 1) } else { (1, self.columns) };
        for (part, tile) in (0..parts).zip(tile.chunks_exact_mut(columns * steps)) {
            let firsts = firsts.map(|first| part * self.rows + first * columns);
            with_values!(self.values, values => interleave(values, firsts, steps, tile, |x| x as f64));
        }
    }
}

fn interleave<T: Copy>(
    values: &[T],
    firsts: [usize; LANES],
    steps: usize,
    tile: &mut [Lanes],
    widen: impl Fn(T) -> f64,
) {
    dispatch!(simd => {
        let (len, mut at) = (tile.len(), 0);
        let mut runs: [&[[T; 2]]; LANES] = [&[]; LANES];
        for lane in 0..LANES {
            runs[lane] = &values[firsts[lane]..].as_chunks().0[..len / 2];
        }
        for index in 0..len / 2 {
            let pair = from_pairs(simd, #[inline(always)] |lane| {
                let [first, second] = runs[lane][index];
                [widen(first), widen(second)]
            });
            for cells in pair {
                cells.store_array(&mut tile[at]);
                // The next column of this step, or the first of the next.
                at = if at + steps < len { at + steps } else { at + steps + 1 - len };
            }
        }
        if len % 2 == 1 {
            for lane in 0..LANES {
                tile[len - 1][lane] = widen(values[firsts[lane] + len - 1]);
            }
        }
    });
}
