//! Metropolis–Hastings with a proposal fitted to the target.
//!
//! The proposal is a [`Mixture`] with one [`Flow`] for each region of the target's mass, and most
//! targets have one region.
//!
//! - `kernel`: the moves.
//! - `mixture`, `flow`, `latent`: the proposal, whose layers are those of [`crate::transport`].
//! - `adaptation`, `fit`: fitting one flow to the chains' draws.
//! - `region`, `rays`, `pattern_search`, `search`: finding the mass that the flows so far have missed.
//! - `warmup`: all of that in order.

mod adaptation;
mod fit;
mod flow;
mod kernel;
mod latent;
mod mixture;
mod pattern_search;
mod rays;
mod region;
mod search;
mod warmup;

pub use flow::{Flow, FlowParts};
pub use kernel::Kernel;
pub use mixture::Mixture;
pub use warmup::warm_up;
pub(super) use warmup::{Survey, survey};
