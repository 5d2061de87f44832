//! Cross-validation of a classifier over a grid of `C` and `γ`.
//!
//! All the fits read one table of the points' pairs, where that is quicker than computing kernel
//! values. A job takes one `γ` and one fold along a path of rising `C`. The jobs of one heat of the
//! `race` run side by side, and their scores decide the next.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ndarray::{Array2, Array3};

use super::held_out::{Response, respond};
use super::pair::{Calibration, Examples, PairMachine, Pairs};
use super::race::Race;
use super::settings::{Settings, Status};
use super::solver::{Memory, Solver};
use super::tolerance::Scale;
use super::vote::{check_classes, pairs};
use crate::kernels::Source;
use crate::memory::{collect, extend, push};
use crate::random::Seed;
use crate::{Context, Result, ensure};

/// The machines of a path are all held until its end.
const LONGEST_PATH: usize = 12;

/// The table may take so many times the memory of one fit's cache.
const TABLE_CACHES: usize = 2;

pub struct Fold<'a> {
    /// A row that is listed twice counts twice.
    pub train: &'a [i64],
    pub test: &'a [i64],
    /// A factor on `C` for each class.
    pub class_weights: &'a [f64],
    /// For each column of the grid, since `γ` may follow the training rows' variance. A kernel
    /// without one ignores the value.
    pub gammas: &'a [f64],
}

pub struct Search<'a> {
    pub n_classes: usize,
    pub classes: &'a [i32],
    pub weights: &'a [f64],
    /// The values of `C`, rising.
    pub costs: &'a [f64],
    pub folds: &'a [Fold<'a>],
    pub response: Response,
    /// Of the calibration, if the response is probabilities.
    pub seed: Option<Seed>,
    /// No score is higher. If it is infinite, no setting is dropped.
    pub perfect: f64,
}

/// From a fold's number and its responses, by setting and test row, to a score for each setting.
pub type Score<'a> = &'a mut dyn FnMut(usize, Array3<f64>) -> Result<Vec<f64>>;

pub struct Findings {
    /// By setting, with `C` changing slowest, and by fold. NaN once a setting has been dropped.
    pub scores: Array2<f64>,
    /// How each fit ended that stopped short.
    pub failures: Vec<Status>,
}

struct Job {
    fold: usize,
    gamma: usize,
    costs: Vec<usize>,
}

impl Search<'_> {
    pub fn run(
        &self,
        context: &Context,
        mut source: Source,
        settings: Settings,
        score: Score,
    ) -> Result<Findings> {
        let n_gammas = self.check(&source)?;
        let mut by_class = collect(0..source.n_points() as u32)?;
        by_class.sort_unstable_by_key(|&point| (self.classes[point as usize], point));
        source.tabulate(context, &by_class, settings.cache_bytes.saturating_mul(TABLE_CACHES))?;

        let mut race = Race::new(self.costs.len() * n_gammas, self.folds.len(), self.perfect)?;
        let (memories, mut failures) = (Mutex::default(), vec![]);
        let (fits_done, n_fits) = (AtomicUsize::new(0), race.scores.len());
        let nanos = source.n_points().saturating_pow(2) + 20_000;
        loop {
            let jobs = self.next_jobs(&mut race, n_gammas)?;
            if jobs.is_empty() {
                return Ok(Findings { scores: race.scores, failures });
            }
            // Responses wait for their scores, in no more memory than one cache.
            let most_rows = self.folds.iter().map(|fold| fold.test.len()).max().unwrap_or(1);
            let job_bytes = 8 * LONGEST_PATH * most_rows * self.response.width(self.n_classes);
            for jobs in jobs.chunks((settings.cache_bytes / job_bytes).max(context.threads())) {
                let outcomes =
                    context.map(jobs.iter(), nanos.saturating_mul(jobs.len()), |job| {
                        let outcome = self.work(context, &source, settings, &memories, job);
                        let done = fits_done.fetch_add(job.costs.len(), Relaxed) + job.costs.len();
                        context.report_progress(done as f64 / n_fits as f64);
                        outcome
                    })?;
                for (job, (responses, stops)) in jobs.iter().zip(outcomes) {
                    let scores = score(job.fold, responses)?;
                    ensure!(
                        scores.len() == job.costs.len() && !scores.iter().any(|s| s.is_nan()),
                        "each setting must get a score"
                    );
                    for (cost, score) in job.costs.iter().zip(scores) {
                        race.scores[[cost * n_gammas + job.gamma, job.fold]] = score;
                    }
                    extend(&mut failures, stops)?;
                }
            }
        }
    }

    /// Returns the number of values of `γ`.
    fn check(&self, source: &Source) -> Result<usize> {
        let (len, n_gammas) = (source.n_points(), self.folds.first().map_or(0, |f| f.gammas.len()));
        let are_weights =
            |weights: &[f64]| weights.iter().all(|w| (0.0..f64::INFINITY).contains(w));
        let are_rows = |rows: &[i64]| !rows.is_empty() && rows.iter().all(|&r| (r as usize) < len);
        check_classes(self.n_classes)?;
        ensure!(
            self.classes.len() == len
                && self.classes.iter().all(|&class| (class as usize) < self.n_classes)
                && self.weights.len() == len
                && are_weights(self.weights),
            "each row of X must have a class and a weight"
        );
        ensure!(
            self.costs.first().is_some_and(|&least| least > 0.0) && self.costs.is_sorted(),
            "Cs must be positive and rising"
        );
        let is_valid = |fold: &Fold| {
            [fold.train, fold.test].into_iter().all(are_rows)
                && [fold.class_weights, fold.gammas].into_iter().all(are_weights)
                && (fold.class_weights.len(), fold.gammas.len()) == (self.n_classes, n_gammas)
        };
        ensure!(
            n_gammas > 0 && self.folds.iter().all(is_valid),
            "each fold must have rows of X, a weight for each class, and the gammas"
        );
        Ok(n_gammas)
    }

    /// The dearest come first, as far as can be told: those of the largest `γ`.
    fn next_jobs(&self, race: &mut Race, n_gammas: usize) -> Result<Vec<Job>> {
        let (heat, mut jobs) = (race.next_heat()?, vec![]);
        for gamma in (0..n_gammas).rev() {
            for fold in 0..self.folds.len() {
                let is_due = |cost: &usize| heat[cost * n_gammas + gamma].contains(&fold);
                for costs in collect((0..self.costs.len()).filter(is_due))?.chunks(LONGEST_PATH) {
                    push(&mut jobs, Job { fold, gamma, costs: costs.to_vec() })?;
                }
            }
        }
        Ok(jobs)
    }

    /// The responses for each of the job's costs, and how each fit ended that stopped short.
    fn work(
        &self,
        context: &Context,
        source: &Source,
        settings: Settings,
        memories: &Mutex<Vec<Memory>>,
        job: &Job,
    ) -> Result<(Array3<f64>, Vec<Status>)> {
        let fold = &self.folds[job.fold];
        let own_source = source.with_gamma(fold.gammas[job.gamma]);
        let source = own_source.as_ref().unwrap_or(source);
        let rows = self.classes.iter().zip(self.weights);
        let bounds = collect(rows.map(|(&class, w)| w * fold.class_weights[class as usize]))?;
        let has_weight = |&point: &u32| bounds[point as usize] > 0.0;
        let points = collect(fold.train.iter().map(|&row| row as u32).filter(has_weight))?;
        ensure!(!points.is_empty(), "no training row of fold {} has a positive weight", job.fold);
        let examples = Examples {
            n_classes: self.n_classes,
            classes: self.classes,
            bounds: &bounds,
            nu: None,
        };
        let scale = Scale::new(1.0, source.spread(context, &points)?);
        let problem = Pairs {
            solver: Solver { context, source, settings, scale },
            examples,
            members: &examples.members(&points)?,
            calibration: self.seed.map(|seed| Calibration { weights: self.weights, seed }),
        };
        let costs = collect(job.costs.iter().map(|&cost| self.costs[cost]))?;
        let pairs = collect(pairs(self.n_classes))?;
        let nanos = points.len().saturating_pow(2) + 5000 * pairs.len();
        let paths = context.map(pairs.into_iter(), nanos, |pair| {
            // A thread takes up the pages that an earlier machine has touched.
            let mut memory = memories.lock().ok().and_then(|mut all| all.pop()).unwrap_or_default();
            let path = problem.fit(&mut memory, pair, &costs);
            memories.lock().into_iter().for_each(|mut all| all.push(std::mem::take(&mut memory)));
            path
        })?;
        let stop = |cost: usize| {
            let status = |path: &Vec<PairMachine>| path[cost].machine.report.status;
            paths.iter().map(status).find(|&status| status != Status::Optimal)
        };
        let test = collect(fold.test.iter().map(|&row| row as u32))?;
        let responses = respond(&problem, &paths, &test, self.response)?;
        Ok((responses, (0..costs.len()).filter_map(stop).collect()))
    }
}
