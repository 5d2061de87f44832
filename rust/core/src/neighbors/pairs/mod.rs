//! All pairs of points within a radius of each other, one from each of two trees, in an open or a
//! periodic box: their `lists`, and their `counts` by distance.
//!
//! Both take nearby points of the first tree together, and walk the second tree once for all of
//! them. The `join` of the trees decides which pairs are near enough, exactly as a search would.

mod counts;
mod group;
mod join;
mod lists;
mod sort;

pub use counts::PairWeights;
pub use group::Listing;
pub use join::Join;
pub use lists::PairLists;
