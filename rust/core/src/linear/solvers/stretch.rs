//! Under a huge `C`, the last rounding errors of a hinge's margins outweigh the penalty.

/// Stretching the model removes the loss if no shortfall exceeds `worst`. Returns the factor, and
/// what it saves.
pub fn stretch(worst: f64, loss: f64, penalty: f64) -> (f64, f64) {
    let factor = 1.0 / (1.0 - worst.min(0.5) - 1e-13);
    let saving = loss - penalty * (factor * factor - 1.0);
    if worst < 0.5 && saving > 0.0 { (factor, saving) } else { (1.0, 0.0) }
}
