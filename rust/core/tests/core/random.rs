use statrs_py_core::dispatch;
use statrs_py_core::random::{Generator, LaneGenerator, Seed};

#[test]
fn the_generator_is_xoshiro256_plus_plus() {
    let mut generator = Generator { state: [1, 2, 3, 4] };
    let outputs = [(); 4].map(|()| generator.bits());
    assert_eq!(outputs, [41943041, 58720359, 3588806011781223, 3591011842654386]);
}

#[test]
fn each_lane_is_a_scalar_stream() {
    let seed = Seed([5, 6, 7, 8]);
    let second_draws = crate::at_each_level(|| {
        dispatch!(simd => {
            let mut lanes = LaneGenerator::new(simd, seed, 3);
            lanes.bits();
            *lanes.uniform()
        })
    });
    for (lane, draw) in second_draws.into_iter().enumerate() {
        let mut generator = Generator::new(seed.child(3), lane as u64);
        generator.bits();
        assert_eq!(draw, generator.uniform());
    }
}
