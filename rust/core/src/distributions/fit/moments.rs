//! The fits that follow from weighted sums: a rate, a probability, a mean and a covariance.
//!
//! A law's own fit and an HMM's update gather the sums in their own ways, and both end here. A prior
//! adds to the sums and to their weight.

/// The fit of a Poisson rate, of a category's probability, or of a normal mean's distance from the
/// origin of the sum.
#[inline(always)]
pub fn mean(sum: f64, weight: f64) -> f64 {
    sum / weight
}

/// `Σ w (x − a)(y − b)` for `shifts = [a, b]`, from `Σ w x y`, `[Σ w x, Σ w y]` and `Σ w`. Its
/// [`mean`] is the fit of a covariance. It keeps its digits if the shifts are small.
#[inline(always)]
pub fn scatter(product: f64, sums: [f64; 2], weight: f64, shifts: [f64; 2]) -> f64 {
    product - shifts[0] * sums[1] - shifts[1] * sums[0] + weight * shifts[0] * shifts[1]
}
