//! Each route of the neighbour search against measuring every pair.
//!
//! The data are small whole numbers, so sums are exact in any order, and ties are many.

use ndarray::{Array2, ArrayView1, Axis, s};
use statrs_py_core::data::Matrix;
use statrs_py_core::neighbors::vote::{Ballots, Lists};
use statrs_py_core::neighbors::{
    Algorithm, Answers, Coding, Index, Kind, Layout, Metric, Options, Request, Route, Skip,
};
use statrs_py_core::random::{Generator, Seed};
use statrs_py_core::{Context, Result};

use crate::allocator::fail_each_allocation;
use crate::{SparseCopy, dense};

const EUCLIDEAN: Kind = Kind::Minkowski(2.0);
const MANHATTAN: Kind = Kind::Minkowski(1.0);
const CHEBYSHEV: Kind = Kind::Minkowski(f64::INFINITY);

/// Rows of which a third of the values are 0, and the others from −9 to 9.
fn scattered(n_rows: usize, n_cols: usize) -> Array2<f64> {
    let mut generator = Generator::new(Seed([1, 2, 3, 4]), n_rows as u64);
    Array2::from_shape_simple_fn((n_rows, n_cols), || match generator.below(28) {
        value @ ..19 => value as f64 - 9.0,
        _ => 0.0,
    })
}

/// Rows around twenty centres that lie far apart.
fn clustered(n_rows: usize, n_cols: usize) -> Array2<f64> {
    let homes: Vec<_> = (0..n_rows).map(|row| row % 20).collect();
    scattered(n_rows, n_cols) + 40.0 * scattered(20, n_cols).select(Axis(0), &homes)
}

/// Three rows, each many times.
fn repeated(n_rows: usize, n_cols: usize) -> Array2<f64> {
    scattered(3, n_cols).select(Axis(0), &(0..n_rows).map(|row| row % 3).collect::<Vec<_>>())
}

fn distance(kind: Kind, x: ArrayView1<f64>, y: ArrayView1<f64>) -> f64 {
    let gaps = x.iter().zip(y).map(|(x, y)| (x - y).abs());
    match kind {
        MANHATTAN => gaps.sum(),
        EUCLIDEAN => gaps.map(|gap| gap * gap).sum::<f64>().sqrt(),
        CHEBYSHEV => gaps.fold(0.0, f64::max),
        Kind::Hamming => gaps.filter(|&gap| gap > 0.0).count() as f64 / x.len() as f64,
        Kind::Cosine => match (x.dot(&y), x.dot(&x) * y.dot(&y)) {
            (_, 0.0) => 1.0,
            (product, squares) => 1.0 - (product * product / squares).sqrt().copysign(product),
        },
        _ => unimplemented!("no test uses {kind:?}"),
    }
}

fn all_distances(kind: Kind, queries: &Array2<f64>, rows: &Array2<f64>) -> Array2<f64> {
    let shape = (queries.nrows(), rows.nrows());
    Array2::from_shape_fn(shape, |(i, j)| distance(kind, queries.row(i), rows.row(j)))
}

/// A distance and a row number.
type Found = (f64, i64);

/// An index, with the rows that it may need.
struct Fitted<'a> {
    index: Index,
    rows: Matrix<'a>,
}

impl<'a> Fitted<'a> {
    fn new(rows: Matrix<'a>, kind: Kind, algorithm: Algorithm) -> Result<Self> {
        let options = Options { algorithm, k: 5, may_change: true };
        let metric = Metric::new(kind, None, rows.n_cols())?;
        Ok(Self { index: Index::new(&Context::new(1), rows, metric, options)?, rows })
    }

    fn request(&self, queries: Matrix<'a>, radii: &'a [f64]) -> Request<'a> {
        Request { queries, data: Some(self.rows), radii, skip: Skip::Nothing }
    }

    fn nearest(&self, queries: Matrix<'a>, k: usize) -> Result<Vec<Found>> {
        let len = queries.n_rows() * k;
        let (mut distances, mut indices) = (vec![0.0; len], vec![0; len]);
        let out = Answers { distances: &mut distances, indices: &mut indices };
        self.index.nearest(&Context::new(1), self.request(queries, &[f64::INFINITY]), k, out)?;
        Ok(distances.into_iter().zip(indices).collect())
    }

    fn within(&self, request: Request, by_distance: bool) -> Vec<Vec<Found>> {
        let (context, layout) = (Context::new(1), Layout { with_distances: true, by_distance });
        let lists = self.index.within(&context, request, layout).unwrap();
        let (len, mut offsets) = (lists.n_neighbors(), vec![0; request.queries.n_rows() + 1]);
        let (mut distances, mut indices) = (vec![0.0; len], vec![0; len]);
        let out = Answers { distances: &mut distances, indices: &mut indices };
        lists.write(&context, &mut offsets, out).unwrap();
        let list = |ends: &[i64]| {
            (ends[0] as usize..ends[1] as usize).map(|i| (distances[i], indices[i])).collect()
        };
        offsets.windows(2).map(list).collect()
    }

    /// Every kind of search must find what sorting the true `distances` does.
    fn check(&self, queries: Matrix<'a>, distances: &Array2<f64>) {
        let ranking = |row: ArrayView1<f64>| {
            let mut ranked: Vec<Found> = row.iter().copied().zip(0..).collect();
            ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
            ranked
        };
        let ranked: Vec<_> = distances.rows().into_iter().map(ranking).collect();
        // The collector's keys take 1 to 8 vectors, and beyond that it selects.
        for k in [1, 9, 20, 48, 300] {
            let expected: Vec<_> = ranked.iter().flat_map(|row| &row[..k]).copied().collect();
            assert!(self.nearest(queries, k).unwrap() == expected, "k = {k}");
        }
        // Short lists are put in order by sorting, and long ones by marking.
        let radii: Vec<_> = ranked.iter().zip(0..).map(|(row, i)| row[i % 2 * 200].0).collect();
        let mut expected = ranked;
        expected.iter_mut().zip(&radii).for_each(|(row, &r)| row.retain(|found| found.0 <= r));
        let (request, mut counts) = (self.request(queries, &radii), vec![0; radii.len()]);
        assert!(self.within(request, true) == expected);
        expected.iter_mut().for_each(|row| row.sort_by_key(|found| found.1));
        assert!(self.within(request, false) == expected);
        self.index.count(&Context::new(1), request, &mut counts).unwrap();
        assert!(counts.into_iter().eq(expected.iter().map(|row| row.len() as i64)));
    }
}

/// The queries are near the first rows, and one is all zeros. Under the `InvertedIndex` both are
/// sparse.
fn check(rows: &Array2<f64>, n_queries: usize, kind: Kind, algorithm: Algorithm, route: Route) {
    let mut queries = &rows.slice(s![..n_queries, ..]) + scattered(n_queries, rows.ncols()) % 2.0;
    queries.row_mut(0).fill(0.0);
    let sparse = [rows, &queries].map(SparseCopy::new);
    let [x, q] = match route {
        Route::InvertedIndex => sparse.each_ref().map(SparseCopy::matrix),
        _ => [rows, &queries].map(dense),
    };
    let fitted = Fitted::new(x, kind, algorithm).unwrap();
    assert_eq!(fitted.index.route(), route, "{kind:?}");
    fitted.check(q, &all_distances(kind, &queries, rows));
}

#[test]
fn a_tree_searched_depth_first() {
    for kind in [EUCLIDEAN, MANHATTAN, CHEBYSHEV, Kind::Hamming, Kind::Cosine] {
        for rows in [scattered(900, 2), clustered(900, 7), repeated(900, 3)] {
            check(&rows, 20, kind, Algorithm::Tree, Route::Tree);
        }
    }
}

#[test]
fn a_tree_searched_by_packets() {
    // A packet needs at least 64 queries, dense among the rows, in at most 4 dimensions.
    for rows in [scattered(900, 1), clustered(900, 2), clustered(900, 4), repeated(900, 3)] {
        check(&rows, 203, EUCLIDEAN, Algorithm::Auto, Route::Tree);
    }
}

#[test]
fn a_tree_built_from_buckets() {
    check(&clustered(12_000, 12), 8, EUCLIDEAN, Algorithm::Tree, Route::Tree);
}

#[test]
fn a_tree_of_no_points_finds_nothing() {
    let (rows, queries) = (scattered(0, 2), scattered(70, 2));
    let fitted = Fitted::new(dense(&rows), EUCLIDEAN, Algorithm::Tree).unwrap();
    assert_eq!(fitted.nearest(dense(&queries), 2).unwrap(), [(f64::INFINITY, 0); 140]);
}

#[test]
fn the_screen_in_each_coding() {
    for (kind, coding) in [
        (EUCLIDEAN, Coding::Words),
        (Kind::Cosine, Coding::Words),
        (EUCLIDEAN, Coding::Bytes),
        (Kind::Cosine, Coding::Bytes),
        (MANHATTAN, Coding::Minima),
    ] {
        let route = Route::Screen { coding, has_cells: false };
        for rows in [scattered(900, 37), clustered(900, 5), repeated(900, 6)] {
            check(&rows, 20, kind, Algorithm::Screen(coding), route);
        }
    }
}

#[test]
fn the_screen_with_cells() {
    let route = Route::Screen { coding: Coding::Words, has_cells: true };
    // More queries than a block holds are sorted by their cell first.
    for (kind, n_queries) in [(EUCLIDEAN, 130), (Kind::Cosine, 20)] {
        check(&clustered(4500, 9), n_queries, kind, Algorithm::Screen(Coding::Words), route);
    }
}

#[test]
fn the_scan() {
    for rows in [scattered(900, 37), repeated(900, 6)] {
        check(&rows, 20, CHEBYSHEV, Algorithm::Brute, Route::Scan);
        check(&rows, 20, Kind::Hamming, Algorithm::Brute, Route::Scan);
        check(&rows, 20, MANHATTAN, Algorithm::Screen(Coding::Words), Route::Scan);
    }
}

#[test]
fn the_inverted_index() {
    for kind in [EUCLIDEAN, MANHATTAN, CHEBYSHEV, Kind::Hamming, Kind::Cosine] {
        for rows in [scattered(900, 37), scattered(900, 2), repeated(900, 6)] {
            check(&rows, 20, kind, Algorithm::Auto, Route::InvertedIndex);
        }
    }
}

#[test]
fn precomputed_distances() {
    let distances = all_distances(MANHATTAN, &scattered(20, 3), &scattered(900, 3));
    let fitted = Fitted::new(dense(&distances), Kind::Precomputed, Algorithm::Auto).unwrap();
    assert_eq!(fitted.index.route(), Route::Precomputed);
    fitted.check(dense(&distances), &distances);
}

#[test]
fn a_search_that_reads_a_changed_row_fails() {
    let rows = scattered(100, 6);
    let mut changed = rows.clone();
    changed[[7, 5]] += 1.0;
    for (kind, algorithm) in [
        (EUCLIDEAN, Algorithm::Brute),
        (CHEBYSHEV, Algorithm::Brute),
        (Kind::Cosine, Algorithm::Tree),
    ] {
        let mut fitted = Fitted::new(dense(&rows), kind, algorithm).unwrap();
        fitted.rows = dense(&changed);
        let error = fitted.nearest(dense(&rows), 1).unwrap_err();
        assert!(error.to_string().contains("has been changed"));
    }
}

#[test]
fn running_out_of_memory_is_an_error_on_every_route() {
    let (context, layout) = (Context::new(1), Layout { with_distances: true, by_distance: false });
    for rows in [clustered(9000, 2), repeated(9000, 2), scattered(48, 2100)] {
        let (sparse, query) = (SparseCopy::new(&rows), rows.slice(s![..1, ..]).to_owned());
        for (rows, kind, algorithm) in [
            (dense(&rows), EUCLIDEAN, Algorithm::Auto),
            (dense(&rows), Kind::Cosine, Algorithm::Tree),
            (dense(&rows), EUCLIDEAN, Algorithm::Brute),
            (dense(&rows), CHEBYSHEV, Algorithm::Brute),
            (sparse.matrix(), Kind::Cosine, Algorithm::Auto),
            (sparse.matrix(), CHEBYSHEV, Algorithm::Auto),
        ] {
            fail_each_allocation(|| {
                let fitted = Fitted::new(rows, kind, algorithm)?;
                let request = fitted.request(dense(&query), &[f64::INFINITY]);
                fitted.index.within(&context, request, layout)
            });
        }
    }
}

#[test]
fn a_tied_vote_goes_to_the_first_class_and_no_vote_to_none() {
    let ballots = Ballots {
        lists: Lists::Ragged(&[0, 3, 3]),
        neighbors: &[0, 1, 2],
        weights: Some(&[2.0, 1.0, 1.0]),
        classes: &[2, 0, 0],
        n_classes: 3,
    };
    let (context, mut winners, mut shares) = (Context::new(1), [9; 4], [9.0; 6]);
    ballots.winners(&context, &[2, 3], &mut winners).unwrap();
    ballots.shares(&context, &mut shares).unwrap();
    assert_eq!((winners, shares), ([2, 0, -1, -1], [0.5, 0.0, 0.5, 0.0, 0.0, 0.0]));
}
