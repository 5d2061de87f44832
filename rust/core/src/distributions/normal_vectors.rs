//! Multivariate normal draws `μ + L z`.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::batch::*;
use super::multivariate::block_len;
use crate::memory::Buffer;
use crate::random::Seed;
use crate::{Context, Result, dispatch, ensure};

/// `factor` and `order` are those of a [`PivotedCholesky`](crate::linalg::PivotedCholesky), with the rows scaled by their sd.
pub fn sample_normal_vectors(
    context: &Context,
    mean: &[f64],
    factor: &[f64],
    order: &[i64],
    seed: Seed,
    out: &mut [f64],
) -> Result<()> {
    let n = mean.len();
    ensure!(
        factor.len() == n * n
            && order.len() == n
            && order.iter().all(|&row| (0..n as i64).contains(&row)),
        "the factor of cov does not match a mean of length {n}"
    );
    for_each_block(
        context,
        seed,
        out,
        block_len(out.len(), n)?,
        2 + n / 32,
        &|block, out| dispatch!(simd => fill_block(simd, mean, factor, order, block.seed, out)),
    )
}

/// Each lane is a draw, so every dimension fills the vectors.
#[simd]
fn fill_block<S: Simd>(
    simd: S,
    mean: &[f64],
    factor: &[f64],
    order: &[i64],
    seed: Seed,
    out: &mut [f64],
) -> Result<()> {
    let n = mean.len();
    let source = &mut Source::new(simd, seed);
    // Low dimensions draw the normals of several groups of rows at once.
    let groups = (2 * BATCH_LEN / LANES / n).clamp(1, out.len().div_ceil(LANES * n));
    let mut normals = Buffer::<[f64; LANES]>::zeros(groups * n)?;
    let mut values = Buffer::<[f64; LANES]>::zeros(groups * n)?;
    let (tiles, rest) = order.as_chunks::<4>();
    for out in out.chunks_mut(groups * LANES * n) {
        let normals = &mut normals[..out.len().div_ceil(LANES * n) * n];
        for batch in normals.chunks_mut(BATCH_LEN / LANES) {
            fill_normal(simd, source, batch);
        }
        for (index, rows) in tiles.iter().enumerate() {
            transform(simd, mean, factor, *rows, 4 * (index + 1), normals, &mut values);
        }
        for &row in rest {
            transform(simd, mean, factor, [row], n, normals, &mut values);
        }
        // A short row's loop unrolls once its width is a constant.
        match n {
            2 => transpose(&values, 2, out),
            3 => transpose(&values, 3, out),
            _ => transpose(&values, n, out),
        }
    }
    Ok(())
}

/// The variables `rows` of each group of draws, which depend on its first `depth` normals.
#[inline(always)]
fn transform<S: Simd, const N: usize>(
    simd: S,
    mean: &[f64],
    factor: &[f64],
    rows: [i64; N],
    depth: usize,
    normals: &[[f64; LANES]],
    values: &mut [[f64; LANES]],
) {
    let n = mean.len();
    let mut weights = [&factor[..0]; N];
    for r in 0..N {
        weights[r] = &factor[rows[r] as usize * n..][..depth];
    }
    for (z, values) in normals.chunks(n).zip(values.chunks_mut(n)) {
        let (z, mut sums) = (&z[..depth], [f64x8::splat(simd, 0.0); N]);
        for j in 0..depth {
            for r in 0..N {
                sums[r] = load(simd, &z[j]).mul_add_precise(weights[r][j], sums[r]);
            }
        }
        for r in 0..N {
            values[rows[r] as usize] = *(sums[r] + mean[rows[r] as usize]);
        }
    }
}

/// From a draw in each lane to a draw in each row.
#[inline(always)]
fn transpose(values: &[[f64; LANES]], n: usize, out: &mut [f64]) {
    for (values, out) in values.chunks_exact(n).zip(out.chunks_mut(LANES * n)) {
        for (lane, row) in (0..LANES).zip(out.chunks_exact_mut(n)) {
            row.iter_mut().zip(values).for_each(|(x, variable)| *x = variable[lane]);
        }
    }
}
