//! From the terms of a model to scores, probabilities or classes, a block of rows at a time.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use fearless_simd::prelude::*;
use ndarray::ArrayView2;

use super::categories::{SlotScratch, Slots};
use super::counts::Features;
use super::gaussian::Densities;
use super::lookup::Lookup;
use super::reading::Reading;
use super::tile::Tile;
use crate::data::sparse_table::SparseScratch;
use crate::data::{SparseTable, Table};
use crate::memory::{Buffer, copied};
use crate::prediction::answer::{Answer, LANES, Lanes};
use crate::{Context, Result, dispatch, ensure, invalid};

/// Some columns of the data, and their share of each class's score. Parameters are classes ×
/// columns.
pub enum Term<'a> {
    Gaussian {
        table: Table<'a>,
        reading: Reading,
        means: ArrayView2<'a, f64>,
        variances: ArrayView2<'a, f64>,
    },
    /// `Σⱼ reading(xⱼ) weights[c, j]`.
    Linear { features: Features<'a>, reading: Reading, weights: ArrayView2<'a, f64> },
    /// `Σⱼ weights[c, columns[slot of xⱼ]]`, where a negative column stands for weight 0.
    Categorical { table: Table<'a>, slots: Slots, columns: &'a [i64], weights: ArrayView2<'a, f64> },
}

/// Scores each class as `offsets[c]` plus the terms.
///
/// Returns whether every row has a finite best score and no NaN. If not, the data is valid, but the
/// model has infinite weights or a score overflows, and only the scores mean anything.
pub fn predict(context: &Context, offsets: &[f64], terms: &[Term], answer: Answer) -> Result<bool> {
    let n_classes = offsets.len();
    ensure!(n_classes > 0 && !terms.is_empty(), "the model has no classes or no columns");
    let n_rows = terms[0].n_rows();
    ensure!(terms.iter().all(|term| term.n_rows() == n_rows), "the columns differ in length");
    let mut offsets = copied(offsets)?;
    let scorers = terms.iter().map(|term| Scorer::new(context, term, &mut offsets));
    let scorers = scorers.collect::<Result<Vec<_>>>()?;
    // The scores of a block stay in the cache too.
    let most_rows = crate::data::table::block_rows(1 << 11, n_classes);
    let block_rows = scorers.iter().map(Scorer::block_rows).fold(most_rows, usize::min);

    let cells: usize = terms.iter().map(Term::n_cells).sum();
    let nanos = cells * (n_classes + 4) / 8 + 2 * n_rows * n_classes;
    let n_tasks = (nanos / 50_000).clamp(1, 16 * context.threads());
    let task_rows = n_rows.div_ceil(n_tasks).max(1).next_multiple_of(block_rows);
    let blocks_per_check = (100_000 * n_rows / (nanos * block_rows).max(1)).max(1);
    let regular = AtomicBool::new(true);
    let score_task = |(task, answer): (usize, Answer)| {
        let mut scratch = Scratch::default();
        let mut scores =
            Buffer::zeros_2d(block_rows.min(n_rows).div_ceil(LANES), LANES * n_classes)?;
        for (index, answer) in answer.split(block_rows, n_classes)?.into_iter().enumerate() {
            if (index + 1) % blocks_per_check == 0 {
                context.check()?;
            }
            let first = task * task_rows + index * block_rows;
            let rows = first..n_rows.min(first + block_rows);
            let scores = &mut scores.as_chunks_mut().0[..rows.len().div_ceil(LANES) * n_classes];
            dispatch!(_ => for group in scores.chunks_exact_mut(n_classes) {
                for (score, &offset) in group.iter_mut().zip(&offsets) {
                    *score = [offset; LANES];
                }
            });
            for scorer in &scorers {
                scorer.add_to(context, scores, rows.clone(), &mut scratch)?;
            }
            if !answer.write(scores, n_classes) {
                regular.store(false, Ordering::Relaxed);
            }
        }
        Ok(())
    };
    let tasks = answer.split(task_rows, n_classes)?;
    context.for_each(tasks.into_iter().enumerate(), nanos, score_task)?;
    let regular = regular.into_inner();
    if !regular {
        terms.iter().try_for_each(|term| term.check(context))?;
    }
    Ok(regular)
}

impl Term<'_> {
    pub fn n_rows(&self) -> usize {
        match self {
            Self::Gaussian { table, .. } | Self::Categorical { table, .. } => table.n_rows,
            Self::Linear { features, .. } => features.shape().0,
        }
    }

    fn n_cells(&self) -> usize {
        match self {
            Self::Gaussian { table, .. }
            | Self::Categorical { table, .. }
            | Self::Linear { features: Features::Dense(table), .. } => table.n_rows * table.n_cols,
            Self::Linear { features: Features::Sparse(sparse), .. } => sparse.n_entries(),
        }
    }

    fn check(&self, context: &Context) -> Result<()> {
        match self {
            Self::Gaussian { table, reading, .. } => reading.check_table(context, table),
            Self::Linear { features, reading, .. } => features.check(context, *reading),
            Self::Categorical { .. } => Ok(()),
        }
    }
}

/// A term whose parameters are checked and laid out for its kernel.
enum Scorer<'a> {
    Gaussian(&'a Table<'a>, Densities),
    Dense(&'a Table<'a>, Reading, &'a [f64]),
    Sparse(&'a SparseTable<'a>, Reading, Lookup<'a>),
    Categorical(&'a Table<'a>, &'a Slots, Lookup<'a>),
}

#[derive(Default)]
struct Scratch {
    rows: Buffer<f64>,
    tile: Buffer<f64>,
    sparse: SparseScratch,
    slots: SlotScratch,
}

fn parameters<'a>(
    name: &str,
    array: &'a ArrayView2<f64>,
    shape: (usize, usize),
) -> Result<&'a [f64]> {
    let found = array.dim();
    ensure!(
        found == shape,
        "{name} has shape {found:?}, but the classes and columns make {shape:?}"
    );
    array.as_slice().ok_or_else(|| invalid!("{name} must be in C order"))
}

fn tile_for(n_cols: usize, tile: &mut Buffer<f64>) -> Result<&mut [Lanes]> {
    if tile.len() < (n_cols + 1) * LANES {
        *tile = Buffer::zeros_2d(n_cols + 1, LANES)?;
    }
    Ok(tile.as_chunks_mut().0)
}

impl<'a> Scorer<'a> {
    fn new(context: &Context, term: &'a Term, offsets: &mut [f64]) -> Result<Self> {
        let (n_classes, n_cells) = (offsets.len(), term.n_cells());
        Ok(match term {
            Term::Gaussian { table, reading, means, variances } => {
                let means = parameters("theta_", means, (n_classes, table.n_cols))?;
                let variances = parameters("var_", variances, (n_classes, table.n_cols))?;
                Self::Gaussian(table, Densities::new(means, variances, *reading, offsets)?)
            }
            Term::Linear { features, reading, weights } => {
                let shape = (n_classes, features.shape().1);
                let weights = parameters("feature_log_prob_", weights, shape)?;
                match features {
                    Features::Dense(table) => Self::Dense(table, *reading, weights),
                    Features::Sparse(sparse) => {
                        let lookup = Lookup::new(context, weights, n_classes, None, n_cells)?;
                        Self::Sparse(sparse, *reading, lookup)
                    }
                }
            }
            Term::Categorical { table, slots, columns, weights } => {
                slots.require_columns(table.n_cols)?;
                ensure!(columns.len() == slots.n_slots, "expected one column of weights per slot");
                let weights =
                    parameters("feature_log_prob_", weights, (n_classes, weights.ncols()))?;
                let lookup = Lookup::new(context, weights, n_classes, Some(columns), n_cells)?;
                Self::Categorical(table, slots, lookup)
            }
        })
    }

    fn block_rows(&self) -> usize {
        match self {
            Self::Gaussian(table, _) | Self::Dense(table, ..) | Self::Categorical(table, ..) => {
                table.block_rows()
            }
            Self::Sparse(sparse, ..) => sparse.block_rows(),
        }
    }

    fn add_to(
        &self,
        context: &Context,
        scores: &mut [Lanes],
        rows: Range<usize>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        match self {
            Self::Gaussian(table, densities) => {
                let tile = tile_for(table.n_cols, &mut scratch.tile)?;
                densities.add_to(scores, table.read(rows, &mut scratch.rows)?, tile);
            }
            Self::Dense(table, reading, weights) => {
                let tile = tile_for(table.n_cols, &mut scratch.tile)?;
                let block = table.read(rows, &mut scratch.rows)?;
                dispatch!(simd => Tile { block, reading: *reading, columns: tile }.add_columns(
                    simd,
                    weights,
                    scores,
                    #[inline(always)]
                    |sum, x, weight| x.mul_add_precise(weight, sum),
                ));
            }
            Self::Sparse(sparse, reading, lookup) => {
                lookup.add_to(
                    context,
                    scores,
                    reading.read_sparse(sparse, rows, &mut scratch.sparse)?,
                )?;
            }
            Self::Categorical(table, slots, lookup) => {
                let block = table.read(rows, &mut scratch.rows)?;
                lookup.add_to(context, scores, slots.of(block, &mut scratch.slots)?)?;
            }
        }
        Ok(())
    }
}
