//! Pairs between trees and kernel densities, on a line of whole numbers, whose answers are known.

use ndarray::Array2;
use statrs_py_core::neighbors::density::{Estimate, Kernel, Tolerance, Window};
use statrs_py_core::neighbors::pairs::{Join, Listing};
use statrs_py_core::neighbors::{Algorithm, Index, Kind, Metric, Options};
use statrs_py_core::{Context, Result};

use crate::allocator::fail_each_allocation;
use crate::dense;

const N: usize = 5000;

/// The numbers below `N`, out of order.
fn line() -> Array2<f64> {
    Array2::from_shape_fn((N, 1), |(row, _)| (row * 37 % N) as f64)
}

fn tree(context: &Context, points: &Array2<f64>) -> Result<Index> {
    let options = Options { algorithm: Algorithm::Tree, k: 1, may_change: false };
    Index::new(context, dense(points), Metric::new(Kind::Minkowski(2.0), None, 1)?, options)
}

#[test]
fn pairs_on_a_ring_are_found_unless_memory_runs_out() {
    let (context, points) = (Context::new(1), line());
    fail_each_allocation(|| {
        let ring = tree(&context, &points)?.with_periods(&[N as f64])?;
        let join = Join::new(&context, &ring, &ring)?;
        let listing = Listing { radius: 20.0, later_only: true, with_distances: true };
        assert_eq!(join.lists(&context, listing)?.n_pairs(), 20 * N);
        assert_eq!(join.counts(&context, &[0.0, 1.0, 20.0])?, [1, 2, 38].map(|n| n * N as i64));
        Ok(())
    });
}

#[test]
fn a_density_is_found_unless_memory_runs_out() {
    let (context, points) = (Context::new(1), line());
    let window = Window { kernel: Kernel::Tophat, bandwidth: 2.5 };
    let exact = Tolerance { log_absolute: f64::NEG_INFINITY, relative: 0.0 };
    fail_each_allocation(|| {
        let estimate = Estimate::new(&context, &tree(&context, &points)?, None)?;
        let mut logarithms = [0.0; N];
        estimate.log_means(&context, dense(&points), window, exact, &mut logarithms)?;
        // The first point is at an end of the line.
        for (logarithm, n_near) in logarithms.iter().zip([3.0, 5.0, 5.0]) {
            assert!((logarithm.exp() * N as f64 - n_near).abs() < 1e-12);
        }
        Ok(())
    });
}
