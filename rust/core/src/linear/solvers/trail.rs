//! What the primal solver takes along from one penalty to the next.
//!
//! The loss does not depend on the penalty, so its value, gradient and curvature at the last minimum
//! still hold. Only the columns' scales change. The last two minima foretell the next one.

use super::descent::Descent;
use super::line_search::{Direction, search};
use super::objective::{Objective, Point, difference};
use crate::Result;
use crate::linalg::vector::dot;
use crate::linear::certificate::History;
use crate::memory::{collect, copied};

/// The loss's curvature has hardly fallen if this share of it is left.
const STEADY: f64 = 0.75;

pub struct Trail {
    /// Of the columns at the last minimum.
    indices: Vec<usize>,
    scales: Vec<f64>,
    /// The ridge term's second derivatives there, for a row of `θ`.
    ridges: Vec<f64>,
    /// The last minimum and the one before, in the same coordinates and without the penalty.
    last: Point,
    before: Option<Point>,
    descent: Descent,
}

/// Where a fit begins, and the minimum that it comes from.
pub struct Resumed {
    pub point: Point,
    pub descent: Descent,
    pub before: Point,
}

impl Trail {
    pub fn new(
        objective: &Objective,
        minimum: Point,
        before: Option<Point>,
        descent: Descent,
    ) -> Result<Self> {
        Ok(Self {
            indices: copied(&objective.columns.indices)?,
            scales: copied(&objective.columns.scales)?,
            ridges: objective.ridges()?,
            last: objective.without_penalty(minimum),
            before,
            descent,
        })
    }

    /// None if the `objective` has other columns.
    pub fn resume(self, objective: &Objective, history: &mut History) -> Result<Option<Resumed>> {
        let Self { indices, scales, ridges, mut last, mut before, mut descent } = self;
        if indices != objective.columns.indices {
            return Ok(None);
        }
        let ratios = objective.columns.scales.iter().zip(scales).map(|(new, old)| new / old);
        let ratios = collect(ratios.chain([1.0]))?;
        for point in [&mut last].into_iter().chain(&mut before) {
            let rows = point.theta.chunks_mut(ratios.len());
            for (theta, gradient) in rows.zip(point.gradient.chunks_mut(ratios.len())) {
                for ((theta, g), ratio) in theta.iter_mut().zip(gradient).zip(&ratios) {
                    (*theta, *g) = (*theta / ratio, *g * ratio);
                }
            }
        }
        let mut point = objective.with_penalty(last.copied()?);
        history.amend(point.value);
        if let Some(before) = before.filter(|_| history.left() > 0) {
            // An up-to-date Hessian foretells more.
            let is_steady = last.curvature() > STEADY * before.curvature();
            if !(descent.has_full_hessian() && is_steady)
                && let Some(next) = extrapolate(objective, &before, &last, &point)?
            {
                point = next;
                history.record(point.value)?;
            }
        }
        descent.carry(objective, &ratios, &ridges, point.curvature() / last.curvature())?;
        Ok(Some(Resumed { point, descent, before: last }))
    }
}

/// Goes on from `start`, which is `last` under the new penalty, in the direction that led there.
fn extrapolate(
    objective: &Objective,
    before: &Point,
    last: &Point,
    start: &Point,
) -> Result<Option<Point>> {
    let mut step = difference(&last.theta, &before.theta)?;
    // The loss's curvature along the step is expected to fall as much again as it has.
    let fall = (last.curvature() / before.curvature()).min(1.0);
    let mut curvature = fall * dot(&step, &difference(&last.gradient, &before.gradient)?);
    let (keeps_signs, ridges) = (objective.lasso > 0.0, objective.ridges()?);
    for ((entry, theta), ridge) in step.iter_mut().zip(&last.theta).zip(ridges.iter().cycle()) {
        *entry = if keeps_signs && *theta == 0.0 { 0.0 } else { *entry };
        curvature += ridge * *entry * *entry;
    }
    let slope = dot(&step, &objective.steepest(start)?);
    let length = -slope / curvature;
    if !(length > 0.0 && -slope * length > objective.noise() * start.value) {
        return Ok(None);
    }
    step.iter_mut().for_each(|entry| *entry *= length);
    let direction = Direction { step, slope: slope * length, keeps_signs };
    Ok(search(objective, start, &direction)?.map(|(point, _)| point))
}
