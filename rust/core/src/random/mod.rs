//! Random bits and the standard variates.

mod generator;

pub use generator::{Generator, LaneGenerator, Seed};
