//! The moments of each column of a table, over the cells that are not missing.

use super::moments::Moments;
use super::table::Table;
use crate::memory::zeros;
use crate::{Context, Result};

/// A tile of a row-major table stays in the cache while its columns are read in turn.
const TILE_ROWS: usize = 2048;
const TILE_COLUMNS: usize = 32;

/// NaN is a missing cell. An infinite one leaves its column's moments not finite.
pub fn table_moments(context: &Context, table: &Table) -> Result<Vec<Moments>> {
    let (n_rows, n_cols) = table.shape();
    let n_across = n_cols.div_ceil(TILE_COLUMNS);
    let of_tile = |tile: usize| {
        let (top, left) = (tile / n_across * TILE_ROWS, tile % n_across * TILE_COLUMNS);
        let mut cells = zeros(TILE_ROWS.min(n_rows - top))?;
        let mut moments = [Moments::default(); TILE_COLUMNS];
        for (column, moments) in (left..n_cols).zip(&mut moments) {
            table.copy_column(column, top, &mut cells);
            *moments = Moments::of(without_missing(&mut cells));
        }
        Ok((left, moments))
    };
    let merge = |all: &mut Vec<Moments>, (left, tile): (usize, [Moments; TILE_COLUMNS])| {
        all[left..].iter_mut().zip(tile).for_each(|(all, own)| *all = all.merge(own));
    };
    let tiles = 0..n_rows.div_ceil(TILE_ROWS) * n_across;
    context.fold(tiles, n_rows * n_cols, of_tile, zeros(n_cols)?, merge)
}

fn without_missing(cells: &mut [f64]) -> &[f64] {
    if !cells.iter().fold(false, |any, cell| any | cell.is_nan()) {
        return cells;
    }
    let mut len = 0;
    for index in 0..cells.len() {
        let cell = cells[index];
        cells[len] = cell;
        len += usize::from(!cell.is_nan());
    }
    &cells[..len]
}
