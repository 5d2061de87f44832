//! Sorts points by the cell of a tree that they fall into.

use std::ops::Range;

use super::layout::{Link, Shape};
use crate::Result;
use crate::memory::{filled, push, reserve};
use crate::neighbors::grouping::Grouping;
use crate::simd::Real;

/// Descents that run side by side, to hide each other's latency.
const ABREAST: usize = 8;

/// Leads to fork `next`, or to the one after it if the value is above `cut`. A cell leads to itself.
#[derive(Clone, Copy)]
struct Fork {
    cut: f64,
    column: u32,
    next: u32,
}

/// A subtree, and the positions of its points.
pub struct Cell {
    pub link: Link,
    pub positions: Range<u32>,
}

/// The top of a tree, laid out for descents without branches.
pub struct Router {
    forks: Vec<Fork>,
    /// For each fork that is a cell, its number from left to right.
    numbers: Vec<u32>,
    pub cells: Vec<Cell>,
    n_dims: usize,
}

impl Router {
    /// The cells are the leaves, or subtrees of at most `cell_len` points, of a tree of `len`.
    pub fn new(shape: &Shape, len: usize, cell_len: usize) -> Result<Self> {
        let unset = Fork { cut: f64::INFINITY, column: 0, next: 0 };
        let (mut forks, mut numbers, mut cells) = (vec![unset], vec![0], vec![]);
        let mut waiting: Vec<(usize, Link, Range<u32>)> = vec![(0, shape.root, 0..len as u32)];
        reserve(&mut waiting, shape.depth)?;
        while let Some((fork, link, positions)) = waiting.pop() {
            if link.is_node() && positions.len() > cell_len {
                let (node, next) = (&shape.nodes[link.first as usize], forks.len());
                forks[fork] = Fork { cut: node.cut(), column: node.column, next: next as u32 };
                reserve(&mut forks, 2)?;
                reserve(&mut numbers, 2)?;
                forks.extend([unset; 2]);
                numbers.extend([0; 2]);
                waiting.push((next + 1, node.children[1], node.middle..positions.end));
                waiting.push((next, node.children[0], positions.start..node.middle));
            } else {
                (forks[fork].next, numbers[fork]) = (fork as u32, cells.len() as u32);
                push(&mut cells, Cell { link, positions })?;
            }
        }
        Ok(Self { forks, numbers, cells, n_dims: shape.extents.len() })
    }

    pub fn group<T: Real>(&self, points: &[T]) -> Result<Grouping> {
        let (forks, n_dims) = (&self.forks[..], self.n_dims);
        if self.cells.len() == 1 {
            return Grouping::of_one_key(points.len() / n_dims);
        }
        let mut keys = filled(0, points.len() / n_dims)?;
        for (keys, points) in keys.chunks_mut(ABREAST).zip(points.chunks(ABREAST * n_dims)) {
            let points: [&[T]; ABREAST] =
                std::array::from_fn(|i| &points[i.min(keys.len() - 1) * n_dims..][..n_dims]);
            let mut at = [0; ABREAST];
            loop {
                for _ in 0..3 {
                    for (at, point) in at.iter_mut().zip(points) {
                        let Fork { cut, column, next } = forks[*at as usize];
                        *at = next + u32::from(point[column as usize].as_f64() > cut);
                    }
                }
                if at.iter().fold(true, |done, &at| done & (forks[at as usize].next == at)) {
                    break;
                }
            }
            keys.iter_mut().zip(at).for_each(|(key, at)| *key = self.numbers[at as usize]);
        }
        Grouping::new(&keys, self.cells.len())
    }
}
