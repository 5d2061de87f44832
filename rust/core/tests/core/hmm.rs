//! Hidden Markov models against the textbook recursions in logarithms, and closed forms.

use ndarray::{Array1, Array2, Array3, ArrayD, Axis, array};
use statrs_py_core::Context;
use statrs_py_core::data::{Cells, Table};
use statrs_py_core::hmm::baum_welch::{Run, Search, Source, Stop, Trainer, statistics};
use statrs_py_core::hmm::emission::{self, Observations, Prior, Rules, Sampler, Tie};
use statrs_py_core::hmm::{Inference, Model, sample_rows, sample_states};
use statrs_py_core::memory::zeros;
use statrs_py_core::random::{Generator, Seed};

const SEED: Seed = Seed([1, 2, 3, 4]);
const TO_CONVERGENCE: Stop = Stop { iterations: 500, tolerance: 1e-6 };

const MAXIMUM_LIKELIHOOD: Rules = Rules {
    letters: "stewmcl",
    start: Prior(&[1.0]),
    transitions: Prior(&[1.0]),
    probabilities: Prior(&[1.0]),
    mean: Prior(&[0.0]),
    mean_weight: Prior(&[0.0]),
    scatter: Prior(&[0.0]),
    scatter_weight: Prior(&[0.0]),
    floor: Prior(&[1e-6]),
    spike_below: 1.0,
    resolution: Prior(&[0.0]),
    tie: Tie::Nothing,
};

/// The arrays that a model borrows.
struct Parameters {
    kind: &'static str,
    start: Array1<f64>,
    transitions: Array2<f64>,
    emission: Vec<ArrayD<f64>>,
}

impl Parameters {
    fn new(kind: &'static str, emission: Vec<ArrayD<f64>>) -> Self {
        let n = emission[0].len_of(Axis(0));
        let transitions = 0.9 * Array2::eye(n) + 0.1 / n as f64;
        Self { kind, start: Array1::from_elem(n, 1.0 / n as f64), transitions, emission }
    }

    /// One column, with variance 1 and equal weights. `means` has a row for each state.
    fn mixtures(means: Array2<f64>) -> Self {
        let weights = Array2::from_elem(means.dim(), 1.0 / means.ncols() as f64);
        let means = means.insert_axis(Axis(2));
        let variances = Array3::ones(means.dim());
        Self::new("diagonal", vec![weights.into_dyn(), means.into_dyn(), variances.into_dyn()])
    }

    fn gaussians(means: &[f64]) -> Self {
        Self::mixtures(Array2::from_shape_vec((means.len(), 1), means.to_vec()).unwrap())
    }

    fn model(&self) -> Model<'_> {
        let arrays = self.emission.iter().map(|array| array.view().into()).collect();
        let emission = emission::build(self.kind, arrays).unwrap();
        Model::new(self.start.view(), self.transitions.view(), emission).unwrap()
    }

    fn sample(&self, rows: usize) -> (Array2<f64>, Vec<i64>) {
        let (context, model, mut path) = (&Context::new(1), self.model(), vec![0; rows]);
        sample_states(context, &model, None, SEED, &mut path).unwrap();
        let shape = (rows, model.emission.columns());
        let (mut reals, mut counts) = (Array2::zeros(shape), Array2::zeros(shape));
        match model.emission.sampler(context, &path, 8).unwrap() {
            Sampler::Reals(fill) => {
                sample_rows(context, &fill, &path, SEED, reals.as_slice_mut().unwrap())
            }
            Sampler::Counts(fill) => {
                sample_rows(context, &fill, &path, SEED, counts.as_slice_mut().unwrap())
            }
        }
        .unwrap();
        (reals + counts.mapv(|count| count as f64), path)
    }
}

fn observations<'a>(x: &'a Array2<f64>, lengths: Option<&[i64]>) -> Observations<'a> {
    let table = Table::from_rows(Cells::F64(x.as_slice().unwrap()), x.nrows(), x.ncols()).unwrap();
    Observations::new(table, lengths, &[]).unwrap()
}

fn with_trainer<T>(x: &Array2<f64>, labels: Option<&[i64]>, work: impl FnOnce(Trainer) -> T) -> T {
    let source = Source::Local { data: &observations(x, None), labels };
    work(Trainer { context: &Context::new(2), source, rules: &MAXIMUM_LIKELIHOOD })
}

fn climb(start: &Parameters, x: &Array2<f64>, labels: Option<&[i64]>) -> Run {
    let mut run = Run::new(&start.model(), false).unwrap();
    with_trainer(x, labels, |trainer| trainer.advance([&mut run], TO_CONVERGENCE)).unwrap();
    run
}

fn search(starts: &[&Parameters], x: &Array2<f64>, may_rearrange: bool) -> Run {
    let starts: Vec<Model> = starts.iter().map(|start| start.model()).collect();
    with_trainer(x, None, |trainer| {
        let search =
            Search { trainer, stop: TO_CONVERGENCE, rows: x.nrows(), may_rearrange, seed: SEED };
        search.best(&starts).unwrap()
    })
}

fn largest(logs: &[f64]) -> f64 {
    logs.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

fn log_sum_exp(logs: &[f64]) -> f64 {
    let top = largest(logs);
    if top.is_finite() {
        top + logs.iter().map(|log| (log - top).exp()).sum::<f64>().ln()
    } else {
        top
    }
}

/// `ln αₜ`, or Viterbi's `δₜ`, by `combine`.
fn textbook_forward(
    start: &Array1<f64>,
    a: &Array2<f64>,
    logs: &Array2<f64>,
    combine: fn(&[f64]) -> f64,
) -> Array2<f64> {
    let mut alpha = logs.clone();
    for (t, j) in ndarray::indices(logs.dim()) {
        let into = |i| alpha[[t - 1, i]] + a[[i, j]].ln();
        let prediction = if t == 0 {
            start[j].ln()
        } else {
            combine(&(0..a.nrows()).map(into).collect::<Vec<_>>())
        };
        alpha[[t, j]] += prediction;
    }
    alpha
}

fn assert_textbook_inference(start: &Array1<f64>, a: &Array2<f64>, logs: &Array2<f64>) {
    let ((rows, n), context, data) = (logs.dim(), Context::new(2), observations(logs, None));
    let end =
        |table: &Array2<f64>, combine: fn(&[f64]) -> f64| combine(&table.row(rows - 1).to_vec());
    let alpha = textbook_forward(start, a, logs, log_sum_exp);
    let (total, best) =
        (end(&alpha, log_sum_exp), end(&textbook_forward(start, a, logs, largest), largest));
    let reversed = logs.slice(ndarray::s![..;-1, ..]).to_owned();
    let mut futures = textbook_forward(&Array1::ones(n), &a.t().to_owned(), &reversed, log_sum_exp);
    futures.invert_axis(Axis(0));
    let expected = (alpha + futures - logs - total).mapv(f64::exp);

    let inference = Inference::of_log_likelihoods(&context, start.view(), a.view(), &data).unwrap();
    let (mut posteriors, mut path) = (vec![0.0; rows * n], vec![0; rows]);
    let close = |found: f64, expected: f64| {
        assert!((found / expected - 1.0).abs() < 1e-11, "{found} {expected}")
    };
    close(inference.log_likelihoods(&mut [0.0]).unwrap(), total);
    close(inference.posteriors(&mut posteriors).unwrap(), total);
    assert!(
        posteriors.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() < 1e-6)
    );
    close(inference.best_path(&mut path).unwrap(), best);
    let step = |t: usize| {
        let own = path[t] as usize;
        logs[[t, own]] + if t == 0 { start[own] } else { a[[path[t - 1] as usize, own]] }.ln()
    };
    close((0..rows).map(step).sum(), best);
}

/// The log-likelihoods of noisy rows whose likeliest state at step `t` is `state(t)`.
fn noisy_logs(rows: usize, n: usize, gap: f64, state: impl Fn(usize) -> usize) -> Array2<f64> {
    let mut generator = Generator::new(SEED, 0);
    let x: Vec<f64> = (0..rows).map(|t| gap * state(t) as f64 + generator.normal()).collect();
    Array2::from_shape_fn((rows, n), |(t, j)| -0.5 * (x[t] - gap * j as f64).powi(2) - 1.0)
}

#[test]
fn a_chain_that_forgets_is_exact_whole_and_in_pieces() {
    for (rows, n) in [(1, 2), (40, 3), (9000, 3), (3000, 11)] {
        let Parameters { start, transitions, .. } = Parameters::gaussians(&vec![0.0; n]);
        assert_textbook_inference(&start, &transitions, &noisy_logs(rows, n, 1.0, |t| t / 20 % n));
    }
}

/// In order, the data suit the leaky stand-in. In reverse they defeat it, and need an exponent for
/// each state. The log-likelihood of the long sequences comes from the scan.
#[test]
fn a_left_to_right_chain_is_exact_with_and_against_its_order() {
    let (start, a) =
        (array![1.0, 0.0, 0.0], array![[0.99, 0.01, 0.0], [0.0, 0.99, 0.01], [0.0, 0.0, 1.0]]);
    for rows in [60, 9000] {
        assert_textbook_inference(&start, &a, &noisy_logs(rows, 3, 3.0, |t| 3 * t / rows));
        assert_textbook_inference(&start, &a, &noisy_logs(rows, 3, 3.0, |t| 2 - 3 * t / rows));
    }
}

#[test]
fn each_emission_recovers_the_parameters_that_it_draws_from() {
    let probabilities = array![[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]].into_dyn();
    let (one, means) =
        (array![[1.0], [1.0]].into_dyn(), array![[[0.0, 1.0]], [[3.0, -2.0]]].into_dyn());
    let matrices = array![[[[1.0, 0.6], [0.6, 1.0]]], [[[0.5, -0.2], [-0.2, 0.3]]]].into_dyn();
    for truth in [
        Parameters::new("categorical", vec![probabilities.clone()]),
        Parameters::new("multinomial", vec![probabilities]),
        Parameters::new("poisson", vec![array![[0.5, 2.0], [3.0, 0.1]].into_dyn()]),
        Parameters::new("full", vec![one, means, matrices]),
        Parameters::mixtures(array![[0.0, 6.0], [-9.0, 2.0]]),
    ] {
        let (x, path) = truth.sample(40_000);
        for labels in [Some(&path[..]), None] {
            let run = climb(&truth, &x, labels);
            assert!(run.history.windows(2).all(|pair| pair[1] > pair[0] - 1e-7), "{}", truth.kind);
            for (found, expected) in run.model.emission.arrays().iter().zip(&truth.emission) {
                assert!(
                    (found - expected).iter().all(|error| error.abs() < 0.06),
                    "{found} {expected}"
                );
            }
        }
    }
}

#[test]
fn splitting_and_removing_states_leaves_a_poor_optimum() {
    let truth = Parameters::gaussians(&[0.0, 6.0, 12.0, 18.0, 24.0]);
    let (x, poor) = (truth.sample(1500).0, Parameters::gaussians(&[-0.5, 0.5, 9.0, 18.0, 24.0]));
    let best = climb(&truth, &x, None).log_likelihood();
    assert!(search(&[&poor], &x, false).log_likelihood() < best - 100.0);
    assert!((search(&[&poor], &x, true).log_likelihood() - best).abs() < 1e-3);
}

#[test]
fn regrouping_puts_components_in_their_own_states() {
    let truth = Parameters::mixtures(array![[0.0, 20.0], [10.0, 30.0]]);
    let (x, poor) = (truth.sample(1000).0, Parameters::mixtures(array![[0.0, 10.0], [20.0, 30.0]]));
    let best = climb(&truth, &x, None).log_likelihood();
    assert!(search(&[&poor], &x, false).log_likelihood() < best - 100.0);
    assert!((search(&[&poor], &x, true).log_likelihood() - best).abs() < 1e-3);
}

#[test]
fn ties_are_a_collapse_if_they_are_scattered_and_a_regime_if_they_last() {
    let (start, x) =
        (Parameters::gaussians(&[0.0, 5.0]), Parameters::gaussians(&[5.0]).sample(600).0);
    let with_zeros = |run: usize| {
        Array2::from_shape_fn(
            x.dim(),
            |at| if (at.0 / run).is_multiple_of(4) { 0.0 } else { x[at] },
        )
    };
    let collapsed = climb(&start, &with_zeros(1), None).collapsed;
    assert!(matches!(&collapsed[..], [own] if own.state == 0 && own.is_on_ties));
    let regime = climb(&start, &with_zeros(15), None);
    assert!(regime.collapsed.is_empty());
    assert_eq!(regime.model.emission.arrays()[2][[0, 0, 0]], 1e-6);
}

#[test]
fn a_start_that_escapes_a_collapse_must_match_the_fit_with_one_state_fewer() {
    let truth = Parameters::gaussians(&[-4.0, 4.0]);
    let mut x = truth.sample(800).0;
    x.iter_mut().step_by(9).for_each(|value| *value = 4.0);
    let (mut spiked, flat) =
        (Parameters::gaussians(&[-4.0, 4.0, 4.0]), Parameters::gaussians(&[0.0; 3]));
    spiked.emission[2][[2, 0, 0]] = 1e-4;
    let found = search(&[&spiked, &flat], &x, true);
    assert!(found.collapsed.is_empty());
    assert!(found.log_likelihood() > climb(&truth, &x, None).log_likelihood() - 1e-3);
    assert!(found.log_likelihood() < climb(&spiked, &x, None).log_likelihood());
}

#[test]
fn the_statistics_of_partitions_add_up_to_those_of_the_whole() {
    let (context, start) = (&Context::new(1), Parameters::gaussians(&[0.0, 1.0, 5.0]));
    let x = Parameters::gaussians(&[0.0, 2.0, 4.0]).sample(300).0;
    let parts =
        [x.slice(ndarray::s![..100, ..]).to_owned(), x.slice(ndarray::s![100.., ..]).to_owned()];
    let sum = |models: &[&Model<'static>]| {
        let of = |model, part| {
            Array1::from(statistics(context, model, &observations(part, None)).unwrap())
        };
        Ok(models
            .iter()
            .map(|model| (of(model, &parts[0]) + of(model, &parts[1])).to_vec())
            .collect())
    };
    let whole = observations(&x, Some(&[100, 200]));
    let [local, partitioned] =
        [Source::Local { data: &whole, labels: None }, Source::Partitioned(&sum)].map(|source| {
            let mut run = Run::new(&start.model(), false).unwrap();
            let trainer = Trainer { context, source, rules: &MAXIMUM_LIKELIHOOD };
            trainer.advance([&mut run], Stop { iterations: 5, tolerance: 0.0 }).unwrap();
            Array1::from(run.history)
        });
    assert!(local.len() == 5 && (local - partitioned).iter().all(|error| error.abs() < 1e-9));
}

#[test]
fn memory_that_is_refused_is_an_error() {
    let (context, truth) =
        (&Context::new(1), Parameters::mixtures(array![[0.0, 6.0], [-9.0, 2.0]]));
    let (x, model) = (truth.sample(6000).0, truth.model());
    let (short, mut uneven) = (vec![2; 3000], vec![4000]);
    uneven.extend([1; 2000]);
    for lengths in [short, uneven] {
        let data = &observations(&x, Some(&lengths));
        crate::allocator::fail_each_allocation(|| {
            let inference = Inference::new(context, &model, data)?;
            inference.log_likelihoods(&mut zeros(lengths.len())?)?;
            inference.best_path(&mut zeros(x.nrows())?)?;
            let source = Source::Local { data, labels: None };
            let trainer = Trainer { context, source, rules: &MAXIMUM_LIKELIHOOD };
            trainer.advance([&mut Run::new(&model, false)?], Stop { iterations: 1, tolerance: 0.0 })
        });
    }
}
