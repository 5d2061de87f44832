//! From the user's distribution function to a model of it. No mass can hide here: what a panel
//! holds is the difference of the values at its ends.

use super::chebyshev::{NODES, Series};
use super::function::{Function, MOST_EVALUATIONS, PANEL_TOLERANCE};
use super::ladder::{self, LIMIT, NEAREST};
use super::model::{CdfModel, Panel, Shape, has_interior};
use super::probe::{Span, spans};
use crate::memory::{collect, copied, extend, push};
use crate::{Result, ensure, invalid};

/// How near 0 or 1 the function must come toward an infinite end.
const TAIL: f64 = 1e-13;

/// A fall smaller than this share of the mass is put down to rounding.
const WOBBLE: f64 = 1e-11;

pub fn tabulate_cdf(cdf: Function, domain: (f64, f64), points: &[f64]) -> Result<CdfModel> {
    let Bracket { cuts, bottom, top } = bracket(cdf, domain, points)?;
    let mass = top - bottom;
    ensure!(
        mass > 0.0 && mass.is_finite(),
        "cdf must rise over the domain, but it goes from {bottom:?} to {top:?}"
    );
    let rounding = 8.0 * f64::EPSILON * top.abs().max(bottom.abs());
    let tolerance = (10.0 * PANEL_TOLERANCE * mass).max(rounding);
    let (mut pending, mut panels, mut evaluations) =
        (collect(spans(&cuts, false, false))?, Vec::new(), 0);
    while !pending.is_empty() {
        let nodes = collect(pending.iter().map(Span::nodes))?;
        let values = cdf.at(nodes.as_flattened())?;
        evaluations += values.len();
        let mut rough = Vec::new();
        for ((span, x), y) in pending.iter().zip(&nodes).zip(values.as_chunks::<NODES>().0) {
            check_rising(x, y, (WOBBLE * mass).max(rounding))?;
            let panel = fit(x, y);
            if panel.error > tolerance && span.parts().len() > 1 {
                push(&mut rough, (panel, *span))?;
            } else {
                push(&mut panels, panel)?;
            }
        }
        if evaluations + rough.len() * NODES * NODES > MOST_EVALUATIONS {
            extend(&mut panels, rough.drain(..).map(|(panel, _)| panel))?;
        }
        pending = collect(rough.into_iter().flat_map(|(_, span)| span.parts()))?;
    }
    panels.sort_unstable_by(|a, b| a.low.total_cmp(&b.low));
    // Each panel starts from an exact value, so errors do not add up as a density's do.
    let inexact = panels.iter().filter(|panel| has_interior(panel.low, panel.high));
    let worst = inexact.map(|panel| panel.error).fold(rounding, f64::max);
    Ok(CdfModel { error: worst / mass, ..CdfModel::new(panels.into_iter())? })
}

/// Cuts that span all but the far tails, and the function's values at the first and last.
struct Bracket {
    cuts: Vec<f64>,
    bottom: f64,
    top: f64,
}

fn bracket(cdf: Function, domain: (f64, f64), points: &[f64]) -> Result<Bracket> {
    let mut cuts = Vec::new();
    for pair in ladder::anchors(domain, points).windows(2) {
        extend(&mut cuts, ladder::cuts(pair[0], pair[1], NEAREST..LIMIT, 1)?)?;
    }
    cuts.dedup();
    let values = cdf.at(&cuts)?;
    let never = |level, index: Option<usize>, side| {
        let (x, value) = index.map_or((cuts[0], values[0]), |i| (cuts[i], values[i]));
        invalid!(
            "cdf must tend to {level} at {side}, but it is {value:?} at x = {x:?}; if it is meant for an interval, pass domain="
        )
    };
    // Formulas overflow beyond the tails, so each is cut where it is first reached from inside.
    let inside = values.iter().position(|&value| TAIL < value && value < 1.0 - TAIL);
    let inside = inside.or(values.iter().position(|&value| value > TAIL)).unwrap_or(0);
    let (mut first, mut last) = (0, cuts.len() - 1);
    if domain.0.is_infinite() {
        let outermost = values.iter().position(|value| !value.is_nan());
        first = values[..=inside]
            .iter()
            .rposition(|value| value.abs() <= TAIL)
            .ok_or_else(|| never(0, outermost, "-inf"))?;
    }
    if domain.1.is_infinite() {
        let outermost = values.iter().rposition(|value| !value.is_nan());
        let reached = values[inside..].iter().position(|value| (value - 1.0).abs() <= TAIL);
        last = inside + reached.ok_or_else(|| never(1, outermost, "+inf"))?;
    }
    for (x, value) in cuts.iter().zip(&values).take(last + 1).skip(first) {
        ensure!(value.is_finite(), "cdf is {value:?} at x = {x:?}");
    }
    // A formula that passes through 0 or 1 and carries on is no distribution function.
    for beyond in [first.wrapping_sub(1), last + 1].into_iter().filter(|&i| i < cuts.len()) {
        let (x, value) = (cuts[beyond], values[beyond]);
        let level = f64::from(beyond > last);
        ensure!(
            (value - level).abs() <= WOBBLE,
            "cdf is {value:?} at x = {x:?}, after reaching {level}; if it is meant for an \
             interval, pass domain="
        );
    }
    Ok(Bracket { cuts: copied(&cuts[first..=last])?, bottom: values[first], top: values[last] })
}

fn check_rising(x: &[f64; NODES], y: &[f64; NODES], slack: f64) -> Result<()> {
    for j in 0..NODES {
        ensure!(y[j].is_finite(), "cdf is {:?} at x = {:?}", y[j], x[j]);
        ensure!(
            j == 0 || y[j] >= y[j - 1] - slack,
            "cdf falls from {:?} at x = {:?} to {:?} at x = {:?}",
            y[j - 1],
            x[j - 1],
            y[j],
            x[j]
        );
    }
    Ok(())
}

fn fit(x: &[f64; NODES], y: &[f64; NODES]) -> Panel {
    let (low, high, mass) = (x[0], x[NODES - 1], y[NODES - 1] - y[0]);
    match Series::through(x, &y.map(|value| value - y[0])) {
        Some(series) => {
            // A formula's own rounding of `x` is noise that no refinement removes. In the narrowest
            // panels it would be mistaken for an atom, so those get no allowance.
            let farthest = low.abs().max(high.abs());
            let floats = (high - low) / (farthest.next_up() - farthest);
            let noise = if floats > 1024.0 { 2.0 * mass / floats } else { 0.0 };
            let error = (series.error() - noise).max(0.0);
            Panel { low, high, mass, error, shape: Shape::Series(series) }
        }
        None => Panel { low, high, mass, error: mass, shape: Shape::Linear },
    }
}
