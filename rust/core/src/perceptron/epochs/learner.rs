//! The epochs of the primal form, for all outputs together. The caller says when each output ends.

use super::batch::Batch;
use super::group::{Group, Shape, Tally};
use super::pass::Pass;
use super::row::GROUP_SIZE;
use crate::data::Standardiser;
use crate::memory::{filled, push};
use crate::perceptron::descent::Schedule;
use crate::perceptron::problem::{Examples, OVERFLOW, Rule, Settings, Start};
use crate::{Context, Result, ensure};

/// An adaptive rate is divided by so much at a time, until it is this low.
const ADAPTIVE_DIVISOR: f64 = 5.0;
const LEAST_ADAPTIVE_RATE: f64 = 1e-6;

/// A fit in progress.
pub struct Learner<'a> {
    rule: Rule,
    /// The outputs in each group but the last.
    group_size: usize,
    /// If given, all weights are those of the standardised columns.
    pub standardiser: Option<&'a Standardiser>,
    training: Pass<'a>,
    validation: Option<Pass<'a>>,
    groups: Vec<Group>,
    buffers: Vec<Batch>,
    pub epochs: usize,
    /// Each output's last epoch, on the training and on the validation rows.
    tallies: Vec<Tally>,
    held_out: Vec<Tally>,
}

impl<'a> Learner<'a> {
    /// Starts from 0, with weights for `n_cols` columns: those of `X`, or more if it is sparse.
    pub fn new(
        context: &Context,
        examples: Examples<'a>,
        settings: Settings,
        n_cols: usize,
        standardiser: Option<&'a Standardiser>,
    ) -> Result<Self> {
        let Examples { targets, split, .. } = examples;
        let pass = |rows, seed, rule| Pass::new(examples, rows, standardiser, seed, rule);
        let groups = form_groups(examples, settings, n_cols)?;
        // A group works on one batch at a time, so threads beyond these few each would only wait.
        let threads = context.threads().min(2 + 2 * groups.len());
        Ok(Self {
            rule: settings.rule,
            group_size: groups[0].shape.size,
            standardiser,
            training: pass(split.map(|split| split.training), settings.seed, Some(settings.rule))?,
            validation: split.map(|split| pass(Some(split.validation), None, None)).transpose()?,
            groups,
            buffers: (0..threads).map(|_| Batch::default()).collect(),
            epochs: 0,
            tallies: filled(Tally::default(), targets.n_outputs())?,
            held_out: filled(Tally::default(), targets.n_outputs())?,
        })
    }

    /// Before the first epoch: sets the weights.
    pub fn start_at(&mut self, start: Start) {
        for (output, weights) in start.coef.rows().into_iter().enumerate() {
            let (group, member) = self.locate(output);
            self.groups[group].start_at(member, weights, start.intercept[output]);
        }
    }

    /// Before the first epoch: sets their means over the averaged visits of an earlier fit.
    pub fn start_mean_at(&mut self, mean: Start) {
        for (output, weights) in mean.coef.rows().into_iter().enumerate() {
            let (group, member) = self.locate(output);
            self.groups[group].start_mean_at(member, weights, mean.intercept[output]);
        }
    }

    /// An output's group, and its place there.
    fn locate(&self, output: usize) -> (usize, usize) {
        (output / self.group_size, output % self.group_size)
    }

    /// One epoch for the outputs that have not retired, of which there must be one.
    pub fn epoch(&mut self, context: &Context) -> Result<()> {
        self.epochs += 1;
        self.training.run(context, &mut self.buffers, &mut self.groups, &mut self.tallies)?;
        if let Some(validation) = &mut self.validation {
            validation.run(context, &mut self.buffers, &mut self.groups, &mut self.held_out)?;
        }
        ensure!(self.tallies.iter().all(|tally| tally.loss.is_finite()), "{OVERFLOW}");
        Ok(())
    }

    /// The output takes no more steps.
    pub fn retire(&mut self, output: usize) {
        let (group, member) = self.locate(output);
        let outputs = &mut self.groups[group].outputs;
        outputs.active &= !(1 << member);
        outputs.steps[member] = [0.0; 2];
    }

    /// Lowers the output's rate if it is adaptive and not yet too low. Returns whether it did.
    pub fn slow_down(&mut self, output: usize) -> bool {
        let (group, _) = self.locate(output);
        let slowdown = &mut self.groups[group].slowdown;
        let can = is_adaptive(self.rule) && self.rule.rate * *slowdown > LEAST_ADAPTIVE_RATE;
        if can {
            *slowdown /= ADAPTIVE_DIVISOR;
        }
        can
    }

    /// In the last epoch.
    pub fn mistakes(&self, output: usize) -> usize {
        self.tallies[output].mistakes
    }

    /// The error rate on the validation rows, or else the last epoch's mean loss and the penalty.
    pub fn objective(&self, output: usize) -> f64 {
        if let Some(validation) = &self.validation {
            return self.held_out[output].loss / validation.total_weight;
        }
        let Rule { l1, l2, .. } = self.rule;
        let terms = self.last(output).0.map(|w| l1 * w.abs() + 0.5 * l2 * w * w);
        // Gradient descent has tallied its own.
        let adds_penalty = self.rule.is_penalised() && self.rule.descent.is_none();
        let penalty = if adds_penalty { terms.sum() } else { 0.0 };
        self.tallies[output].loss / self.training.n_rows as f64 + penalty
    }

    /// The present weights and intercept.
    pub fn last(&self, output: usize) -> (impl Iterator<Item = f64>, f64) {
        let (group, member) = self.locate(output);
        self.groups[group].last(member)
    }

    /// Their means: the perceptron's over all visits, which it keeps if the limits are open.
    pub fn averaged(&self, output: usize) -> (impl Iterator<Item = f64>, f64) {
        let (group, member) = self.locate(output);
        self.groups[group].averaged(member)
    }
}

fn is_adaptive(rule: Rule) -> bool {
    rule.descent.is_some_and(|descent| descent.schedule == Schedule::Adaptive)
}

fn form_groups(examples: Examples, settings: Settings, n_cols: usize) -> Result<Vec<Group>> {
    let (Examples { x, targets, split }, Settings { rule, limits, .. }) = (examples, settings);
    let (averages, tallies_penalty, rate) = match rule.descent {
        None => (limits.are_open(), false, rule.rate),
        Some(descent) => {
            let needs_objective = limits.plateau.is_some() && split.is_none();
            let has_penalty = rule.is_penalised() && !descent.schedule.is_passive_aggressive();
            (descent.first_averaged.is_some(), needs_objective && has_penalty, 1.0)
        }
    };
    // The outputs of a group share one rate.
    let group_size = if is_adaptive(rule) { 1 } else { GROUP_SIZE };
    let mut groups = Vec::new();
    for output in 0..targets.n_outputs() {
        let member = output % group_size;
        if member == 0 {
            let size = if output + 1 == targets.n_outputs() { 1 } else { group_size };
            let shape = Shape { size, n_cols, sparse: x.is_sparse(), averages, tallies_penalty };
            push(&mut groups, Group::new(rule, shape)?)?;
        }
        let outputs = &mut groups[output / group_size].outputs;
        outputs.labels[member] = targets.positive_label(output).into();
        outputs.steps[member] = targets.steps(output, rate);
        outputs.active |= 1 << member;
    }
    Ok(groups)
}
