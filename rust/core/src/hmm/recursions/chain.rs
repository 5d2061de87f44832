//! The Markov chain, in each layout that a recursion wants. A layout is built on first use.

use std::ops::Range;
use std::sync::OnceLock;

use super::lanes::{NEVER, take_logarithms};
use super::product::Packed;
use crate::Result;
use crate::memory::{filled, reserve};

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
    order: OnceLock<Option<Vec<usize>>>,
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
            order: OnceLock::new(),
            reversed: Lazy::new(),
        })
    }

    /// Replaces the start by logarithms, which keep a state too unlikely for a double.
    pub fn resume_from(&mut self, log_start: Vec<f64>) {
        self.start = log_start.iter().map(|&log| libm::exp(log)).collect();
        self.log_start = log_start;
    }

    /// The states from left to right, if they have an order in which no transition leads back.
    pub fn order(&self) -> Option<&[usize]> {
        let sort = || {
            let all = 0..self.states;
            let leads = |i: usize, j: usize| i != j && self.transition(i, j) > 0.0;
            let mut waiting: Vec<usize> =
                all.clone().map(|j| all.clone().filter(|&i| leads(i, j)).count()).collect();
            let mut order: Vec<usize> = all.clone().filter(|&j| waiting[j] == 0).collect();
            for done in all.clone() {
                let i = *order.get(done)?;
                for j in all.clone().filter(|&j| leads(i, j)) {
                    waiting[j] -= 1;
                    order.extend((waiting[j] == 0).then_some(j));
                }
            }
            Some(order)
        };
        self.order
            .get_or_init(|| (self.states > 1 && self.has_zeros()).then(sort).flatten())
            .as_deref()
    }

    pub fn has_zeros(&self) -> bool {
        self.matrix.contains(&0.0)
    }

    /// The least transition, if it is tiny and most are the same, as in a leaky chain.
    fn floor(&self) -> Option<f64> {
        let least = self.matrix.iter().copied().fold(1.0, f64::min);
        let is_common =
            || 2 * self.matrix.iter().filter(|&&p| p == least).count() > self.matrix.len();
        (least > 0.0 && least < 1e-40 && is_common()).then_some(least)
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
        force(&self.packed, || {
            Packed::new(self.states, 0.0, self.floor(), |i, j| self.transition(i, j))
        })
    }

    pub fn packed_logs(&self) -> Result<&Packed> {
        force(&self.packed_logs, || {
            let columns = self.log_columns()?;
            let floor = self.floor().map(|floor| {
                let mut log = [floor];
                take_logarithms(&mut log);
                log[0]
            });
            Packed::new(self.states, NEVER, floor, |i, j| columns.entering(j)[i])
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

/// A transition that is not zero: `mantissa · 2^exponent`.
pub struct Edge {
    pub source: usize,
    pub mantissa: f64,
    pub exponent: f64,
    pub log: f64,
}

pub struct Edges {
    pub edges: Vec<Edge>,
    /// For each state, the edges that enter it.
    pub ranges: Vec<Range<usize>>,
}

impl Edges {
    fn new(chain: &Chain) -> Result<Self> {
        let (mut edges, mut ranges, logs) = (Vec::new(), Vec::new(), chain.log_columns()?);
        for target in 0..chain.states {
            reserve(&mut edges, chain.states)?;
            let first = edges.len();
            for source in (0..chain.states).filter(|&source| chain.transition(source, target) > 0.0)
            {
                let (mantissa, exponent) = libm::frexp(chain.transition(source, target));
                let log = logs.entering(target)[source];
                edges.push(Edge { source, mantissa, exponent: exponent.into(), log });
            }
            ranges.push(first..edges.len());
        }
        Ok(Self { edges, ranges })
    }

    #[inline(always)]
    pub fn entering(&self, state: usize) -> &[Edge] {
        &self.edges[self.ranges[state].clone()]
    }
}

#[derive(Clone, Copy)]
pub struct LogColumns<'a> {
    values: &'a [f64],
    width: usize,
}

impl<'a> LogColumns<'a> {
    #[inline(always)]
    pub fn entering(self, state: usize) -> &'a [f64] {
        &self.values[state * self.width..][..self.width]
    }
}
