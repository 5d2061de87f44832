//! Builds a tree in two passes over the data, both on all threads.
//!
//! The top of the tree is the tree of a sample. The first pass sorts the rows into its leaves, the
//! *buckets*. The second copies each bucket into the cache, splits it, and writes out its leaves.

use super::layout::{Extent, Link, Shape, Tree, runs};
use super::router::Router;
use super::split::{EMPTY, Splitter, grow};
use crate::data::{Dense, Matrix, Rows};
use crate::memory::{Buffer, collect, filled, reserve, resize, with_capacity};
use crate::neighbors::filter::BLOCK;
use crate::neighbors::grouping::{Grouping, sampled_rows};
use crate::neighbors::metric::{Metric, load_row};
use crate::simd::{Real, prefetch};
use crate::{Context, Result};

const BUCKET_BYTES: usize = 128 << 10;
const MOST_BUCKETS: usize = 4096;

/// One bucket's share of the tree's arrays.
struct Bucket<'a, T> {
    key: usize,
    /// Its first position in the sample, and in the tree.
    sample_first: u32,
    first: usize,
    points: &'a mut [T],
    rows: &'a mut [u32],
    shape: Shape,
}

#[derive(Default)]
struct Scratch<T> {
    splitter: Splitter,
    points: Vec<T>,
    rows: Vec<u32>,
}

impl<T: Real> Tree<T> {
    /// The tree of finite points that are already embedded.
    pub fn new(context: &Context, metric: &Metric, data: Dense<T>) -> Result<Self> {
        let (n_rows, n_dims) = (data.n_rows(), data.n_cols());
        let bucket_len = (BUCKET_BYTES / (n_dims * size_of::<T>())).max(512);
        let n_sampled = ((n_rows / bucket_len).min(MOST_BUCKETS) * 24).max(1).min(n_rows);
        let mut sample = with_capacity(n_sampled * n_dims)?;
        sampled_rows(n_sampled, n_rows)
            .for_each(|row| sample.extend_from_slice(data.row_slice(row)));
        let top = Splitter::balanced().split(context, metric, &sample)?;

        let router = Router::new(&top, n_sampled, 0)?;
        let chunk_len = (n_rows / 64).clamp(1 << 13, 1 << 19);
        let chunks = data.values().chunks(chunk_len * n_dims);
        let groupings = context.map(chunks, n_rows * top.depth, |chunk| router.group(chunk))?;

        let mut points = Buffer::zeros(n_rows * n_dims + BLOCK)?;
        let mut rows = Buffer::zeros(n_rows)?;
        let (mut free_points, mut free_rows, mut first) = (&mut points[..], &mut rows[..], 0);
        let mut buckets = with_capacity(router.cells.len())?;
        for (key, leaf) in router.cells.iter().enumerate() {
            let len = groupings.iter().map(|grouping| grouping.members(key).len()).sum();
            let points = free_points.split_off_mut(..len * n_dims).expect("each row has a bucket");
            let rows = free_rows.split_off_mut(..len).expect("each row has a bucket");
            buckets.push(Bucket {
                key,
                sample_first: leaf.positions.start,
                first,
                points,
                rows,
                shape: Shape::default(),
            });
            first += len;
        }
        context.for_each_with(
            buckets.iter_mut(),
            n_rows * (20 + n_dims),
            || Ok(Scratch::default()),
            |scratch, bucket| {
                if !bucket.rows.is_empty() {
                    scratch.gather(data, &groupings, chunk_len, bucket)?;
                    let points = &scratch.points[..bucket.points.len()];
                    bucket.shape = scratch.splitter.split(context, metric, points)?;
                    scratch.write_leaves(bucket);
                }
                Ok(())
            },
        )?;
        drop(groupings);
        let shape = graft(top, buckets)?;

        let mut run_starts = filled(0, n_rows / 64 + 1)?;
        for start in shape.leaves().flat_map(runs).map(|run| run.start).chain([n_rows]) {
            run_starts[start / 64] |= 1 << (start % 64);
        }
        Ok(Self { shape, points, rows, run_starts, flat_rows_tie: true })
    }
}

impl Tree<f64> {
    /// The tree of the rows' images on the unit sphere.
    pub fn spherical(context: &Context, metric: &Metric, data: Matrix) -> Result<Self> {
        let n_dims = metric.n_dims();
        let mut points = Buffer::zeros_2d(data.n_rows(), n_dims)?;
        let (chunk_len, nanos) = ((1 << 14) / n_dims + 1, data.n_rows() * (30 + n_dims));
        context.for_each(
            points.chunks_mut(chunk_len * n_dims).enumerate(),
            nanos,
            |(i, chunk)| {
                for (row, point) in (i * chunk_len..).zip(chunk.chunks_exact_mut(n_dims)) {
                    metric.embed(data, row, point);
                }
                Ok(())
            },
        )?;
        let mut tree = Self::new(context, metric, Dense::from_slice(&points, n_dims))?;
        let (mut one, mut other) = (filled(0.0, n_dims)?, filled(0.0, n_dims)?);
        let all_equal =
            tree.shape.leaves().filter(|leaf| leaf.count as usize > BLOCK).all(|leaf| {
                load_row(data, tree.rows[leaf.first as usize] as usize, &mut one);
                tree.rows[leaf.positions()].iter().all(|&row| {
                    load_row(data, row as usize, &mut other);
                    one == other
                })
            });
        tree.flat_rows_tie = all_equal;
        Ok(tree)
    }
}

impl<T: Real> Scratch<T> {
    /// Duplicates a bucket's rows, in rising order.
    fn gather(
        &mut self,
        data: Dense<T>,
        groupings: &[Grouping],
        chunk_len: usize,
        bucket: &Bucket<T>,
    ) -> Result<()> {
        const AHEAD: usize = 24;
        self.rows.clear();
        reserve(&mut self.rows, bucket.rows.len())?;
        for (i, grouping) in groupings.iter().enumerate() {
            let start = (i * chunk_len) as u32;
            self.rows.extend(grouping.members(bucket.key).iter().map(|row| start + row));
        }
        grow(&mut self.points, bucket.points.len() + 4)?;
        let (values, n_dims) = (data.values(), data.n_cols());
        for (i, &row) in self.rows.iter().enumerate() {
            if let Some(&later) = self.rows.get(i + AHEAD) {
                prefetch(&values[later as usize * n_dims]);
                prefetch(&values[later as usize * n_dims + n_dims - 1]);
            }
            let (from, to) = (&values[row as usize * n_dims..], &mut self.points[i * n_dims..]);
            // A copy of fixed length needs no call. The next row overwrites the excess.
            match from.first_chunk::<4>() {
                Some(from) if n_dims <= 4 => to[..4].copy_from_slice(from),
                _ => to[..n_dims].copy_from_slice(&from[..n_dims]),
            }
        }
        Ok(())
    }

    fn write_leaves(&self, bucket: &mut Bucket<T>) {
        let (order, n_dims) = (&self.splitter.order, bucket.shape.extents.len());
        for (row, &point) in bucket.rows.iter_mut().zip(order) {
            *row = self.rows[point as usize];
        }
        for run in bucket.shape.leaves().flat_map(runs) {
            let block = &mut bucket.points[run.start * n_dims..run.end * n_dims];
            for (lane, &point) in order[run.clone()].iter().enumerate() {
                let point = &self.points[point as usize * n_dims..][..n_dims];
                for (column, &value) in point.iter().enumerate() {
                    block[column * run.len() + lane] = value;
                }
            }
        }
    }
}

/// Hangs each bucket's tree in place of its leaf of `top`, and moves the cuts of `top` from the
/// sample's values to those of all the points.
fn graft<T>(mut top: Shape, mut buckets: Vec<Bucket<T>>) -> Result<Shape> {
    let (n_top, n_dims) = (top.nodes.len(), top.extents.len());
    let n_nodes = n_top + buckets.iter().map(|bucket| bucket.shape.nodes.len()).sum::<usize>();
    let mut nodes = with_capacity(n_nodes)?;
    nodes.append(&mut top.nodes);
    for Bucket { shape, first, .. } in &mut buckets {
        let offsets = [*first as u32, nodes.len() as u32];
        let moved =
            |link: Link| Link { first: link.first + offsets[usize::from(link.is_node())], ..link };
        resize(&mut shape.extents, n_dims, EMPTY)?;
        for mut node in std::mem::take(&mut shape.nodes) {
            node.children = node.children.map(moved);
            node.middle += *first as u32;
            nodes.push(node);
        }
        shape.root = moved(shape.root);
    }
    let depth = top.depth + buckets.iter().map(|bucket| bucket.shape.depth).max().unwrap_or(0);
    let starts = collect(buckets.iter().map(|bucket| (bucket.sample_first, bucket.first)))?;
    let bucket_at = |position: u32| starts.partition_point(|start| start.0 < position);
    let mut take = |link: &mut Link, below_nodes: &mut [Vec<Extent>]| {
        if link.is_node() {
            return std::mem::take(&mut below_nodes[link.first as usize]);
        }
        let shape = &mut buckets[bucket_at(link.first)].shape;
        *link = shape.root;
        std::mem::take(&mut shape.extents)
    };
    let mut below_nodes = filled(Vec::new(), n_top)?;
    for (number, node) in nodes[..n_top].iter_mut().enumerate().rev() {
        let [left, right] = node.children.each_mut().map(|link| take(link, &mut below_nodes));
        node.middle = starts[bucket_at(node.middle)].1 as u32;
        node.left_end = left[node.column as usize][1];
        node.right_start = right[node.column as usize][0];
        let union = left.iter().zip(right).map(|(a, b)| [a[0].min(b[0]), a[1].max(b[1])]);
        below_nodes[number] = collect(union)?;
    }
    let extents = take(&mut top.root, &mut below_nodes);
    Ok(Shape { nodes, root: top.root, depth, extents })
}
