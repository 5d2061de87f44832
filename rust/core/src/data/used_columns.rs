//! A sparse matrix without its empty columns, so that time and memory follow the stored entries.
//!
//! Hashed features fill a few of millions of columns. A method solves on those, and scatters its
//! result. A bitmap marks them, and a column's new number is the count of the marks before it.

use super::rows::Matrix;
use crate::Result;
use crate::memory::{collect, with_capacity, zeros};

#[derive(Debug)]
pub struct UsedColumns {
    /// The original numbers, in increasing order.
    columns: Vec<u32>,
    /// The new number of each stored entry's column.
    renumbered: Vec<u32>,
    marks: Vec<u64>,
    /// For each word of `marks` that has one.
    marks_before: Vec<u32>,
}

impl UsedColumns {
    /// None if the matrix is dense, or if most of its columns are in use.
    pub fn new(x: Matrix) -> Result<Option<Self>> {
        let stored = match x {
            Matrix::CsrF32(x) => x.entries_from(0).0,
            Matrix::CsrF64(x) => x.entries_from(0).0,
            _ => return Ok(None),
        };
        let mut marks = zeros::<u64>(x.n_cols().min(1 << 31).div_ceil(64))?;
        stored.iter().for_each(|&column| marks[column as usize / 64] |= 1 << (column % 64));
        let n_used: usize = marks.iter().map(|word| word.count_ones() as usize).sum();
        if n_used == 0 || 2 * n_used > x.n_cols() {
            return Ok(None);
        }
        let (mut columns, mut marks_before) = (with_capacity(n_used)?, zeros(marks.len())?);
        for (index, mut word) in marks.iter().copied().enumerate().filter(|&(_, word)| word != 0) {
            marks_before[index] = columns.len() as u32;
            while word != 0 {
                columns.push(64 * index as u32 + word.trailing_zeros());
                word &= word - 1;
            }
        }
        let mut used = Self { columns, renumbered: vec![], marks, marks_before };
        used.renumbered = collect(stored.iter().map(|&column| used.rank(column as usize) as u32))?;
        Ok(Some(used))
    }

    /// The number of marks before a column that has one.
    #[inline(always)]
    fn rank(&self, column: usize) -> usize {
        let (index, lower_bits) = (column / 64, (1 << (column % 64)) - 1);
        (self.marks_before[index] + (self.marks[index] & lower_bits).count_ones()) as usize
    }

    /// The new number of a column, if it is kept.
    #[inline(always)]
    pub fn place(&self, column: usize) -> Option<usize> {
        (self.marks.get(column / 64)? >> (column % 64) & 1 == 1).then(|| self.rank(column))
    }

    /// The original number of each column that is kept, in increasing order.
    pub fn columns(&self) -> &[u32] {
        &self.columns
    }

    /// `x`, the matrix that these columns were found in, with only them.
    pub fn compact<'a>(&'a self, x: Matrix<'a>) -> Matrix<'a> {
        let n_cols = self.columns.len();
        match x {
            Matrix::CsrF32(x) => Matrix::CsrF32(x.with_columns(&self.renumbered, n_cols)),
            Matrix::CsrF64(x) => Matrix::CsrF64(x.with_columns(&self.renumbered, n_cols)),
            dense => dense,
        }
    }
}
