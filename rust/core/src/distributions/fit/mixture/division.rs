//! Starts for a mixture, from divisions of the points among its components.

use super::em::weighted;
use super::likelihood::{Components, normalise};
use crate::Result;
use crate::distributions::fit::likelihood::Likelihood;
use crate::distributions::fit::points::Sketch;
use crate::distributions::fit::sample::Sample;
use crate::random::{Generator, Seed};

/// Which points each component starts from.
enum Division {
    /// Equal parts by value, or by distance from the median.
    Equal { by_distance: bool, is_reversed: bool },
    /// Each point goes to the nearest of these centres.
    Nearest(Vec<f64>),
    /// Each component has a range of quantiles. They overlap, so one may lie within another.
    Ranges(Vec<[f64; 2]>),
}

impl Division {
    /// The first four are equal, and the rest are of the two random kinds in turn.
    fn numbered(number: usize, count: usize, sketch: &Sketch) -> Self {
        let mut generator = Generator::new(Seed([1, 2, 3, 4]), number as u64);
        if number < 4 {
            return Self::Equal { by_distance: number >= 2, is_reversed: number % 2 == 1 };
        }
        if number % 2 == 1 {
            let range = |k: usize| {
                let (middle, reach) = (generator.uniform(), 0.05 + 0.3 * generator.uniform());
                // One component has all the points.
                if k == number / 2 % count { [0.0, 1.0] } else { [middle - reach, middle + reach] }
            };
            return Self::Ranges((0..count).map(range).collect());
        }
        // As k-means++ draws them: in proportion to a power of the distance from the earlier ones.
        let (mut centres, power) = (Vec::<f64>::new(), (number % 3) as f64);
        for _ in 0..count {
            let keyed = sketch.0.iter().filter_map(|&x| {
                let gap = centres.iter().fold(f64::MAX, |gap, centre| gap.min((x - centre).abs()));
                (gap > 0.0)
                    .then(|| (power * libm::log(gap) - libm::log(generator.exponential()), x))
            });
            let centre = keyed.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(sketch.0[0], |own| own.1);
            centres.push(centre);
        }
        Self::Nearest(centres)
    }

    /// Whether component `k` of `count` has the point `x`, which has that share of the points below it.
    fn gives(&self, k: usize, count: usize, x: f64, rank: f64) -> bool {
        match self {
            &Self::Equal { by_distance, is_reversed } => {
                let level = if by_distance { (2.0 * rank - 1.0).abs() } else { rank };
                let part = ((level * count as f64) as usize).min(count - 1);
                k == if is_reversed { count - 1 - part } else { part }
            }
            Self::Nearest(centres) => {
                centres.iter().all(|own| (x - centres[k]).abs() <= (x - own).abs())
            }
            Self::Ranges(ranges) => (ranges[k][0]..=ranges[k][1]).contains(&rank),
        }
    }
}

/// The state in which each component starts from its own part of the points, if all can.
pub fn divide(
    components: Components,
    sample: &Sample,
    sketch: &Sketch,
    number: usize,
) -> Result<Option<Vec<f64>>> {
    let (Components { context, models }, count) = (components, components.models.len());
    let division = Division::numbered(number, count, sketch);
    let rank = |x: f64| sketch.0.partition_point(|&own| own < x) as f64 / sketch.0.len() as f64;
    let mut state = Vec::new();
    for (k, model) in models.iter().enumerate() {
        let mut found = None;
        // A part without spread is widened by a little weight on all the points.
        for rest in [0.0, 0.01] {
            let chance = |is_censored: bool, index: usize| {
                let x = sample.parts()[usize::from(is_censored)].0.values[index];
                if division.gives(k, count, x, rank(x)) { 1.0 } else { rest }
            };
            let own = weighted(context, model, sample, &chance)?;
            if !own.exact.is_empty() {
                let likelihood = Likelihood::new(context, model, &own)?;
                let start = likelihood.starts()?[0];
                if likelihood.chart.is_inside(start) {
                    found = Some((start, own.total()));
                    break;
                }
            }
        }
        let Some((start, weight)) = found else { return Ok(None) };
        state.extend(start.into_iter().chain([weight]));
    }
    normalise(&mut state);
    Ok(Some(state))
}
