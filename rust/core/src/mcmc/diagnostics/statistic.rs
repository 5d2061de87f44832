//! What can be asked of a parameter's draws.

use crate::{Result, invalid};

#[derive(Clone, Copy)]
pub enum Statistic {
    Mean,
    Sd,
    Quantile(f64),
    /// The Monte Carlo standard error of the mean.
    Mcse,
    BulkSize,
    TailSize,
    Rhat,
}

impl Statistic {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "mean" => Self::Mean,
            "sd" => Self::Sd,
            "q5" => Self::Quantile(0.05),
            "q50" => Self::Quantile(0.5),
            "q95" => Self::Quantile(0.95),
            "mcse" => Self::Mcse,
            "ess_bulk" => Self::BulkSize,
            "ess_tail" => Self::TailSize,
            "rhat" => Self::Rhat,
            _ => return Err(invalid!("there is no statistic {name:?}")),
        })
    }
}
