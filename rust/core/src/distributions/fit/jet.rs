//! A number with its first and second derivatives in three coordinates: automatic differentiation.

use std::array::from_fn;
use std::ops::{Add, Div, Mul, Neg, Sub};

#[derive(Clone, Copy, Default)]
pub struct Jet {
    pub value: f64,
    pub gradient: [f64; 3],
    pub hessian: [[f64; 3]; 3],
}

impl Jet {
    pub fn constant(value: f64) -> Self {
        Self { value, ..Self::default() }
    }

    pub fn linear(value: f64, gradient: [f64; 3]) -> Self {
        Self { value, gradient, ..Self::default() }
    }

    /// `f(self)`, from `[f, f′, f″]` at its value.
    pub fn map(self, [value, slope, bend]: [f64; 3]) -> Self {
        let (g, h) = (self.gradient, self.hessian);
        let hessian = from_fn(|i| from_fn(|j| slope * h[i][j] + bend * g[i] * g[j]));
        Self { value, gradient: g.map(|g| slope * g), hessian }
    }

    /// The same function, where its coordinates move as `inner` do.
    pub fn compose(self, inner: [Self; 3]) -> Self {
        let inner = inner.map(|jet| Self { value: 0.0, ..jet });
        let mut total = Self::constant(self.value);
        for (i, &own) in inner.iter().enumerate() {
            let row = self.hessian[i];
            let bend = inner[0] * row[0] + inner[1] * row[1] + inner[2] * row[2];
            total = total + own * (bend * 0.5 + self.gradient[i]);
        }
        total
    }

    /// Dividing by the value first keeps its square, which may be out of range, from appearing.
    pub fn ln(self) -> Self {
        (self / self.value).map([libm::log(self.value), 1.0, -1.0])
    }

    pub fn ln_1p(self) -> Self {
        Self { value: libm::log1p(self.value), ..(self + 1.0).ln() }
    }

    pub fn exp(self) -> Self {
        self.map([libm::exp(self.value); 3])
    }

    pub fn square(self) -> Self {
        self * self
    }

    /// `r − 1 − ln r`, which is 0 at 1 and positive elsewhere.
    pub fn deviance(self) -> Self {
        let r = self.value;
        (self / r).map([(r - 1.0) - libm::log(r), r - 1.0, 1.0])
    }

    fn zip(self, other: Self, f: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            value: f(self.value, other.value),
            gradient: from_fn(|i| f(self.gradient[i], other.gradient[i])),
            hessian: from_fn(|i| from_fn(|j| f(self.hessian[i][j], other.hessian[i][j]))),
        }
    }
}

impl Add for Jet {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.zip(other, |a, b| a + b)
    }
}

impl Sub for Jet {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.zip(other, |a, b| a - b)
    }
}

impl Neg for Jet {
    type Output = Self;
    fn neg(self) -> Self {
        self * -1.0
    }
}

impl Mul for Jet {
    type Output = Self;
    #[allow(clippy::suspicious_arithmetic_impl, reason = "the product rule")]
    fn mul(self, other: Self) -> Self {
        let (f, g) = (self.gradient, other.gradient);
        let linear = self.zip(other, |a, b| a * other.value + b * self.value);
        let hessian = from_fn(|i| from_fn(|j| linear.hessian[i][j] + (f[i] * g[j] + f[j] * g[i])));
        Self { value: self.value * other.value, gradient: linear.gradient, hessian }
    }
}

impl Div for Jet {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        (self / other.value) * (other / other.value).map([1.0, -1.0, 2.0])
    }
}

impl Add<f64> for Jet {
    type Output = Self;
    fn add(self, number: f64) -> Self {
        Self { value: self.value + number, ..self }
    }
}

impl Sub<f64> for Jet {
    type Output = Self;
    fn sub(self, number: f64) -> Self {
        self + -number
    }
}

impl Mul<f64> for Jet {
    type Output = Self;
    fn mul(self, number: f64) -> Self {
        self.zip(self, |a, _| a * number)
    }
}

impl Div<f64> for Jet {
    type Output = Self;
    fn div(self, number: f64) -> Self {
        self.zip(self, |a, _| a / number)
    }
}

impl Sub<Jet> for f64 {
    type Output = Jet;
    fn sub(self, jet: Jet) -> Jet {
        -jet + self
    }
}

impl Div<Jet> for f64 {
    type Output = Jet;
    fn div(self, jet: Jet) -> Jet {
        let quotient = self / jet.value;
        (jet / jet.value).map([quotient, -quotient, 2.0 * quotient])
    }
}
