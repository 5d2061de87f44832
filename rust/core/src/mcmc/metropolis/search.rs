//! Finding all the regions of the target's mass that are within reach, one at a time, as
//! incremental mixture importance sampling does (Raftery and Bao, 2010).
//!
//! A *lead* is a site above the envelope of the regions so far. Leads come from the starts, the
//! climbs from those, the chains' draws, pattern searches and rays. The one that promises most mass
//! starts a fit to the residual, which gives the next region and explains its leads away.

use super::adaptation::{Adaptation, Fit, Length};
use super::pattern_search::PatternSearch;
use super::rays::Rays;
use super::region::{Region, Residual, TAIL_EXCESS, log_envelope};
use crate::Result;
use crate::linalg::vector::dot;
use crate::mcmc::chain::{Site, Walker};
use crate::mcmc::driver::Driver;
use crate::mcmc::laplace::{Laplace, Stage, approximate};
use crate::mcmc::space::Space;
use crate::memory::{collect, extend, filled, push, try_collect};
use crate::random::{Generator, Seed};

/// A region with less than this share of the largest one's mass is left out of the proposal.
const LEAST_SHARE: f64 = 1e-3;

/// One with less than this share gets a rough fit, and may be taken for a tail.
const MINOR_SHARE: f64 = 0.05;

/// A lead is followed if it promises this share. A guess from one site can be far too low.
const LEAST_GUESSED_SHARE: f64 = 1e-4;

/// After this many guesses in a row have led to no new region, the rest are given up.
const MOST_MISSES: usize = 2;

const MOST_REGIONS: usize = 32;

/// The starts from which to climb.
const MOST_CLIMBS: usize = 64;

#[derive(Clone)]
struct Lead {
    site: Site,
    /// By Laplace's approximation, on a climb; otherwise guessed from the site's distance.
    log_mass: f64,
    is_guess: bool,
    /// How far it is above the envelope, in log-density.
    excess: f64,
}

pub struct Search<'a> {
    driver: &'a Driver<'a>,
    space: &'a Space,
    seed: Seed,
    generator: Generator,
    regions: Vec<Region>,
    leads: Vec<Lead>,
}

/// What a search found.
pub struct Regions {
    /// Those with real mass, the heaviest first.
    pub regions: Vec<Region>,
    /// Whether that is just the one that it began with.
    pub is_only_first: bool,
    /// False if leads were left when the search had to stop.
    pub is_complete: bool,
}

impl<'a> Search<'a> {
    pub fn new(driver: &'a Driver<'a>, space: &'a Space, seed: Seed) -> Self {
        let generator = Generator::new(seed.child(0), 0);
        Self { driver, space, seed, generator, regions: Vec::new(), leads: Vec::new() }
    }

    /// Fits the region above the highest of the `walkers` and `others`, and climbs from the rest.
    /// Returns the walkers as they stand in that region.
    pub fn begin(
        &mut self,
        walkers: Vec<Walker>,
        others: &[Walker],
        length: Length,
    ) -> Result<Adaptation<'a>> {
        let starts = walkers.iter().chain(others).map(|walker| walker.position.site());
        let mut starts = try_collect(starts)?;
        starts.sort_unstable_by(|a, b| b.log_target.total_cmp(&a.log_target));
        starts.dedup_by(|a, b| a.free == b.free);
        let laplace = self.climb(self.driver, &starts[0])?;
        let mut adaptation = Adaptation::at_mode(self.driver, self.space, walkers, &laplace)?;
        let Fit { region, visited, .. } = adaptation.fit(length, f64::NEG_INFINITY)?;

        let mut latent = filled(0.0, self.space.dimension())?;
        let reach = (latent.len() as f64).sqrt() + 1.0;
        let is_outside = |start: &&Site| {
            region.flow.invert(&start.free, &mut latent);
            dot(&latent, &latent) > reach * reach
        };
        for start in starts[1..].iter().filter(is_outside).take(MOST_CLIMBS) {
            self.climb(self.driver, start)?;
        }
        self.note(starts)?;
        self.add(region, visited)?;
        Ok(adaptation)
    }

    /// Follows the leads. A region gets at most `most_steps` transitions of each chain, and all
    /// together at most `budget`.
    pub fn finish(mut self, most_steps: usize, budget: usize) -> Result<Regions> {
        let (mut steps, mut misses) = (0, 0);
        let is_complete = loop {
            let Some(lead) = self.take_best_lead(misses < MOST_MISSES) else { break true };
            if steps >= budget || self.regions.len() == MOST_REGIONS {
                break false;
            }
            let Fit { region, visited, steps: spent } = self.fit_residual(&lead, most_steps)?;
            steps += spent;
            misses = if region.matters(self.largest_log_mass()) { 0 } else { misses + 1 };
            self.add(region, visited)?;
        };
        let largest = self.largest_log_mass();
        let is_only_first = !self.regions[1..].iter().any(|region| region.matters(largest));
        self.regions.retain(|region| region.matters(largest));
        self.regions.sort_by(|a, b| b.log_mass.total_cmp(&a.log_mass));
        Ok(Regions { regions: self.regions, is_only_first, is_complete })
    }

    /// Climbs the `driver`'s density, and takes each point on the way as a lead.
    fn climb(&mut self, driver: &Driver, start: &Site) -> Result<Laplace> {
        let probe = |frees: &[f64]| driver.log_targets(self.space, frees);
        let laplace = approximate(&probe, start)?;
        for Stage { site, log_mass } in &laplace.path {
            push(
                &mut self.leads,
                Lead {
                    site: site.clone(),
                    log_mass: *log_mass,
                    is_guess: false,
                    excess: f64::INFINITY,
                },
            )?;
        }
        Ok(laplace)
    }

    /// Fits the residual's region at `lead`.
    fn fit_residual(&mut self, lead: &Site, most_steps: usize) -> Result<Fit> {
        let minor = self.largest_log_mass() + MINOR_SHARE.ln();
        let (space, regions) = (self.space, std::mem::take(&mut self.regions));
        let residual = Residual { density: self.driver.density, space, regions: &regions };
        let driver = self.driver.with_density(&residual);
        let seed = self.seed.child(regions.len() as u64);
        let walkers = driver.start_at_each(space, [&lead.free[..]].into_iter(), seed)?;
        let laplace = self.climb(&driver, lead)?;
        let mut adaptation = Adaptation::at_mode(&driver, space, walkers, &laplace)?;
        let mut fit = adaptation.fit(Length::AtMost(most_steps), minor)?;
        let region = &mut fit.region;
        let mut latent = filled(0.0, space.dimension())?;
        let is_in_tail = |site: &&Site| {
            site.log_target < log_envelope(&regions, &site.free, &mut latent) + TAIL_EXCESS
        };
        let in_tail = region.draws.iter().filter(is_in_tail).count();
        region.is_tail = region.log_mass < minor && 2 * in_tail > region.draws.len();
        self.regions = regions;
        Ok(fit)
    }

    /// Adds a region, and if it matters looks beyond it.
    fn add(&mut self, region: Region, visited: Vec<Site>) -> Result<()> {
        let mut latent = filled(0.0, self.space.dimension())?;
        self.leads.retain_mut(|lead| lead.survives(&region, &mut latent));
        let matters = region.matters(self.largest_log_mass());
        self.regions.push(region);
        if matters {
            let Self { driver, space, regions, generator, .. } = self;
            let found = PatternSearch { driver, space, regions, generator }.climb_from(&visited)?;
            self.note(found)?;
            self.cast_rays()?;
        }
        self.note(visited)
    }

    /// Casts rays from the latest region. A ray may only graze the mass that it meets, so more are
    /// cast from the best lead for as long as they find a better one.
    fn cast_rays(&mut self) -> Result<()> {
        let (driver, space, d) = (self.driver, self.space, self.space.dimension());
        let (mut best, first): (Option<Lead>, _) = (None, self.leads.len());
        loop {
            let region = self.regions.last().expect("a region was added");
            let mut rays = Rays { driver, space, region, generator: &mut self.generator };
            let sites = match &best {
                None => rays.outwards(48 + 3 * d)?,
                Some(lead) => rays.around(&lead.site.free, 10 + 2 * d)?,
            };
            self.note(sites)?;
            let to_beat = best.map_or(f64::NEG_INFINITY, |lead| lead.log_mass + 1.0);
            let found = self.leads[first..].iter().max_by(|a, b| a.log_mass.total_cmp(&b.log_mass));
            match found.filter(|lead| (to_beat..self.largest_log_mass()).contains(&lead.log_mass)) {
                Some(lead) => best = Some(lead.clone()),
                None => return Ok(()),
            }
        }
    }

    /// Keeps those `sites` that are above the envelope.
    fn note(&mut self, sites: Vec<Site>) -> Result<()> {
        let guess =
            |site| Lead { site, log_mass: f64::INFINITY, is_guess: true, excess: f64::INFINITY };
        let (mut leads, d, regions) =
            (collect(sites.into_iter().map(guess))?, self.space.dimension(), &self.regions);
        let nanos = leads.len() * (40 + 10 * d);
        self.driver.context.for_each(leads.chunks_mut(64), nanos, |leads| {
            let mut latent = filled(0.0, d)?;
            for lead in leads {
                for region in regions {
                    if !lead.survives(region, &mut latent) {
                        break;
                    }
                }
            }
            Ok(())
        })?;
        extend(&mut self.leads, leads.into_iter().filter(|lead| lead.excess > 0.0))
    }

    fn take_best_lead(&mut self, with_guesses: bool) -> Option<Site> {
        let largest = self.largest_log_mass();
        let is_promising = |lead: &Lead| match lead.is_guess {
            true => {
                with_guesses
                    && lead.excess > TAIL_EXCESS
                    && lead.log_mass > largest + LEAST_GUESSED_SHARE.ln()
            }
            false => lead.log_mass > largest + LEAST_SHARE.ln(),
        };
        let promising = self.leads.iter().enumerate().filter(|(_, lead)| is_promising(lead));
        let (index, _) = promising.max_by(|(_, a), (_, b)| a.log_mass.total_cmp(&b.log_mass))?;
        Some(self.leads.swap_remove(index).site)
    }

    fn largest_log_mass(&self) -> f64 {
        self.regions.iter().map(|region| region.log_mass).fold(f64::NEG_INFINITY, f64::max)
    }
}

impl Region {
    /// Whether it belongs in the proposal, beside a region of this log-mass.
    fn matters(&self, largest: f64) -> bool {
        !self.is_tail && self.log_mass >= largest + LEAST_SHARE.ln()
    }
}

impl Lead {
    /// Whether it is above a region's envelope. If so, a guess is lowered to what that region says.
    fn survives(&mut self, region: &Region, latent: &mut [f64]) -> bool {
        let excess = self.site.log_target - region.log_envelope(&self.site.free, latent);
        let is_above = excess > 0.0;
        self.excess = self.excess.min(excess);
        if is_above && self.is_guess {
            self.log_mass = self.log_mass.min(region.log_mass_around(&self.site, latent));
        }
        is_above
    }
}
