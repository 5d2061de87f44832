//! Run-time choice of instruction set.
//!
//! A kernel is written once, generic over `S: Simd`, marked `#[simd]`, and entered through
//! [`dispatch!`](crate::dispatch). Whatever it calls, closures included, must be `#[inline(always)]`
//! or `#[simd]`, or it is compiled for the baseline. Fixed-width vectors (`f64x8`, `f32x16`) with
//! `mul_add_precise` give the same bits at every level.

use std::sync::atomic::{AtomicU8, Ordering};

use fearless_simd::{Level, Simd};

use crate::{Result, invalid};

/// The levels that kernels are compiled for, lowest first. NEON is the baseline on 64-bit Arm.
const LEVEL_NAMES: [&str; 3] =
    [if cfg!(target_arch = "aarch64") { "neon" } else { "baseline" }, "avx2", "avx512"];

/// An index into `LEVEL_NAMES`.
static CEILING: AtomicU8 = AtomicU8::new(u8::MAX);

/// The best level of this processor that [`limit_level`] allows.
#[inline]
pub fn level() -> Level {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    match (CEILING.load(Ordering::Relaxed), best.as_avx2()) {
        (0, _) | (_, None) => return Level::baseline(),
        (1, Some(avx2)) => return Level::Avx2(avx2),
        _ => {}
    }
    best
}

fn rank(level: Level) -> usize {
    match level {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(_) => 2,
        #[cfg(target_arch = "x86_64")]
        Level::Avx2(_) => 1,
        _ => 0,
    }
}

pub fn level_name() -> &'static str {
    LEVEL_NAMES[rank(level())]
}

/// The names of the levels that this processor can run, lowest first.
pub fn supported_levels() -> &'static [&'static str] {
    &LEVEL_NAMES[..=rank(Level::new())]
}

/// Keeps every later kernel at or below the named level.
pub fn limit_level(name: &str) -> Result<()> {
    let ceiling = LEVEL_NAMES.iter().position(|level| *level == name).ok_or_else(|| {
        invalid!("the SIMD level must be one of {}, got {name:?}", LEVEL_NAMES.join(", "))
    })?;
    CEILING.store(ceiling as u8, Ordering::Relaxed);
    Ok(())
}

/// Whether the level has 32 registers of 512 bits, and so room for larger tiles. It is a constant
/// once inlined.
#[inline(always)]
pub fn has_wide_registers<S: Simd>(simd: S) -> bool {
    rank(simd.level()) == 2
}

/// `dispatch!(simd => kernel(simd, …))` evaluates the expression at the current [`level`].
///
/// Unlike fearless_simd's own macro it leaves out SSE4.2, which would add a quarter to the build.
#[macro_export]
macro_rules! dispatch {
    ($simd:pat => $body:expr) => {
        match $crate::simd::level() {
            #[cfg(target_arch = "x86_64")]
            ::fearless_simd::Level::Avx512(token) => $crate::dispatch!(@at token, $simd => $body),
            #[cfg(target_arch = "x86_64")]
            ::fearless_simd::Level::Avx2(token) => $crate::dispatch!(@at token, $simd => $body),
            _ => $crate::dispatch!(@at $crate::simd::baseline(), $simd => $body),
        }
    };
    (@at $token:expr, $simd:pat => $body:expr) => {{
        let token = $token;
        let $simd = token;
        ::fearless_simd::Simd::vectorize(token, #[inline(always)] || $body)
    }};
}

/// The token of the level that every processor of this architecture has.
#[inline(always)]
pub fn baseline() -> impl Simd {
    #[cfg(target_arch = "x86_64")]
    return Level::baseline().as_sse2().expect("x86-64 has SSE2");
    #[cfg(target_arch = "aarch64")]
    return Level::baseline().as_neon().expect("AArch64 has NEON");
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    return fearless_simd::Fallback::new();
}

/// Asks for the cache line of `value` ahead of its use.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    prefetch_address(std::ptr::from_ref(value).cast());
}

/// As [`prefetch`], for an address that need not be valid.
#[inline(always)]
#[allow(unsafe_code)]
pub fn prefetch_address(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch has no effect that a program can observe.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
