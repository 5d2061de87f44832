//! Warm-up of the Metropolis sampler: it fits the region at the best start, searches for others,
//! and if there are any tunes the mixture of them all.

use super::adaptation::{Adaptation, Length};
use super::kernel::Kernel;
use super::mixture::Mixture;
use super::region::Region;
use super::search::{Regions, Search};
use crate::mcmc::chain::{Site, Tuned, Walker};
use crate::mcmc::driver::Driver;
use crate::mcmc::laplace::MOST_DIMENSIONS;
use crate::mcmc::space::Space;
use crate::random::Seed;
use crate::{Result, ensure};

/// The search may take this many times the longest warm-up of one region.
const SEARCH_BUDGET: usize = 4;

/// Runs `steps` transitions of each chain, or if `None` as many as the target needs. The search for
/// further regions is extra.
pub fn warm_up(
    driver: &Driver,
    space: &Space,
    initial: &[f64],
    seed: Seed,
    steps: Option<usize>,
) -> Result<Tuned<Kernel>> {
    let d = space.dimension();
    ensure!(
        d <= MOST_DIMENSIONS,
        "metropolis tunes at most {MOST_DIMENSIONS} parameters, got {d}: use nuts, or pass proposal="
    );
    let walkers = driver.start(space, initial, seed)?;
    if steps == Some(0) {
        return Ok(tuned(Adaptation::untuned(driver, space, walkers)?, 0, true));
    }
    let usual = ((40_000 + 10_000 * d) / walkers.len()).max(1000 + 100 * d);
    let mut search = Search::new(driver, space, seed.child(0));
    let first = search.begin(walkers, &[], steps.map_or(Length::AtMost(usual), Length::Exactly))?;
    let Regions { regions, is_only_first, is_complete } =
        search.finish(usual, SEARCH_BUDGET * usual)?;
    let steps = first.steps;
    if is_only_first {
        return Ok(tuned(first, steps, is_complete));
    }
    // The chains start apart, so that R-hat shows it if they cannot pass between the regions.
    let draws = regions.iter().filter_map(|region| region.draws.last());
    let walkers = driver.start_at_each(space, draws.map(|site| &site.free[..]), seed.child(1))?;
    let mut adaptation = Adaptation::new(driver, space, walkers, mixture_of(regions)?)?;
    adaptation.weigh()?;
    Ok(tuned(adaptation, steps, is_complete))
}

fn tuned(adaptation: Adaptation, steps: usize, is_complete: bool) -> Tuned<Kernel> {
    let Adaptation { kernel, walkers, .. } = adaptation;
    Tuned { kernel: Kernel { is_complete, ..kernel }, walkers, steps }
}

/// The heaviest region must come first.
fn mixture_of(regions: Vec<Region>) -> Result<Mixture> {
    let masses = regions.iter().map(|region| (region.log_mass - regions[0].log_mass).exp());
    let masses = masses.collect();
    Mixture::weighing(regions.into_iter().map(|region| region.flow).collect(), masses)
}

/// What a brief search finds for another sampler.
pub struct Survey {
    pub mixture: Mixture,
    /// Some from each region.
    pub draws: Vec<Site>,
    /// Whether the mixture covers all the mass that the search came upon.
    pub is_complete: bool,
}

/// Searches from the starts, and from the places that another sampler's chains have `reached`.
pub fn survey(
    driver: &Driver,
    space: &Space,
    initial: &[f64],
    reached: &[Walker],
    seed: Seed,
) -> Result<Survey> {
    let walkers = driver.start(space, initial, seed)?;
    let steps = ((2000 + 500 * space.dimension()) / walkers.len()).max(50);
    let mut search = Search::new(driver, space, seed.child(0));
    search.begin(walkers, reached, Length::AtMost(steps))?;
    let Regions { mut regions, is_complete, .. } = search.finish(steps, SEARCH_BUDGET * steps)?;
    let draws = regions.iter_mut().flat_map(|region| region.draws.drain(..)).collect();
    Ok(Survey { mixture: mixture_of(regions)?, draws, is_complete })
}
