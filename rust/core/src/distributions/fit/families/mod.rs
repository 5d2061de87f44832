//! What each law feeds to the solver: where to start, and the log-density of its exact points.

mod circular;
mod counts;
mod family;
pub mod gamma;
mod location_scale;
mod ratio;
mod simple;
mod table;

pub use family::Family;
pub use table::family;
