//! Looking for mass beyond a region, along rays.
//!
//! A ray doubles its length until the density is too low for even a very wide plateau to matter. So
//! it costs a light tail a few calls, none of them absurdly far out, and it crosses a plateau of any
//! width in a few dozen.

use super::region::Region;
use crate::Result;
use crate::mcmc::chain::{Site, add_scaled};
use crate::mcmc::driver::Driver;
use crate::mcmc::space::Space;
use crate::memory::{filled, reserve};
use crate::random::Generator;

const MOST_DOUBLINGS: usize = 40;

/// A ray ends this far below the region's mode: a fixed depth, and for each parameter that of a
/// plateau a million times as wide.
const DEPTH: f64 = 50.0;
const DEPTH_PER_PARAMETER: f64 = 14.0;

pub struct Rays<'a> {
    pub driver: &'a Driver<'a>,
    pub space: &'a Space,
    pub region: &'a Region,
    pub generator: &'a mut Generator,
}

struct Ray {
    origin: Vec<f64>,
    step: Vec<f64>,
}

impl Rays<'_> {
    /// The sites on rays from inside the region. Half start nearer to its mode than draws do, since
    /// a thin ridge that crosses the region passes through there.
    pub fn outwards(&mut self, count: usize) -> Result<Vec<Site>> {
        let mut rays = Vec::new();
        for _ in 0..count {
            let (mut origin, mode) = (self.draw()?, &self.region.mode.free);
            let share = 1e4f64.powf(2.0 * self.generator.uniform() - 1.0).min(1.0);
            origin.iter_mut().zip(mode).for_each(|(x, mode)| *x = mode + share * (*x - mode));
            rays.push(self.ray(origin, 3.0)?);
        }
        self.follow(rays)
    }

    /// The sites on rays from a point outside it.
    pub fn around(&mut self, origin: &[f64], count: usize) -> Result<Vec<Site>> {
        let rays = (0..count).map(|_| self.ray(origin.to_vec(), 1.0)).collect::<Result<_>>()?;
        self.follow(rays)
    }

    fn draw(&mut self) -> Result<Vec<f64>> {
        let d = self.space.dimension();
        let (mut latent, mut free) = (filled(0.0, d)?, filled(0.0, d)?);
        latent.fill_with(|| self.generator.normal());
        self.region.flow.generate(&latent, &mut free);
        Ok(free)
    }

    /// A ray along the difference of two draws, in one parameter, some or all. Its first step is one
    /// to two times `length` standard deviations.
    fn ray(&mut self, origin: Vec<f64>, length: f64) -> Result<Ray> {
        let (d, from, mut to) = (origin.len(), self.draw()?, self.draw()?);
        let (flow, generator) = (&self.region.flow, &mut *self.generator);
        let chosen = generator.below(d as u64) as usize;
        let share_of_others = [0.0, generator.uniform(), 1.0][generator.below(3) as usize];
        for i in (0..d).filter(|&i| i != chosen && generator.uniform() > share_of_others) {
            to[i] = from[i];
        }
        let mut latents = [filled(0.0, d)?, filled(0.0, d)?];
        flow.invert(&from, &mut latents[0]);
        flow.invert(&to, &mut latents[1]);
        let squares: f64 = (0..d).map(|i| (latents[1][i] - latents[0][i]).powi(2)).sum();
        let multiple = length * generator.uniform().exp2() / squares.sqrt();
        to.iter_mut().zip(from).for_each(|(to, from)| *to = multiple * (*to - from));
        Ok(Ray { origin, step: to })
    }

    fn follow(&self, mut rays: Vec<Ray>) -> Result<Vec<Site>> {
        let d = self.space.dimension();
        let floor = self.region.mode.log_target - DEPTH - DEPTH_PER_PARAMETER * d as f64;
        let mut sites = Vec::new();
        for doublings in 0..MOST_DOUBLINGS {
            let mut ends = filled(0.0, rays.len() * d)?;
            for (end, ray) in ends.chunks_mut(d).zip(&rays) {
                end.copy_from_slice(&ray.origin);
                add_scaled(end, (1u64 << doublings) as f64, &ray.step);
            }
            let mut ends = ends.chunks(d).zip(self.driver.log_targets(self.space, &ends)?);
            reserve(&mut sites, rays.len())?;
            rays.retain(|_| {
                let alive = ends.next().filter(|(_, log)| (floor..f64::INFINITY).contains(log));
                sites
                    .extend(alive.map(|(end, log_target)| Site { free: end.to_vec(), log_target }));
                alive.is_some()
            });
        }
        Ok(sites)
    }
}
