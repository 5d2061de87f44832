//! What the classifiers of one fold, for several values of `C`, say of its held-out rows.

use ndarray::{Array2, Array3};

use super::coupling::Sigmoids;
use super::machine::Machine;
use super::pair::{PairMachine, Pairs};
use super::vote::{Ballot, pairs};
use crate::Result;
use crate::kernels::{Gram, Vectors, add_products};
use crate::memory::{collect, filled, push, zeros, zeros_array};

/// Rows are taken in bands of about so many decision values.
const BAND_VALUES: usize = 1 << 19;
const LEAST_BAND: usize = 24;

/// What a score is computed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Response {
    /// The class that wins the vote.
    Class {
        break_ties: bool,
    },
    /// Each pair's decision value, with the sign that a [`Ballot`] expects.
    PairValues,
    /// See [`Ballot::scores`].
    ClassScores,
    Probabilities,
}

impl Response {
    /// The numbers for one row.
    pub(super) fn width(self, n_classes: usize) -> usize {
        match self {
            Self::Class { .. } => 1,
            Self::PairValues => n_classes * (n_classes - 1) / 2,
            Self::ClassScores | Self::Probabilities => n_classes,
        }
    }
}

/// The responses by `C` and row. `paths` has each pair's machines, by `C`.
pub(super) fn respond(
    problem: &Pairs,
    paths: &[Vec<PairMachine>],
    rows: &[u32],
    response: Response,
) -> Result<Array3<f64>> {
    let (n_classes, n_costs) = (problem.members.len(), paths[0].len());
    let ballot = Ballot::new(n_classes, response == Response::Class { break_ties: true })?;
    let has_weight = collect(problem.members.iter().map(|members| !members.is_empty()))?;
    let sigmoids = (0..n_costs).filter(|_| response == Response::Probabilities).map(|cost| {
        let part = |k: usize| collect(paths.iter().filter_map(|path| Some(path[cost].sigmoid?[k])));
        Sigmoids::new(&has_weight, &part(0)?, &part(1)?)
    });
    let sigmoids = sigmoids.collect::<Result<Vec<_>>>()?;
    // By `C`, and then by pair.
    let machines = (0..n_costs).flat_map(|cost| paths.iter().map(move |path| &path[cost].machine));
    let machines = collect(machines)?;
    let linear = problem.solver.source.linear();
    let expansions = linear.is_none().then(|| Expansions::new(problem, &machines)).transpose()?;

    let width = response.width(n_classes);
    let mut responses = zeros_array((n_costs, rows.len(), width))?;
    let (band, mut out) = ((BAND_VALUES / machines.len()).max(LEAST_BAND), zeros(width)?);
    for (index, rows) in rows.chunks(band).enumerate() {
        let mut values = zeros(rows.len() * machines.len())?;
        if let Some(vectors) = linear {
            add_linear_values(problem, vectors, &machines, rows, &mut values)?;
        } else if let Some(expansions) = &expansions {
            expansions.add_values(problem, rows, &mut values)?;
        }
        for (row, values) in (index * band..).zip(values.chunks_mut(machines.len())) {
            values.iter_mut().zip(&machines).for_each(|(value, m)| *value += m.intercept);
            for (cost, values) in values.chunks_mut(paths.len()).enumerate() {
                if n_classes == 2 {
                    values[0] = -values[0];
                }
                match response {
                    Response::Class { .. } => out[0] = ballot.winner(values) as f64,
                    Response::PairValues => out.copy_from_slice(values),
                    Response::ClassScores => ballot.scores(values, &mut out),
                    Response::Probabilities => sigmoids[cost].probabilities(values, &mut out)?,
                }
                out.iter().enumerate().for_each(|(k, &value)| responses[[cost, row, k]] = value);
            }
        }
    }
    Ok(responses)
}

/// Through the weights, which are exact on columns of any width.
fn add_linear_values(
    problem: &Pairs,
    vectors: &Vectors,
    machines: &[&Machine],
    rows: &[u32],
    values: &mut [f64],
) -> Result<()> {
    let context = problem.solver.context;
    for (index, machine) in machines.iter().enumerate() {
        let (mut weights, _) =
            vectors.weights(context, (&machine.support, &machine.coefficients))?;
        for &(column, weight) in &machine.solved_weights {
            vectors.place(column).into_iter().for_each(|place| weights[place] = weight);
        }
        let mut sums = zeros(rows.len())?;
        vectors.add_dots(context, rows, (&weights, 0.0), &mut sums)?;
        values[index..].iter_mut().step_by(machines.len()).zip(sums).for_each(|(v, s)| *v += s);
    }
    Ok(())
}

/// The machines, arranged so that they all share each kernel value.
struct Expansions<'a> {
    classes: Vec<ClassTerms>,
    /// The matrix in single precision, if its rounding is well within the tolerance.
    single: Option<&'a dyn Gram<f32>>,
}

/// One class's support vectors.
struct ClassTerms {
    points: Vec<u32>,
    /// Those that have this class.
    machines: Vec<usize>,
    /// A row for each of `machines`, and a column for each of `points`.
    coefficients: Array2<f64>,
}

impl<'a> Expansions<'a> {
    fn new(problem: &Pairs<'a, '_>, machines: &[&Machine]) -> Result<Self> {
        let (solver, n_classes) = (&problem.solver, problem.members.len());
        let mut is_used = filled(false, solver.source.n_points())?;
        for machine in machines {
            machine.support.iter().for_each(|&point| is_used[point as usize] = true);
        }
        let (mut classes, mut columns) = (vec![], zeros(is_used.len())?);
        let height = machines.len() * 2 / n_classes;
        for members in problem.members {
            // A fold may repeat a point.
            let is_new = |point: &u32| std::mem::take(&mut is_used[*point as usize]);
            let points = collect(members.iter().copied().filter(is_new))?;
            points.iter().enumerate().for_each(|(column, &p)| columns[p as usize] = column);
            let coefficients = zeros_array((height, points.len()))?;
            classes.push(ClassTerms { points, machines: vec![], coefficients });
        }
        let all_pairs = std::iter::repeat_with(|| pairs(n_classes)).flatten();
        for (index, (machine, (a, b))) in machines.iter().zip(all_pairs).enumerate() {
            for (&point, coefficient) in machine.support.iter().zip(&machine.coefficients) {
                let terms = &mut classes[problem.examples.classes[point as usize] as usize];
                terms.coefficients[[terms.machines.len(), columns[point as usize]]] += coefficient;
            }
            push(&mut classes[a].machines, index)?;
            push(&mut classes[b].machines, index)?;
        }
        let single = solver.source.single(solver.context)?.filter(|gram| {
            machines.iter().all(|machine| {
                let terms = machine.support.iter().zip(&machine.coefficients);
                let squares: f64 = terms.map(|(&p, c)| (c * gram.rounding(p)).powi(2)).sum();
                squares.sqrt() <= solver.settings.tol * machine.unit / 4.0
            })
        });
        Ok(Self { classes, single })
    }

    /// `values` has a line for each row, and a column for each machine.
    fn add_values(&self, problem: &Pairs, rows: &[u32], values: &mut [f64]) -> Result<()> {
        let (context, n_machines) = (problem.solver.context, values.len() / rows.len());
        for ClassTerms { points, machines, coefficients } in &self.classes {
            let mut sums = zeros(rows.len() * machines.len())?;
            let terms = (&points[..], coefficients.view());
            match self.single {
                Some(gram) => add_products(context, gram, rows, terms, &mut sums)?,
                None => {
                    let gram = problem.solver.source.double(context)?;
                    add_products(context, gram, rows, terms, &mut sums)?;
                }
            }
            for (values, sums) in values.chunks_mut(n_machines).zip(sums.chunks(machines.len())) {
                machines.iter().zip(sums).for_each(|(&machine, sum)| values[machine] += sum);
            }
        }
        Ok(())
    }
}
