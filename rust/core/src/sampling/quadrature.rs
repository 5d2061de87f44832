//! From a density to a model of its distribution function: find all the mass, then integrate it.
//!
//! The domain is cut into segments at its anchors: its ends, 0 and any points that the user names.
//! Each segment starts as a ladder of panels, and every round splits the panels that are not yet
//! accurate, in one batch.

use std::ops::Range;

use super::chebyshev::NODES;
use super::function::{Function, MOST_EVALUATIONS, PANEL_TOLERANCE};
use super::ladder::{self, CLOSER, FARTHEST, LIMIT, NEAREST};
use super::model::CdfModel;
use super::probe::{Open, Probe, Span, spans};
use crate::memory::{collect, extend, filled, reserve};
use crate::{Error, Result, ensure, invalid};

/// A share of the mass too small to matter to the promised accuracy.
const NEGLIGIBLE: f64 = 1e-12;

/// A peak's sharpness is the number of times that it fits in a panel of the search. Above the first
/// figure the search is repeated more closely; above the second a twin could still be missed.
const SHARP: f64 = 12.0;
const TOO_SHARP: f64 = 100.0;

/// The most poles that are found without being named.
const MOST_POLES: usize = 8;

pub fn integrate_density(pdf: Function, domain: (f64, f64), points: &[f64]) -> Result<CdfModel> {
    integrate_noisy_density(pdf, domain, points, 0.0)
}

/// The same for values with a relative error of about `noise`, which no refinement would remove.
pub(super) fn integrate_noisy_density(
    pdf: Function,
    domain: (f64, f64),
    points: &[f64],
    noise: f64,
) -> Result<CdfModel> {
    let mut points = points.to_vec();
    let most_points = points.len() + MOST_POLES;
    let (mut decades, mut fineness) = (NEAREST..FARTHEST, 1);
    loop {
        let anchors = ladder::anchors(domain, &points);
        let mut search = Search::start(pdf, &anchors, decades.clone(), fineness)?;
        search.refine(noise)?;
        if let Some((x, value)) = search.fault() {
            if value.is_infinite() && points.len() < most_points {
                points.push(x);
                continue;
            }
            return Err(fault_error(x, value));
        }
        let (sharpness, peak) = search.sharpest_peak()?;
        let may_look_closer = fineness == 1 && search.evaluations * CLOSER < MOST_EVALUATIONS;
        if may_look_closer && (search.mass == 0.0 || sharpness > SHARP) {
            fineness = CLOSER;
            if search.mass == 0.0 {
                decades = -LIMIT..LIMIT;
            }
            continue;
        }
        search.check_integrable()?;
        let mut model = CdfModel::new(search.probes().map(|probe| probe.panel))?;
        model.narrow_peak = (sharpness > TOO_SHARP).then_some(peak);
        return Ok(model);
    }
}

fn fault_error(x: f64, value: f64) -> Error {
    if value.is_nan() {
        invalid!("pdf is NaN at x = {x:?}; if that is outside its support, pass domain=")
    } else {
        invalid!("pdf is infinite around x = {x:?}: it overflows there, or is not integrable")
    }
}

/// The stretch between two anchors.
struct Segment {
    low: f64,
    high: f64,
    /// The ends of the panels that the search began with.
    first_cuts: Vec<f64>,
    probes: Vec<Probe>,
}

impl Segment {
    /// The distance to the nearer end. A density times this is the mass at that scale.
    fn reach(&self, x: f64) -> f64 {
        (x - self.low).min(self.high - x)
    }

    fn mass_at_scale(&self, probe: &Probe) -> f64 {
        probe.peak() * self.reach(probe.span.low).max(self.reach(probe.span.high))
    }

    /// Whether a value in this panel towers over a neighbour's. However small, it may be the
    /// foot of a peak between the nodes.
    fn hints_at_peak(&self, index: usize) -> bool {
        const TOWERS: f64 = 1e8;
        let closed =
            |index| self.probes.get(index).filter(|p: &&Probe| p.span.open == Open::Neither);
        let Some(probe) = closed(index) else { return false };
        let mut row = [f64::INFINITY; NODES + 2];
        row[0] = closed(index.wrapping_sub(1)).map_or(f64::INFINITY, |p| p.values[NODES - 2]);
        row[1..=NODES].copy_from_slice(&probe.values);
        row[NODES + 1] = closed(index + 1).map_or(f64::INFINITY, |p| p.values[1]);
        row.windows(3).any(|v| v[1] > v[0] && v[1] > v[2] && v[1] > TOWERS * v[0].min(v[2]))
    }

    /// Panels that carry the search further toward an infinite end, while there is mass there.
    fn extension(&self, mass: f64) -> Vec<Span> {
        const DECADES: i32 = 12;
        let (first, last) = (&self.probes[0], &self.probes[self.probes.len() - 1]);
        let (probe, edge, direction) = match (self.low.is_finite(), self.high.is_finite()) {
            (true, true) => return Vec::new(),
            (true, false) => (last, last.span.high, 1.0),
            (false, _) => (first, first.span.low, -1.0),
        };
        let is_last = edge.abs() >= libm::exp10((LIMIT - 1).into());
        if is_last || self.mass_at_scale(probe) <= PANEL_TOLERANCE * mass {
            return Vec::new();
        }
        let further =
            (1..=DECADES).map(|decade| direction * edge.abs() * libm::exp10(decade.into()));
        let mut cuts: Vec<f64> = further.filter(|x| x.abs() <= libm::exp10(LIMIT.into())).collect();
        cuts.push(edge);
        cuts.sort_by(f64::total_cmp);
        spans(&cuts, false, false).collect()
    }
}

struct Search<'a> {
    pdf: Function<'a>,
    segments: Vec<Segment>,
    mass: f64,
    evaluations: usize,
}

impl<'a> Search<'a> {
    fn start(
        pdf: Function<'a>,
        anchors: &[f64],
        decades: Range<i32>,
        fineness: usize,
    ) -> Result<Self> {
        let mut search = Self { pdf, segments: Vec::new(), mass: 0.0, evaluations: 0 };
        let mut pending = Vec::new();
        for pair in anchors.windows(2) {
            let (low, high) = (pair[0], pair[1]);
            let first_cuts = ladder::cuts(low, high, decades.clone(), fineness)?;
            ensure!(
                first_cuts.len() > 2 || (high - low).is_infinite(),
                "the domain from {low:?} to {high:?} holds too few floats; shift it toward 0"
            );
            pending.push(collect(spans(&first_cuts, low.is_finite(), high.is_finite()))?);
            search.segments.push(Segment { low, high, first_cuts, probes: Vec::new() });
        }
        search.evaluate(pending)?;
        Ok(search)
    }

    fn probes(&self) -> impl Iterator<Item = &Probe> {
        self.segments.iter().flat_map(|segment| &segment.probes)
    }

    /// Evaluates each segment's new spans, in order, which replace the panels that they cover.
    fn evaluate(&mut self, pending: Vec<Vec<Span>>) -> Result<()> {
        let nodes = collect(pending.iter().flatten().map(Span::nodes))?;
        let values = self.pdf.at(nodes.as_flattened())?;
        self.evaluations += values.len();
        let mut evaluated = nodes.iter().zip(values.as_chunks::<NODES>().0);
        for (segment, spans) in self.segments.iter_mut().zip(pending) {
            if spans.is_empty() {
                continue;
            }
            let mut old = std::mem::take(&mut segment.probes).into_iter().peekable();
            reserve(&mut segment.probes, old.len() + spans.len())?;
            for (span, (nodes, values)) in spans.into_iter().zip(&mut evaluated) {
                while let Some(probe) = old.next_if(|probe| probe.span.low <= span.low) {
                    if probe.span.low < span.low {
                        segment.probes.push(probe);
                    }
                }
                segment.probes.push(Probe::new(span, nodes, *values)?);
            }
            segment.probes.extend(old);
        }
        self.mass = self.probes().map(|probe| probe.panel.mass).sum();
        ensure!(self.mass.is_finite(), "pdf is not integrable, or its integral overflows");
        Ok(())
    }

    fn refine(&mut self, noise: f64) -> Result<()> {
        /// Enough to climb from the underflowing foot of a peak to its top.
        const CLIMBING_ROUNDS: usize = 4;
        for round in 0.. {
            let mut pending = Vec::new();
            for segment in &self.segments {
                let mut spans = segment.extension(self.mass);
                for (index, probe) in segment.probes.iter().enumerate() {
                    let allowed = (PANEL_TOLERANCE * self.mass).max(4.0 * noise * probe.panel.mass);
                    let is_rough = probe.panel.error > allowed;
                    let may_climb = round < CLIMBING_ROUNDS && probe.panel.mass != 0.0;
                    if is_rough || (may_climb && segment.hints_at_peak(index)) {
                        let parts = probe.span.parts();
                        if parts.len() > 1 {
                            extend(&mut spans, parts)?;
                        }
                    }
                }
                spans.sort_unstable_by(|a, b| a.low.total_cmp(&b.low));
                pending.push(spans);
            }
            let wanted = pending.iter().map(Vec::len).sum::<usize>() * NODES;
            if wanted == 0 || self.evaluations + wanted > MOST_EVALUATIONS {
                break;
            }
            self.evaluate(pending)?;
        }
        Ok(())
    }

    /// A NaN or infinity that matters. Honest formulas overflow far out in a tail, as `∞ × 0` or
    /// `∞ / ∞`; where the density has died away before that, it counts as 0.
    fn fault(&self) -> Option<(f64, f64)> {
        for segment in &self.segments {
            let probes = &segment.probes;
            if probes.iter().all(|probe| probe.fault.is_some()) {
                return probes
                    .iter()
                    .filter_map(|probe| probe.fault)
                    .min_by(|a, b| (a.0.abs() - 1.0).abs().total_cmp(&(b.0.abs() - 1.0).abs()));
            }
            for (index, probe) in probes.iter().enumerate().filter(|(_, p)| p.fault.is_some()) {
                let around = &probes[index.saturating_sub(1)..probes.len().min(index + 2)];
                if around.iter().any(|p| segment.mass_at_scale(p) >= NEGLIGIBLE * self.mass) {
                    return probe.fault;
                }
            }
        }
        None
    }

    /// The sharpness and place of the peak that is narrowest for the search that found it.
    fn sharpest_peak(&self) -> Result<(f64, f64)> {
        /// What lies in one panel of the first search.
        #[derive(Clone, Copy, Default)]
        struct Content {
            mass: f64,
            peak: f64,
            place: f64,
        }
        let mut sharpest = (0.0, 0.0);
        for segment in &self.segments {
            let cuts = &segment.first_cuts;
            let mut found = filled(Content::default(), cuts.len() + 1)?;
            for probe in segment.probes.iter().filter(|probe| probe.panel.mass > 0.0) {
                let Content { mass, peak, place } =
                    &mut found[cuts.partition_point(|&c| c <= probe.span.low)];
                *mass += probe.panel.mass;
                if probe.peak() > *peak {
                    (*peak, *place) = (probe.peak(), probe.span.low);
                }
            }
            // The panels at an anchor are left out: nothing can hide from the ladder there.
            for index in 2..cuts.len() - 1 {
                let [before, Content { mass, peak, place }, after] =
                    [-1, 0, 1].map(|i| found[index.wrapping_add_signed(i)]);
                let mass = before.mass + mass + after.mass;
                let width = cuts[index] - cuts[index - 1];
                let is_maximum = peak >= before.peak.max(after.peak);
                if is_maximum && mass > NEGLIGIBLE * self.mass && peak * width / mass > sharpest.0 {
                    sharpest = (peak * width / mass, place);
                }
            }
        }
        Ok(sharpest)
    }

    fn check_integrable(&self) -> Result<()> {
        ensure!(
            self.mass > 0.0,
            "pdf is 0 at all {} points tried; pass domain= or points= to say where its mass is",
            self.evaluations
        );
        ensure!(
            self.mass > 1e-290,
            "pdf integrates to {:?}, too near underflow; rescale it",
            self.mass
        );
        if let Some(pole) = self.probes().find(|probe| probe.panel.error.is_infinite()) {
            let (x, value) = (pole.span.nodes()[NODES - 1], pole.values[NODES - 1]);
            return Err(invalid!("pdf is not integrable: it is {value:?} at x = {x:?}"));
        }
        // A tail that ends abruptly this far out has been cut by overflow, or by our own limit.
        for segment in self.segments.iter().filter(|s| (s.high - s.low).is_infinite()) {
            let positive = segment.probes.iter().filter(|probe| probe.peak() > 0.0);
            let points =
                positive.flat_map(|probe| probe.span.nodes().into_iter().zip(probe.values));
            let farthest = points
                .filter(|&(_, value)| value > 0.0)
                .max_by(|a, b| segment.reach(a.0).total_cmp(&segment.reach(b.0)));
            if let Some((x, value)) = farthest {
                let reach = segment.reach(x);
                ensure!(
                    reach < libm::exp10(FARTHEST.into()) || value * reach < NEGLIGIBLE * self.mass,
                    "pdf is not integrable, or its tail is too heavy: it is still {value:?} at \
                     x = {x:?}; if it is meant for an interval, pass domain="
                );
            }
        }
        Ok(())
    }
}
