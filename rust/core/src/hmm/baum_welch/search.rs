//! The search for the best of Baum-Welch's many local optima.
//!
//! 1. The starts race, by successive halving.
//! 2. In a poor optimum, one state does the work of two while two others share the work of one. So
//!    the winner is improved by moves that split one state and remove another (after split-and-merge
//!    EM, by Ueda and others). A few iterations measure what each split gains and each removal
//!    loses, and the most promising pairs race.
//! 3. Mixtures may also have their components in the wrong states. Each component becomes a state,
//!    that model is improved likewise, and its states are grouped again.
//! 4. An optimum that only one run has reached may not be the best, so the next start is improved too.
//! 5. If mixtures still disagree, their idlest components are tried in the places of all the others.
//!
//! A run with a collapsed state ranks below every run without one, and is no base for moves. It loses
//! those states, and grows back by splits alone. Copies fill any room that is left at the end.

use super::moves::{self, Split};
use super::run::{Run, Stop};
use super::trainer::Trainer;
use crate::hmm::model::Model;
use crate::random::{Generator, Seed};
use crate::{Error, Result, ensure};

/// With more states than this, optima are many and the early lead of a start says little.
const FEW_STATES: usize = 3;

/// The iterations in the first heat of a race: of starts with few states, with many, and of moves.
const FIRST_HEAT_FEW: usize = 10;
const FIRST_HEAT_MANY: usize = 32;
const FIRST_HEAT_MOVES: usize = 5;

/// The iterations that measure a split, and a removal.
const SPLIT_ITERATIONS: usize = 5;
const REMOVAL_ITERATIONS: usize = 2;

/// The moves in a race, and the most of them that split, or remove, the same state. A few
/// iterations show which state is least missed, but hardly which split will gain in the end.
const MOVES_IN_RACE: usize = 8;
const MOVES_PER_SPLIT: usize = 3;
const MOVES_PER_REMOVAL: usize = 6;

/// The most moves that enter one race, with those that take the places of collapsed ones.
const MOST_ENTRIES: usize = 32;

/// Successive rounds of moves take these in turn. The search ends when all have failed in a row.
const SPLITS: [Split; 3] = [Split::Regimes, Split::Contexts, Split::Tail];

/// The passes in a round grow with the states. Up to this many, they are few beside the race.
const CHEAP_STATES: usize = 16;

/// The most starts that are improved, where rounds are cheap, and where a start sits on equal values.
const MOST_BASES: usize = 4;
const MOST_BASES_ON_TIES: usize = 8;

/// The components that a round tries to reseat.
const IDLE_COMPONENTS: usize = 2;

/// A round measures at most this many splits, of the busiest states, and removals, of the idlest.
const MOST_MEASURED: usize = 64;

/// Moves are tried with at most this many states, and regrouping with this many components in all.
const MOST_STATES: usize = 256;
const MOST_COMPONENTS: usize = 64;

pub struct Search<'a> {
    pub trainer: Trainer<'a>,
    /// The limits of each run.
    pub stop: Stop,
    /// The number of rows, with which log-likelihoods and their errors grow.
    pub rows: usize,
    /// Whether the states have no meaning of their own yet, so that moves may rearrange them.
    pub may_rearrange: bool,
    pub seed: Seed,
}

#[derive(Clone, Copy, PartialEq)]
struct Move {
    split: usize,
    /// `None` if the model has room for another state.
    remove: Option<usize>,
    /// What the split gained and the removal lost, each on its own.
    promise: f64,
}

impl Move {
    /// Whether a race of the moves in `field` has room for this one, and not too many like it.
    fn has_place_in(self, field: &[Move]) -> bool {
        let same_split = field.iter().filter(|other| other.split == self.split).count();
        let removals = field.iter().filter_map(|other| other.remove);
        let same_removal = removals.filter(|&state| Some(state) == self.remove).count();
        field.len() < MOVES_IN_RACE
            && same_split < MOVES_PER_SPLIT
            && same_removal < MOVES_PER_REMOVAL
    }
}

impl Search<'_> {
    pub fn best(&self, starts: &[Model]) -> Result<Run> {
        ensure!(!starts.is_empty(), "a search needs a start");
        let mut runs = starts.iter().map(|start| self.run(start)).collect::<Result<Vec<_>>>()?;
        let is_few = starts[0].states() <= FEW_STATES;
        let first_heat = if is_few { FIRST_HEAT_FEW } else { FIRST_HEAT_MANY };
        // A low limit on the iterations must not leave every start running to the end.
        self.race(&mut runs, first_heat.min((self.stop.iterations / 4).max(2)))?;
        let winner = self.finish_best(&mut runs, self.roughly(usize::MAX))?;
        let may_move = self.may_rearrange && self.trainer.rules.treats_states_alike();
        // Without convergence, a move would only be a way round the limit on iterations.
        if may_move
            && self.stop.tolerance > 0.0
            && runs[winner].has_converged(self.rough_tolerance())
        {
            match self.explore(&mut runs) {
                // A move can leave a far outlier with no state at all, which is no fault of the data.
                Ok(()) | Err(Error::Invalid(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let best = self.finish_best(&mut runs, self.stop)?;
        self.padded(runs.swap_remove(best), starts[0].states())
    }

    /// The same optimum, with copies of its idlest state in any room that the search left unused.
    fn padded(&self, run: Run, states: usize) -> Result<Run> {
        let Run { model, occupancy, .. } = &run;
        if model.states() == states {
            return Ok(run);
        }
        let idlest = (0..model.states()).min_by(|&a, &b| occupancy[a].total_cmp(&occupancy[b]));
        let mut padded = self.run(&moves::pad(model, idlest.unwrap_or(0), states)?)?;
        self.trainer.advance([&mut padded], self.stop)?;
        Ok(padded)
    }

    /// Improves one start after another, the best first, until two runs agree on the best optimum.
    /// What it finds joins the `runs`.
    fn explore(&self, runs: &mut Vec<Run>) -> Result<()> {
        let (starts, states) = (runs.len(), runs[0].model.states());
        // Few runs escape from equal values, and those that do may agree on a poor optimum.
        let has_ties = runs.iter().flat_map(|run| &run.collapsed).any(|own| own.is_on_ties);
        let bases = if has_ties { MOST_BASES_ON_TIES } else { MOST_BASES };
        for base in 0..bases.min(starts) {
            let best_unused = base + self.finish_best(&mut runs[base..starts], self.stop)?;
            runs[base..=best_unused].rotate_right(1);
            let patience = match states {
                FEW_STATES if runs[base].collapsed.is_empty() => 1,
                ..FEW_STATES => 0,
                _ => SPLITS.len(),
            };
            let seed = self.seed.child(base as u64);
            runs.extend(self.rearrange(&runs[..starts], &runs[base], patience, seed)?);
            let best = &runs[self.leader(runs.iter())];
            let lacks_states = !best.collapsed.is_empty() || best.model.states() < states;
            let goes_on = match has_cheap_rounds(states) {
                true => has_ties || !self.is_confirmed(runs),
                false => states == FEW_STATES && lacks_states,
            };
            if !goes_on {
                break;
            }
        }
        for round in MOST_BASES as u64.. {
            let best = &runs[self.leader(runs.iter())];
            if states <= FEW_STATES || !has_few_components(&best.model) || self.is_confirmed(runs) {
                break;
            }
            let Some(better) = self.reseat(best, self.seed.child(round))? else { break };
            runs.push(better);
        }
        Ok(())
    }

    /// A better optimum, if an idle component of a mixture does more as the twin of another.
    fn reseat(&self, current: &Run, seed: Seed) -> Result<Option<Run>> {
        if !current.collapsed.is_empty() {
            return Ok(None);
        }
        let (model, count) =
            (moves::smoothed(&current.model)?, current.model.emission.components());
        let weights = &current.model.emission.arrays()[0];
        let rows =
            |own: usize| current.occupancy[own / count] * weights[[own / count, own % count]];
        let mut components: Vec<usize> = (0..weights.len()).collect();
        components.sort_by(|&a, &b| rows(a).total_cmp(&rows(b)));
        let (mut runs, mut generator) = (Vec::new(), Generator::new(seed, 0));
        for &idle in &components[..IDLE_COMPONENTS] {
            for &parent in components.iter().filter(|&&parent| parent != idle) {
                runs.push(self.retied(&moves::reseat(&model, idle, parent, &mut generator)?)?);
            }
        }
        let iterations = self.race(&mut runs, FIRST_HEAT_MOVES)?;
        Ok(self.challenge(&mut runs, iterations, current)?.map(|winner| runs.swap_remove(winner)))
    }

    /// Whether two of the `runs` have reached the best optimum, and it has no collapsed state.
    fn is_confirmed(&self, runs: &[Run]) -> bool {
        let best = &runs[self.leader(runs.iter())];
        best.collapsed.is_empty() && runs.iter().filter(|run| !self.beats(best, run)).count() > 1
    }

    /// Optima that may be better than the `winner`, which is one of the `starts`.
    fn rearrange(
        &self,
        starts: &[Run],
        winner: &Run,
        patience: usize,
        seed: Seed,
    ) -> Result<Vec<Run>> {
        // The starts that escape a collapse may be the poorest. What is left of the others can do better.
        let likeliest =
            starts.iter().max_by(|a, b| a.log_likelihood().total_cmp(&b.log_likelihood()));
        let salvaged =
            self.salvage(likeliest.unwrap_or(winner))?.filter(|run| self.beats(run, winner));
        let base = salvaged.as_ref().unwrap_or(winner);
        if !base.collapsed.is_empty() {
            return Ok(Vec::new());
        }
        let states = winner.model.states();
        let mut found = self.grow(base, states, patience, seed.child(0))?;
        let may_be_misgrouped = has_few_components(&base.model)
            && (base.model.states() > FEW_STATES || moves::has_distant_components(&base.model));
        if may_be_misgrouped {
            let current = found.as_ref().unwrap_or(base);
            let mut runs = [self.regroup(&current.model, seed.child(2))?];
            if self.challenge(&mut runs, usize::MAX, current)?.is_some() {
                let [regrouped] = runs;
                let improved = self.improve(&regrouped, states, patience, seed.child(1))?;
                found = Some(improved.unwrap_or(regrouped));
            }
        }
        Ok(salvaged.into_iter().chain(found).collect())
    }

    /// The optimum without the collapsed states of `run`.
    fn salvage(&self, run: &Run) -> Result<Option<Run>> {
        let mut reduced: Option<Run> = None;
        while let current = reduced.as_ref().unwrap_or(run)
            && let Some(collapse) = current.collapsed.first()
        {
            if current.model.states() <= 2 {
                return Ok(None);
            }
            let model = moves::remove(&moves::smoothed(&current.model)?, collapse.state)?;
            self.trainer.advance([reduced.insert(self.run(&model)?)], self.stop)?;
        }
        Ok(reduced)
    }

    /// A run, not yet begun, with the components of `model` in the states that suit them.
    fn regroup(&self, model: &Model, seed: Seed) -> Result<Run> {
        let unfolded = self.climb(&moves::smoothed(&moves::unfold(model)?)?, usize::MAX)?;
        let unfolded =
            self.improve(&unfolded, unfolded.model.states(), 1, seed)?.unwrap_or(unfolded);
        let folded =
            moves::fold(&unfolded.model, &unfolded.occupancy, model.emission.components())?;
        self.retied(&moves::smoothed(&folded)?)
    }

    /// One iteration restores any ties between the covariances, before the history begins.
    fn retied(&self, start: &Model) -> Result<Run> {
        self.run(&self.climb(start, 1)?.model)
    }

    /// Improves `base` with room for one more state at a time, up to that many `states`. So the
    /// search for more states passes through the search for fewer.
    fn grow(&self, base: &Run, states: usize, patience: usize, seed: Seed) -> Result<Option<Run>> {
        let mut best: Option<Run> = None;
        let first =
            if states <= CHEAP_STATES { states.min(base.model.states() + 1) } else { states };
        for room in first..=states {
            let (current, spare) = (best.as_ref().unwrap_or(base), (states - room) as u64);
            // Room that the last stage could not fill is not worth adding to.
            if room > first && current.model.states() + 1 < room {
                break;
            }
            // The last stage has the seed itself, whose rounds number its children from 0.
            let seed = if spare == 0 { seed } else { seed.child(u64::MAX - spare) };
            best = self.improve(current, room, patience, seed)?.or(best);
        }
        Ok(best)
    }

    /// Makes rounds of moves until `patience` in a row have failed. Returns a better run, if any,
    /// with at most that many `states`.
    fn improve(
        &self,
        base: &Run,
        states: usize,
        patience: usize,
        seed: Seed,
    ) -> Result<Option<Run>> {
        let (mut best, mut failures) = (None, 0);
        for (number, how) in (0..).zip(SPLITS.into_iter().cycle()) {
            // Where a move has gained there are likely to be more optima, so cheap rounds go on longer.
            let goes_on = best.is_some() && has_cheap_rounds(states);
            if failures >= patience << u8::from(goes_on) || states > MOST_STATES {
                break;
            }
            match self.round(best.as_ref().unwrap_or(base), states, how, seed.child(number))? {
                Some(better) => (best, failures) = (Some(better), 0),
                None => failures += 1,
            }
        }
        Ok(best)
    }

    /// A better optimum, if a race of moves finds one.
    fn round(&self, current: &Run, states: usize, how: Split, seed: Seed) -> Result<Option<Run>> {
        let split = |model: &Model, state: usize| {
            moves::split(model, state, how, &mut Generator::new(seed, state as u64))
        };
        let make = |model: &Model, own: Move| {
            let grown = split(model, own.split)?;
            match own.remove {
                Some(state) => self.run(&moves::remove(&grown, state)?),
                None => self.run(&grown),
            }
        };
        let model = moves::smoothed(&current.model)?;
        let has_room = model.states() < states;
        let ranked = self.rank_moves(current, &model, has_room, &|state| split(&model, state))?;

        let outcome = self.contest(&ranked, current, &|own| make(&model, own))?;
        let Some((winner, mut best)) = outcome else { return Ok(None) };

        // Many states have many faults, which are independent if they involve different states.
        let mut changed = vec![winner.split];
        changed.extend(winner.remove);
        for own in ranked.into_iter().take_while(|own| own.promise > self.least_gain()) {
            let makes_room = match own.remove {
                Some(state) => !changed.contains(&state),
                None => best.model.states() < states,
            };
            if makes_room && !changed.contains(&own.split) {
                let mut run = [make(&moves::smoothed(&best.model)?, own)?];
                changed.extend(own.remove);
                if self.challenge(&mut run, 2 * FIRST_HEAT_MOVES, &best)?.is_some() {
                    changed.push(own.split);
                    [best] = run;
                }
            }
        }
        Ok(Some(best))
    }

    /// The winner of a race of the best `ranked` moves, if it beats `current`. Moves that lead to a
    /// collapse promise most and run fastest, so each that collapses gives its place to the next.
    fn contest(
        &self,
        ranked: &[Move],
        current: &Run,
        make: &dyn Fn(Move) -> Result<Run>,
    ) -> Result<Option<(Move, Run)>> {
        let (mut entered, mut runs, mut field) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            for &own in ranked {
                if entered.len() < MOST_ENTRIES
                    && own.has_place_in(&field)
                    && !entered.contains(&own)
                {
                    runs.push(make(own)?);
                    entered.push(own);
                    field.push(own);
                }
            }
            let iterations = self.race(&mut runs, FIRST_HEAT_MOVES)?;
            if let Some(winner) = self.challenge(&mut runs, iterations, current)? {
                return Ok(Some((entered[winner], runs.swap_remove(winner))));
            }
            let places = field.len();
            let has_collapsed = |own: &Move| {
                entered
                    .iter()
                    .zip(&runs)
                    .any(|(other, run)| other == own && !run.collapsed.is_empty())
            };
            field.retain(|own| !has_collapsed(own));
            if field.len() == places {
                return Ok(None);
            }
        }
    }

    /// The moves from `model`, which is `current` smoothed, the most promising first.
    fn rank_moves(
        &self,
        current: &Run,
        model: &Model,
        has_room: bool,
        split: &dyn Fn(usize) -> Result<Model<'static>>,
    ) -> Result<Vec<Move>> {
        let mut states: Vec<usize> = (0..model.states()).collect();
        if states.len() > MOST_MEASURED {
            states.sort_by(|&a, &b| current.occupancy[a].total_cmp(&current.occupancy[b]));
        }
        let count = states.len().min(MOST_MEASURED);
        let (idlest, busiest) = (&states[..count], &states[states.len() - count..]);
        let gains =
            |states: &[usize], iterations, change: &dyn Fn(usize) -> Result<Model<'static>>| {
                let mut gains = Vec::new();
                // Where every move has a place in the race, there is nothing to measure.
                if count * (count - 1) <= MOVES_IN_RACE {
                    return Ok(vec![0.0; count]);
                }
                for batch in states.chunks(MOVES_IN_RACE) {
                    let mut runs = batch
                        .iter()
                        .map(|&state| self.run(&change(state)?))
                        .collect::<Result<Vec<_>>>()?;
                    self.trainer.advance(&mut runs, self.roughly(iterations))?;
                    gains.extend(runs.iter().map(|run| {
                        match run.collapsed.len() > current.collapsed.len() {
                            true => f64::NEG_INFINITY,
                            false => run.log_likelihood() - current.log_likelihood(),
                        }
                    }));
                }
                Ok::<_, Error>(gains)
            };
        let of_splits = gains(busiest, SPLIT_ITERATIONS, split)?;
        let of_removals = gains(idlest, REMOVAL_ITERATIONS, &|state| moves::remove(model, state))?;
        let removals = idlest.iter().map(|&state| Some(state)).zip(of_removals);
        let mut ranked = Vec::new();
        for (remove, loss) in has_room.then_some((None, 0.0)).into_iter().chain(removals) {
            let splits = busiest.iter().zip(&of_splits).filter(|own| Some(*own.0) != remove);
            ranked.extend(splits.map(|(&split, gain)| Move {
                split,
                remove,
                promise: gain + loss,
            }));
        }
        ranked.sort_by(|a, b| b.promise.total_cmp(&a.promise));
        Ok(ranked)
    }

    /// The leader, if it is ahead of `current` after that many iterations and beats it in the end.
    fn challenge(
        &self,
        runs: &mut [Run],
        iterations: usize,
        current: &Run,
    ) -> Result<Option<usize>> {
        let mut leader = self.finish_best(runs, self.roughly(iterations))?;
        if merit(&runs[leader]) > merit(current) {
            leader = self.finish_best(runs, self.roughly(usize::MAX))?;
        }
        // A run can creep for a long time, and only then collapse.
        if self.beats(&runs[leader], current) {
            leader = self.finish_best(runs, self.stop)?;
        }
        Ok(self.beats(&runs[leader], current).then_some(leader))
    }

    fn beats(&self, run: &Run, current: &Run) -> bool {
        let (is_sound, log_likelihood) = merit(current);
        merit(run) > (is_sound, log_likelihood + self.least_gain())
    }

    /// After each heat, the better half go on for twice as many iterations. Returns the
    /// iterations that the winner has earned.
    fn race(&self, runs: &mut [Run], mut iterations: usize) -> Result<usize> {
        let mut field: Vec<usize> = (0..runs.len()).collect();
        while field.len() > 1 {
            let running =
                runs.iter_mut().enumerate().filter(|(index, _)| field.binary_search(index).is_ok());
            self.trainer.advance(running.map(|(_, run)| run), self.roughly(iterations))?;
            let mut better: Vec<usize> = (0..field.len() / 2)
                .map(|_| field.remove(self.leader(field.iter().map(|&index| &runs[index]))))
                .collect();
            better.sort_unstable();
            (field, iterations) = (better, 2 * iterations);
        }
        Ok(iterations)
    }

    /// Runs the leader on until it is done, and so the next leader if it has collapsed on the way.
    fn finish_best(&self, runs: &mut [Run], stop: Stop) -> Result<usize> {
        loop {
            let leader = self.leader(runs.iter());
            if runs[leader].is_done(stop) {
                return Ok(leader);
            }
            self.trainer.advance([&mut runs[leader]], stop)?;
        }
    }

    /// Ties go to the earliest. Many starts reach one optimum, each with its states in its own
    /// order, and rounding must not choose among them.
    fn leader<'r>(&self, mut runs: impl Iterator<Item = &'r Run> + Clone) -> usize {
        let best = runs.clone().map(merit).reduce(|best, own| if own > best { own } else { best });
        let tie = (1e-7 * self.rows as f64).max(1e-4);
        let good_enough = best.map(|(is_sound, log_likelihood)| (is_sound, log_likelihood - tie));
        runs.position(|run| Some(merit(run)) >= good_enough).unwrap_or(0)
    }

    fn run(&self, start: &Model) -> Result<Run> {
        Run::new(start, self.trainer.rules.is_maximum_likelihood())
    }

    fn climb(&self, start: &Model, iterations: usize) -> Result<Run> {
        let mut run = self.run(start)?;
        self.trainer.advance([&mut run], self.roughly(iterations))?;
        Ok(run)
    }

    /// Near enough to an optimum to compare it with others.
    fn roughly(&self, iterations: usize) -> Stop {
        Stop { iterations: iterations.min(self.stop.iterations), tolerance: self.rough_tolerance() }
    }

    fn rough_tolerance(&self) -> f64 {
        (1e-6 * self.rows as f64).max(5e-3).max(self.stop.tolerance)
    }

    /// A smaller gain could be the same optimum, more nearly reached.
    fn least_gain(&self) -> f64 {
        (20.0 * self.rough_tolerance()).max(0.5)
    }
}

fn has_cheap_rounds(states: usize) -> bool {
    (FEW_STATES + 1..=CHEAP_STATES).contains(&states)
}

/// Whether the model has mixtures, with few enough components to move them between states.
fn has_few_components(model: &Model) -> bool {
    let count = model.emission.components();
    count > 1 && model.states() * count <= MOST_COMPONENTS
}

fn merit(run: &Run) -> (bool, f64) {
    (run.collapsed.is_empty(), run.log_likelihood())
}
