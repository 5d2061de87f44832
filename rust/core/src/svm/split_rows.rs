//! A linear machine's rows, with their wide columns apart from the others.

use ndarray::Array2;

use crate::Result;
use crate::data::Rows;
use crate::memory::{collect, filled, push, zeros_array};
use crate::simd::Real;

pub(super) fn column_ranges(x: impl Rows, rows: &[u32]) -> Result<Vec<f64>> {
    let mut columns = filled((f64::INFINITY, f64::NEG_INFINITY, 0), x.n_cols())?;
    for &row in rows {
        x.row(row as usize).for_each(|column, value| {
            let (least, most, count) = columns[column];
            columns[column] = (least.min(value.as_f64()), most.max(value.as_f64()), count + 1);
        });
    }
    collect(columns.into_iter().map(|(least, most, count)| match count == rows.len() {
        true => most - least,
        false => most.max(0.0) - least.min(0.0),
    }))
}

#[derive(Default)]
pub(super) struct SparseRows {
    pub offsets: Vec<i64>,
    pub columns: Vec<i32>,
    pub values: Vec<f64>,
}

impl SparseRows {
    fn new() -> Self {
        Self { offsets: vec![0], ..Self::default() }
    }

    fn push(&mut self, column: usize, value: f64) -> Result<()> {
        push(&mut self.columns, column as i32)?;
        push(&mut self.values, value)
    }

    fn end_row(&mut self) -> Result<()> {
        push(&mut self.offsets, self.values.len() as i64)
    }
}

pub(super) struct SplitRows {
    pub n_cols: usize,
    /// The widest first.
    pub wide_columns: Vec<usize>,
    pub wide: Array2<f64>,
    narrow: SparseRows,
}

impl SplitRows {
    pub fn new(x: impl Rows, rows: &[u32], ranges: &[f64], least_range: f64) -> Result<Self> {
        let mut wide_columns = collect((0..ranges.len()).filter(|&j| ranges[j] > least_range))?;
        wide_columns.sort_unstable_by(|&a, &b| ranges[b].total_cmp(&ranges[a]).then(a.cmp(&b)));
        // They are stored densely, which must not dwarf sparse data.
        wide_columns.truncate(64 + 2 * x.values().len() / x.n_rows());
        let mut places = filled(None, x.n_cols())?;
        wide_columns.iter().enumerate().for_each(|(place, &column)| places[column] = Some(place));
        let (mut wide, mut narrow) =
            (zeros_array((rows.len(), wide_columns.len()))?, SparseRows::new());
        for (i, &row) in rows.iter().enumerate() {
            let mut outcome = Ok(());
            x.row(row as usize).for_each(|column, value| match places[column] {
                Some(place) => wide[[i, place]] = value.as_f64(),
                None if outcome.is_ok() => outcome = narrow.push(column, value.as_f64()),
                None => {}
            });
            outcome.and_then(|()| narrow.end_row())?;
        }
        Ok(Self { n_cols: x.n_cols(), wide_columns, wide, narrow })
    }

    /// The narrow columns, followed by `z` in all but the far rows.
    pub fn with_wide(&self, z: &Array2<f64>, is_far: &[bool]) -> Result<SparseRows> {
        let mut rows = SparseRows::new();
        for (i, ends) in self.narrow.offsets.windows(2).enumerate() {
            for entry in ends[0] as usize..ends[1] as usize {
                rows.push(self.narrow.columns[entry] as usize, self.narrow.values[entry])?;
            }
            for (j, &value) in z.row(i).iter().enumerate().filter(|_| !is_far[i]) {
                rows.push(self.n_cols + j, value)?;
            }
            rows.end_row()?;
        }
        Ok(rows)
    }
}
