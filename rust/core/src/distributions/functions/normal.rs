//! The standard normal's tail and quantile.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::vector::*;
use crate::numeric::elementary::polynomial;

pub const LN_SQRT_2PI: f64 = 0.9189385332046728;

/// Mills's ratio `Φ(−z) / φ(z)`, for `z ≥ 0`.
#[simd]
pub fn mills_ratio<S: Simd>(z: V<S>) -> V<S> {
    /// `(1 + z)` times the ratio, in `t = (z − 5) / (z + 5)`, by interpolation at Chebyshev nodes:
    /// the even powers and the odd ones.
    const EVEN: [f64; 12] = [
        1.1568486282918946,
        0.07778159886873764,
        -0.06617760077909461,
        -0.03802659218586716,
        -0.0042012903289861386,
        0.00045704392266072,
        -2.4805835828998953e-05,
        -1.7633721137504215e-07,
        3.2054886338682205e-07,
        -6.589393318333421e-08,
        9.094218432472913e-09,
        -7.077031841982677e-10,
    ];
    const ODD: [f64; 12] = [
        -0.2294875382521129,
        0.02507217930161715,
        0.06150504584074597,
        0.016348231274349995,
        1.9530682704042314e-05,
        -0.00013437445842160464,
        2.2710081536644496e-05,
        -3.2780889332747656e-06,
        4.92889412763629e-07,
        -7.821049220473805e-08,
        1.1281645525139734e-08,
        -9.99802240829343e-10,
    ];
    let t = 1.0 - 10.0 / (z + 5.0);
    polynomial(t * t, &ODD).mul_add_precise(t, polynomial(t * t, &EVEN)) / (z + 1.0)
}

/// `Φ(z)`
#[simd]
pub fn normal_cdf<S: Simd>(z: V<S>) -> V<S> {
    const INVERSE_SQRT_2PI: f64 = 0.3989422804014327;
    let distance = z.abs().min(40.0);
    let square = distance * distance;
    let height = exp(square * -0.5) * (1.0 - 0.5 * distance.mul_sub_precise(distance, square));
    let beyond = put(z.simd_eq(0.0), 0.5, mills_ratio(distance) * INVERSE_SQRT_2PI * height);
    z.simd_lt(0.0).select(beyond, 1.0 - beyond)
}

/// `Φ⁻¹(p)` for `0 < p < 1`, by Wichura's rational functions (algorithm AS 241).
#[simd]
pub fn normal_quantile<S: Simd>(p: V<S>) -> V<S> {
    const CENTRE: [[f64; 8]; 2] = [
        [
            3.3871328727963665,
            133.14166789178438,
            1971.5909503065513,
            13731.69376550946,
            45921.95393154987,
            67265.7709270087,
            33430.57558358813,
            2509.0809287301227,
        ],
        [
            1.0,
            42.31333070160091,
            687.1870074920579,
            5394.196021424751,
            21213.794301586597,
            39307.89580009271,
            28729.085735721943,
            5226.495278852854,
        ],
    ];
    const TAIL: [[f64; 8]; 2] = [
        [
            1.4234371107496835,
            4.630337846156546,
            5.769497221460691,
            3.6478483247632045,
            1.2704582524523684,
            0.2417807251774506,
            0.022723844989269184,
            0.0007745450142783414,
        ],
        [
            1.0,
            2.053191626637759,
            1.6763848301838038,
            0.6897673349851,
            0.14810397642748008,
            0.015198666563616457,
            0.0005475938084995345,
            1.0507500716444169e-09,
        ],
    ];
    const FAR_TAIL: [[f64; 8]; 2] = [
        [
            6.657904643501103,
            5.463784911164114,
            1.7848265399172913,
            0.29656057182850487,
            0.026532189526576124,
            0.0012426609473880784,
            2.7115555687434876e-05,
            2.0103343992922881e-07,
        ],
        [
            1.0,
            0.599832206555888,
            0.1369298809227358,
            0.014875361290850615,
            0.0007868691311456133,
            1.8463183175100548e-05,
            1.421511758316446e-07,
            2.0442631033899397e-15,
        ],
    ];
    let offset = p - 0.5;
    let mut z = offset * rational(0.180625 - offset * offset, &CENTRE);
    let in_tail = offset.abs().simd_gt(0.425);
    if in_tail.any_true() {
        let r = (-ln(p.min(1.0 - p))).sqrt();
        let (mut distance, far) = (rational(r - 1.6, &TAIL), r.simd_gt(5.0));
        if far.any_true() {
            distance = far.select(rational(r - 5.0, &FAR_TAIL), distance);
        }
        z = in_tail.select(distance.copysign(offset), z);
    }
    z
}

#[inline(always)]
fn rational<S: Simd>(x: V<S>, [above, below]: &[[f64; 8]; 2]) -> V<S> {
    polynomial(x, above) / polynomial(x, below)
}
