//! Tuning a step size towards an acceptance rate.

/// Robbins–Monro on the step's logarithm, with Kesten's rule: the gain falls only when the error
/// changes sign. So a step that is wrong by orders of magnitude is put right at a steady pace.
#[derive(Clone, Copy)]
pub struct StepTuner {
    target: f64,
    gain: f64,
    reversals: f64,
    was_above: bool,
}

impl StepTuner {
    pub fn new(target: f64, gain: f64) -> Self {
        Self { target, gain, reversals: 0.0, was_above: false }
    }

    /// For a random walk, whose best rate falls from 0.44 in one dimension to 0.234 in many.
    pub fn for_walk(dimension: usize) -> Self {
        Self::new(0.234 + 0.206 / dimension as f64, 1.0)
    }

    /// Adjusts `step` after a move that had this chance of acceptance.
    #[inline]
    pub fn update(&mut self, step: &mut f64, acceptance: f64) {
        let is_above = acceptance > self.target;
        self.reversals += f64::from(is_above != self.was_above);
        self.was_above = is_above;
        let change = self.gain * (acceptance - self.target) / (1.0 + self.reversals / 4.0);
        *step = (*step * change.exp()).clamp(1e-100, 1e100);
    }
}

/// The best step of a random walk on a standard normal.
pub fn walk_step(dimension: usize) -> f64 {
    2.38 / (dimension as f64).sqrt()
}

pub fn geometric_mean(steps: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = steps.len() as f64;
    (steps.map(f64::ln).sum::<f64>() / count).exp()
}
