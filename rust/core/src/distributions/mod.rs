//! Draws from the named distributions, and in `functions` their densities, tails and quantiles.
//!
//! An output is cut into blocks, each with its own random stream, and a block into batches that
//! stay in the L1 cache. A law fills a batch in a few short vector passes.

mod batch;
mod continuous;
mod counts;
mod discrete;
mod finite;
pub mod fit;
mod functions;
mod gamma;
mod hypergeometric;
mod law;
mod mixture;
mod multivariate;
mod normal_vectors;
mod parameter;
mod truncated_normal;
mod von_mises;

pub use continuous::{Continuous, sample_continuous};
pub use discrete::{Discrete, sample_binomial, sample_discrete};
pub use finite::{rescale_probabilities, sample_alias, sample_categorical_rows};
pub use functions::{Function, evaluate, search_steps};
pub use hypergeometric::sample_hypergeometric;
pub use law::Law;
pub use mixture::{count_labels, interleave};
pub use multivariate::{sample_dirichlet, sample_multinomial};
pub use normal_vectors::sample_normal_vectors;
pub use parameter::{Parameter, all_within};
