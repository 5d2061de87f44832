use statrs_py_core::dispatch;
use statrs_py_core::random::counts::CountLaw;
use statrs_py_core::random::saddle_point::{ln_binomial, ln_poisson};
use statrs_py_core::random::{AliasTable, Generator, GuideTable, LaneGenerator, Seed};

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

const DRAWS: usize = 400_000;

fn generator() -> Generator {
    Generator::new(Seed([1, 2, 3, 4]), 0)
}

fn normal_cdf(z: f64) -> f64 {
    0.5 * libm::erfc(-z / 2f64.sqrt())
}

/// Requires the share of draws at or below each point to be within 4.5 standard errors of `cdf`.
fn check_law(
    mut draw: impl FnMut(&mut Generator) -> f64,
    points: &[f64],
    cdf: impl Fn(f64) -> f64,
) {
    let mut generator = generator();
    let draws: Vec<f64> = (0..DRAWS).map(|_| draw(&mut generator)).collect();
    for &point in points {
        let (p, n) = (cdf(point), DRAWS as f64);
        let count = draws.iter().filter(|&&x| x <= point).count() as f64;
        assert!((count - n * p).abs() <= 4.5 * (n * p * (1.0 - p)).sqrt(), "{count} up to {point}");
    }
}

#[test]
fn continuous_variates_follow_their_laws() {
    check_law(Generator::normal, &[-4.0, -3.0, -1.0, -0.1, 0.0, 0.2, 2.0, 3.9], normal_cdf);
    check_law(Generator::exponential, &[0.01, 0.1, 1.0, 5.0, 10.0], |x| 1.0 - (-x).exp());
    let points = [0.01, 0.3, 1.0, 4.0, 9.0];
    check_law(|g| g.gamma(0.5), &points, |x| libm::erf(x.sqrt()));
    check_law(|g| g.gamma(2.0), &points, |x| 1.0 - (1.0 + x) * (-x).exp());
}

#[test]
fn counts_follow_their_laws() {
    for mean in [0.3f64, 9.0, 10.0, 400.0] {
        let points = [-2.0, -0.5, 0.0, 1.0, 3.5].map(|z| (mean + z * mean.sqrt()).floor());
        let cdf = |x| (0..=x as i32).map(|k| ln_poisson(k.into(), mean).exp()).sum();
        check_law(|g| g.poisson(mean) as f64, &points, cdf);
    }
    for (n, p) in [(10, 0.5), (60, 0.7), (1000, 0.999)] {
        let points = [-3.0, -1.0, 0.0].map(|offset| (f64::from(n) * p + offset).floor());
        let cdf = |x| (0..=x as u32).map(|k| ln_binomial(k.into(), (n - k).into(), p).exp()).sum();
        check_law(|g| g.binomial(n.into(), p) as f64, &points, cdf);
    }
}

#[test]
fn a_wide_count_is_the_exact_quantile_on_both_sides_of_every_step() {
    for variance in [10.0, 11.7, 25.0, 64.0, 100.0, 900.0] {
        for p in [0.0, 0.01, 0.2, 0.4, 0.5] {
            let n = (variance / (p * (1.0 - p)) + 1.0) as i64;
            let law =
                if p == 0.0 { CountLaw::poisson(variance) } else { CountLaw::rarer_outcome(n, p) };
            let mass = |k: i64| match p {
                0.0 => ln_poisson(k as f64, variance).exp(),
                _ => ln_binomial(k as f64, (n - k) as f64, p).exp(),
            };
            let masses: Vec<f64> = (0..=n.min(5000)).map(mass).collect();
            for k in 0..masses.len() - 1 {
                let (below, above): (f64, f64) =
                    (masses[..=k].iter().sum(), masses[k + 1..].iter().sum());
                if below.min(above) < 1e-40 {
                    continue;
                }
                let (mut z, mut step) = (-7.0, 3.5);
                while step > 1e-12 {
                    z += if normal_cdf(z) < below.min(above) { step } else { -step };
                    step /= 2.0;
                }
                let z = if below < above { z } else { -z };
                assert_eq!(law.quantile_at_normal(z - 1e-9), k as i64, "{law:?}");
                assert_eq!(law.quantile_at_normal(z + 1e-9), k as i64 + 1, "{law:?}");
            }
        }
    }
}

#[test]
fn vector_normals_are_the_scalar_ones() {
    let seed = Seed([5, 6, 7, 8]);
    let draws: Vec<[f64; 8]> = crate::at_each_level(|| {
        dispatch!(simd => {
            let mut lanes = LaneGenerator::new(simd, seed, 3);
            (0..2000).map(|_| *lanes.normal()).collect()
        })
    });
    for lane in 0..8 {
        let mut generator = Generator::new(seed.child(3), lane as u64);
        assert!(draws.iter().all(|draw| draw[lane] == generator.normal()));
    }
}

#[test]
fn an_alias_table_follows_its_weights() {
    let weights = [0.0, 3.0, 1.0, 0.0, 0.001, 5.999];
    let table = AliasTable::new(&weights).unwrap();
    let cdf = |x: f64| weights[..=x as usize].iter().sum::<f64>() / 10.0;
    check_law(|g| table.draw(g.bits()) as f64, &[0.0, 1.0, 2.0, 3.0, 4.0], cdf);
    for word in (0..8).chain(u64::MAX - 7..=u64::MAX) {
        assert!(weights[table.draw(word)] > 0.0);
    }
    assert_eq!(AliasTable::new(&[1e-320]).unwrap().draw(u64::MAX), 0);
    for bad in [&[][..], &[0.0], &[1.0, -0.5], &[f64::NAN], &[f64::MAX; 2]] {
        assert!(AliasTable::new(bad).is_err());
    }
}

#[test]
fn a_guide_table_finds_the_first_step_that_reaches_a_value() {
    for steps in [&[0.0, 1e-300, 1e-20, 0.25, 0.25, 0.7, 1.0][..], &[0.5], &[-3.0, -1e-310, 0.0]] {
        let table = GuideTable::new(steps, 1000).unwrap();
        for value in steps.iter().flat_map(|&x: &f64| [x.next_down(), x, x.next_up(), x + 0.1]) {
            let first = steps.iter().position(|&step| step >= value);
            assert_eq!(table.search(value), first.unwrap_or(steps.len() - 1));
        }
    }
    assert!(GuideTable::new(&[0.5, 0.4], 1).is_err());
}
