//! Hidden Markov models.
//!
//! With start `π`, transitions `A` and `bₜ(j)` the likelihood of row `t` in state `j`:
//!
//! ```text
//! prediction  p₀ = π,  pₜ₊₁ = αₜ A        filter     αₜ = pₜ ∘ bₜ
//! future      qₜ = bₜ ∘ βₜ                            βₜ = A qₜ₊₁,  and 1 at the last step
//! posterior   γₜ ∝ αₜ ∘ βₜ                 flow       ξₜ(i, j) ∝ αₜ(i) Aᵢⱼ qₜ₊₁(j)
//! ```
//!
//! Each step waits on the one before, so the lanes of a vector hold eight stretches of data:
//! different sequences, or segments of a long one. No lane is padding, whatever the number of states.
//!
//! - `plan` cuts sequences into segments, and `boundary` finds the vectors at the cuts. For a chain
//!   that never forgets its start, `leak` tries a stand-in that does, and `scan` sweeps from the ends.
//! - `scaled` runs segments in plain doubles and notices when that might lose a state; `wide` then
//!   runs them with an exponent for each state. `trellis` is the max-plus recursion of `viterbi`.
//! - `smooth` turns these into posteriors or statistics, and `learn` into Baum-Welch.
//! - The recursions see the data only through an [`emission::Emission`].

mod boundary;
mod chain;
pub mod emission;
mod infer;
mod lanes;
mod leak;
pub mod learn;
mod model;
mod pass;
mod plan;
mod product;
mod reader;
mod sample;
mod scaled;
mod scan;
mod sink;
mod smooth;
mod trellis;
mod viterbi;
mod wide;

pub use infer::Inference;
pub use model::{Kind, MOST_STATES, Model, Observations, first_improper_row};
pub use sample::{sample_counts, sample_reals, sample_states};
