//! A law of any shape on the real line, for a variable `t` of about zero mean and unit variance.
//!
//! The line is squeezed into (−1, 1) by `v = t / (2 + |t|)`, where the density is linear between
//! evenly spaced knots. So the knots are closest where the mass is, the density has no steps to
//! spoil Sobol points, and its tails fall only as `t⁻²`.

use std::array::from_fn;
use std::sync::LazyLock;

use super::columns::take_logs;
use crate::linalg::vector::dot;
use crate::random::GuideTable;
use crate::{Result, dispatch};

const CELLS: usize = 64;
const KNOTS: usize = CELLS + 1;

/// The `|t|` at which `|v|` is 1/2.
const HALFWAY: f64 = 2.0;

/// The share of any law that is spread evenly over `v`, for the tails that no point has shown.
const LEAST_FLOOR: f64 = 0.002;

/// The standard deviations, in cells, of the kernels with which a histogram may be smoothed.
const BANDWIDTHS: [f64; 3] = [1.0, 2.0, 4.0];

/// Values go through each step this many at a time, so that only the look-ups are scalar.
const PIECE: usize = 128;

type AtKnots = [f64; KNOTS];

/// The masses at the knots of a standard normal.
static NORMAL: LazyLock<AtKnots> = LazyLock::new(|| {
    normalised(from_fn(|knot| {
        let t = from_position(knot as f64);
        libm::exp(-t * t / 2.0) * (HALFWAY + t.abs()).powi(2)
    }))
});

/// For each bandwidth and knot, how a unit mass there is spread.
static KERNELS: LazyLock<[[AtKnots; KNOTS]; 3]> = LazyLock::new(|| {
    let bell =
        |distance: f64| if distance < 8.0 { libm::exp(-distance * distance / 2.0) } else { 0.0 };
    BANDWIDTHS.map(|width| {
        from_fn(|from| normalised(from_fn(|to| bell(from.abs_diff(to) as f64 / width))))
    })
});

#[derive(Clone)]
pub struct AxisLaw {
    /// The density at each knot, per cell's width.
    heights: AtKnots,
    /// The mass up to the end of each cell.
    cumulative: [f64; CELLS],
}

impl AxisLaw {
    fn new(masses: &AtKnots) -> Self {
        let (heights, mut total): (AtKnots, _) = (from_fn(|knot| masses[knot] / span(knot)), 0.0);
        let cumulative = from_fn(|cell| {
            total += (heights[cell] + heights[cell + 1]) / 2.0;
            total
        });
        Self { heights, cumulative }
    }

    pub fn normal() -> Self {
        Self::new(&with_floor(&NORMAL, LEAST_FLOOR))
    }

    /// The normal law, the histogram of `values` or a smoothing of it, whichever is best by
    /// Akaike's criterion; and its number of parameters. The weights sum to 1, and are worth
    /// `effective` equal ones. The law is one of `dimension`, whose floors add up.
    pub fn fit(values: &[f64], weights: &[f64], effective: f64, dimension: usize) -> (Self, f64) {
        let counts = histogram(values, weights);
        let floor = LEAST_FLOOR + (16.0 / effective).min(0.2 / dimension as f64);
        let judge = |masses: AtKnots, parameters: f64| {
            let mut logs = masses;
            take_logs(&mut logs);
            (dot(&counts, &logs) - parameters / effective, masses, parameters)
        };
        // A point's pull on the density at its own place is what leaving it out would cost.
        let judge_free = |masses: AtKnots, own_share: f64| {
            let masses = with_floor(&masses, floor);
            let pulls: AtKnots = from_fn(|knot| (own_share * counts[knot] / masses[knot]).min(2.0));
            judge(masses, 1.0 + pulls.iter().sum::<f64>())
        };
        let smoothings = KERNELS.iter().map(|kernel| {
            judge_free(smoothed(&counts, kernel), 1.3 * kernel[CELLS / 2][CELLS / 2])
        });
        let mut best = judge(with_floor(&NORMAL, floor), 2.0);
        for candidate in smoothings.rev().chain([judge_free(counts, 2.0 / 3.0)]) {
            if candidate.0 > best.0 + 1.0 / effective {
                best = candidate;
            }
        }
        (Self::new(&best.1), best.2)
    }

    /// Turns probabilities into their quantiles.
    pub fn take_quantiles(&self, values: &mut [f64]) -> Result<()> {
        let guide = GuideTable::new(&self.cumulative, values.len().min(2 * CELLS))?;
        let (mut cells, [mut lefts, mut rights, mut masses]) = ([0; PIECE], [[0.0; PIECE]; 3]);
        dispatch!(_ => for values in values.chunks_mut(PIECE) {
            guide.search_each(values, &mut cells[..values.len()]);
            for (i, value) in values.iter().enumerate() {
                let cell = cells[i] as usize % CELLS;
                (lefts[i], rights[i]) = (self.heights[cell], self.heights[cell + 1]);
                masses[i] = self.cumulative[cell] - value;
            }
            for (i, value) in values.iter_mut().enumerate() {
                // The mass within a cell is quadratic in the distance from its end.
                let (left, right, mass) = (lefts[i], rights[i], masses[i]);
                let height = (right * right + 2.0 * (left - right) * mass).abs().sqrt();
                *value = from_position(f64::from(cells[i]) + 1.0 - 2.0 * mass / (right + height));
            }
        });
        Ok(())
    }

    /// Multiplies each of `products` by the density at its value.
    pub fn multiply_densities(&self, values: &[f64], products: &mut [f64]) {
        let (mut cells, [mut fractions, mut slopes]) = ([0; PIECE], [[0.0; PIECE]; 2]);
        let mut ends = [[0.0; 2]; PIECE];
        dispatch!(_ => for (products, values) in products.chunks_mut(PIECE).zip(values.chunks(PIECE)) {
            for (i, &t) in values.iter().enumerate() {
                (cells[i], fractions[i], slopes[i]) = locate(t);
            }
            for (ends, cell) in ends.iter_mut().zip(&cells[..values.len()]) {
                ends.copy_from_slice(&self.heights[cell % CELLS..][..2]);
            }
            for (i, product) in products.iter_mut().enumerate() {
                let [left, right] = ends[i];
                *product *= (left + fractions[i] * (right - left)) * slopes[i];
            }
        });
    }
}

/// The cell of `t`, how far along it `t` lies, and the cells per unit of `t` there.
#[inline(always)]
fn locate(t: f64) -> (usize, f64, f64) {
    /// Adding this leaves a small number, rounded, in the low bits.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    const HALF: f64 = CELLS as f64 / 2.0;
    let inverse = 1.0 / (HALFWAY + t.abs());
    let position = (HALF + HALF * t * inverse).max(1e-12).min(CELLS as f64 - 1e-12);
    let rounded = position - 0.5 + ROUNDER;
    let slope = HALF * HALFWAY * inverse * inverse;
    (rounded.to_bits() as usize % CELLS, position - (rounded - ROUNDER), slope)
}

/// The `t` that lies this many cells from the left end.
#[inline(always)]
fn from_position(position: f64) -> f64 {
    let v = position * (2.0 / CELLS as f64) - 1.0;
    HALFWAY * v / (1.0 - v.abs()).max(f64::EPSILON)
}

/// How many cells a knot stands for.
#[inline(always)]
fn span(knot: usize) -> f64 {
    if knot == 0 || knot == CELLS { 0.5 } else { 1.0 }
}

fn normalised(masses: AtKnots) -> AtKnots {
    let scale = masses.iter().sum::<f64>().recip();
    masses.map(|mass| mass * scale)
}

fn with_floor(masses: &AtKnots, floor: f64) -> AtKnots {
    from_fn(|knot| (1.0 - floor) * masses[knot] + floor / CELLS as f64 * span(knot))
}

/// Each weight is split between the two nearest knots.
fn histogram(values: &[f64], weights: &[f64]) -> AtKnots {
    let (mut counts, mut cells, mut rights) = ([0.0; KNOTS], [0; PIECE], [0.0; PIECE]);
    dispatch!(_ => for (values, weights) in values.chunks(PIECE).zip(weights.chunks(PIECE)) {
        for ((cell, right), &t) in cells.iter_mut().zip(&mut rights).zip(values) {
            (*cell, *right, _) = locate(t);
        }
        for ((cell, right), weight) in cells.iter().zip(&rights).zip(weights) {
            counts[cell % CELLS] += weight - weight * right;
            counts[cell % CELLS + 1] += weight * right;
        }
    });
    counts
}

/// `K c × K (c / K c)`, whose second factor undoes most of the blur (Jones, Linton and Nielsen).
fn smoothed(counts: &AtKnots, kernel: &[AtKnots; KNOTS]) -> AtKnots {
    let blurred = spread(counts, kernel);
    let correction = spread(&from_fn(|knot| counts[knot] / (blurred[knot] + 1e-100)), kernel);
    normalised(from_fn(|knot| blurred[knot] * correction[knot]))
}

fn spread(masses: &AtKnots, kernel: &[AtKnots; KNOTS]) -> AtKnots {
    dispatch!(_ => {
        let mut sums = [0.0; KNOTS];
        for (mass, shares) in masses.iter().zip(kernel) {
            for knot in 0..KNOTS {
                sums[knot] += mass * shares[knot];
            }
        }
        sums
    })
}
