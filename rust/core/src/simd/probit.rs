//! The standard normal's quantile, by Wichura's rational functions (algorithm AS 241).

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::simd::elementary::{ln, polynomial};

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

/// `Φ⁻¹(p)` for `0 < p < 1`, from `offset = p − 1/2` and `tail = min(p, 1 − p)`.
#[inline(always)]
pub fn probit<S: Simd>(offset: f64x8<S>, tail: f64x8<S>) -> f64x8<S> {
    let r = 0.180625 - offset * offset;
    let (z, in_tail) = (offset * rational(r, &CENTRE), r.simd_lt(0.0));
    if in_tail.all_false() {
        return z;
    }
    let r = (-ln(tail)).sqrt();
    let (mut distance, far) = (rational(r - 1.6, &TAIL), r.simd_gt(5.0));
    if far.any_true() {
        distance = far.select(rational(r - 5.0, &FAR_TAIL), distance);
    }
    in_tail.select(distance.copysign(offset), z)
}

#[inline(always)]
fn rational<S: Simd>(x: f64x8<S>, [above, below]: &[[f64; 8]; 2]) -> f64x8<S> {
    polynomial(x, above) / polynomial(x, below)
}
