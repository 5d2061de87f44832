//! The laws from which the moves draw the latent variable `z`.

use crate::random::Generator;

/// The share of independent proposals that come from the wide law.
const WIDE_SHARE: f64 = 0.06;

/// A spherical Student t: a standard normal vector times a random scale.
#[derive(Clone, Copy)]
pub struct Student {
    degrees: f64,
    /// Half the sum of the degrees of freedom and the dimension.
    power: f64,
    /// The degrees of freedom times the squared scale.
    width: f64,
    log_normaliser: f64,
}

impl Student {
    pub fn new(dimension: usize, degrees: f64, squared_scale: f64) -> Self {
        let (half, width) = (dimension as f64 / 2.0, degrees * squared_scale);
        let power = degrees / 2.0 + half;
        let log_normaliser = libm::lgamma(power)
            - libm::lgamma(degrees / 2.0)
            - half * (std::f64::consts::PI * width).ln();
        Self { degrees, power, width, log_normaliser }
    }

    #[inline]
    pub fn log_density(self, squared_radius: f64) -> f64 {
        self.log_normaliser - self.power * (1.0 + squared_radius / self.width).ln()
    }

    #[inline]
    fn draw_scale(self, generator: &mut Generator) -> f64 {
        (self.width / 2.0 / generator.gamma(self.degrees / 2.0)).sqrt()
    }

    /// The scale, given that it led to this `|z|²`.
    #[inline]
    pub fn draw_scale_given(self, squared_radius: f64, generator: &mut Generator) -> f64 {
        ((self.width + squared_radius) / 2.0 / generator.gamma(self.power)).sqrt()
    }
}

/// The fitted t, with a little of a wider and heavier one. A chain sticks wherever the target is
/// far above the proposal, so this insures against a tail that warm-up has not seen.
#[derive(Clone, Copy)]
pub struct Defensive {
    pub fitted: Student,
    wide: Student,
}

impl Defensive {
    pub fn new(dimension: usize, degrees: f64) -> Self {
        let scale = 1.0 + 2.0 / libm::cbrt(dimension as f64);
        let wide = Student::new(dimension, (degrees / 2.0).max(1.0), scale * scale);
        Self { fitted: Student::new(dimension, degrees, 1.0), wide }
    }

    #[inline]
    pub fn log_density(&self, squared_radius: f64) -> f64 {
        let [fitted, wide] = [self.fitted, self.wide].map(|law| law.log_density(squared_radius));
        // The fitted law exceeds the wide one by a bounded factor, so this cannot overflow.
        wide + (WIDE_SHARE + (1.0 - WIDE_SHARE) * (fitted - wide).exp()).ln()
    }

    #[inline]
    pub fn draw_scale(&self, generator: &mut Generator) -> f64 {
        if generator.uniform() < WIDE_SHARE { self.wide } else { self.fitted }.draw_scale(generator)
    }
}
