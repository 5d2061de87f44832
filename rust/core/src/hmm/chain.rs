//! The Markov chain, in each layout that a recursion wants. A layout is built on first use.

use std::sync::OnceLock;

use super::product::Packed;
use super::quad::{NEVER, Quad, Quads, quads_for, take_logarithms};
use super::wide::Diagonals;
use crate::Result;

/// The most steps of an opening that are worked out.
const LONGEST_OPENING: usize = 64;

pub struct Chain {
    pub states: usize,
    pub quads: usize,
    pub start: Quads,
    pub log_start: Quads,
    /// Padded rows.
    matrix: Quads,
    /// 1 for a state that some transition enters, and otherwise 0.
    pub entered: Vec<Quad>,
    /// The same for the states that can be reached in exactly 1, 2, … steps from the start, for as
    /// long as those are fewer.
    pub opening: Vec<Quad>,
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
        let (log_start, entered) = (logarithms(&start)?, successors(&matrix, quads, |_| true));
        Ok(Self {
            states,
            quads,
            opening: opening(&matrix, &entered, &log_start),
            log_start,
            entered,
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
        self.opening = opening(&self.matrix, &self.entered, &self.log_start);
        Ok(())
    }

    /// Whether no transition leads back to an earlier state.
    pub fn is_left_to_right(&self) -> bool {
        self.states > 1 && (0..self.states).all(|i| (0..i).all(|j| self.transition(i, j) == 0.0))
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

/// 1 for each state that one of the chosen states leads to, and otherwise 0.
fn successors(matrix: &[Quad], quads: usize, is_chosen: impl Fn(usize) -> bool) -> Vec<Quad> {
    let mut reached = vec![[0.0; 4]; quads];
    for (_, row) in matrix.chunks_exact(quads).enumerate().filter(|(i, _)| is_chosen(*i)) {
        for (reached, &p) in reached.as_flattened_mut().iter_mut().zip(row.as_flattened()) {
            *reached = if p > 0.0 { 1.0 } else { *reached };
        }
    }
    reached
}

fn opening(matrix: &[Quad], entered: &[Quad], log_start: &[Quad]) -> Vec<Quad> {
    let (quads, mut rows) = (entered.len(), Vec::new());
    let mut reached = successors(matrix, quads, |i| log_start.as_flattened()[i] > NEVER);
    while reached != entered && rows.len() < LONGEST_OPENING * quads {
        rows.extend(&reached);
        reached = successors(matrix, quads, |i| reached.as_flattened()[i] > 0.0);
    }
    rows
}
