//! The epochs of the primal form, for all outputs together. The caller says when each output ends.

use super::batch::Batch;
use super::group::{Group, Tally};
use super::pass::Pass;
use super::row::GROUP_SIZE;
use crate::data::Standardiser;
use crate::memory::{filled, push};
use crate::perceptron::problem::{Examples, Model, OVERFLOW, Rule, Settings};
use crate::{Context, Result, ensure};

/// A fit in progress.
pub struct Learner<'a> {
    rule: Rule,
    n_cols: usize,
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
    /// It averages the weights if the limits are open.
    pub fn new(
        context: &Context,
        examples: Examples<'a>,
        settings: Settings,
        start: &Model,
        standardiser: Option<&'a Standardiser>,
    ) -> Result<Self> {
        let Examples { x, targets, split } = examples;
        let pass = |rows, seed, learning| Pass::new(examples, rows, standardiser, seed, learning);
        let groups = form_groups(examples, settings, start)?;
        // A group works on one batch at a time, so threads beyond these few each would only wait.
        let threads = context.threads().min(2 + 2 * groups.len());
        Ok(Self {
            rule: settings.rule,
            n_cols: x.n_cols(),
            standardiser,
            training: pass(split.map(|split| split.training), settings.seed, true)?,
            validation: split.map(|split| pass(Some(split.validation), None, false)).transpose()?,
            groups,
            buffers: (0..threads).map(|_| Batch::default()).collect(),
            epochs: 0,
            tallies: filled(Tally::default(), targets.n_outputs())?,
            held_out: filled(Tally::default(), targets.n_outputs())?,
        })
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
        self.groups[output / GROUP_SIZE].active &= !(1 << (output % GROUP_SIZE));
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
        let penalty = if self.rule.is_penalised() { terms.sum() } else { 0.0 };
        self.tallies[output].loss / self.training.n_rows as f64 + penalty
    }

    /// The present weights and intercept.
    pub fn last(&self, output: usize) -> (impl Iterator<Item = f64>, f64) {
        let (group, member) = (&self.groups[output / GROUP_SIZE], output % GROUP_SIZE);
        (group.weights(member, self.n_cols), group.intercepts[member])
    }

    /// Their means over all visits so far.
    pub fn averaged(&self, output: usize) -> (impl Iterator<Item = f64>, f64) {
        let visits = (self.epochs * self.training.n_rows) as f64;
        self.groups[output / GROUP_SIZE].averaged(output % GROUP_SIZE, self.n_cols, visits)
    }
}

fn form_groups(examples: Examples, settings: Settings, start: &Model) -> Result<Vec<Group>> {
    let (Examples { x, targets, .. }, Settings { rule, limits, .. }) = (examples, settings);
    let mut groups = Vec::new();
    for (output, weights) in start.coef.rows().into_iter().enumerate() {
        let member = output % GROUP_SIZE;
        if member == 0 {
            let size = if output + 1 == targets.n_outputs() { 1 } else { GROUP_SIZE };
            push(
                &mut groups,
                Group::new(rule, size, x.n_cols(), x.is_sparse(), limits.are_open())?,
            )?;
        }
        let group = &mut groups[output / GROUP_SIZE];
        group.set_weights(member, weights);
        group.intercepts[member] = start.intercept[output];
        group.labels[member] = targets.positive_label(output).into();
        group.steps[member] = targets.steps(output, rule.rate);
        group.active |= 1 << member;
    }
    Ok(groups)
}
