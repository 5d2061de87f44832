//! One panel of a density: where it is evaluated, and the mass and error that follow.

use std::f64::consts::FRAC_1_SQRT_2;

use super::chebyshev::{self, NODES, Series};
use super::ladder::least_distance;
use super::model::{Panel, Shape};
use crate::{Result, invalid};

/// Which end of a panel must not be evaluated: there the density may have a pole, or no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Open {
    Neither,
    Low,
    High,
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub low: f64,
    pub high: f64,
    pub open: Open,
}

impl Span {
    /// Beside an open end the nodes approach it geometrically, the farthest first.
    pub fn nodes(&self) -> [f64; NODES] {
        let (end, start) = match self.open {
            Open::Neither => return chebyshev::nodes(self.low, self.high),
            Open::Low => (self.low, self.high),
            Open::High => (self.high, self.low),
        };
        std::array::from_fn(|j| {
            let share = if j % 2 == 1 { FRAC_1_SQRT_2 } else { 1.0 } / f64::from(1 << (j / 2));
            if j == 0 { start } else { end + (start - end) * share }
        })
    }

    /// The parts between the nodes. Every value seen stays an end of a part, so whatever it hinted
    /// at cannot be lost.
    pub fn parts(&self) -> Vec<Span> {
        let mut cuts = self.nodes().to_vec();
        match self.open {
            Open::Neither => {}
            Open::Low => cuts.retain(|cut| cut - self.low >= least_distance(self.low)),
            Open::High => cuts.retain(|cut| self.high - cut >= least_distance(self.high)),
        }
        cuts.extend([self.low, self.high]);
        cuts.sort_by(f64::total_cmp);
        cuts.dedup();
        spans(&cuts, self.open == Open::Low, self.open == Open::High).collect()
    }
}

/// The spans between consecutive cuts.
pub fn spans(cuts: &[f64], open_low: bool, open_high: bool) -> impl Iterator<Item = Span> {
    cuts.windows(2).enumerate().map(move |(index, pair)| {
        let open = if open_high && index + 2 == cuts.len() {
            Open::High
        } else if open_low && index == 0 {
            Open::Low
        } else {
            Open::Neither
        };
        Span { low: pair[0], high: pair[1], open }
    })
}

#[derive(Clone, Debug)]
pub struct Probe {
    pub span: Span,
    /// The density at the nodes, with 0 in place of NaN and infinity.
    pub values: [f64; NODES],
    /// The first node at which the density is NaN or infinite, and that value.
    pub fault: Option<(f64, f64)>,
    pub panel: Panel,
}

impl Probe {
    pub fn new(span: Span, nodes: &[f64; NODES], mut values: [f64; NODES]) -> Result<Self> {
        let mut fault = None;
        for (value, &x) in values.iter_mut().zip(nodes) {
            if *value < 0.0 {
                return Err(invalid!(
                    "pdf is negative, {value:?}, at x = {x:?}; if that is outside its support, \
                     pass domain="
                ));
            }
            if !value.is_finite() {
                fault = fault.or(Some((x, *value)));
                *value = 0.0;
            }
        }
        let Fit { mass, error, shape } = match span.open {
            _ if fault.is_some() || values == [0.0; NODES] => Fit::linear(0.0, 0.0),
            Open::Neither => fit_polynomial(nodes, &values),
            Open::Low => fit_power(nodes.map(|x| x - span.low), &values, Shape::PowerAtLow),
            Open::High => fit_power(nodes.map(|x| span.high - x), &values, Shape::PowerAtHigh),
        };
        let panel = Panel { low: span.low, high: span.high, mass, error, shape };
        Ok(Self { span, values, fault, panel })
    }

    pub fn peak(&self) -> f64 {
        self.values.into_iter().fold(0.0, f64::max)
    }
}

struct Fit {
    mass: f64,
    error: f64,
    shape: Shape,
}

impl Fit {
    fn linear(mass: f64, error: f64) -> Self {
        Self { mass, error, shape: Shape::Linear }
    }
}

fn fit_polynomial(nodes: &[f64; NODES], values: &[f64; NODES]) -> Fit {
    let width = nodes[NODES - 1] - nodes[0];
    if let Some(density) = Series::through(nodes, values) {
        let integral = density.integral(width / 2.0);
        let (mass, error) = (integral.at_end(), density.error() * width);
        return Fit { mass, error, shape: Shape::Series(integral) };
    }
    let (least, most) = values.iter().fold((f64::MAX, 0.0f64), |(a, b), &v| (a.min(v), b.max(v)));
    Fit::linear((least + most) / 2.0 * width, (most - least) * width)
}

/// Takes the density as `c d^(β − 1)` at distance `d` from the open end, so that the mass within
/// `d` is `f(d) d / β`. The outer nodes give `β`, and the inner ones check it.
fn fit_power(distances: [f64; NODES], values: &[f64; NODES], shape: fn(f64) -> Shape) -> Fit {
    /// Below this, `β` cannot be told from the 0 of a pole that is not integrable.
    const LEAST_POWER: f64 = 1e-6;
    let scale = |j: usize| values[j] * distances[j];
    let power = |a: usize, b: usize| {
        1.0 + libm::log(values[b] / values[a]) / libm::log(distances[b] / distances[a])
    };
    let (outer, inner) = (power(0, NODES / 2), power(NODES / 2, NODES - 1));
    if values.contains(&0.0) {
        let largest = (0..NODES).map(scale).fold(0.0, f64::max);
        return Fit::linear(largest, largest);
    }
    if !(outer > LEAST_POWER && inner > LEAST_POWER) {
        return Fit::linear(scale(0), f64::INFINITY);
    }
    let mass = scale(0) / outer;
    let misfit = |j| (scale(j) - scale(0) * libm::pow(distances[j] / distances[0], outer)).abs();
    let error = (0..NODES).map(misfit).fold((mass - scale(0) / inner).abs(), f64::max);
    Fit { mass, error, shape: shape(outer) }
}
