//! Looking for mass beyond a region, along rays.
//!
//! A ray doubles its length until it is past any plateau that could matter, and then goes on only
//! while the density stays level. So it crosses a plateau of any width in a few dozen calls, and does
//! not follow an ordinary tail to where the user's formula would overflow.

use super::region::Region;
use crate::Result;
use crate::linalg::vector::add_scaled;
use crate::mcmc::chain::Site;
use crate::mcmc::driver::Driver;
use crate::mcmc::space::Space;
use crate::memory::{filled, push, try_collect};
use crate::random::Generator;

const MOST_STEPS: usize = 40;

/// A plateau may lie this far below the region's mode: a fixed depth, and for each parameter that of
/// a million times the width.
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
    /// One standard deviation long.
    direction: Vec<f64>,
    length: f64,
    /// The length before this one, and the log-density there.
    previous: Option<(f64, f64)>,
}

impl Ray {
    /// Goes on from the log-density at its end. False if it stops there. A normal has fallen to the
    /// deepest plateau at the length `reach`, and one short step more shows whether there is one.
    fn lengthen(&mut self, log_target: f64, reach: f64) -> bool {
        let power = (self.origin.len() + 1) as f64;
        // Level means that the density falls little faster than the volume grows.
        let is_level = self
            .previous
            .is_some_and(|(length, log)| log - log_target < power * (self.length / length).ln());
        self.previous = Some((self.length, log_target));
        self.length = match self.length {
            length if length < reach => reach.min(2.0 * length),
            length if is_level => 2.0 * length,
            length if length == reach => 1.2 * length,
            _ => return false,
        };
        true
    }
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
            push(&mut rays, self.ray(origin, 3.0)?)?;
        }
        self.follow(rays)
    }

    /// The sites on rays from a point outside it.
    pub fn around(&mut self, origin: &[f64], count: usize) -> Result<Vec<Site>> {
        let rays = try_collect((0..count).map(|_| self.ray(origin.to_vec(), 1.0)))?;
        self.follow(rays)
    }

    fn draw(&mut self) -> Result<Vec<f64>> {
        let d = self.space.dimension();
        let (mut latent, mut free) = (filled(0.0, d)?, filled(0.0, d)?);
        latent.fill_with(|| self.generator.normal());
        self.region.flow.generate(&latent, &mut free);
        Ok(free)
    }

    /// A ray along the difference of two draws: in one parameter, in several with random factors that
    /// undo their correlation, or as it is. It starts at one to two times `length` standard deviations.
    fn ray(&mut self, origin: Vec<f64>, length: f64) -> Result<Ray> {
        let (d, from, mut to) = (origin.len(), self.draw()?, self.draw()?);
        let (flow, generator) = (&self.region.flow, &mut *self.generator);
        let chosen = generator.below(d as u64) as usize;
        if let Some(share) =
            [Some(0.0), Some(generator.uniform().sqrt()), None][generator.below(3) as usize]
        {
            for i in (0..d).filter(|&i| i != chosen) {
                let factor = if generator.uniform() < share { generator.normal() } else { 0.0 };
                to[i] = from[i] + factor * (to[i] - from[i]);
            }
        }
        let mut latents = [filled(0.0, d)?, filled(0.0, d)?];
        flow.invert(&from, &mut latents[0]);
        flow.invert(&to, &mut latents[1]);
        let squares: f64 = (0..d).map(|i| (latents[1][i] - latents[0][i]).powi(2)).sum();
        to.iter_mut().zip(from).for_each(|(to, from)| *to = (*to - from) / squares.sqrt());
        Ok(Ray {
            origin,
            direction: to,
            length: length * generator.uniform().exp2(),
            previous: None,
        })
    }

    fn follow(&self, mut rays: Vec<Ray>) -> Result<Vec<Site>> {
        let d = self.space.dimension();
        let depth = DEPTH + DEPTH_PER_PARAMETER * d as f64;
        let (floor, reach) = (self.region.mode.log_target - depth, (2.0 * depth).sqrt());
        let mut sites = Vec::new();
        for _ in 0..MOST_STEPS {
            let mut ends = filled(0.0, rays.len() * d)?;
            for (end, ray) in ends.chunks_mut(d).zip(&rays) {
                end.copy_from_slice(&ray.origin);
                add_scaled(end, ray.length, &ray.direction);
            }
            let logs = self.driver.log_targets(self.space, &ends)?;
            let is_alive = |log: &f64| (floor..f64::INFINITY).contains(log);
            for (end, &log_target) in ends.chunks(d).zip(&logs).filter(|(_, log)| is_alive(log)) {
                push(&mut sites, Site { free: end.to_vec(), log_target })?;
            }
            let mut logs = logs.into_iter();
            rays.retain_mut(|ray| {
                logs.next().filter(is_alive).is_some_and(|log| ray.lengthen(log, reach))
            });
        }
        Ok(sites)
    }
}
