//! Draws from a model, and draws of its path given data.

use super::emission::cholesky_factor;
use super::lanes::{LANES, NEVER, centre, take_exponentials};
use super::model::{Kind, Model};
use super::pass::Pass;
use crate::random::counts::LARGEST_MEAN;
use crate::random::{AliasTable, Generator, Seed};
use crate::{Context, Result, ensure};

/// The cells that draw from one random stream.
const BLOCK_CELLS: usize = 1 << 13;

/// A table for each row of `weights` whose state is on the path.
fn tables_for(weights: &[f64], states: usize, path: &[i64]) -> Result<Vec<Option<AliasTable>>> {
    let mut visited = vec![false; states];
    path.iter().for_each(|&state| visited[state as usize] = true);
    let rows = weights.chunks_exact(weights.len() / states).zip(visited);
    rows.map(|(row, visited)| visited.then(|| AliasTable::new(row)).transpose()).collect()
}

fn draw(tables: &[Option<AliasTable>], state: usize, generator: &mut Generator) -> usize {
    tables[state].as_ref().expect("a visited state has a table").draw(generator.bits())
}

/// Fills `path` from the chain, beginning in state `first` if that is given.
pub fn sample_states(
    context: &Context,
    model: &Model,
    first: Option<usize>,
    seed: Seed,
    path: &mut [i64],
) -> Result<()> {
    let (states, mut generator) = (model.states(), Generator::new(seed.child(0), 0));
    let mut state = match first {
        Some(state) => state,
        None => AliasTable::new(&model.start)?.draw(generator.bits()),
    };
    ensure!(state < states, "currstate must be below {states}, got {state}");
    let mut tables: Vec<Option<AliasTable>> = (0..states).map(|_| None).collect();
    for block in path.chunks_mut(BLOCK_CELLS) {
        context.check()?;
        for out in block {
            *out = state as i64;
            if tables[state].is_none() {
                tables[state] =
                    Some(AliasTable::new(&model.transitions[state * states..][..states])?);
            }
            state = draw(&tables, state, &mut generator);
        }
    }
    Ok(())
}

/// Fills a row of `out` for each state of the path.
fn for_each_row<T: Send>(
    context: &Context,
    (path, seed): (&[i64], Seed),
    out: &mut [T],
    fill: impl Fn(&mut Generator, usize, &mut [T]) + Sync,
) -> Result<()> {
    let (columns, nanos) = (out.len() / path.len(), 5 * out.len());
    let rows = BLOCK_CELLS.div_ceil(columns);
    let blocks = path.chunks(rows).zip(out.chunks_mut(rows * columns)).enumerate();
    context.for_each(blocks, nanos, |(block, (path, out))| {
        let mut generator = Generator::new(seed.child(1), block as u64);
        for (&state, row) in path.iter().zip(out.chunks_exact_mut(columns)) {
            fill(&mut generator, state as usize, row);
        }
        Ok(())
    })
}

/// The symbols or counts along a path. A multinomial row has `trials` trials.
pub fn sample_counts(
    context: &Context,
    model: &Model,
    (path, seed): (&[i64], Seed),
    trials: u64,
    out: &mut [i64],
) -> Result<()> {
    let (parameters, columns) = (&model.emission[0][..], model.columns()?);
    if model.kind == Kind::Categorical {
        let tables = tables_for(parameters, model.states(), path)?;
        return for_each_row(context, (path, seed), out, |generator, state, row| {
            row[0] = draw(&tables, state, generator) as i64;
        });
    }
    let is_drawable = |value: &f64| (0.0..=LARGEST_MEAN).contains(value);
    ensure!(
        parameters.iter().all(is_drawable),
        "lambdas_ must be at most {LARGEST_MEAN:e} to sample"
    );
    if model.kind == Kind::Poisson {
        return for_each_row(context, (path, seed), out, |generator, state, row| {
            for (count, &rate) in row.iter_mut().zip(&parameters[state * columns..]) {
                *count = generator.poisson(rate) as i64;
            }
        });
    }
    // Each category takes a binomial share of the trials that those before it left.
    let mut shares = parameters.to_vec();
    for row in shares.chunks_exact_mut(columns) {
        let mut rest = 0.0;
        for share in row.iter_mut().rev() {
            rest += *share;
            *share = if rest > 0.0 { *share / rest } else { 0.0 };
        }
    }
    for_each_row(context, (path, seed), out, |generator, state, row| {
        let mut left = trials;
        for (count, &share) in row.iter_mut().zip(&shares[state * columns..]) {
            *count = generator.binomial(left, share) as i64;
            left -= *count as u64;
        }
    })
}

/// The Gaussian rows along a path.
pub fn sample_reals(
    context: &Context,
    model: &Model,
    (path, seed): (&[i64], Seed),
    out: &mut [f64],
) -> Result<()> {
    let (n, states, count) = (model.columns()?, model.states(), model.components());
    let tables = tables_for(&model.emission[0], states, path)?;
    let component = |index: usize| {
        context.check()?;
        let (mean, covariance) = model.gaussian(index / count, index % count);
        Ok(match model.kind {
            Kind::Full => (mean, cholesky_factor(covariance, n, index / count)?),
            _ => (mean, covariance.iter().map(|variance| variance.sqrt()).collect()),
        })
    };
    let components = (0..states * count).map(component).collect::<Result<Vec<_>>>()?;
    for_each_row(context, (path, seed), out, |generator, state, row| {
        let own = if count > 1 { draw(&tables, state, generator) } else { 0 };
        let (mean, factor) = &components[state * count + own];
        row.fill_with(|| generator.normal());
        for d in (0..n).rev() {
            row[d] = mean[d]
                + match model.kind {
                    Kind::Full => row[..=d].iter().zip(&factor[d * n..]).map(|(z, l)| z * l).sum(),
                    _ => row[d] * factor[d],
                };
        }
    })
}

/// Draws each path from its end: given the next state `j`, state `i` has weight `αₜ(i) Aᵢⱼ`.
pub(super) fn sample_paths(
    pass: &Pass,
    lengths: &[usize],
    log_filter: &[f64],
    seed: Seed,
    paths: &mut [i64],
) -> Result<()> {
    let (states, columns) = (pass.chain.states, pass.chain.log_columns()?);
    let rows = log_filter.len() / states;
    let nanos = paths.len().saturating_mul(30 + 2 * states);
    pass.context.for_each(paths.chunks_exact_mut(rows).enumerate(), nanos, |(index, path)| {
        let (mut generator, mut first) = (Generator::new(seed, index as u64), 0);
        let mut weights = vec![[NEVER; LANES]; states.div_ceil(LANES)];
        for &len in lengths {
            for row in (first..first + len).rev() {
                if row % 1024 == 1023 {
                    pass.context.check()?;
                }
                let logs = weights.as_flattened_mut();
                logs[..states].copy_from_slice(&log_filter[row * states..][..states]);
                logs[states..].fill(NEVER);
                if row + 1 < first + len {
                    let column = columns.entering(path[row + 1] as usize);
                    logs.iter_mut().zip(column).for_each(|(log, entry)| *log += entry);
                }
                centre(logs);
                take_exponentials(&mut weights);
                let (cumulative, mut total) = (&mut weights.as_flattened_mut()[..states], 0.0);
                for weight in cumulative.iter_mut() {
                    total += *weight;
                    *weight = total;
                }
                let point = generator.uniform() * total;
                path[row] = cumulative.iter().filter(|&&sum| sum < point).count() as i64;
            }
            first += len;
        }
        Ok(())
    })
}
