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
use crate::memory::{collect, copied, filled, push, with_capacity};
use crate::random::Generator;

const MOST_STEPS: usize = 40;

/// A plateau may lie this far below the region's mode: a fixed depth, and for each parameter that of
/// a million times the width.
const DEPTH: f64 = 50.0;
const DEPTH_PER_PARAMETER: f64 = 14.0;

/// Above this depth any ground counts as level, since a rugged one hides further peaks.
const SHALLOW: f64 = 20.0;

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
    /// Its factor at each step on level ground. It varies, so that rays end at different distances.
    growth: f64,
    previous: Option<End>,
}

/// Where a ray has ended.
#[derive(Clone, Copy)]
struct End {
    length: f64,
    /// How far the log-density there is below the region's mode.
    depth: f64,
}

impl Ray {
    /// Goes on from the depth at its end. False if it stops there. A normal has fallen to the
    /// deepest plateau at the length `reach`, and one short step more shows whether there is one.
    fn lengthen(&mut self, depth: f64, reach: f64) -> bool {
        let power = (self.origin.len() + 1) as f64;
        // Level means that the density falls little faster than the volume grows.
        let is_gentle = |end: End| depth - end.depth < power * (self.length / end.length).ln();
        let is_level = depth < SHALLOW || self.previous.is_some_and(is_gentle);
        self.previous = Some(End { length: self.length, depth });
        self.length = match self.length {
            length if length < reach => reach.min(2.0 * length),
            length if is_level => self.growth * length,
            length if length == reach => 1.2 * length,
            _ => return false,
        };
        true
    }
}

impl Rays<'_> {
    /// The sites on rays from the region's draws. Half start nearer to its mode, since a thin ridge
    /// that crosses the region often passes through there.
    pub fn outwards(&mut self, pairs: usize) -> Result<Vec<Site>> {
        let (mut rays, Region { mode, draws, .. }) =
            (self.rays(&self.region.mode.free, pairs, 3.0)?, self.region);
        for (ray, draw) in rays.iter_mut().zip(draws.iter().cycle()) {
            let share = 1e4f64.powf(2.0 * self.generator.uniform() - 1.0).min(1.0);
            add_scaled(&mut ray.origin, -share, &mode.free);
            add_scaled(&mut ray.origin, share, &draw.free);
        }
        self.follow(rays)
    }

    /// The sites on rays from a point outside it.
    pub fn around(&mut self, origin: &[f64], pairs: usize) -> Result<Vec<Site>> {
        let rays = self.rays(origin, pairs, 1.0)?;
        self.follow(rays)
    }

    /// Pairs of opposite rays, each at first one to two times `length` standard deviations long.
    fn rays(&mut self, origin: &[f64], pairs: usize, length: f64) -> Result<Vec<Ray>> {
        let mut rays = with_capacity(2 * pairs)?;
        for direction in self.region.directions(pairs, self.generator)?.outer_iter() {
            for sign in [1.0, -1.0] {
                let direction = collect(direction.iter().map(|step| sign * step))?;
                let length = length * self.generator.uniform().exp2();
                let (origin, growth) = (copied(origin)?, 1.5 + self.generator.uniform());
                rays.push(Ray { origin, direction, length, growth, previous: None });
            }
        }
        Ok(rays)
    }

    fn follow(&self, mut rays: Vec<Ray>) -> Result<Vec<Site>> {
        let d = self.space.dimension();
        let depth = DEPTH + DEPTH_PER_PARAMETER * d as f64;
        let top = self.region.mode.log_target;
        let (floor, reach) = (top - depth, (2.0 * depth).sqrt());
        let mut sites = Vec::new();
        for _ in 0..MOST_STEPS {
            if rays.is_empty() {
                break;
            }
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
                logs.next().filter(is_alive).is_some_and(|log| ray.lengthen(top - log, reach))
            });
        }
        Ok(sites)
    }
}
