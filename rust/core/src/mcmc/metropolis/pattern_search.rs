//! Looking for mass that joins a region, by a pattern search (Hooke and Jeeves, 1961) for large
//! importance weights.
//!
//! Where a thin ridge crosses a region, rays all but never run along it. But the few draws in the
//! crossing weigh more than the rest, and from there the weight rises all the way out along the ridge.
//! Where a flow fits, the weights are nearly level, and the search soon ends.

use ndarray::ArrayView2;

use super::region::{Region, TAIL_EXCESS, log_envelope};
use crate::Result;
use crate::mcmc::chain::Site;
use crate::mcmc::driver::Driver;
use crate::mcmc::space::Space;
use crate::memory::{collect, copied, extend, filled};
use crate::random::Generator;

/// A climber sets out from a draw whose log-weight is this much above the usual one.
const LEAST_SURPLUS: f64 = 0.15;

/// After each stage of a few steps, the best third go on. After two, they must also have gained this.
const LEAST_GAIN: f64 = 0.2;

const MOST_CLIMBERS: usize = 24;
const MOST_STAGES: usize = 12;

pub struct PatternSearch<'a> {
    pub driver: &'a Driver<'a>,
    pub space: &'a Space,
    /// The search is around the last of them.
    pub regions: &'a [Region],
    pub generator: &'a mut Generator,
}

struct Climber<'a> {
    start: &'a Site,
    site: Site,
    /// How far the site is above the envelope, in log-density, and how far it was a stage ago.
    excess: f64,
    earlier_excess: f64,
}

impl PatternSearch<'_> {
    /// The sites above the envelope that the heaviest of the `visited` ones lead to.
    pub fn climb_from(&mut self, visited: &[Site]) -> Result<Vec<Site>> {
        let (d, region) = (self.space.dimension(), self.regions.last().expect("there is a region"));
        let mut latent = filled(0.0, d)?;
        let mut climbers = collect(visited.iter().map(|start| {
            let excess = start.log_target - log_envelope(self.regions, &start.free, &mut latent);
            Climber { start, site: start.clone(), excess, earlier_excess: excess }
        }))?;
        let least = region.usual_excess() + LEAST_SURPLUS;
        climbers.retain(|climber| climber.excess > least);
        let directions = region.directions(12 + 3 * d, self.generator)?;
        // Weights may also rise along a tail, where there is no mass.
        let floor =
            region.draws.iter().map(|site| site.log_target).fold(f64::INFINITY, f64::min) - 2.0;
        let (mut found, mut most) = (Vec::new(), MOST_CLIMBERS);
        for stage in 0..MOST_STAGES {
            climbers.sort_unstable_by(|a, b| b.excess.total_cmp(&a.excess));
            climbers.dedup_by(|a, b| a.site.free == b.site.free);
            let has_arrived = |climber: &mut Climber| climber.excess > TAIL_EXCESS + 1.0;
            extend(&mut found, climbers.extract_if(.., has_arrived).map(|climber| climber.site))?;
            climbers.retain(|c| stage < 2 || c.excess > c.earlier_excess + LEAST_GAIN);
            climbers.truncate(most);
            if climbers.is_empty() {
                break;
            }
            climbers.iter_mut().for_each(|climber| climber.earlier_excess = climber.excess);
            for _ in 0..8 + d / 4 {
                self.step(&mut climbers, directions.view(), floor)?;
            }
            most = (most / 3).max(4);
        }
        Ok(found)
    }

    /// Each climber tries a step both ways along one of the `directions`, and going on as it has come.
    fn step(
        &mut self,
        climbers: &mut [Climber],
        directions: ArrayView2<f64>,
        floor: f64,
    ) -> Result<()> {
        let d = self.space.dimension();
        let (mut trials, mut latent) = (filled(0.0, climbers.len() * 3 * d)?, filled(0.0, d)?);
        for (climber, trials) in climbers.iter().zip(trials.chunks_mut(3 * d)) {
            let direction =
                directions.row(self.generator.below(directions.nrows() as u64) as usize);
            let length = 1.1 * (0.5 + self.generator.uniform());
            for (i, x) in climber.site.free.iter().enumerate() {
                trials[i] = x + length * direction[i];
                trials[d + i] = x - length * direction[i];
                trials[2 * d + i] = x + length * (x - climber.start.free[i]);
            }
        }
        let logs = self.driver.log_targets(self.space, &trials)?;
        for (index, (free, log_target)) in trials.chunks(d).zip(logs).enumerate() {
            if (floor..f64::INFINITY).contains(&log_target) {
                let excess = log_target - log_envelope(self.regions, free, &mut latent);
                let climber = &mut climbers[index / 3];
                if excess > climber.excess {
                    (climber.site, climber.excess) =
                        (Site { free: copied(free)?, log_target }, excess);
                }
            }
        }
        Ok(())
    }
}
