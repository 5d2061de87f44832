//! From the decision values of every pair of classes to the probabilities of the classes.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use ndarray::{Array1, Array2};

use super::vote::{check_classes, pairs};
use crate::linalg::Cholesky;
use crate::memory::{collect, zeros, zeros_array};
use crate::simd::elementary::exp;
use crate::{Result, dispatch, ensure};

/// Coupling takes no pair's probability to be nearer than this to 0 or 1.
const LEAST_PROBABILITY: f64 = 1e-7;

/// Each pair's `P(first class) = 1 / (1 + exp(A f + B))`, among the classes that have weight.
pub struct Sigmoids {
    classes: Vec<usize>,
    sigmoids: Vec<Sigmoid>,
}

struct Sigmoid {
    /// Among the machines of all the classes.
    machine: usize,
    slope: f64,
    offset: f64,
}

impl Sigmoids {
    /// `slopes` and `offsets` are `A` and `B`, for the pairs of all the classes.
    pub fn new(has_weight: &[bool], slopes: &[f64], offsets: &[f64]) -> Result<Self> {
        let n_classes = has_weight.len();
        check_classes(n_classes)?;
        ensure!(has_weight.contains(&true), "some class must be one with weight");
        let count = n_classes * (n_classes - 1) / 2;
        let is_valid =
            |values: &[f64]| values.len() == count && values.iter().all(|v| v.is_finite());
        ensure!(
            is_valid(slopes) && is_valid(offsets),
            "probA_ and probB_ must be {count} finite number(s)"
        );
        // A lone machine is positive for its second class.
        let sign = if n_classes == 2 { -1.0 } else { 1.0 };
        let used =
            pairs(n_classes).enumerate().filter(|&(_, (a, b))| has_weight[a] && has_weight[b]);
        let sigmoid = |(machine, _)| Sigmoid {
            machine,
            slope: sign * slopes[machine],
            offset: offsets[machine],
        };
        Ok(Self {
            classes: (0..n_classes).filter(|&class| has_weight[class]).collect(),
            sigmoids: collect(used.map(sigmoid))?,
        })
    }

    /// Writes each class's probability, given one row's decision values.
    pub fn probabilities(&self, values: &[f64], out: &mut [f64]) -> Result<()> {
        let exponent = |sigmoid: &Sigmoid| values[sigmoid.machine] * sigmoid.slope + sigmoid.offset;
        out.fill(0.0);
        match self.classes[..] {
            [only] => out[only] = 1.0,
            [first, second] => {
                // Each is computed for itself, so that a small one keeps its digits and its rank.
                let exponent = exponent(&self.sigmoids[0]).clamp(-700.0, 700.0);
                let odds = libm::exp(exponent);
                (out[first], out[second]) = (1.0 / (1.0 + odds), 1.0 / (1.0 + odds.recip()));
            }
            _ => {
                let mut firsts = zeros(self.sigmoids.len().next_multiple_of(8))?;
                firsts
                    .iter_mut()
                    .zip(&self.sigmoids)
                    .for_each(|(z, sigmoid)| *z = exponent(sigmoid));
                dispatch!(simd => for chunk in firsts.chunks_exact_mut(8) {
                    let first = f64x8::splat(simd, 1.0) / (exp(f64x8::from_slice(simd, chunk)) + 1.0);
                    first.max(LEAST_PROBABILITY).min(1.0 - LEAST_PROBABILITY).store_slice(chunk);
                });
                let coupled = couple(self.classes.len(), &firsts)?;
                self.classes.iter().zip(coupled).for_each(|(&class, p)| out[class] = p);
            }
        }
        Ok(())
    }
}

/// The second method of Wu, Lin and Weng: minimises `Σ (r_ba p_a − r_ab p_b)² = pᵀQp` subject to
/// `Σp = 1`, so that `p ∝ (Q + 11ᵀ)⁻¹ 1`.
fn couple(n_classes: usize, firsts: &[f64]) -> Result<Array1<f64>> {
    let mut matrix: Array2<f64> = zeros_array((n_classes, n_classes))?;
    matrix.fill(1.0);
    pairs(n_classes).zip(firsts).for_each(|((a, b), &first)| {
        let second = 1.0 - first;
        matrix[[a, a]] += second * second;
        matrix[[b, b]] += first * first;
        matrix[[b, a]] -= first * second;
    });
    let mut probabilities = Array1::ones(n_classes);
    if let Some(factor) = Cholesky::new(matrix)? {
        factor.solve(probabilities.view_mut());
    }
    probabilities.mapv_inplace(|p| p.max(f64::EPSILON));
    let total = probabilities.sum();
    Ok(probabilities / total)
}
