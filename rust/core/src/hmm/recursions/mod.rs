//! The recursions, which see the data only as [`likelihoods::Likelihoods`].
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
//! - `forward`, `forward_backward`, `viterbi` and `backward_sampling` are the algorithms.
//! - `plan` cuts sequences into segments, and `boundary` finds the vectors at the cuts. For a chain
//!   that never forgets its start, `leak` tries a stand-in that does.
//! - The kernels run one `group` of stretches: `scaled` in plain doubles, noticing when that might
//!   lose a state; `wide` with an exponent for each state; `trellis` in max-plus; and `scan` along a
//!   lone stretch of a left-to-right chain.

pub mod backward_sampling;
pub mod batch;
pub mod boundary;
pub mod chain;
pub mod forward;
pub mod forward_backward;
pub mod group;
pub mod known_path;
pub mod lanes;
mod leak;
pub mod likelihoods;
pub mod pass;
pub mod plan;
mod product;
mod reader;
mod scaled;
mod scan;
mod sink;
mod trellis;
pub mod viterbi;
mod wide;
