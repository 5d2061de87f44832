//! The data in an orthonormal basis of its rows.
//!
//! Under a ridge penalty the coefficients are a combination of the rows, and a rotation changes
//! neither the scores nor the penalty. With `X = L Q` and orthonormal rows in `Q`, the rows of `L`
//! are thus the same problem. It has no more columns than rows, so a Hessian fits; and an outlier
//! that several columns share lies along one axis, which is scaled by itself.
//!
//! For wide data `L` is the Cholesky factor of `X Xᵀ`, with the longest row first. That loses digits
//! where rows are nearly dependent, and is then repeated on the `Q` that it gave (Fukaya and others,
//! 2020). For tall data `Q` holds the eigenvectors of `Xᵀ X`.

use ndarray::{Array1, Array2, Axis, s};

use crate::data::{Dense, Matrix, RobustStatistics, Rows};
use crate::linalg::vector::dot;
use crate::linalg::{Cholesky, Eigen, add_product, matrix_product};
use crate::linear::passes::{Examples, Shape, stored, sum_of_outer_products};
use crate::linear::problem::Solution;
use crate::memory::{collect, copied_array, zeros, zeros_array};
use crate::simd::Real;
use crate::{Context, Result, dispatch, with_rows};

/// A factor is accurate if each row has this share of its square outside the span of those before.
const INDEPENDENT: f64 = 1e-5;

const MOST_PASSES: usize = 3;

/// Columns of the data in one item of parallel work.
const BLOCK: usize = 256;

/// So many rows fill a cache line of the transposed copy.
const ROWS_AT_ONCE: usize = 8;

pub struct RowBasis {
    /// A typical row, if an intercept can make up for subtracting it from all; otherwise 0.
    origin: Array1<f64>,
    /// `Qᵀ` is this, times the inverse of the transposed `factor` if there is one.
    columns: Array2<f64>,
    factor: Option<Cholesky>,
    /// `L`. Rows without weight are 0.
    coordinates: Array2<f64>,
}

impl RowBasis {
    /// None if the rows' products are out of range.
    pub fn new(context: &Context, examples: Examples, fit_intercept: bool) -> Result<Option<Self>> {
        let Shape { n_rows, n_cols, .. } = examples.shape();
        let origin = match fit_intercept {
            true => RobustStatistics::new(examples.x, examples.weights, 3)?.medians,
            false => zeros_array(n_cols)?,
        };
        let offsets = origin.as_slice().expect("it is contiguous");
        let mut rows = collect((0..n_rows).map(|row| (0.0, row)))?;
        let measure = |centred: &mut Vec<f64>, (square, row): &mut (f64, usize)| {
            dispatch!(_ => {
                centred.iter_mut().zip(offsets).for_each(|(out, offset)| *out = -offset);
                with_rows!(examples.x, x => x.row(*row).add_scaled_to(1.0, centred));
            });
            *square = dot(centred, centred);
            Ok(())
        };
        context.for_each_with(rows.iter_mut(), n_rows * n_cols, || zeros(n_cols), measure)?;
        if !rows.iter().all(|(square, _)| square.is_finite()) {
            examples.x.check_finite(context, "X")?;
        }
        rows.retain(|&(_, row)| examples.weight(row) > 0.0);
        rows.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let n = rows.len();
        let order = collect(rows.iter().map(|&(_, row)| row))?;
        let mut columns = centred_columns(context, examples.x, &order, offsets)?;
        let in_order = |sorted: Array2<f64>| -> Result<Array2<f64>> {
            let mut coordinates = zeros_array((n_rows, sorted.ncols()))?;
            rows.iter()
                .zip(sorted.rows())
                .for_each(|(&(_, row), own)| coordinates.row_mut(row).assign(&own));
            Ok(coordinates)
        };
        if n > n_cols {
            let Some(Eigen { vectors, .. }) =
                Eigen::new(matrix_product(columns.view(), columns.t())?.view())?
            else {
                return Ok(None);
            };
            let coordinates = in_order(matrix_product(columns.t(), vectors.view())?)?;
            return Ok(Some(Self { origin, columns: vectors, factor: None, coordinates }));
        }

        let mut lower: Option<Array2<f64>> = None;
        for pass in 1.. {
            let values = columns.as_slice().expect("it is in C order");
            let mut gram = sum_of_outer_products(context, n, n_cols, |range, side, batch| {
                for (column, out) in values[range.start * n..].chunks(n).zip(batch.chunks_mut(side))
                {
                    out[..n].copy_from_slice(column);
                }
            })?;
            if !gram.diag().iter().all(|square| *square == 0.0 || (1e-200..1e200).contains(square))
            {
                break;
            }
            // A row that equals the origin gets an axis that nothing uses.
            gram.diag_mut().mapv_inplace(|square| square.max(1e-290));
            let Some(factor) = Cholesky::with_raised_diagonal(gram.view(), [1e-14, 1e-12, 1e-10])?
            else {
                break;
            };
            let product = match &lower {
                Some(earlier) => matrix_product(earlier.view(), factor.lower())?,
                None => copied_array(factor.lower())?,
            };
            let is_independent =
                |i: usize| factor.lower()[[i, i]].powi(2) >= INDEPENDENT * gram[[i, i]];
            if pass == MOST_PASSES || (0..n).all(is_independent) {
                return Ok(Some(Self {
                    origin,
                    columns,
                    factor: Some(factor),
                    coordinates: in_order(product)?,
                }));
            }
            context.for_each(
                columns.axis_chunks_iter_mut(Axis(0), BLOCK),
                n * n * n_cols / 20,
                |block| {
                    factor.solve_lower(block);
                    Ok(())
                },
            )?;
            lower = Some(product);
        }
        Ok(None)
    }

    /// In the basis.
    pub fn rows(&self) -> Matrix<'_> {
        Matrix::DenseF64(Dense::new(self.coordinates.view()).expect("it is in C order"))
    }

    /// Turns a solution for the [`rows`](Self::rows) into one for the original columns.
    pub fn restore(&self, context: &Context, mut solution: Solution) -> Result<Solution> {
        let coefficients =
            self.restore_model(context, solution.coefficients, &mut solution.intercepts)?;
        Ok(Solution { coefficients, ..solution })
    }

    /// The same for any number of outputs, each with a row of coefficients.
    pub fn restore_model(
        &self,
        context: &Context,
        mut in_basis: Array2<f64>,
        intercepts: &mut Array1<f64>,
    ) -> Result<Array2<f64>> {
        if let Some(factor) = &self.factor {
            factor.solve_upper(in_basis.view_mut());
        }
        let mut coefficients = zeros_array((intercepts.len(), self.origin.len()))?;
        let blocks = coefficients.axis_chunks_iter_mut(Axis(1), BLOCK).enumerate();
        context.for_each(blocks, self.columns.len(), |(index, block)| {
            let columns = self.columns.slice(s![index * BLOCK..index * BLOCK + block.ncols(), ..]);
            add_product(block, 1.0, in_basis.view(), columns.t())
        })?;
        for (intercept, row) in intercepts.iter_mut().zip(coefficients.rows()) {
            *intercept -= row.dot(&self.origin);
        }
        Ok(coefficients)
    }
}

/// The transpose of these `rows` of `x`, less the `origin`.
fn centred_columns(
    context: &Context,
    x: Matrix,
    rows: &[usize],
    origin: &[f64],
) -> Result<Array2<f64>> {
    let n = rows.len();
    let mut columns = zeros_array((origin.len(), n))?;
    let values: &mut [f64] = columns.as_slice_mut().expect("it is in C order");
    let blocks = values.chunks_mut(BLOCK * n).zip(origin.chunks(BLOCK)).enumerate();
    context.for_each(blocks, n * origin.len(), |(index, (block, origin))| {
        if x.is_sparse() {
            block.chunks_mut(n).zip(origin).for_each(|(column, offset)| column.fill(-offset));
            return Ok(());
        }
        with_rows!(x, x => for (group, rows) in rows.chunks(ROWS_AT_ONCE).enumerate() {
            let parts: [_; ROWS_AT_ONCE] = std::array::from_fn(|i| {
                &stored(x.row(rows[i.min(rows.len() - 1)]))[index * BLOCK..][..origin.len()]
            });
            for (j, (column, offset)) in block.chunks_mut(n).zip(origin).enumerate() {
                let out = &mut column[group * ROWS_AT_ONCE..][..rows.len()];
                out.iter_mut().zip(parts).for_each(|(out, part)| *out = part[j].as_f64() - offset);
            }
        });
        Ok(())
    })?;
    if x.is_sparse() {
        with_rows!(x, x => for (i, &row) in rows.iter().enumerate() {
            x.row(row).for_each(|j, value| values[j * n + i] += value.as_f64());
        });
    }
    Ok(columns)
}
