//! Gamma variates, by Marsaglia and Tsang's method.
//!
//! For a shape of at least 1, let `d = shape − 1/3` and `t = z / √(9d)` with `z` normal. Then
//! `d (1 + t)³` is accepted with probability `exp(−3d R(t))`, where
//! `R(t) = t − t²/2 + t³/3 − ln(1 + t)`. As `R(t) ≤ t⁴ / (4 min(1, 1 + t))`, and only just, the
//! logarithms are needed for little more than the rejected trials.
//!
//! A smaller shape uses `Γ(a) = Γ(a + 1) U^(1/a)`.

use super::Generator;

impl Generator {
    /// Gamma with a positive, finite `shape` and scale 1.
    pub fn gamma(&mut self, shape: f64) -> f64 {
        if shape < 1.0 {
            return self.gamma(shape.max(0.0) + 1.0) * libm::exp(-self.exponential() / shape);
        }
        let d = shape - 1.0 / 3.0;
        loop {
            let (t, u) = (self.normal() / (3.0 * d.sqrt()), self.uniform());
            let root = 1.0 + t;
            let remainder = || t * (1.0 + t * (t / 3.0 - 0.5)) - libm::log1p(t);
            let rejected = (1.0 - u) * root.min(1.0) <= 0.75 * d * (t * t) * (t * t)
                && (root <= 0.0 || libm::log(u) > -3.0 * (d * remainder()));
            if !rejected {
                return d * root * (root * root);
            }
        }
    }
}
