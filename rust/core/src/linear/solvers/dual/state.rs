//! What the duals of all losses have in common.

use super::geometry::{Centring, Geometry};
use crate::linalg::product::Layout;
use crate::linear::passes::Examples;
use crate::memory::Buffer;
use crate::{Context, Result};

/// How many rows ahead memory is asked for.
pub const LOOKAHEAD: usize = 4;

/// A row that has weight.
pub struct DualRow {
    pub row: usize,
    /// Its class; or for a value, the side of the tube that it was last on.
    pub label: i32,
    /// Whether its bound holds it so firmly that epochs pass it by.
    pub is_shrunk: bool,
    /// `Cᵢ`.
    pub cost: f64,
    /// `xᵢ · μ`.
    pub along_mean: f64,
    /// `‖xᵢ − μ‖² + ρ`.
    pub square: f64,
    /// How much it needs another visit. Under the logistic loss that is its stiffness: how much more
    /// the coefficients resisted its last step than the loss. Under a hinge with one score, it is the
    /// size of the derivative that it last moved by.
    pub urgency: f64,
}

pub struct State<'a> {
    pub context: &'a Context<'a>,
    pub examples: Examples<'a>,
    pub geometry: &'a Geometry,
    pub visitors: Vec<DualRow>,
    pub layout: Layout,
    /// Each output's `Σ aᵢ xᵢ`.
    pub sums: Buffer<f64>,
    pub centrings: Vec<Centring>,
    /// `ρ`; 0 without an intercept.
    pub augmentation: f64,
}

impl State<'_> {
    /// The argument of [`Centring::offset`].
    #[inline(always)]
    pub fn per_imbalance(&self, along_mean: f64) -> f64 {
        self.geometry.mean_square - along_mean + self.augmentation
    }
}

/// Sums over the rows of an epoch, each taken before its step.
#[derive(Default)]
pub struct Tally {
    pub loss: f64,
    pub gap: f64,
    /// The largest shortfall of a margin.
    pub worst: f64,
    /// The largest derivative that a bound did not excuse.
    pub steepest: f64,
}

#[derive(Clone, Copy)]
pub enum Visit {
    /// Only tallies, exactly.
    Measure,
    /// Steps each row, or shrinks it if its bound holds it by more than this. The tally may be rough.
    Step { firm: f64 },
}

/// The dual variables of one loss.
pub trait Variables {
    /// `order` has positions among the visitors.
    fn epoch(&mut self, state: &mut State, order: &[u32], visit: Visit) -> Result<Tally>;

    /// Moves those of the `rows` that are within their bounds together, if the loss allows that.
    /// No other row may have moved since then.
    /// Returns the visits that it took, which are about `most` at most.
    fn move_together(&mut self, _state: &mut State, _rows: &[u32], _most: usize) -> Result<usize> {
        Ok(0)
    }

    /// Carries the `rows` on in the way that they have gone since the last call, if the loss allows that.
    fn extrapolate(&mut self, _state: &mut State, _rows: &[u32]) -> Result<()> {
        Ok(())
    }
}
