//! From compressed sparse columns to compressed sparse rows.
//!
//! Sending each entry straight to its row would miss the cache every time. So the entries are first
//! dealt into bands of rows, and then each band is sorted within the cache. Both steps are stable.

use std::ops::Range;

use crate::memory::{Buffer, filled, push, reserve};
use crate::runtime::blocks;
use crate::{Context, Result, ensure};

const ENTRIES_PER_BAND: usize = 1 << 14;

/// With more, the ends of the bands would not stay in the cache while entries are dealt.
const MOST_BANDS: usize = 512;

/// SciPy's `indptr`, `indices` and `data`.
type Arrays<'a, T> = (&'a [i32], &'a [i32], &'a [T]);

/// Consecutive entries of the result, and the row of each within its band.
struct Run<'a, T> {
    rows: &'a mut [u16],
    columns: &'a mut [i32],
    values: &'a mut [T],
}

impl<T> Run<'_, T> {
    fn take(&mut self, len: usize) -> Self {
        fn front<'a, U>(slice: &mut &'a mut [U], len: usize) -> &'a mut [U] {
            slice.split_off_mut(..len).expect("the counts add up to the entries")
        }
        Self {
            rows: front(&mut self.rows, len),
            columns: front(&mut self.columns, len),
            values: front(&mut self.values, len),
        }
    }
}

/// Fills the three arrays of the same matrix by rows. Repeated entries stay, in their order.
pub fn compress_by_rows<T: Copy + Send + Sync>(
    context: &Context,
    source: Arrays<T>,
    (offsets, columns, values): (&mut [i32], &mut [i32], &mut [T]),
) -> Result<()> {
    let (starts, rows, len) = (source.0, source.1, source.2.len());
    ensure!(
        [rows.len(), columns.len(), values.len()] == [len; 3] && !offsets.is_empty(),
        "its arrays differ in length"
    );
    ensure!(
        starts.first() == Some(&0)
            && starts.is_sorted()
            && starts[starts.len() - 1] as usize == len,
        "indptr must rise from 0 to the number of entries"
    );
    let n_rows = offsets.len() - 1;
    let wanted_bands = (len / ENTRIES_PER_BAND).clamp(1, MOST_BANDS);
    let shift = (n_rows / wanted_bands).max(1).ilog2().min(u16::BITS);
    let n_bands = n_rows.div_ceil(1 << shift);
    let shares = || blocks(len, len.div_ceil(4 * context.threads()).max(8 * ENTRIES_PER_BAND));
    let counts = context.map(shares(), len, |share| {
        let mut counts = filled(0, n_bands)?;
        for &row in &rows[share] {
            ensure!((row as usize) < n_rows, "it has an entry outside its {n_rows} rows");
            counts[row as usize >> shift] += 1;
        }
        Ok(counts)
    })?;

    let mut rows_in_band = Buffer::zeros(len)?;
    let mut rest = Run { rows: &mut rows_in_band, columns, values };
    let mut runs: Vec<Vec<_>> = counts.iter().map(|_| Vec::new()).collect();
    for band in 0..n_bands {
        for (runs, counts) in runs.iter_mut().zip(&counts) {
            push(runs, (0, rest.take(counts[band])))?;
        }
    }
    context.for_each(shares().zip(runs), 3 * len, |(share, mut runs)| {
        deal(source, share, shift, &mut runs);
        Ok(())
    })?;

    offsets[0] = 0;
    let (mut rest, mut first) = (Run { rows: &mut rows_in_band, columns, values }, 0);
    let bands = offsets[1..].chunks_mut(1 << shift).enumerate().map(|(band, ends)| {
        let len = counts.iter().map(|counts| counts[band]).sum();
        first += len;
        (rest.take(len), first - len, ends)
    });
    let new_scratch = || Ok((Vec::new(), Vec::new()));
    context.for_each_with(bands, 3 * len, new_scratch, |scratch, (band, first, ends)| {
        sort_band(band, ends, scratch)?;
        ends.iter_mut().for_each(|end| *end += first as i32);
        Ok(())
    })
}

/// Appends each entry of the share to the run of its band, beside which is the length so far.
fn deal<T: Copy>(
    (starts, rows, values): Arrays<T>,
    share: Range<usize>,
    shift: u32,
    runs: &mut [(usize, Run<T>)],
) {
    let mut column = starts.partition_point(|&start| start as usize <= share.start) - 1;
    let mut start = share.start;
    while start < share.end {
        let end = share.end.min(starts[column + 1] as usize);
        for (&row, &value) in rows[start..end].iter().zip(&values[start..end]) {
            let (len, run) = &mut runs[row as usize >> shift];
            let at = std::mem::replace(len, *len + 1);
            run.rows[at] = (row & ((1 << shift) - 1)) as u16;
            (run.columns[at], run.values[at]) = (column as i32, value);
        }
        (start, column) = (end, column + 1);
    }
}

/// A counting sort by row, which leaves in `ends` where each row ends within the band.
fn sort_band<T: Copy>(
    band: Run<T>,
    ends: &mut [i32],
    (columns, values): &mut (Vec<i32>, Vec<T>),
) -> Result<()> {
    ends.fill(0);
    band.rows.iter().for_each(|&row| ends[usize::from(row)] += 1);
    ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
    copy(band.columns, columns)?;
    copy(band.values, values)?;
    for ((&row, &column), &value) in band.rows.iter().zip(&*columns).zip(&*values) {
        let end = &mut ends[usize::from(row)];
        let at = std::mem::replace(end, *end + 1) as usize;
        (band.columns[at], band.values[at]) = (column, value);
    }
    Ok(())
}

fn copy<T: Copy>(from: &[T], to: &mut Vec<T>) -> Result<()> {
    to.clear();
    reserve(to, from.len())?;
    to.extend_from_slice(from);
    Ok(())
}
