//! The minimum of `g · δ + δᵀ H δ / 2 + Σ ownⱼ δⱼ² / 2 + Σ lassoⱼ |startⱼ + δⱼ|`.
//!
//! Coordinate descent finds which entries are 0, but crawls where columns are correlated. So every
//! few cycles comes a longer step: Anderson's extrapolation, which is cheap, or an exact solve for
//! the entries that are not 0.

use fearless_simd::Simd;
use ndarray::{Array1, Array2, ArrayViewMut1};

use super::curvature::factor;
use super::sparse_hessian::SparseHessian;
use crate::data::Row;
use crate::linalg::vector::{add_scaled, dot};
use crate::memory::{collect, copied, push, zeros, zeros_array};
use crate::{Context, Result, dispatch};

const CYCLES_PER_ROUND: usize = 4;

/// The most entries in an exact solve.
const LARGEST_SUPPORT: usize = 1100;

#[derive(Clone, Copy)]
pub enum Hessian<'a> {
    Dense(&'a Array2<f64>),
    Sparse(&'a SparseHessian),
}

pub struct Variable {
    pub start: f64,
    pub gradient: f64,
    pub own: f64,
    /// `own` plus the diagonal of `H`.
    pub diagonal: f64,
    pub lasso: f64,
}

/// How hard to look for the minimum.
#[derive(Clone, Copy)]
pub struct Effort {
    /// A cycle that gains this share of what the first one did ends the search.
    pub reduction: f64,
    /// The most rounds that end in an extrapolation. For a sparse Hessian only.
    pub extrapolations: usize,
    /// The most rounds after those, which end in an exact solve.
    pub exact_solves: usize,
}

pub struct Quadratic<'a> {
    hessian: Hessian<'a>,
    variables: &'a [Variable],
    at: Iterate,
}

struct Iterate {
    /// `start + δ`.
    theta: Vec<f64>,
    /// `H δ`, or the [image](SparseHessian::add_to_image) from which that follows.
    image: Vec<f64>,
}

/// Returns `start + δ`.
pub fn minimise(
    context: &Context,
    hessian: Hessian,
    variables: &[Variable],
    effort: Effort,
) -> Result<Vec<f64>> {
    let mut quadratic = Quadratic::new(hessian, variables)?;
    let enough = effort.reduction * quadratic.cycle();
    for round in 0..effort.extrapolations + effort.exact_solves {
        context.check()?;
        // A dense Hessian serves as Newton's own, so it gets one exact solve in any case.
        let may_end = round > 0 || effort.extrapolations > 0;
        let is_exact =
            round >= effort.extrapolations && quadratic.support().count() <= LARGEST_SUPPORT;
        let mut iterates = Vec::new();
        for _ in 0..=CYCLES_PER_ROUND {
            if quadratic.cycle() <= enough && may_end {
                return Ok(quadratic.at.theta);
            }
            if !is_exact {
                iterates.push(Iterate {
                    theta: copied(&quadratic.at.theta)?,
                    image: copied(&quadratic.at.image)?,
                });
            }
        }
        match is_exact {
            true => quadratic.solve_on_support(context)?,
            false => quadratic.extrapolate(&iterates)?,
        }
    }
    // This restores the exact zeros that an extrapolation has lost.
    quadratic.cycle();
    Ok(quadratic.at.theta)
}

impl<'a> Quadratic<'a> {
    /// At `δ = 0`.
    pub fn new(hessian: Hessian<'a>, variables: &'a [Variable]) -> Result<Self> {
        let image = zeros(match hessian {
            Hessian::Dense(matrix) => matrix.nrows(),
            Hessian::Sparse(sparse) => sparse.image_len(),
        })?;
        let theta = collect(variables.iter().map(|variable| variable.start))?;
        Ok(Self { hessian, variables, at: Iterate { theta, image } })
    }

    /// Changing it changes the linear term.
    pub fn image(&mut self) -> &mut [f64] {
        &mut self.at.image
    }

    pub fn into_theta(self) -> Vec<f64> {
        self.at.theta
    }

    /// Of all but the lasso term.
    #[inline(always)]
    fn gradient<S: Simd>(&self, simd: S, j: usize) -> f64 {
        let Variable { gradient, own, start, .. } = self.variables[j];
        let of_hessian = match self.hessian {
            Hessian::Dense(_) => self.at.image[j],
            Hessian::Sparse(sparse) => sparse.product(simd, j, &self.at.image),
        };
        gradient + own * (self.at.theta[j] - start) + of_hessian
    }

    #[inline(always)]
    fn set(&mut self, j: usize, value: f64) {
        let change = value - std::mem::replace(&mut self.at.theta[j], value);
        match self.hessian {
            _ if change == 0.0 => {}
            Hessian::Dense(matrix) => {
                let row = matrix.row(j).to_slice().expect("it is in C order");
                Row::Dense(row).add_scaled_to(change, &mut self.at.image);
            }
            Hessian::Sparse(sparse) => sparse.add_to_image(j, change, &mut self.at.image),
        }
    }

    /// Minimises over each entry in turn. Returns a lower bound on twice the gain.
    pub fn cycle(&mut self) -> f64 {
        let mut gain = 0.0;
        dispatch!(simd => for (j, Variable { diagonal, lasso, .. }) in self.variables.iter().enumerate() {
            let pull = diagonal * self.at.theta[j] - self.gradient(simd, j);
            let value = (pull.abs() - lasso).max(0.0).copysign(pull) / diagonal;
            gain += diagonal * (value - self.at.theta[j]).powi(2);
            self.set(j, value);
        });
        gain
    }

    fn value(&self, Iterate { theta, image }: &Iterate) -> f64 {
        let of_entry = |(v, theta): (&Variable, &f64)| {
            let change = theta - v.start;
            (v.gradient + 0.5 * v.own * change) * change + v.lasso * (theta.abs() - v.start.abs())
        };
        0.5 * SparseHessian::square(image)
            + self.variables.iter().zip(theta).map(of_entry).sum::<f64>()
    }

    /// Tries the affine combination of the `iterates` whose cycles, so combined, move least.
    fn extrapolate(&mut self, iterates: &[Iterate]) -> Result<()> {
        let move_of = |pair: &[Iterate]| {
            let entries = pair[1].theta.iter().zip(&pair[0].theta).zip(self.variables);
            collect(entries.map(|((after, before), v)| (after - before) * v.diagonal.sqrt()))
        };
        let moves = iterates.windows(2).map(move_of).collect::<Result<Vec<_>>>()?;
        let gram = Array2::from_shape_fn([moves.len(); 2], |(a, b)| dot(&moves[a], &moves[b]));
        let mut shares = Array1::ones(moves.len());
        factor(gram.view(), false)?.solve(shares.view_mut());
        shares /= shares.sum();
        let mut combined =
            Iterate { theta: zeros(self.at.theta.len())?, image: zeros(self.at.image.len())? };
        for (&share, iterate) in shares.iter().zip(&iterates[1..]) {
            add_scaled(&mut combined.theta, share, &iterate.theta);
            add_scaled(&mut combined.image, share, &iterate.image);
        }
        if self.value(&combined) < self.value(&self.at) {
            self.at = combined;
        }
        Ok(())
    }

    /// The entries that no lasso term holds at 0.
    fn support(&self) -> impl Iterator<Item = usize> {
        (0..self.variables.len())
            .filter(|&j| self.at.theta[j] != 0.0 || self.variables[j].lasso == 0.0)
    }

    /// Moves to the minimum for the present signs. An entry that reaches 0 on the way stays there.
    fn solve_on_support(&mut self, context: &Context) -> Result<()> {
        let (variables, support) = (self.variables, collect(self.support())?);
        let mut matrix = zeros_array([support.len(); 2])?;
        match self.hessian {
            Hessian::Dense(whole) => {
                for (i, mut row) in matrix.rows_mut().into_iter().enumerate() {
                    let whole = whole.row(support[i]);
                    row.iter_mut().zip(&support[..i]).for_each(|(entry, &j)| *entry = whole[j]);
                }
            }
            Hessian::Sparse(sparse) => sparse.fill_below_diagonal(&support, &mut matrix)?,
        }
        matrix
            .diag_mut()
            .iter_mut()
            .zip(&support)
            .for_each(|(entry, &j)| *entry = variables[j].diagonal);
        let factor = factor(matrix.view(), false)?;
        let mut theta = collect(support.iter().map(|&j| self.at.theta[j]))?;
        let mut step = zeros(support.len())?;
        dispatch!(simd => for (step, &j) in step.iter_mut().zip(&support) {
            *step = -self.gradient(simd, j) - variables[j].lasso.copysign(self.at.theta[j]);
        });
        factor.solve(ArrayViewMut1::from(&mut step));
        // With entries held, the inverse is `H⁻¹ − Σ u uᵀ / uᵢ` over these `(i, u)`.
        let mut held: Vec<(usize, Vec<f64>)> = Vec::new();
        loop {
            context.check()?;
            let penalised = (0..support.len()).filter(|&i| variables[support[i]].lasso > 0.0);
            let zeros_ahead = penalised
                .map(|i| (-theta[i] / step[i], i))
                .filter(|(length, _)| *length > 0.0 && *length < 1.0);
            let first = zeros_ahead.min_by(|a, b| a.0.total_cmp(&b.0));
            add_scaled(&mut theta, first.map_or(1.0, |(length, _)| length), &step);
            let Some((length, i)) = first else { break };
            let mut column = zeros::<f64>(support.len())?;
            (theta[i], column[i]) = (0.0, 1.0);
            factor.solve(ArrayViewMut1::from(&mut column));
            held.iter().for_each(|(k, u)| add_scaled(&mut column, -u[i] / u[*k], u));
            if column[i].is_nan() || column[i] <= 0.0 {
                break;
            }
            let amount = -step[i] / column[i];
            add_scaled(&mut step, amount, &column);
            step.iter_mut().for_each(|entry| *entry *= 1.0 - length);
            push(&mut held, (i, column))?;
            held.iter().for_each(|(k, _)| step[*k] = 0.0);
        }
        dispatch!(_ => for (&j, value) in support.iter().zip(theta) {
            self.set(j, value);
        });
        Ok(())
    }
}
