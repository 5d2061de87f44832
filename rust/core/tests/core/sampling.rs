use std::f64::consts::PI;

use statrs_py_core::density::Density;
use statrs_py_core::sampling::{
    CdfModel, Decision, Function, Proposals, Quantiles, accept, integrate_density,
    integrate_log_density, invert, tabulate_cdf,
};
use statrs_py_core::{Context, Result};

const LINE: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);

type Curve = fn(f64) -> f64;
type Build = fn(Function, (f64, f64), &[f64]) -> Result<CdfModel>;

struct Formula(Curve);

impl Density for Formula {
    fn dimension(&self) -> usize {
        1
    }

    fn is_parallel(&self) -> bool {
        true
    }

    fn is_batched(&self) -> bool {
        false
    }

    fn evaluate(&self, points: &[f64], values: &mut [f64], _: &mut [f64]) -> Result<()> {
        values.iter_mut().zip(points).for_each(|(value, &x)| *value = self.0(x));
        Ok(())
    }
}

fn model(build: Build, curve: Curve, domain: (f64, f64)) -> Result<CdfModel> {
    build(Function { context: &Context::new(2), density: &Formula(curve) }, domain, &[])
}

/// The largest `|cdf(ppf(u)) − u|` on a grid.
fn u_error(model: &CdfModel, domain: (f64, f64), cdf: Curve) -> f64 {
    let context = Context::new(2);
    let (pieces, _) = invert(&context, model).unwrap();
    let uniforms: Vec<f64> = (1..997).map(|i| f64::from(i) / 997.0).collect();
    let mut points = uniforms.clone();
    Quantiles::new(&pieces).unwrap().ppf(&context, &uniforms, domain, &mut points).unwrap();
    points.iter().zip(uniforms).map(|(&x, u)| (cdf(x) - u).abs()).fold(0.0, f64::max)
}

fn normal_cdf(z: f64) -> f64 {
    libm::erfc(-z / 2f64.sqrt()) / 2.0
}

#[test]
fn a_density_and_its_cdf_are_both_inverted() {
    let laws: [(Curve, Curve, (f64, f64)); 3] = [
        (|x| 1.0 / (PI * (1.0 + x * x)), |x| 0.5 + x.atan() / PI, LINE),
        // A pole, which only a power law integrates.
        (|x| 0.1 * x.powf(-0.9), |x| x.powf(0.1), (0.0, 1.0)),
        // A peak that only the closer search finds.
        (
            |x| (-((x - 1234.5) / 0.003).powi(2) / 2.0).exp() / (0.003 * (2.0 * PI).sqrt()),
            |x| normal_cdf((x - 1234.5) / 0.003),
            LINE,
        ),
    ];
    for (pdf, cdf, domain) in laws {
        let from_pdf = model(integrate_density, pdf, domain).unwrap();
        assert!((from_pdf.mass - 1.0).abs() < 1e-9);
        assert!(u_error(&from_pdf, domain, cdf) < 1e-10);
        assert!(u_error(&model(tabulate_cdf, cdf, domain).unwrap(), domain, cdf) < 1e-10);
    }
}

#[test]
fn what_is_no_law_is_refused() {
    let message = |build, curve| model(build, curve, (0.0, 1.0)).unwrap_err().to_string();
    assert!(message(integrate_density, |x| 1.0 / x).contains("not integrable"));
    assert!(message(integrate_density, |x| x - 0.5).contains("negative"));
    assert!(message(tabulate_cdf, |x| x + (9.0 * x).sin() / 4.0).contains("falls"));
}

#[test]
fn proposals_under_the_density_are_accepted() {
    let share = |i: usize, period: usize| (i % period) as f64 / period as f64;
    let mut densities: Vec<f64> = (0..20_003).map(|i| 2.0 * share(i, 97)).collect();
    let uniforms: Vec<f64> = (0..20_003).map(|i| share(i, 101) + 1e-6).collect();
    let decide = |densities: &[f64]| {
        let proposals = Proposals { densities, log_proposals: &[0.0; 20_003], uniforms: &uniforms };
        accept(&Context::new(2), proposals, 2f64.ln()).unwrap()
    };
    let kept = (0..20_003).filter(|&i| 2.0 * uniforms[i] < densities[i]).map(|i| i as i64);
    assert_eq!(decide(&densities), Decision::Accepted(kept.collect()));
    (densities[9001], densities[20_002]) = (2.1, -1.0);
    assert_eq!(decide(&densities), Decision::BoundFails(9001));
}

#[test]
fn a_log_density_is_shifted_into_range() {
    let logpdf = Formula(|x| -5000.0 - ((x - 1234567.891) / 0.5).powi(2) / 2.0);
    let function = Function { context: &Context::new(2), density: &logpdf };
    let (model, shift) = integrate_log_density(function, LINE, &[]).unwrap();
    assert!((model.mass.ln() + shift + 5000.0 - (0.5 * (2.0 * PI).sqrt()).ln()).abs() < 1e-9);
    assert!(u_error(&model, LINE, |x| normal_cdf((x - 1234567.891) / 0.5)) < 1e-9);
}
