//! The functions that every law has, by name.

use std::str::FromStr;

use crate::{Error, Result, ensure, invalid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Density,
    LogDensity,
    /// `P(X > x)` if `upper`, else `P(X ≤ x)`.
    Tail {
        upper: bool,
    },
    LogTail {
        upper: bool,
    },
    /// The inverse of `Tail`.
    Quantile {
        upper: bool,
    },
    /// The inverse of `LogTail`.
    LogQuantile {
        upper: bool,
    },
}

impl Function {
    /// For a quantile, the levels of an empty tail and of a full one.
    pub(super) fn levels(self) -> Option<[f64; 2]> {
        match self {
            Self::Quantile { .. } => Some([0.0, 1.0]),
            Self::LogQuantile { .. } => Some([f64::NEG_INFINITY, 0.0]),
            _ => None,
        }
    }

    pub(super) fn is_upper(self) -> bool {
        match self {
            Self::Density | Self::LogDensity => false,
            Self::Tail { upper }
            | Self::LogTail { upper }
            | Self::Quantile { upper }
            | Self::LogQuantile { upper } => upper,
        }
    }

    /// Refuses the points of a quantile that are no levels.
    pub(super) fn check(self, points: &[f64]) -> Result<()> {
        let Some([least, most]) = self.levels() else { return Ok(()) };
        let is_wrong = |q: &f64| (*q < least) | (*q > most);
        ensure!(
            !points.iter().fold(false, |any, q| any | is_wrong(q)),
            "{} must be in [{least}, {most}], got {:?}",
            if least == 0.0 { "q" } else { "log_q" },
            points.iter().copied().find(is_wrong).unwrap_or_default()
        );
        Ok(())
    }
}

impl FromStr for Function {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "pdf" => Self::Density,
            "logpdf" => Self::LogDensity,
            "cdf" | "sf" => Self::Tail { upper: name == "sf" },
            "logcdf" | "logsf" => Self::LogTail { upper: name == "logsf" },
            "ppf_of_log" | "isf_of_log" => Self::LogQuantile { upper: name == "isf_of_log" },
            "ppf" | "isf" => Self::Quantile { upper: name == "isf" },
            _ => return Err(invalid!("a law has no function named {name:?}")),
        })
    }
}
