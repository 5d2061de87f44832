//! Where a chain is, and what the driver asks of it.

use std::ops::Range;

use crate::memory::{Buffer, copied, with_capacity};
use crate::random::Generator;
use crate::{Result, ensure};

/// A point and what is known there, in one row:
///
/// ```text
/// | point | free form | latent form, or gradient | log-density, log-Jacobian, log-volume |
/// ```
///
/// The log-Jacobian is that of the bounds' transform, and the log-volume that of a Metropolis flow.
pub struct Position {
    row: Buffer<f64>,
    dimension: usize,
}

/// A free form, and its log-density.
#[derive(Clone)]
pub struct Site {
    pub free: Vec<f64>,
    pub log_target: f64,
}

pub struct PartsMut<'a> {
    pub point: &'a mut [f64],
    pub free: &'a mut [f64],
    pub extra: &'a mut [f64],
    pub log_density: &'a mut f64,
    pub log_jacobian: &'a mut f64,
    pub log_volume: &'a mut f64,
}

impl Position {
    pub const fn row_len(dimension: usize) -> usize {
        3 * dimension + 3
    }

    /// The part of a row that warm-up learns from: all but the point.
    pub const fn learning_part(dimension: usize) -> Range<usize> {
        dimension..Self::row_len(dimension)
    }

    pub fn new(dimension: usize) -> Result<Self> {
        Ok(Self { row: Buffer::zeros(Self::row_len(dimension))?, dimension })
    }

    #[inline]
    pub fn row(&self) -> &[f64] {
        &self.row
    }

    #[inline]
    pub fn set_row(&mut self, row: &[f64]) {
        self.row.copy_from_slice(row);
    }

    #[inline]
    pub fn point(&self) -> &[f64] {
        &self.row[..self.dimension]
    }

    #[inline]
    pub fn free(&self) -> &[f64] {
        &self.row[self.dimension..2 * self.dimension]
    }

    #[inline]
    pub fn extra(&self) -> &[f64] {
        &self.row[2 * self.dimension..3 * self.dimension]
    }

    #[inline]
    pub fn log_density(&self) -> f64 {
        self.row[3 * self.dimension]
    }

    /// The log-density of the variables that the chain moves in.
    #[inline]
    pub fn log_target(&self) -> f64 {
        let logs = &self.row[3 * self.dimension..];
        logs[0] + (logs[1] + logs[2])
    }

    pub fn site(&self) -> Result<Site> {
        let logs = &self.row[3 * self.dimension..];
        Ok(Site { free: copied(self.free())?, log_target: logs[0] + logs[1] })
    }

    #[inline]
    pub fn parts_mut(&mut self) -> PartsMut<'_> {
        let (point, rest) = self.row.split_at_mut(self.dimension);
        let (free, rest) = rest.split_at_mut(self.dimension);
        let (extra, logs) = rest.split_at_mut(self.dimension);
        let [log_density, log_jacobian, log_volume] = logs else { unreachable!() };
        PartsMut { point, free, extra, log_density, log_jacobian, log_volume }
    }
}

/// All that a chain carries from one transition to the next. It has its cache lines to itself.
#[repr(align(128))]
pub struct Walker {
    pub position: Position,
    pub generator: Generator,
    /// The sum of its transitions' acceptance rates.
    pub accepted: f64,
    /// Whether a trajectory has diverged since the last kept draw.
    pub diverged: bool,
}

impl Walker {
    pub fn new(position: Position, generator: Generator) -> Self {
        Self { position, generator, accepted: 0.0, diverged: false }
    }

    /// Walkers from their positions' rows and their generators' words.
    pub fn restore(dimension: usize, rows: &[f64], words: &[u64]) -> Result<Vec<Self>> {
        let (states, row_len) = (words.as_chunks::<4>().0, Position::row_len(dimension));
        ensure!(
            !states.is_empty() && rows.len() == states.len() * row_len && !states.contains(&[0; 4]),
            "the saved state of the chains is damaged"
        );
        let mut walkers = with_capacity(states.len())?;
        for (row, &state) in rows.chunks(row_len).zip(states) {
            let position = Position { row: Buffer::from_slice(row)?, dimension };
            walkers.push(Self::new(position, Generator { state }));
        }
        Ok(walkers)
    }
}

/// What warm-up gives.
pub struct Tuned<K> {
    pub kernel: K,
    pub walkers: Vec<Walker>,
    /// The transitions that each chain has made.
    pub steps: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// The chain needs the density at its [`request`](Chain::request).
    Evaluate,
    /// The transition is over.
    Done,
}

/// A Markov transition that pauses whenever it needs the density.
pub trait Chain: Send {
    fn begin(&mut self) -> Result<Step>;

    fn request(&self) -> &[f64];

    /// Goes on with the density at the request. `gradient` is empty if the density has none.
    fn resume(&mut self, log_density: f64, gradient: &[f64]) -> Result<Step>;

    fn walker(&mut self) -> &mut Walker;

    /// Notes any state outside the walker, since an interruption will bring the chain back here.
    fn mark(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether it calls the user's Python code, and so gains nothing from threads.
    fn calls_back(&self) -> bool {
        false
    }
}

/// A log-density may be −∞, but neither NaN nor +∞.
#[inline]
pub fn check_log_density(value: f64, point: &[f64]) -> Result<()> {
    ensure!(
        value < f64::INFINITY,
        "the log-density is {value} at {}. Return -inf where the density is 0, or pass bounds=",
        show(point)
    );
    Ok(())
}

/// The chance of accepting a proposal. It is 0 for the NaN that comes of an overflow.
#[inline]
pub fn chance(log_ratio: f64) -> f64 {
    if log_ratio >= 0.0 { 1.0 } else { log_ratio.exp().max(0.0) }
}

/// A point for a message.
#[cold]
pub fn show(point: &[f64]) -> String {
    const MOST: usize = 50;
    if point.len() <= MOST { format!("{point:?}") } else { format!("{:?} …", &point[..MOST]) }
}
