//! How an output is shared among threads and cut into batches, and the passes that laws share.

use bytemuck::Pod;
use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};
use fearless_simd_macros::simd;

use crate::random::{Generator, LaneGenerator, Seed};
use crate::simd::elementary::{exp, exp_flushed, ln_normal};
use crate::{Context, Result};

pub const LANES: usize = 8;
pub const BATCH_LEN: usize = 256;

/// The values drawn from one stream. Changing it changes what a seed draws.
pub const BLOCK_LEN: usize = 1 << 14;

pub type Batch<T = f64> = [[T; LANES]; BATCH_LEN / LANES];

pub const ZEROS: Batch = [[0.0; LANES]; BATCH_LEN / LANES];

/// A bit for each place in a batch, a byte to a vector: those left to a slower path.
#[derive(Default)]
pub struct Marks(pub [u8; BATCH_LEN / LANES]);

impl Marks {
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        for (word, bytes) in self.0.as_chunks().0.iter().enumerate() {
            let mut bits = u64::from_le_bytes(*bytes);
            while bits != 0 {
                visit(64 * word + bits.trailing_zeros() as usize);
                bits &= bits - 1;
            }
        }
    }
}

/// Draws by rejection for the marked places of a batch, eight at a time, until each is accepted.
/// `trial` gives the proposals for some places, and which of them it rejects.
#[inline(always)]
pub fn draw_until_accepted<S: Simd>(
    marks: &Marks,
    out: &mut [f64],
    mut trial: impl FnMut(&[u8; LANES]) -> (f64x8<S>, mask64x8<S>),
) {
    let (mut places, mut count) = ([0; BATCH_LEN], 0);
    marks.for_each(|place| {
        places[count] = place as u8;
        count += 1;
    });
    while count > 0 {
        let mut kept = 0;
        for i in 0..count.div_ceil(LANES) {
            // Lanes past the count hold stale places, whose trials are ignored.
            let tried = places.as_chunks().0[i];
            let (proposals, rejected) = trial(&tried);
            let rejected = rejected.to_bitmask() as usize;
            for lane in 0..LANES.min(count - i * LANES) {
                out[usize::from(tried[lane])] = proposals[lane];
                places[kept] = tried[lane];
                kept += rejected >> lane & 1;
            }
        }
        count = kept;
    }
}

/// The values at eight places of a batch.
#[inline(always)]
pub fn gather<S: Simd>(simd: S, batch: &Batch, places: &[u8; LANES]) -> f64x8<S> {
    let mut values = f64x8::splat(simd, 0.0);
    for lane in 0..LANES {
        values[lane] = batch.as_flattened()[usize::from(places[lane])];
    }
    values
}

/// Where a block lies in the output, and its own seed.
#[derive(Clone, Copy)]
pub struct Block {
    pub start: usize,
    pub seed: Seed,
}

/// Runs `fill` on each block of `out`, at about `nanos_each` a value.
pub fn for_each_block<T: Send>(
    context: &Context,
    seed: Seed,
    out: &mut [T],
    block_len: usize,
    nanos_each: usize,
    fill: &(dyn Fn(Block, &mut [T]) -> Result<()> + Sync),
) -> Result<()> {
    let block = |index: usize| Block { start: index * block_len, seed: seed.child(index as u64) };
    if out.len() <= block_len {
        return if out.is_empty() { Ok(()) } else { fill(block(0), out) };
    }
    // Threads take runs of blocks, or they would queue to fault in the same huge page.
    let run_len = (out.len() / (8 * context.threads())).min(1 << 20);
    let blocks_per_run = (run_len / block_len).max(1);
    let nanos = out.len().saturating_mul(nanos_each);
    let runs = out.chunks_mut(blocks_per_run * block_len).enumerate();
    context.for_each(runs, nanos, |(run, out)| {
        for (index, out) in out.chunks_mut(block_len).enumerate() {
            if index > 0 && nanos_each > 2 {
                context.check()?;
            }
            fill(block(run * blocks_per_run + index), out)?;
        }
        Ok(())
    })
}

/// Runs `fill` on each batch of a block, padded to whole vectors, with its place in the block.
#[inline(always)]
pub fn for_each_batch<T: Pod>(
    out: &mut [T],
    mut fill: impl FnMut(usize, &mut [[T; LANES]]) -> Result<()>,
) -> Result<()> {
    let mut padded = None;
    for (index, out) in out.chunks_mut(BATCH_LEN).enumerate() {
        let len = out.len();
        let vectors = if len % LANES == 0 {
            out.as_chunks_mut().0
        } else {
            &mut padded.insert([[T::zeroed(); LANES]; BATCH_LEN / LANES])[..len.div_ceil(LANES)]
        };
        fill(index * BATCH_LEN, vectors)?;
        if let Some(padded) = &padded {
            out.copy_from_slice(&padded.as_flattened()[..len]);
        }
    }
    Ok(())
}

/// The random bits of one block.
pub struct Source<S: Simd> {
    pub simd: S,
    pub lanes: LaneGenerator<S>,
    /// For what is drawn one value at a time.
    pub spare: Generator,
}

impl<S: Simd> Source<S> {
    #[inline(always)]
    pub fn new(simd: S, seed: Seed) -> Self {
        Self { simd, lanes: LaneGenerator::new(simd, seed, 0), spare: Generator::new(seed, 1) }
    }

    /// Sets vector `i` of a batch to `draw(lanes, i)`.
    #[inline(always)]
    pub fn fill<V: SimdBase<S>>(
        &mut self,
        out: &mut [V::Array],
        mut draw: impl FnMut(&mut LaneGenerator<S>, usize) -> V,
    ) {
        // A local copy of the state stays in registers.
        let mut lanes = self.lanes.clone();
        for i in 0..out.len().min(BATCH_LEN / LANES) {
            out[i] = draw(&mut lanes, i).to_array();
        }
        self.lanes = lanes;
    }
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f64; LANES]) -> f64x8<S> {
    f64x8::load_array_ref(simd, values)
}

/// The one value of a batch, if all are the same, so that work on it can be done once.
#[inline(always)]
pub fn common_value<S: Simd>(simd: S, values: &[[f64; LANES]]) -> Option<f64> {
    let first = values.first()?[0];
    let mut same = load(simd, &values[0]).simd_eq(first);
    for x in values {
        same &= load(simd, x).simd_eq(first);
    }
    same.all_true().then_some(first)
}

/// Sets each `x` to `f(x, y)`. For plain arithmetic, which the compiler vectorises.
#[inline(always)]
pub fn combine(x: &mut [[f64; LANES]], y: &Batch, f: impl Fn(f64, f64) -> f64) {
    for (x, &y) in x.as_flattened_mut().iter_mut().zip(y.as_flattened()) {
        *x = f(*x, y);
    }
}

#[simd]
#[inline(never)]
pub fn exp_in_place<S: Simd>(simd: S, values: &mut [[f64; LANES]]) {
    let mut largest = f64x8::splat(simd, 0.0);
    for x in values.iter() {
        largest = largest.max(load(simd, x).abs());
    }
    if largest.simd_lt(700.0).all_true() {
        for x in values {
            *x = *exp_flushed(load(simd, x));
        }
    } else {
        for x in values {
            *x = *exp(load(simd, x));
        }
    }
}

/// For positive, normal numbers.
#[simd]
#[inline(never)]
pub fn ln_in_place<S: Simd>(simd: S, values: &mut [[f64; LANES]]) {
    for x in values {
        *x = *ln_normal(load(simd, x));
    }
}

/// Sets `out` to `−ln(1 − p) / p` for `p` in [0, 1], which is 1 at 0 and large at 1.
#[inline(always)]
pub fn hazard_per_probability<S: Simd>(simd: S, p: &Batch, out: &mut [[f64; LANES]]) {
    combine(out, p, |_, p| (1.0 - p).max(f64::MIN_POSITIVE));
    ln_in_place(simd, out);
    // Dividing by the `p` that the rounded `1 − p` stands for cancels that rounding (Kahan).
    combine(out, p, |ln, p| if 1.0 - p == 1.0 { 1.0 } else { ln / ((1.0 - p) - 1.0) });
}

#[simd]
#[inline(never)]
pub fn fill_normal<S: Simd>(_simd: S, source: &mut Source<S>, out: &mut [[f64; LANES]]) {
    source.lanes.fill_normal(out, |_, x| x);
}

#[simd]
#[inline(never)]
pub fn fill_exponential<S: Simd>(_simd: S, source: &mut Source<S>, out: &mut [[f64; LANES]]) {
    source.lanes.fill_exponential(out, |_, x| x);
}

#[simd]
#[inline(never)]
pub fn fill_uniform<S: Simd>(_simd: S, source: &mut Source<S>, out: &mut [[f64; LANES]]) {
    source.fill(
        out,
        #[inline(always)]
        |lanes, _| lanes.uniform(),
    );
}

/// Multiplies `out` by `exp(exponent)`.
#[inline(always)]
pub fn scale_by_exp<S: Simd>(simd: S, out: &mut [[f64; LANES]], exponent: &mut Batch) {
    exp_in_place(simd, &mut exponent[..out.len()]);
    combine(out, exponent, |x, factor| x * factor);
}
