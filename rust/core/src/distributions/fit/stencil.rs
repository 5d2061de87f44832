//! Derivatives by central differences, for terms that have none in closed form, such as the logarithm
//! of an incomplete gamma function by its shape.
//!
//! The differences are taken along the principal axes of the law's information, in steps of equal
//! effect. So they stay accurate however strongly the parameters depend on each other.

use std::array::from_fn;

use ndarray::{Array1, Array2};

use super::chart::{Chart, Values};
use super::jet::Jet;
use crate::Result;
use crate::linalg::Eigen;

/// Multiples of the step, and the weight of the differences at each. Three cancel the error to the
/// sixth order (Richardson's extrapolation), so that their steps can be long and lose fewer digits.
const PLAIN: &[(f64, f64)] = &[(1.0, 1.0)];
const EXTRAPOLATED: &[(f64, f64)] = &[(1.0, 64.0 / 45.0), (2.0, -20.0 / 45.0), (4.0, 1.0 / 45.0)];

#[derive(Clone)]
pub struct Stencil {
    /// One step along each axis.
    steps: Vec<[f64; 3]>,
    /// What turns a difference over each of those steps into a gradient.
    pub duals: Vec<[f64; 3]>,
    levels: &'static [(f64, f64)],
}

impl Stencil {
    /// For a law with that mean log-density.
    pub fn new(chart: &Chart, log_density: &Jet, extrapolates: bool) -> Result<Self> {
        let (levels, usual, longest) =
            if extrapolates { (EXTRAPOLATED, 0.015, 0.03) } else { (PLAIN, 2e-4, 0.01) };
        let side = chart.free.len();
        // With an anchor the terms vary on a scale of 1 in each coordinate, however large they are.
        let has_axes = side > 0 && chart.anchor.is_none();
        let found =
            if has_axes { Eigen::new(chart.matrix(log_density.hessian).view())? } else { None };
        let Eigen { values, vectors } = found.unwrap_or_else(|| Eigen {
            values: Array1::from_elem(side, 9.0),
            vectors: Array2::eye(side),
        });
        let (mut steps, mut duals) = (Vec::new(), Vec::new());
        for (curvature, axis) in values.iter().zip(vectors.columns()) {
            // Along a flat axis rounding is the greater danger, and the fourth root balances it.
            let root = curvature.abs().sqrt();
            let length = (usual / root.max(root.sqrt())).min(longest);
            let axis = chart.padded(&axis.to_vec());
            steps.push(axis.map(|entry| entry * length));
            duals.push(axis.map(|entry| entry / length));
        }
        Ok(Self { steps, duals, levels })
    }

    /// Each axis with itself, and then each pair of axes.
    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let side = self.steps.len();
        (0..side).map(|i| (i, i)).chain((0..side).flat_map(|i| (0..i).map(move |j| (i, j))))
    }

    /// Where the function is needed: the centre, a step forward and back along each axis, and more.
    pub fn nodes(&self, chart: &Chart, centre: Values) -> Vec<Values> {
        let mut nodes = vec![centre];
        for (multiple, _) in self.levels {
            for (i, j) in self.pairs() {
                let step: [f64; 3] =
                    from_fn(|k| self.steps[i][k] + if i == j { 0.0 } else { self.steps[j][k] });
                for length in [*multiple, -multiple] {
                    let jets = chart.jets(centre, step.map(|entry| entry * length));
                    nodes.push(jets.map(|jet| jet.value));
                }
            }
        }
        nodes
    }

    /// The function with those `values` at the nodes.
    pub fn jet(&self, values: &[f64]) -> Jet {
        let (centre, mut along_axes) = (values[0], Jet::constant(values[0]));
        let mut sides = values[1..].as_chunks::<2>().0.iter();
        for (multiple, weight) in self.levels {
            let mut own = [0.0; 3];
            for ((i, j), [forward, back]) in self.pairs().zip(&mut sides) {
                let bend = ((forward - centre) + (back - centre)) * weight / (multiple * multiple);
                if i == j {
                    own[i] = bend;
                    along_axes.hessian[i][i] += bend;
                    along_axes.gradient[i] += (forward - back) * weight / (2.0 * multiple);
                } else {
                    along_axes.hessian[i][j] += 0.5 * (bend - own[i] - own[j]);
                    along_axes.hessian[j][i] = along_axes.hessian[i][j];
                }
            }
        }
        along_axes.compose(from_fn(|i| Jet::linear(0.0, *self.duals.get(i).unwrap_or(&[0.0; 3]))))
    }

    /// How far `noise` in the values can move the Hessian, at worst and with a margin.
    pub fn information_error(&self, noise: f64) -> [[f64; 3]; 3] {
        from_fn(|i| {
            from_fn(|j| self.duals.iter().map(|dual| 24.0 * noise * dual[i] * dual[j]).sum())
        })
    }
}
