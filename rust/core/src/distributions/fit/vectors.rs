//! The fits of the laws of vectors, to the rows of a matrix.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::families::gamma::{LogMoments, Variate, concentrations, peak, share_term};
use super::jet::Jet;
use super::model::no_maximum;
use super::moments::mean;
use super::newton::{Ending, MOST_STEPS, Objective, Quadratic, climb};
use super::points::Points;
use super::sample::check_weights;
use crate::linalg::add_product;
use crate::memory::{collect, copied_array, try_collect, zeros_array};
use crate::runtime::blocks;
use crate::{Context, Result, ensure};

const TILE_ROWS: usize = 1 << 10;

/// The weighted sums of `rows − origin`, and the sum of the weights.
fn column_sums(
    context: &Context,
    rows: ArrayView2<f64>,
    weights: Option<&[f64]>,
    origin: &[f64],
) -> Result<(Array1<f64>, f64)> {
    let work = |range: std::ops::Range<usize>| {
        let (mut sums, mut total): (Array1<f64>, f64) = (zeros_array(rows.ncols())?, 0.0);
        for index in range {
            let weight = weights.map_or(1.0, |weights| weights[index]);
            if weight > 0.0 {
                for ((sum, x), origin) in sums.iter_mut().zip(rows.row(index)).zip(origin) {
                    *sum += weight * (x - origin);
                }
                total += weight;
            }
        }
        Ok((sums, total))
    };
    let add = |all: &mut (Array1<f64>, f64), part: (Array1<f64>, f64)| {
        all.0 += &part.0;
        all.1 += part.1;
    };
    let nothing = (zeros_array(rows.ncols())?, 0.0);
    context.fold(blocks(rows.nrows(), TILE_ROWS), rows.len(), work, nothing, add)
}

/// The weighted mean of each column, which is exact for a constant one, and the sum of the weights.
pub fn column_means(
    context: &Context,
    rows: ArrayView2<f64>,
    weights: Option<&[f64]>,
) -> Result<(Array1<f64>, f64)> {
    check_weights(weights, rows.nrows())?;
    let first = weights.and_then(|weights| weights.iter().position(|&weight| weight > 0.0));
    let origin = collect(rows.row(first.unwrap_or(0)).iter().copied())?;
    let (mut means, total) = column_sums(context, rows, weights, &origin)?;
    ensure!(total.is_normal(), "the sum of the weights is out of range: rescale them");
    means.iter_mut().zip(origin).for_each(|(own, origin)| *own = origin + mean(*own, total));
    Ok((means, total))
}

/// The weighted covariance of the rows about a `centre`, which need not be their mean.
pub fn covariance(
    context: &Context,
    rows: ArrayView2<f64>,
    weights: Option<&[f64]>,
    centre: &[f64],
) -> Result<Array2<f64>> {
    check_weights(weights, rows.nrows())?;
    let side = rows.ncols();
    ensure!(centre.len() == side, "mean has {} values, but data has {side} columns", centre.len());
    let work = |range: std::ops::Range<usize>| {
        let mut tile = copied_array(rows.slice(s![range.clone(), ..]))?;
        for (mut row, index) in tile.axis_iter_mut(Axis(0)).zip(range) {
            let root = weights.map_or(1.0, |weights| weights[index].sqrt());
            for (x, centre) in row.iter_mut().zip(centre) {
                *x = if root > 0.0 { root * (*x - centre) } else { 0.0 };
            }
        }
        let mut products = zeros_array((side, side))?;
        add_product(products.view_mut(), 1.0, tile.t(), tile.view())?;
        Ok(products)
    };
    let (tiles, nanos) = (blocks(rows.nrows(), TILE_ROWS), rows.len() * (1 + side / 16));
    let nothing: Array2<f64> = zeros_array((side, side))?;
    let products = context.fold(tiles, nanos, work, nothing, |all, part| *all += &part)?;
    let total = weights.map_or(rows.nrows() as f64, |weights| weights.iter().sum());
    Ok(products.mapv_into(|product| mean(product, total)))
}

/// A Dirichlet law's mean log-density, by the logarithms of its concentrations.
struct Dirichlet<'a> {
    context: &'a Context<'a>,
    shares: Vec<LogMoments>,
}

impl Objective for Dirichlet<'_> {
    fn expand(&self, alpha: &[f64]) -> Result<Quadratic> {
        self.context.check()?;
        // Each term depends on two coordinates: the logarithms of its own concentration and of the total.
        let sum: f64 = alpha.iter().sum();
        let total = Jet::linear(0.0, [0.0, 1.0, 0.0]).exp() * sum;
        let own = |a: f64| Jet::linear(0.0, [1.0, 0.0, 0.0]).exp() * a;
        let terms = collect(
            self.shares.iter().zip(alpha).map(|(&share, &a)| share_term(share, own(a), total)),
        )?;
        let whole = terms.iter().fold(-peak(total), |sum, &term| sum + term);
        let (slope, bend) = (whole.gradient[1], whole.hessian[1][1]);

        let gradient =
            Array1::from_shape_fn(alpha.len(), |i| terms[i].gradient[0] + slope * alpha[i] / sum);
        let mut information: Array2<f64> = zeros_array((alpha.len(), alpha.len()))?;
        for ((i, j), entry) in information.indexed_iter_mut() {
            let (p, q) = (alpha[i] / sum, alpha[j] / sum);
            let diagonal = if i == j { terms[i].hessian[0][0] + slope * p } else { 0.0 };
            let mixed = terms[i].hessian[0][1] * q + terms[j].hessian[0][1] * p;
            *entry = -(diagonal + mixed + (bend - slope) * p * q);
        }
        let noise = 1e-15 * terms.iter().map(|term| 1.0 + term.value.abs()).sum::<f64>();
        Ok(Quadratic { value: whole.value, gradient, information, noise, information_error: None })
    }

    fn moved(&self, from: &[f64], step: &[f64]) -> Vec<f64> {
        from.iter().zip(step).map(|(a, &length)| a * libm::exp(length)).collect()
    }
}

/// The concentrations and their standard errors. Rows that count are positive, and sum to 1.
pub fn fit_dirichlet(
    context: &Context,
    rows: ArrayView2<f64>,
    weights: Option<&[f64]>,
) -> Result<[Vec<f64>; 2]> {
    check_weights(weights, rows.nrows())?;
    ensure!(rows.ncols() > 1, "data must have at least two shares that are not always 0");
    let weight = |index: usize| weights.map_or(1.0, |weights| weights[index]);
    let shares = try_collect(rows.columns().into_iter().map(|column| {
        let points =
            Points::from_pairs(context, column.iter().enumerate().map(|(i, &x)| (x, weight(i))))?;
        LogMoments::new(context, &points, Variate::Itself)
    }))?;
    let start = concentrations(&shares);
    let found = climb(&Dirichlet { context, shares }, start, MOST_STEPS)?;
    let Ending::Maximum(information) = found.ending else {
        return Err(no_maximum("Dirichlet", &["alpha".into()], &[1.0], "The rows must differ"));
    };
    let (variances, total) = (information.inverse()?, (0..rows.nrows()).map(weight).sum::<f64>());
    let errors =
        found.at.iter().zip(variances.diag()).map(|(a, own)| a * (own / total).sqrt()).collect();
    Ok([found.at, errors])
}
