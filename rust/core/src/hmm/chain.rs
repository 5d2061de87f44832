//! The Markov chain, in each layout that a recursion wants. A layout is built on first use.

use std::sync::OnceLock;

use super::product::Packed;
use super::quad::{NEVER, Quads, quads_for, take_logarithms};
use super::wide::Diagonals;
use crate::Result;

pub struct Chain {
    pub states: usize,
    pub quads: usize,
    pub start: Quads,
    pub log_start: Quads,
    /// Padded rows.
    matrix: Quads,
    /// 1 for a state that some transition enters, and otherwise 0.
    pub entered: Quads,
    /// Whether each of those states can be reached at the second step.
    pub spreads_at_once: bool,
    log_matrix: Lazy<Quads>,
    packed: Lazy<Packed>,
    packed_logs: Lazy<Packed>,
    diagonals: Lazy<Diagonals>,
    reversed: Lazy<Box<Chain>>,
}

type Lazy<T> = OnceLock<Result<T>>;

fn force<T>(cell: &Lazy<T>, build: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(build).as_ref().map_err(Clone::clone)
}

impl Chain {
    pub fn new(start: &[f64], transition: impl Fn(usize, usize) -> f64) -> Result<Self> {
        let (states, quads) = (start.len(), quads_for(start.len()));
        let matrix = Quads::from_fn(states, states, 0.0, transition)?;
        let start = Quads::from_fn(1, states, 0.0, |_, j| start[j])?;
        let enters = |i: usize, j: usize| matrix.as_flattened()[i * 4 * quads + j] > 0.0;
        let is_entered = |j| (0..states).any(|i| enters(i, j));
        let is_second = |j| (0..states).any(|i| start.as_flattened()[i] > 0.0 && enters(i, j));
        Ok(Self {
            states,
            quads,
            log_start: logarithms(&start)?,
            entered: Quads::from_fn(1, states, 0.0, |_, j| f64::from(u8::from(is_entered(j))))?,
            spreads_at_once: (0..states).all(|j| is_second(j) || !is_entered(j)),
            start,
            matrix,
            log_matrix: Lazy::new(),
            packed: Lazy::new(),
            packed_logs: Lazy::new(),
            diagonals: Lazy::new(),
            reversed: Lazy::new(),
        })
    }

    /// Replaces the start by logarithms, which keep a state too unlikely for a double.
    pub fn resume_from(&mut self, log_start: &[f64]) -> Result<()> {
        self.log_start = Quads::from_fn(1, self.states, NEVER, |_, j| log_start[j])?;
        self.start = Quads::from_fn(1, self.states, 0.0, |_, j| libm::exp(log_start[j]))?;
        Ok(())
    }

    #[inline]
    pub fn transition(&self, from: usize, to: usize) -> f64 {
        self.matrix.as_flattened()[from * 4 * self.quads + to]
    }

    /// Padded rows of logarithms.
    pub fn log_matrix(&self) -> Result<&Quads> {
        force(&self.log_matrix, || logarithms(&self.matrix))
    }

    pub fn packed(&self) -> Result<&Packed> {
        force(&self.packed, || Packed::new(self.states, 0.0, |i, j| self.transition(i, j)))
    }

    pub fn packed_logs(&self) -> Result<&Packed> {
        force(&self.packed_logs, || {
            let logs = self.log_matrix()?.as_flattened();
            Packed::new(self.states, NEVER, |i, j| logs[i * 4 * self.quads + j])
        })
    }

    pub fn diagonals(&self) -> Result<&Diagonals> {
        force(&self.diagonals, || Diagonals::new(self))
    }

    /// The transpose, started from ones. On reversed data its predictions are `β`.
    pub fn reversed(&self) -> Result<&Chain> {
        let build = || Self::new(&vec![1.0; self.states], |i, j| self.transition(j, i));
        force(&self.reversed, || build().map(Box::new)).map(Box::as_ref)
    }
}

fn logarithms(values: &Quads) -> Result<Quads> {
    let mut logs = Quads::zeros(values.len())?;
    logs.copy_from_slice(values);
    take_logarithms(&mut logs);
    Ok(logs)
}
