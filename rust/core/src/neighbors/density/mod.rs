//! Kernel density estimates: for each query `q`, the logarithm of the kernel's weighted mean,
//!
//! ```text
//! ln( Σᵢ wᵢ K(d(q, xᵢ) / h) / Σᵢ wᵢ ),    K(0) = 1
//! ```
//!
//! The kernel's `profile` turns reduced distances into values, and `sums` adds those up without
//! underflow. The `estimate` walks a tree, and passes over the boxes in which the kernel is flat.

mod estimate;
mod profile;
mod sums;

pub use estimate::{Estimate, Tolerance, log_means_of_distances};
pub use profile::{Kernel, Window};
