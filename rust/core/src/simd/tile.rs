//! All pairwise dot products of two sets of rows, a register tile at a time.
//!
//! Brute-force neighbours, Gram matrices and SVM prediction are this one product with different
//! epilogues. One set is packed into [`Panels`] of `LANES` rows, column by column, so that one
//! vector load brings the same column of every row in a panel:
//!
//! ```text
//! panel 0: [column 0 of rows 0..LANES] [column 1 of rows 0..LANES] …
//! panel 1: [column 0 of rows LANES..2 LANES] …
//! ```
//!
//! Each product is summed over the columns in order, so its bits do not depend on the tile's shape.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m512i, _mm512_dpwssds_epi32};
use std::ops::Range;

use bytemuck::Pod;
use fearless_simd::prelude::*;
use fearless_simd::{i16x32, i32x16};

use crate::Result;
use crate::memory::Buffer;
use crate::simd::{Real, has_wide_registers};

/// Rows of the unpacked set per tile. With one panel, the sums fill 12 of AVX2's 16 registers.
pub const TILE_ROWS: usize = 6;

/// Panels per tile where there are 32 wide registers.
const WIDE_TILE_PANELS: usize = 4;

/// What a row is made of.
pub trait Element: Pod + Send + Sync {
    /// One sum per row of a panel.
    type Sums<S: Simd>: SimdBase<S>;

    const PANEL_ROWS: usize = 64 / size_of::<Self>();

    /// `sums + value × column`, for one column of a panel.
    fn multiply_add<S: Simd>(sums: Self::Sums<S>, value: Self, column: &[Self]) -> Self::Sums<S>;
}

impl<T: Real> Element for T {
    type Sums<S: Simd> = T::Vector<S>;

    #[inline(always)]
    fn multiply_add<S: Simd>(sums: T::Vector<S>, value: T, column: &[T]) -> T::Vector<S> {
        T::Vector::<S>::from_slice(sums.token(), column).mul_add_precise(value, sums)
    }
}

/// Two adjacent columns as 16-bit integers, which multiply at twice the rate of `f32`. The caller
/// keeps the sums, and those on the way to them, within `i32`.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(4))]
pub struct I16Pair(pub [i16; 2]);

impl Element for I16Pair {
    type Sums<S: Simd> = i32x16<S>;

    #[inline(always)]
    fn multiply_add<S: Simd>(sums: i32x16<S>, value: Self, column: &[Self]) -> i32x16<S> {
        let simd = sums.token();
        let value: i16x32<S> = i32x16::splat(simd, bytemuck::cast(value)).bitcast();
        let column = i16x32::from_slice(simd, bytemuck::cast_slice(column));
        #[cfg(target_arch = "x86_64")]
        if let Some(avx512) = simd.level().as_avx512() {
            let sums = add_pair_products(avx512, sums.into(), column.into(), value.into());
            return sums.simd_into(simd);
        }
        sums + column.pairwise_dot_product(value)
    }
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    /// One instruction. It is the saturating form because the compiler splits the other in two.
    #[inline(always)]
    fn add_pair_products(_avx512: Avx512, sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
        _mm512_dpwssds_epi32(sums, a, b)
    }
);

/// Rows packed for [`for_each_tile`]. The last panel is padded with rows of zeros.
#[derive(Debug, Default)]
pub struct Panels<E> {
    values: Buffer<E>,
    n_rows: usize,
    depth: usize,
}

impl<E: Element> Panels<E> {
    /// `n_rows` rows of `depth` zeros; `depth` is at least 1.
    pub fn zeros(n_rows: usize, depth: usize) -> Result<Self> {
        let values = Buffer::zeros_2d(n_rows.next_multiple_of(E::PANEL_ROWS), depth)?;
        Ok(Self { values, n_rows, depth })
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub fn n_panels(&self) -> usize {
        self.n_rows.div_ceil(E::PANEL_ROWS)
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    #[inline(always)]
    pub fn panel(&self, index: usize) -> &[E] {
        let len = self.depth * E::PANEL_ROWS;
        &self.values[index * len..][..len]
    }

    /// Runs of `panels` whole panels, for several threads to fill with [`write_row`].
    pub fn chunks_mut(&mut self, panels: usize) -> std::slice::ChunksMut<'_, E> {
        self.values.chunks_mut(panels * self.depth * E::PANEL_ROWS)
    }

    #[inline(always)]
    pub fn set_row(&mut self, row: usize, values: impl IntoIterator<Item = E>) {
        write_row(&mut self.values, self.depth, row, values);
    }
}

/// Stores `values` as row number `row` of a run of whole panels.
#[inline(always)]
pub fn write_row<E: Element>(
    panels: &mut [E],
    depth: usize,
    row: usize,
    values: impl IntoIterator<Item = E>,
) {
    let len = depth * E::PANEL_ROWS;
    let panel = &mut panels[row / E::PANEL_ROWS * len..][..len];
    for (column, value) in panel.chunks_exact_mut(E::PANEL_ROWS).zip(values) {
        column[row % E::PANEL_ROWS] = value;
    }
}

/// Calls `epilogue(panel, sums)` for each panel of `range` in order, where `sums[i][lane]` is the
/// product of `rows[i]` with packed row `panel * PANEL_ROWS + lane`.
///
/// `ROWS` is [`TILE_ROWS`] at full speed. Keep `range` within the L2 cache while sweeping groups of
/// rows over it, and mark the epilogue `#[inline(always)]`.
#[inline(always)]
pub fn for_each_tile<S: Simd, E: Element, const ROWS: usize>(
    simd: S,
    rows: [&[E]; ROWS],
    packed: &Panels<E>,
    range: Range<usize>,
    mut epilogue: impl FnMut(usize, [E::Sums<S>; ROWS]),
) {
    let mut next = range.start;
    // Few rows make few independent sums; more panels then hide the multiply-add's latency.
    if has_wide_registers(simd) || ROWS == 1 {
        while next + WIDE_TILE_PANELS <= range.end {
            let sums = tile::<S, E, ROWS, WIDE_TILE_PANELS>(simd, rows, packed, next);
            for (offset, sums) in sums.into_iter().enumerate() {
                epilogue(next + offset, sums);
            }
            next += WIDE_TILE_PANELS;
        }
    }
    for panel in next..range.end {
        let [sums] = tile::<S, E, ROWS, 1>(simd, rows, packed, panel);
        epilogue(panel, sums);
    }
}

#[inline(always)]
fn tile<S: Simd, E: Element, const ROWS: usize, const PANELS: usize>(
    simd: S,
    mut rows: [&[E]; ROWS],
    packed: &Panels<E>,
    first_panel: usize,
) -> [[E::Sums<S>; ROWS]; PANELS] {
    let depth = packed.depth;
    let mut panels = [&[][..]; PANELS];
    for p in 0..PANELS {
        panels[p] = packed.panel(first_panel + p);
    }
    for row in &mut rows {
        *row = &row[..depth];
    }
    let mut sums = [[E::Sums::<S>::splat(simd, Default::default()); ROWS]; PANELS];
    for k in 0..depth {
        for r in 0..ROWS {
            for p in 0..PANELS {
                let start = k * E::PANEL_ROWS;
                #[allow(unsafe_code)]
                // SAFETY: a panel holds `depth * PANEL_ROWS` values, and `k < depth`.
                let column = unsafe { panels[p].get_unchecked(start..start + E::PANEL_ROWS) };
                sums[p][r] = E::multiply_add(sums[p][r], rows[r][k], column);
            }
        }
    }
    sums
}
