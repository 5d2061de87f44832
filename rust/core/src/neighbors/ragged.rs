//! Lists of neighbours whose lengths are not known beforehand.

use super::order::{Neighbor, sort};
use super::request::Answers;
use crate::memory::{filled, reserve, resize};
use crate::{Context, Result, dispatch};

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub with_distances: bool,
    /// Whether the nearest come first, or else the lowest indices.
    pub by_distance: bool,
}

/// The neighbours of a chunk of queries, in the order in which those were answered.
pub struct Part {
    layout: Layout,
    n_rows: usize,
    /// The start and length of each query's list.
    spans: Vec<(usize, usize)>,
    indices: Vec<u32>,
    distances: Vec<f64>,
}

/// Of 64 rows, those that are in a list; and the place of the first of them.
#[derive(Clone, Copy, Default)]
pub struct Marks {
    bits: u64,
    first_place: usize,
}

impl Part {
    pub fn new(n_queries: usize, n_rows: usize, layout: Layout) -> Result<Self> {
        let spans = filled((0, 0), n_queries)?;
        Ok(Self { layout, n_rows, spans, indices: vec![], distances: vec![] })
    }

    /// Adds one query's list. `marks` is scratch space.
    #[inline]
    pub fn append(
        &mut self,
        query: usize,
        found: &mut [Neighbor],
        marks: &mut Vec<Marks>,
    ) -> Result<()> {
        self.spans[query] = (self.indices.len(), found.len());
        reserve(&mut self.indices, found.len())?;
        reserve(&mut self.distances, if self.layout.with_distances { found.len() } else { 0 })?;
        if !self.layout.by_distance && found.len() >= 32 + self.n_rows / 256 {
            marks.clear();
            resize(marks, self.n_rows.div_ceil(64), Marks::default())?;
            self.append_by_marking(found, marks);
        } else {
            self.append_by_sorting(found);
        }
        Ok(())
    }

    fn append_by_sorting(&mut self, found: &mut [Neighbor]) {
        let Layout { with_distances, by_distance } = self.layout;
        if by_distance {
            sort(found);
        } else if with_distances {
            found.sort_unstable_by_key(|neighbor| neighbor.index);
        }
        let start = self.indices.len();
        self.indices.extend(found.iter().map(|neighbor| neighbor.index));
        if with_distances {
            self.distances.extend(found.iter().map(|neighbor| neighbor.distance));
        } else if !by_distance {
            self.indices[start..].sort_unstable();
        }
    }

    /// Appends a long list by rising index: each row's place is the number of marked rows before it.
    fn append_by_marking(&mut self, found: &[Neighbor], marks: &mut [Marks]) {
        for neighbor in found {
            marks[neighbor.index as usize / 64].bits |= 1 << (neighbor.index % 64);
        }
        let (mut end, with_distances) = (self.indices.len(), self.layout.with_distances);
        dispatch!(_ => {
            for Marks { bits, first_place } in marks.iter_mut() {
                (*first_place, end) = (end, end + bits.count_ones() as usize);
            }
            self.indices.resize(end, 0);
            self.distances.resize(if with_distances { end } else { 0 }, 0.0);
            for &Neighbor { distance, index } in found {
                let Marks { bits, first_place } = marks[index as usize / 64];
                let place = first_place + (bits & ((1 << (index % 64)) - 1)).count_ones() as usize;
                self.indices[place] = index;
                if with_distances {
                    self.distances[place] = distance;
                }
            }
        });
    }
}

/// The lists of all queries.
pub struct Ragged(pub(super) Vec<Part>);

impl Ragged {
    pub fn n_neighbors(&self) -> usize {
        self.0.iter().map(|part| part.indices.len()).sum()
    }

    /// Writes the lists in SciPy's CSR layout. `distances` is empty if none were asked for.
    pub fn write(self, context: &Context, offsets: &mut [i64], out: Answers) -> Result<()> {
        let Answers { mut distances, mut indices } = out;
        offsets[0] = 0;
        for (i, (_, len)) in self.0.iter().flat_map(|part| &part.spans).enumerate() {
            offsets[i + 1] = offsets[i] + *len as i64;
        }
        let nanos = 4 * indices.len();
        let parts = self.0.into_iter().map(|part| {
            let distances = distances.split_off_mut(..part.distances.len()).unwrap_or_default();
            let indices = indices.split_off_mut(..part.indices.len()).unwrap_or_default();
            (part, distances, indices)
        });
        context.for_each(parts, nanos, |(part, distances, indices)| {
            let mut next = 0;
            for (query, &(start, len)) in part.spans.iter().enumerate() {
                if query % 256 == 255 {
                    context.check()?;
                }
                for (to, &from) in indices[next..].iter_mut().zip(&part.indices[start..][..len]) {
                    *to = from.into();
                }
                if !distances.is_empty() {
                    distances[next..][..len].copy_from_slice(&part.distances[start..][..len]);
                }
                next += len;
            }
            Ok(())
        })
    }
}
