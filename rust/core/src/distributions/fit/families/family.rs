//! What each law must give.

use crate::Result;
use crate::distributions::fit::chart::Values;
use crate::distributions::fit::jet::Jet;
use crate::distributions::fit::model::Fixed;

/// A kind of law, with some points.
pub trait Family {
    /// The maximum itself where it has a closed form, and else one estimate, or one near each likely
    /// peak. The caller puts the fixed values in.
    fn starts(&self, fixed: Fixed) -> Result<Vec<Values>>;

    /// The mean over the points, less any term that the smooth parameters do not change.
    fn log_density(&self, parameters: [Jet; 3]) -> Result<Jet>;

    /// See [`Chart::anchor`](crate::distributions::fit::chart::Chart::anchor).
    fn anchor(&self) -> Option<f64> {
        None
    }
}
