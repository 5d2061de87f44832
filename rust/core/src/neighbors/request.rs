//! What an index is asked, and where the answers go.

use super::collect::{Neighbor, keep};
use crate::data::Matrix;

/// Which neighbours to leave out when the queries are indexed rows, starting at the given one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Skip {
    Nothing,
    Itself(usize),
    ItselfAndEarlier(usize),
}

impl Skip {
    #[inline(always)]
    pub(super) fn keeps(self, query: usize, neighbor: &Neighbor) -> bool {
        match self {
            Self::Nothing => true,
            Self::Itself(first) => neighbor.index as usize != first + query,
            Self::ItselfAndEarlier(first) => neighbor.index as usize > first + query,
        }
    }

    /// Those that are kept.
    pub(super) fn apply(self, query: usize, found: &mut [Neighbor]) -> &mut [Neighbor] {
        match self {
            Self::Nothing => found,
            _ => keep(found, |neighbor| self.keeps(query, neighbor)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// If sparse, with rising columns in each row; or distinct ones, for precomputed distances.
    pub queries: Matrix<'a>,
    /// The indexed rows, if the index [needs them](Index::needs_data).
    pub data: Option<Matrix<'a>>,
    /// Inclusive: one for all queries, or one each.
    pub radii: &'a [f64],
    pub skip: Skip,
}

/// What is wanted of the rows within a query's radius.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Nearest(usize),
    All,
    Count,
}

/// Room for the neighbours of all queries, one list after another.
pub struct Answers<'a> {
    pub distances: &'a mut [f64],
    pub indices: &'a mut [i64],
}
