//! What is to be fitted, its support, and its probabilities at given parameters.

use std::f64::consts::LN_2;
use std::fmt;

use super::chart::{Role, Values, roles};
use crate::distributions::{Continuous, Discrete, Function, Law, Parameter, evaluate};
use crate::{Context, Error, Result, ensure, invalid};

/// Points at a time, where their probabilities are needed one by one.
pub const TILE_LEN: usize = 1 << 10;

pub type Fixed = [Option<f64>; 3];

#[derive(Clone)]
pub struct Model {
    pub(super) law: Law,
    /// The law's name and those of its parameters, for messages.
    pub(super) name: String,
    pub(super) names: Vec<String>,
    pub(super) fixed: Fixed,
    /// The ends of the interval that the law is truncated to. None is an end to be fitted.
    pub(super) window: [Option<f64>; 2],
}

/// A standard error is 0 for what was fixed, and NaN where there is none.
#[derive(Clone, Copy, Default)]
pub struct Fit {
    pub values: Values,
    pub errors: Values,
    pub window: [f64; 2],
    pub window_errors: [f64; 2],
}

impl Model {
    /// Each parameter has a name, and a value if it is fixed.
    pub fn new(
        law: Law,
        name: String,
        parameters: Vec<(String, Option<f64>)>,
        window: [Option<f64>; 2],
    ) -> Result<Self> {
        let count = roles(law).len();
        ensure!(count > 0 && parameters.len() == count, "{name} is fitted with {count} parameters");
        let fixed = std::array::from_fn(|i| parameters.get(i).map_or(Some(0.0), |given| given.1));
        let names = parameters.into_iter().map(|given| given.0).collect();
        let model = Self { law, name, names, fixed, window };
        let [low, high] = model.ends();
        ensure!(low < high || (low == high && model.is_discrete()), "low must be less than high");
        ensure!(
            !(model.is_circular() && model.is_truncated()),
            "angles have no order, so a truncated {} cannot be fitted",
            model.name
        );
        Ok(model)
    }

    pub(super) fn roles(&self) -> &'static [Role] {
        roles(self.law)
    }

    /// The parameters to be fitted whose roles pass the test.
    pub(super) fn free(&self, test: impl Fn(Role) -> bool) -> Vec<usize> {
        let roles = self.roles();
        (0..roles.len()).filter(|&i| self.fixed[i].is_none() && test(roles[i])).collect()
    }

    pub(super) fn is_discrete(&self) -> bool {
        !matches!(self.law, Law::Continuous(_))
    }

    pub(super) fn is_circular(&self) -> bool {
        self.roles()[0] == Role::Angle
    }

    pub(super) fn is_truncated(&self) -> bool {
        self.window != [Some(f64::NEG_INFINITY), Some(f64::INFINITY)]
    }

    /// The window, with an end that is still to be fitted at infinity.
    pub(super) fn ends(&self) -> [f64; 2] {
        [self.window[0].unwrap_or(f64::NEG_INFINITY), self.window[1].unwrap_or(f64::INFINITY)]
    }

    /// The parameter that moves with the data when a constant is added to them.
    pub(super) fn location(&self) -> Option<usize> {
        let index =
            self.roles().iter().position(|role| matches!(role, Role::Location | Role::Median));
        index.filter(|_| self.law != Law::Continuous(Continuous::LogNormal))
    }

    /// The model of the data plus `offset`, if it has a [`location`](Self::location).
    pub(super) fn shifted(&self, offset: f64) -> Self {
        let mut model = self.clone();
        if let Some(index) = self.location() {
            model.fixed[index] = self.fixed[index].map(|value| value + offset);
            model.window = self.window.map(|end| end.map(|end| end + offset));
        }
        model
    }

    /// The values that have a finite, positive density for some of the free parameters.
    pub(super) fn support(&self) -> Support {
        use Continuous::*;
        const END: f64 = f64::INFINITY;
        let [first, second, third] = self.fixed;
        let (ends, is_open) = match self.law {
            Law::Continuous(Uniform) => ([first.unwrap_or(-END), second.unwrap_or(END)], false),
            Law::Continuous(Exponential) => ([0.0, END], false),
            Law::Continuous(Pareto) => ([second.unwrap_or(0.0), END], second.is_none()),
            Law::Continuous(Beta) => ([0.0, 1.0], true),
            Law::Continuous(LogNormal | Gamma | InverseGamma | ChiSquared | Weibull | F) => {
                ([0.0, END], true)
            }
            Law::Continuous(
                Normal
                | TruncatedNormal
                | StudentT
                | Cauchy
                | Laplace
                | GeneralizedExtremeValue
                | VonMises,
            ) => ([-END, END], true),
            Law::Discrete(Discrete::Bernoulli) => ([0.0, 1.0], false),
            Law::Discrete(Discrete::Geometric) => ([1.0, END], false),
            Law::Hypergeometric => {
                let least = (third.unwrap_or(0.0) - second.unwrap_or(END)).max(0.0);
                ([least, first.unwrap_or(END).min(third.unwrap_or(END))], false)
            }
            Law::Discrete(Discrete::Poisson | Discrete::NegativeBinomial) => ([0.0, END], false),
            Law::Binomial => ([0.0, first.unwrap_or(END)], false),
        };
        let [low, high] = self.ends();
        Support {
            ends: [ends[0].max(low), ends[1].min(high)],
            is_open: [is_open && ends[0] >= low, is_open && ends[1] <= high],
            is_discrete: self.is_discrete(),
        }
    }

    /// The law with these parameters, in the model's window.
    pub(super) fn at<'a>(&'a self, context: &'a Context, values: Values) -> Member<'a> {
        Member { context, model: self, values }
    }
}

#[derive(Clone, Copy)]
pub struct Support {
    pub ends: [f64; 2],
    is_open: [bool; 2],
    is_discrete: bool,
}

impl Support {
    /// A lower bound may lie on an open lower end, but must leave some probability above it.
    pub fn holds(&self, x: f64, is_censored: bool) -> bool {
        let [low, high] = self.ends;
        let takes_low = is_censored || !self.is_open[0];
        let takes_high = self.is_discrete || !(is_censored || self.is_open[1]);
        (x > low || (takes_low && x == low))
            && (x < high || (takes_high && x == high))
            && x.is_finite()
            && (!self.is_discrete || x == x.floor())
    }
}

impl fmt::Display for Support {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [low, high] = self.ends;
        let kind = if self.is_discrete { "the whole numbers in " } else { "" };
        let left = if self.is_open[0] || low.is_infinite() { '(' } else { '[' };
        let right = if self.is_open[1] || high.is_infinite() { ')' } else { ']' };
        write!(f, "{kind}{left}{low:?}, {high:?}{right}")
    }
}

/// One law of a model. Its probabilities are those before the division by the window's mass.
pub struct Member<'a> {
    context: &'a Context<'a>,
    model: &'a Model,
    values: Values,
}

impl Member<'_> {
    fn evaluate(&self, function: Function, points: &[f64], out: &mut [f64]) -> Result<()> {
        let parameters = self.values.each_ref().map(Parameter::constant);
        if self.values.iter().any(|value| value.is_nan()) {
            out.fill(f64::NAN);
            return Ok(());
        }
        let count = self.model.names.len();
        evaluate(self.context, self.model.law, function, &parameters[..count], points, out)
    }

    fn log_tail(&self, x: f64, upper: bool) -> Result<f64> {
        let mut out = [0.0];
        self.evaluate(Function::LogTail { upper }, &[x], &mut out)?;
        Ok(out[0])
    }

    /// The log-probability of each point of a tile.
    pub fn log_terms(&self, points: &[f64], is_censored: bool, out: &mut [f64]) -> Result<()> {
        if is_censored {
            self.log_masses(points, out)
        } else {
            self.evaluate(Function::LogDensity, points, out)
        }
    }

    /// `ln P(x ≤ X ≤ high)` for each `x` of a tile, which is raised to the window's lower end.
    fn log_masses(&self, points: &[f64], out: &mut [f64]) -> Result<()> {
        let ([low, high], is_discrete) = (self.model.ends(), self.model.is_discrete());
        let before = |&x: &f64| if is_discrete { x.max(low).ceil() - 1.0 } else { x.max(low) };
        let points: Vec<f64> = points.iter().map(before).collect();
        if high == f64::INFINITY {
            return self.evaluate(Function::LogTail { upper: true }, &points, out);
        }
        // A difference of the two smaller tails.
        let upper = self.log_tail(high, false)? > -LN_2;
        let at_end = self.log_tail(high, upper)?;
        self.evaluate(Function::LogTail { upper }, &points, out)?;
        for own in out {
            let (large, small) = if upper { (*own, at_end) } else { (at_end, *own) };
            *own = large + libm::log(-libm::expm1((small - large).min(0.0)));
        }
        Ok(())
    }

    /// `ln Z`, the logarithm of the window's mass.
    pub fn log_window(&self) -> Result<f64> {
        let mut out = [0.0];
        if self.model.is_truncated() {
            self.log_masses(&[f64::NEG_INFINITY], &mut out)?;
        }
        Ok(out[0])
    }

    /// How many times the window's mass the tails are whose difference it is.
    pub fn cancellation(&self) -> Result<f64> {
        let [low, high] = self.model.ends();
        let tail = self.log_tail(low, true)?.min(self.log_tail(high, false)?);
        Ok(libm::exp(tail - self.log_window()?).max(1.0))
    }
}

/// The error for a likelihood that rises for ever as the named parameters go the way of `heading`.
pub fn no_maximum(what: &str, names: &[String], heading: &[f64], advice: &str) -> Error {
    let most = heading.iter().fold(0.0, |most, length| length.abs().max(most));
    let moves: Vec<String> = (names.iter().zip(heading))
        .filter(|(_, length)| length.abs() > 0.4 * most)
        .map(|(name, &length)| format!("{name} {}", if length > 0.0 { "grows" } else { "falls" }))
        .collect();
    let cause = match moves.is_empty() {
        true => "they do not determine its parameters, to the precision of a float".into(),
        false => format!("it keeps rising as {}", moves.join(" and ")),
    };
    invalid!("the likelihood of {what} has no maximum for these data: {cause}. {advice}")
}

pub(super) const ADVICE: &str = "Fix a parameter, or fit another law";

pub(super) fn no_spread(model: &Model) -> Error {
    let name = &model.name;
    invalid!(
        "the likelihood of {name} has no maximum for these data, which have no spread. {ADVICE}"
    )
}
