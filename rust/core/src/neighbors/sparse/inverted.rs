//! The rows' non-zero entries, listed both by row and by column.

use std::ops::Range;

use crate::data::{Matrix, Row, Rows};
use crate::memory::{filled, reserve};
use crate::neighbors::distance::{Pair, SparseRow};
use crate::neighbors::filter::{BLOCK, Filter, Norm};
use crate::neighbors::metric::{Kind, normalise};
use crate::simd::Real;
use crate::{Context, Result, ensure, with_rows};

#[derive(Clone, Copy, Default)]
pub struct Posting {
    pub row: u32,
    pub column: u32,
    pub value: f64,
}

/// The non-zero entries of some rows.
#[derive(Default)]
pub struct Entries {
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl Entries {
    fn append(&mut self, matrix: Matrix, row: usize) -> Result<()> {
        with_rows!(matrix, rows => {
            let (Row::Dense(values) | Row::Sparse { values, .. }) = rows.row(row);
            self.reserve(values.len())?;
            rows.row(row).for_each(|column, value| {
                if value != 0.0 {
                    self.columns.push(column as u32);
                    self.values.push(value.as_f64());
                }
            });
        });
        Ok(())
    }

    fn reserve(&mut self, additional: usize) -> Result<()> {
        reserve(&mut self.columns, additional)?;
        reserve(&mut self.values, additional)
    }

    /// Replaces the entries with those of one row.
    pub fn load(&mut self, matrix: Matrix, row: usize) -> Result<SparseRow<'_>> {
        self.columns.clear();
        self.values.clear();
        self.append(matrix, row)?;
        Ok(self.get(0..self.values.len()))
    }

    fn get(&self, range: Range<usize>) -> SparseRow<'_> {
        SparseRow { columns: &self.columns[range.clone()], values: &self.values[range] }
    }
}

pub struct InvertedIndex {
    entries: Entries,
    row_starts: Vec<usize>,
    /// The most entries in a row.
    pub longest_row: usize,
    /// What [`embed`] returns for each row; padded to whole blocks.
    pub totals: Vec<f64>,
    pub largest_total: f64,
    /// Columns share a list if they are equal in their low bits, so that a billion empty columns
    /// take no room.
    list_starts: Vec<usize>,
    postings: Vec<Posting>,
}

/// Writes a row's values as the estimate sees them, and returns the sum of their terms, or under
/// [`Norm::Largest`] the largest.
pub fn embed(filter: &Filter, row: SparseRow, embedded: &mut Vec<f64>) -> Result<f64> {
    let SparseRow { columns, values } = row;
    embedded.clear();
    reserve(embedded, values.len())?;
    embedded.extend_from_slice(values);
    if filter.metric.kind == Kind::Cosine {
        normalise(embedded);
        // Rows of zeros too, which puts them at a right angle to all rows.
        return Ok(1.0);
    }
    let factors = columns.iter().map(|&column| filter.metric.factor(column as usize));
    if filter.norm == Norm::Largest {
        return Ok(factors.zip(values).map(|(factor, x)| factor * x.abs()).fold(0.0, f64::max));
    }
    embedded.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
    Ok(embedded.iter().map(|&value| filter.norm.term(value)).sum())
}

impl InvertedIndex {
    pub fn new(context: &Context, filter: &Filter, data: Matrix) -> Result<Self> {
        ensure!(filter.metric.kind != Kind::Haversine, "the haversine distance needs a dense X");
        ensure!(!filter.metric.is_ratio(), "the Canberra and Bray-Curtis distances need a dense X");
        let (n_rows, stored) = (data.n_rows(), with_rows!(data, rows => rows.values().len()));
        let mut entries = Entries::default();
        entries.reserve(stored)?;
        let n_lists = data.n_cols().min(stored).next_power_of_two();
        let (mut row_starts, mut list_starts) = (filled(0, n_rows + 1)?, filled(0, n_lists + 2)?);
        for row in 0..n_rows {
            if row % 1024 == 0 {
                context.check()?;
            }
            entries.append(data, row)?;
            row_starts[row + 1] = entries.values.len();
            for &column in &entries.columns[row_starts[row]..] {
                list_starts[(column as usize & (n_lists - 1)) + 2] += 1;
            }
        }
        for list in 2..list_starts.len() {
            list_starts[list] += list_starts[list - 1];
        }
        let mut postings = filled(Posting::default(), entries.values.len())?;
        let (mut totals, mut embedded) = (filled(0.0, n_rows.next_multiple_of(BLOCK))?, vec![]);
        for row in 0..n_rows {
            if row % 1024 == 0 {
                context.check()?;
            }
            let stored = entries.get(row_starts[row]..row_starts[row + 1]);
            totals[row] = embed(filter, stored, &mut embedded)?;
            for (&column, &value) in stored.columns.iter().zip(&embedded) {
                let next = &mut list_starts[(column as usize & (n_lists - 1)) + 1];
                postings[*next] = Posting { row: row as u32, column, value };
                *next += 1;
            }
        }
        list_starts.pop();
        let longest_row = row_starts.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0);
        let largest_total = totals.iter().copied().fold(0.0, f64::max);
        Ok(Self { entries, row_starts, longest_row, totals, largest_total, list_starts, postings })
    }

    pub fn n_entries(&self) -> usize {
        self.postings.len()
    }

    pub fn n_rows(&self) -> usize {
        self.row_starts.len() - 1
    }

    /// Roughly, the processor cycles for one query.
    pub fn cycles(&self) -> f64 {
        self.n_rows() as f64 + 0.1 * self.postings.len() as f64
    }

    pub fn distance(&self, pair: &mut Pair, row: usize, query: SparseRow) -> f64 {
        let point = self.entries.get(self.row_starts[row]..self.row_starts[row + 1]);
        pair.sparse_distance(point, query)
    }

    /// The postings of a column, among those of any others that share its list.
    pub fn list(&self, column: u32) -> &[Posting] {
        let list = column as usize & (self.list_starts.len() - 2);
        &self.postings[self.list_starts[list]..self.list_starts[list + 1]]
    }
}
