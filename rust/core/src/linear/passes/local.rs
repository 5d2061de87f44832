//! The passes over rows in memory, apart from the Hessian's.

use ndarray::{ArrayView2, ArrayViewMut2};

use super::examples::{Examples, Pass, Run};
use super::loss::Workspace;
use super::many_classes;
use super::query::{Loss, MarginChanges, Query, Target, Totals};
use crate::data::{ColumnStatistics, Dense, Matrix, Rows};
use crate::linalg::add_product;
use crate::linalg::product::{LONGEST_RUN, Layout, add_transposed};
use crate::linalg::vector::{add_to, sum_by};
use crate::linear::columns::Columns;
use crate::memory::{Buffer, collect, filled, reserve, zeros};
use crate::runtime::blocks;
use crate::{Context, Result, dispatch};

/// Dense columns are measured on so many pieces of so many rows: the moments need not be exact.
const SAMPLE_PIECES: usize = 16;
const PIECE_ROWS: usize = 128;

/// The hinge loss itself, and the derivatives of its smoothed form.
pub struct HingeTotals {
    pub mean_loss: f64,
    pub loss: f64,
    pub derivatives: Vec<f64>,
}

/// The binary logistic loss at some scores, times the rows' weights.
#[derive(Default)]
pub struct RowLosses {
    pub loss: f64,
    /// The first and the second derivative in each score.
    pub slopes: Vec<f64>,
    pub curvatures: Vec<f64>,
    /// The sum of the second derivatives.
    pub curvature: f64,
}

impl RowLosses {
    pub fn evaluate(&mut self, examples: Examples, scores: &[f64]) -> Result<()> {
        let mut workspace = Workspace::new(&examples, 1)?;
        self.slopes.clear();
        self.curvatures.clear();
        for rows in blocks(scores.len(), workspace.stride) {
            workspace.scores[..rows.len()].copy_from_slice(&scores[rows.clone()]);
            workspace.load(&examples, rows.clone(), &[0.0]);
            workspace.apply(Loss::Logistic, Target::Class(1), rows.start);
            append(&mut self.slopes, &workspace.scores[..rows.len()])?;
            append(&mut self.curvatures, &workspace.factors[..rows.len()])?;
        }
        self.loss = workspace.totals()[1];
        self.curvature = workspace.output_totals().map(|[_, curvature]| curvature).sum();
        Ok(())
    }
}

impl Examples<'_> {
    pub fn moments(&self, context: &Context) -> Result<ColumnStatistics> {
        let sampled = match self.x {
            Matrix::DenseF32(x) => self.sampled_moments(context, x, Matrix::DenseF32),
            Matrix::DenseF64(x) => self.sampled_moments(context, x, Matrix::DenseF64),
            _ => None,
        };
        // Only all the rows can show that a column is constant, or say where a bad value is.
        let is_enough = |moments: &ColumnStatistics| moments.sds.iter().all(|&sd| sd > 0.0);
        let of_all = || ColumnStatistics::new(context, self.x, self.weights);
        sampled.filter(is_enough).map_or_else(of_all, Ok)
    }

    fn sampled_moments<'a, T>(
        &self,
        context: &Context,
        x: Dense<'a, T>,
        as_matrix: fn(Dense<'a, T>) -> Matrix<'a>,
    ) -> Option<ColumnStatistics>
    where
        Dense<'a, T>: Rows,
    {
        let spacing = x.n_rows() / SAMPLE_PIECES;
        if spacing < 2 * PIECE_ROWS {
            return None;
        }
        let of_piece = |piece: usize| {
            let rows = piece * spacing..piece * spacing + PIECE_ROWS;
            let weights = self.weights.map(|weights| &weights[rows.clone()]);
            ColumnStatistics::new(context, as_matrix(x.slice(rows)), weights).ok()
        };
        let mut total = of_piece(0)?;
        for piece in 1..SAMPLE_PIECES {
            total.merge(&of_piece(piece)?);
        }
        Some(total)
    }

    /// A pass over the query's rows, with a small result.
    pub fn pass_of<'a>(&self, query: Query<'a>) -> Pass<'a> {
        Pass { stride: query.stride, ..self.pass(&query.columns.shift, query.target.n_outputs()) }
    }

    /// Calls `work` on each run of the query's rows, once the loss has been applied to it.
    pub fn fold_losses<T: Send>(
        &self,
        context: &Context,
        query: Query,
        pass: Pass,
        new: impl Fn() -> Result<T> + Sync,
        work: impl Fn(&mut T, &Workspace, Run) -> Result<()> + Sync,
        merge: impl Fn(&mut T, T) -> Result<()> + Sync,
    ) -> Result<(Workspace, T)> {
        let n_outputs = query.target.n_outputs();
        let model = query.model(Layout::best_for(self.x, n_outputs))?;
        self.fold(
            context,
            pass,
            || Ok((Workspace::new(self, n_outputs)?, new()?)),
            |(workspace, result), run| {
                workspace.score(self, &run, &model);
                workspace.apply(query.loss, query.target, run.rows.start);
                work(result, workspace, run)
            },
            |total, part| {
                total.0.merge(&part.0);
                merge(&mut total.1, part.1)
            },
        )
    }

    /// The loss and its gradient, from one trip through the data.
    pub fn totals(&self, context: &Context, query: Query) -> Result<Totals> {
        if many_classes::suits(self.shape(), query) {
            return many_classes::totals(context, self, query);
        }
        let layout = Layout::best_for(self.x, query.target.n_outputs());
        let (workspace, sums) = self.fold_losses(
            context,
            query,
            Pass { result_len: layout.size(), ..self.pass_of(query) },
            || Buffer::zeros(layout.size()),
            |sums, workspace, run| {
                add_transposed(run.x, run.within, &workspace.scores, layout, sums);
                Ok(())
            },
            |total, part| {
                add_to(total, &part);
                Ok(())
            },
        )?;
        let mut gradient = zeros(query.theta.len())?;
        let rows = gradient.chunks_mut(query.columns.len() + 1).zip(workspace.output_totals());
        for (k, (row, [derivative, _])) in rows.enumerate() {
            standardise(query.columns, (layout, &sums), k, derivative, row);
        }
        let [weight, loss, _] = workspace.totals();
        let curvatures = collect(workspace.output_totals().map(|[_, curvature]| curvature))?;
        Ok(Totals { weight, loss, gradient, curvatures, moments: Vec::new() })
    }

    /// Of each row, for one output. 0 for a row without weight.
    pub fn scores(&self, context: &Context, query: Query) -> Result<Vec<f64>> {
        let model = query.model(Layout::best_for(self.x, 1))?;
        let (_, scores) = self.fold(
            context,
            self.pass_of(query),
            || Ok((Workspace::new(self, 1)?, Vec::new())),
            |(workspace, scores), run| {
                workspace.score(self, &run, &model);
                append(scores, &workspace.scores[..run.rows.len()])
            },
            |total, part| append(&mut total.1, &part.1),
        )?;
        Ok(scores)
    }

    /// `Σ factorsᵢ xᵢ` in standard units, then `Σ factorsᵢ`; for one or more sets of factors in turn.
    pub fn sum_of_rows(
        &self,
        context: &Context,
        columns: &Columns,
        factors: &[f64],
    ) -> Result<Vec<f64>> {
        let sets = || factors.chunks(self.labels.len());
        let layout = Layout::best_for(self.x, sets().len());
        let mut pass =
            Pass { result_len: layout.size(), ..self.pass(&columns.shift, layout.n_outputs) };
        if layout.n_outputs > 1 {
            // Each run goes through all the sums.
            pass.run_length = LONGEST_RUN;
        }
        let (sums, _) = self.fold(
            context,
            pass,
            || Ok((Buffer::zeros(layout.size())?, Vec::new())),
            |(sums, of_run), run| {
                of_run.clear();
                sets().try_for_each(|set| append(of_run, &set[run.rows.clone()]))?;
                match run.x {
                    Matrix::DenseF64(x) if layout.n_outputs > 1 => {
                        let (n_sets, n_rows, n_cols) =
                            (layout.n_outputs, run.rows.len(), x.n_cols());
                        let x = x.slice(run.within);
                        add_product(
                            ArrayViewMut2::from_shape((n_sets, n_cols), sums).expect("it fits"),
                            1.0,
                            ArrayView2::from_shape((n_sets, n_rows), of_run).expect("it fits"),
                            ArrayView2::from_shape((n_rows, n_cols), x.values()).expect("it fits"),
                        )?;
                    }
                    _ => add_transposed(run.x, run.within, of_run, layout, sums),
                }
                Ok(())
            },
            |total, part| {
                add_to(&mut total.0, &part.0);
                Ok(())
            },
        )?;
        let mut rows = zeros(layout.n_outputs * (columns.len() + 1))?;
        for (k, (row, set)) in rows.chunks_mut(columns.len() + 1).zip(sets()).enumerate() {
            standardise(columns, (layout, &sums), k, sum_by([set], |[factor]| factor), row);
        }
        Ok(rows)
    }

    pub fn hinge_totals(&self, context: &Context, query: Query) -> Result<HingeTotals> {
        let (workspace, derivatives) = self.fold_losses(
            context,
            query,
            self.pass_of(query),
            || Ok(Vec::new()),
            |derivatives, workspace, _| append(derivatives, &workspace.multipliers),
            |total, part| append(total, &part),
        )?;
        let [weight, _, loss] = workspace.totals();
        Ok(HingeTotals { mean_loss: loss / weight, loss, derivatives })
    }

    /// The rise of a margin beyond `horizon` is not counted.
    pub fn margin_changes(
        &self,
        context: &Context,
        query: Query,
        step: &[f64],
        horizon: f64,
    ) -> Result<MarginChanges> {
        let n_outputs = query.target.n_outputs();
        let layout = Layout::best_for(self.x, n_outputs);
        let (model, change) = (query.model(layout)?, Query { theta: step, ..query }.model(layout)?);
        let include = |all: &mut MarginChanges, one: MarginChanges| {
            all.rise = all.rise.max(one.rise);
            all.fall = all.fall.max(one.fall);
            all.widest = all.widest.max(one.widest);
        };
        let workspace = || Workspace::new(self, n_outputs);
        let (_, _, changes) = self.fold(
            context,
            self.pass(&query.columns.shift, n_outputs),
            || Ok((workspace()?, workspace()?, MarginChanges::default())),
            |(now, moved, changes), run| {
                now.score(self, &run, &model);
                moved.score(self, &run, &change);
                for (i, row) in run.rows.enumerate().filter(|&(_, row)| self.weight(row) > 0.0) {
                    let label = self.labels[row];
                    let margin = |of: &Workspace, k: usize| match query.target {
                        Target::Class(class) if label == class => of.scores[i],
                        Target::Class(_) | Target::Value => -of.scores[i],
                        Target::Joint(_) => {
                            of.scores[label as usize * of.stride + i] - of.scores[k * of.stride + i]
                        }
                    };
                    for k in 0..n_outputs {
                        let (widest, change) = (margin(now, k), margin(moved, k));
                        let rise = if widest < horizon { change } else { 0.0 };
                        include(changes, MarginChanges { rise, fall: -change, widest });
                    }
                }
                Ok(())
            },
            |total, part| {
                include(&mut total.2, part.2);
                Ok(())
            },
        )?;
        Ok(changes)
    }

    /// For each column and class, minus its least value and its greatest: so both merge by `max`.
    pub fn extents(&self, context: &Context, n_classes: usize) -> Result<Vec<[f64; 2]>> {
        let len = n_classes.saturating_mul(self.x.n_cols());
        let mut extents = filled([f64::NEG_INFINITY; 2], len)?;
        let (mut n_stored, mut n_rows) = (zeros::<usize>(len)?, zeros::<usize>(n_classes)?);
        let widen = |[low, high]: [f64; 2], value: f64| [low.max(-value), high.max(value)];
        for row in (0..self.labels.len()).filter(|&row| self.weight(row) > 0.0) {
            context.check()?;
            let class = self.labels[row] as usize;
            n_rows[class] += 1;
            self.for_each_entry(row, &[], |column, value| {
                let index = column * n_classes + class;
                extents[index] = widen(extents[index], value);
                n_stored[index] += 1;
            });
        }
        for (index, extent) in extents.iter_mut().enumerate() {
            if n_stored[index] < n_rows[index % n_classes] {
                *extent = widen(*extent, 0.0);
            }
        }
        Ok(extents)
    }
}

pub fn append<T: Copy>(values: &mut Vec<T>, more: &[T]) -> Result<()> {
    reserve(values, more.len())?;
    values.extend_from_slice(more);
    Ok(())
}

/// From one output's `Σ fᵢ xᵢ` over shifted rows, and its `total = Σ fᵢ`, to a `row` like `θ`'s.
fn standardise(
    Columns { indices, centres, scales, .. }: &Columns,
    (layout, sums): (Layout, &[f64]),
    output: usize,
    total: f64,
    row: &mut [f64],
) {
    layout.gather(output, indices, sums, &mut row[..indices.len()]);
    dispatch!(_ => for ((sum, centre), scale) in row.iter_mut().zip(centres).zip(scales) {
        *sum = (*sum - centre * total) * scale;
    });
    row[indices.len()] = total;
}
