//! Spreading the chains over all the mass that a search can find.
//!
//! A trajectory seldom leaves its region, so chains that all began in one would agree and be wrong.
//! Once they stand far apart, either they mix or R-hat shows that they do not.

use ndarray::ArrayView1;

use crate::Result;
use crate::density::Density;
use crate::mcmc::chain::{Site, Walker};
use crate::mcmc::driver::Driver;
use crate::mcmc::metropolis::{Mixture, Survey, survey};
use crate::mcmc::space::Space;
use crate::memory::{filled, push};
use crate::random::Seed;

/// With more parameters, the search would cost more than the sampling.
pub const MOST_SEARCHED_DIMENSIONS: usize = 20;

/// More chains than this share their places.
const MOST_PLACES: usize = 64;

/// Places far apart, at which to put the chains.
pub struct Dispersal {
    places: Vec<Site>,
    pub has_several_regions: bool,
}

impl Dispersal {
    /// Chooses among where `walkers` are and the draws of the Metropolis sampler's search. Each next
    /// place is the furthest from those before it, in log-density and in the parameters divided by
    /// their `scales`.
    ///
    /// Also returns the mixture to jump by, unless the search had to stop: jumps among only some of
    /// the regions would make the chains agree, and so hide the rest from R-hat.
    pub fn new(
        driver: &Driver,
        space: &Space,
        initial: &[f64],
        walkers: &[Walker],
        scales: ArrayView1<f64>,
        seed: Seed,
    ) -> Result<(Self, Option<Mixture>)> {
        let values = Values(driver.density);
        let Survey { mixture, draws: mut sites, is_complete } =
            survey(&driver.with_density(&values), space, initial, walkers, seed)?;
        let has_several_regions = mixture.flows().len() > 1;
        for walker in walkers {
            push(&mut sites, walker.position.site()?)?;
        }
        let squared_distance = |a: &Site, b: &Site| {
            let apart = (0..scales.len()).map(|i| ((a.free[i] - b.free[i]) / scales[i]).powi(2));
            apart.sum::<f64>() + (a.log_target - b.log_target).powi(2)
        };
        let (mut places, mut gaps) = (Vec::new(), filled(f64::INFINITY, sites.len())?);
        while places.len() < walkers.len().min(MOST_PLACES) {
            let furthest = gaps.iter().zip(&sites).max_by(|a, b| a.0.total_cmp(b.0));
            let (_, place) = furthest.expect("there is a walker");
            for (gap, site) in gaps.iter_mut().zip(&sites) {
                *gap = gap.min(squared_distance(site, place));
            }
            places.push(place.clone());
        }
        Ok((Self { places, has_several_regions }, is_complete.then_some(mixture)))
    }

    pub fn walkers(&self, driver: &Driver, space: &Space, seed: Seed) -> Result<Vec<Walker>> {
        driver.start_at_each(space, self.places.iter().map(|place| &place.free[..]), seed)
    }
}

/// A density without its gradient.
struct Values<'a>(&'a dyn Density);

impl Density for Values<'_> {
    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    fn is_parallel(&self) -> bool {
        self.0.is_parallel()
    }

    fn is_batched(&self) -> bool {
        self.0.is_batched()
    }

    fn evaluate(&self, points: &[f64], values: &mut [f64], _: &mut [f64]) -> Result<()> {
        self.0.evaluate(points, values, &mut filled(0.0, points.len())?)
    }
}
