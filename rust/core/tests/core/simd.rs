use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f64x2};
use statrs_py_core::dispatch;
use statrs_py_core::simd::elementary;
use statrs_py_core::simd::tile::{Element, I16Pair, Panels, for_each_tile};

use crate::at_each_level;

fn grid(low: f64, high: f64) -> impl Iterator<Item = f64> + Clone {
    let special = [0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY];
    (0..100_000).map(move |i| low + (high - low) * f64::from(i) / 99_999.0).chain(special)
}

/// Checks a vector function against the standard library's, to 2 ulp and at each level.
macro_rules! assert_accurate {
    ($function:ident, $vector:ident, $float:ty, $inputs:expr, $exact:expr) => {{
        let ours = |x: $float| dispatch!(simd => elementary::$function($vector::splat(simd, x))[0]);
        let inputs = $inputs.map(|x| x as $float);
        let bits: Vec<_> = at_each_level(|| inputs.clone().map(|x| ours(x).to_bits()).collect());
        for (x, bits) in inputs.zip(bits) {
            let exact = $exact(f64::from(x)) as $float;
            assert!(bits.abs_diff(exact.to_bits()) <= 2, "at {x:e}: {:e}, not {exact:e}", ours(x));
        }
        assert!(ours(<$float>::NAN).is_nan());
    }};
}

#[test]
fn exp_is_accurate_from_underflow_to_overflow() {
    assert_accurate!(exp, f64x2, f64, grid(-1100.0, 1100.0), f64::exp);
    assert_accurate!(exp, f32x4, f32, grid(-150.0, 150.0), f64::exp);
}

#[test]
fn flushed_exp_is_accurate_or_zero() {
    let flushed = |least: f64| move |x: f64| if x.exp() < least { 0.0 } else { x.exp() };
    let inputs = |low| grid(low, 0.0).filter(|x| *x <= 1.0);
    assert_accurate!(exp_flushed, f64x2, f64, inputs(-800.0), flushed(f64::MIN_POSITIVE));
    assert_accurate!(exp_flushed, f32x4, f32, inputs(-100.0), flushed(f32::MIN_POSITIVE.into()));
}

#[test]
fn ln_is_accurate_from_subnormals_to_infinity() {
    let inputs = grid(-746.0, 710.0).chain(grid(-1.0, 1.0)).map(f64::exp);
    assert_accurate!(ln, f64x2, f64, inputs, f64::ln);
    assert!(dispatch!(simd => elementary::ln(f64x2::splat(simd, -1.0))[0]).is_nan());
}

#[inline(always)]
fn products<S: Simd, E: Element, const ROWS: usize>(
    simd: S,
    rows: &[[E; 3]],
) -> [Vec<<E::Sums<S> as SimdBase<S>>::Element>; ROWS] {
    let mut packed = Panels::zeros(rows.len(), 3).unwrap();
    for (index, row) in rows.iter().enumerate() {
        packed.set_row(index, *row);
    }
    let mut products = [const { Vec::new() }; ROWS];
    let first_rows: [&[E]; ROWS] = std::array::from_fn(|i| &rows[i][..]);
    for_each_tile(simd, first_rows, &packed, 0..packed.n_panels(), |_, sums| {
        for (products, sums) in products.iter_mut().zip(sums) {
            products.extend(sums.as_slice());
        }
    });
    products
}

#[test]
fn tiles_hold_every_dot_product() {
    let rows: Vec<[i16; 3]> = (0..85).map(|i| [i, 7 - i, i % 5]).collect();
    let floats: Vec<_> = rows.iter().map(|row| row.map(f64::from)).collect();
    let pairs: Vec<_> = rows.iter().map(|row| row.map(|x| I16Pair([x, -x]))).collect();
    let (six, [one], integers) = at_each_level(|| {
        dispatch!(simd => (
            products::<_, _, 6>(simd, &floats),
            products::<_, _, 1>(simd, &floats),
            products::<_, _, 6>(simd, &pairs),
        ))
    });
    assert_eq!(one, six[0]);
    for i in 0..6 {
        for j in 0..rows.len() {
            let exact: f64 = (0..3).map(|k| floats[i][k] * floats[j][k]).sum();
            assert_eq!((six[i][j], f64::from(integers[i][j])), (exact, 2.0 * exact));
        }
    }
}
