//! Naive Bayes: one pass to fit, one pass to predict, both at the speed of memory.
//!
//! Data of any dtype and order is read a cache-sized block at a time as `f64` rows (`Table`,
//! `SparseTable`), so each kernel exists once and no copy of the input is made. A cell that a model
//! cannot take becomes NaN; only a result that is not finite starts a search for the cause.
//!
//! Fitting gives sufficient statistics per class, which are then smoothed. A class's score is its
//! log prior plus one [`Term`] per kind of column.

mod categories;
mod counts;
mod fit;
mod gaussian;
mod levels;
mod lookup;
mod moments;
mod predict;
mod reading;
mod smoothing;
mod tile;

pub use categories::{Slots, count_slots, largest_unseen_share, whole_number_ranges};
pub use counts::{Features, sum_features};
pub use fit::Labels;
pub use levels::{Levels, MOST_LEVELS};
pub use moments::NumberSummary;
pub use predict::{Term, predict};
pub use reading::Reading;
pub use smoothing::{BernoulliLogs, Counts, bernoulli_logs, log_shares, logarithms};
