//! The Markov chain, in each layout that a recursion wants. A layout is built on first use.

use std::sync::OnceLock;

use super::lanes::{NEVER, take_logarithms};
use super::product::Packed;
use super::wide::Edges;
use crate::Result;
use crate::numeric::buffer::filled;

pub struct Chain {
    pub states: usize,
    pub start: Vec<f64>,
    pub log_start: Vec<f64>,
    /// Row by row.
    matrix: Vec<f64>,
    /// For each state, whether some transition enters it.
    pub entered: Vec<bool>,
    log_columns: Lazy<Vec<f64>>,
    packed: Lazy<Packed>,
    packed_logs: Lazy<Packed>,
    edges: Lazy<Edges>,
    reversed: Lazy<Box<Chain>>,
}

type Lazy<T> = OnceLock<Result<T>>;

fn force<T>(cell: &Lazy<T>, build: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(build).as_ref().map_err(Clone::clone)
}

impl Chain {
    pub fn new(start: &[f64], transition: impl Fn(usize, usize) -> f64) -> Result<Self> {
        let (states, mut log_start) = (start.len(), start.to_vec());
        take_logarithms(&mut log_start);
        let (mut matrix, mut entered) = (filled(0.0, states * states)?, vec![false; states]);
        for (i, row) in matrix.chunks_exact_mut(states).enumerate() {
            for (j, (entry, entered)) in row.iter_mut().zip(&mut entered).enumerate() {
                *entry = transition(i, j);
                *entered |= *entry > 0.0;
            }
        }
        Ok(Self {
            states,
            start: start.to_vec(),
            log_start,
            matrix,
            entered,
            log_columns: Lazy::new(),
            packed: Lazy::new(),
            packed_logs: Lazy::new(),
            edges: Lazy::new(),
            reversed: Lazy::new(),
        })
    }

    /// Replaces the start by logarithms, which keep a state too unlikely for a double.
    pub fn resume_from(&mut self, log_start: Vec<f64>) {
        self.start = log_start.iter().map(|&log| libm::exp(log)).collect();
        self.log_start = log_start;
    }

    /// Whether no transition leads back to an earlier state.
    pub fn is_left_to_right(&self) -> bool {
        self.states > 1 && (0..self.states).all(|i| (0..i).all(|j| self.transition(i, j) == 0.0))
    }

    pub fn has_zeros(&self) -> bool {
        self.matrix.contains(&0.0)
    }

    #[inline]
    pub fn transition(&self, from: usize, to: usize) -> f64 {
        self.matrix[from * self.states + to]
    }

    /// For each state, the logarithms of the transitions into it, padded to an even length.
    pub fn log_columns(&self) -> Result<LogColumns<'_>> {
        let width = self.states.next_multiple_of(2);
        let values = force(&self.log_columns, || {
            let mut logs = filled(0.0, self.states * width)?;
            for (j, column) in logs.chunks_exact_mut(width).enumerate() {
                (0..self.states).for_each(|i| column[i] = self.transition(i, j));
            }
            take_logarithms(&mut logs);
            Ok(logs)
        })?;
        Ok(LogColumns { values, width })
    }

    pub fn packed(&self) -> Result<&Packed> {
        force(&self.packed, || Packed::new(self.states, 0.0, |i, j| self.transition(i, j)))
    }

    pub fn packed_logs(&self) -> Result<&Packed> {
        force(&self.packed_logs, || {
            let columns = self.log_columns()?;
            Packed::new(self.states, NEVER, |i, j| columns.into_state(j)[i])
        })
    }

    pub fn edges(&self) -> Result<&Edges> {
        force(&self.edges, || Edges::new(self))
    }

    /// The transpose, started from ones. On reversed data its predictions are `β`.
    pub fn reversed(&self) -> Result<&Chain> {
        let build = || Self::new(&vec![1.0; self.states], |i, j| self.transition(j, i));
        force(&self.reversed, || build().map(Box::new)).map(Box::as_ref)
    }
}

#[derive(Clone, Copy)]
pub struct LogColumns<'a> {
    values: &'a [f64],
    width: usize,
}

impl<'a> LogColumns<'a> {
    #[inline(always)]
    pub fn into_state(self, state: usize) -> &'a [f64] {
        &self.values[state * self.width..][..self.width]
    }
}
