//! Kernels on vectors and on strings.

pub mod strings;
