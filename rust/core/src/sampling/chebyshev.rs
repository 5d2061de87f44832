//! Polynomial interpolation on one panel.

use std::f64::consts::PI;
use std::sync::LazyLock;

/// Points per panel, both ends included.
pub const NODES: usize = 13;
const DEGREE: usize = NODES - 1;

/// `BASIS[k][j] = T_k(t_j)` at the Chebyshev–Lobatto points `t_j = −cos(j π / DEGREE)`.
static BASIS: LazyLock<[[f64; NODES]; NODES]> = LazyLock::new(|| {
    let angle = |k, j| (k * (DEGREE - j)) as f64 * PI / DEGREE as f64;
    std::array::from_fn(|k| std::array::from_fn(|j| libm::cos(angle(k, j))))
});

/// The Lobatto points of `[low, high]`, rounded, in order.
pub fn nodes(low: f64, high: f64) -> [f64; NODES] {
    let half = (high - low) / 2.0;
    BASIS[1].map(|t| if t < 0.0 { low + half * (1.0 + t) } else { high - half * (1.0 - t) })
}

/// Overwrites `y` with the coefficients of Newton's form of the polynomial through `(x, y)`.
pub fn divided_differences<const N: usize>(x: &[f64; N], y: &mut [f64; N]) {
    for order in 1..N {
        for j in (order..N).rev() {
            y[j] = (y[j] - y[j - 1]) / (x[j] - x[j - order]);
        }
    }
}

/// `Σ c_k T_k(t)` on `[−1, 1]`.
#[derive(Clone, Copy, Debug)]
pub struct Series([f64; NODES + 1]);

impl Series {
    /// The polynomial through `values` at [`nodes`]; `None` if rounding has merged two nodes.
    pub fn through(x: &[f64; NODES], values: &[f64; NODES]) -> Option<Self> {
        if !x.is_sorted_by(|a, b| a < b) {
            return None;
        }
        let (basis, width) = (&*BASIS, x[DEGREE] - x[0]);
        let mut values = *values;
        // A narrow panel's nodes are visibly rounded, which would read as noise. So
        // interpolate through the points as they are, and read off the ideal ones.
        if x[0].abs().max(f64::MIN_POSITIVE) > 32.0 * width {
            let t = x.map(|point| 2.0 * ((point - x[0]) / width) - 1.0);
            let mut newton = values;
            divided_differences(&t, &mut newton);
            values = basis[1].map(|at| (0..NODES).rfold(0.0, |p, j| p * (at - t[j]) + newton[j]));
        }
        values[0] /= 2.0;
        values[DEGREE] /= 2.0;
        let mut coefficients = [0.0; NODES + 1];
        for k in 0..NODES {
            let weight = if k % DEGREE == 0 { 1.0 } else { 2.0 } / DEGREE as f64;
            coefficients[k] = weight * (0..NODES).map(|j| basis[k][j] * values[j]).sum::<f64>();
        }
        Some(Self(coefficients))
    }

    /// An estimate of the interpolation error: the size of the last terms.
    pub fn error(&self) -> f64 {
        self.0[NODES - 3..].iter().map(|c| c.abs()).sum()
    }

    /// `scale` times the integral from −1, of a series from [`through`](Self::through).
    pub fn integral(&self, scale: f64) -> Self {
        let c = |k: usize| self.0.get(k).map_or(0.0, |&c| if k == 0 { 2.0 * c } else { c });
        let mut integral = [0.0; NODES + 1];
        for k in 1..=NODES {
            integral[k] = scale * (c(k - 1) - c(k + 1)) / (2 * k) as f64;
            integral[0] += if k % 2 == 1 { integral[k] } else { -integral[k] };
        }
        Self(integral)
    }

    /// The value at `t = 1`.
    pub fn at_end(&self) -> f64 {
        self.0.iter().rev().sum()
    }

    /// The value at `t`, by Clenshaw's recurrence.
    pub fn at(&self, t: f64) -> f64 {
        let (b1, b2) =
            self.0[1..].iter().rfold((0.0, 0.0), |(b1, b2), c| (2.0 * t * b1 + (c - b2), b1));
        t * b1 + (self.0[0] - b2)
    }
}
