//! Foresees a screen's speed from samples, and chooses its coding and whether it has cells.

use std::sync::Arc;

use super::cells::Pivots;
use super::coding::{ByteQuad, Coding};
use super::packed::{PANEL, Packed, Rounded};
use super::quantiser::Quantiser;
use crate::data::Matrix;
use crate::neighbors::grouping::sampled_rows;
use crate::neighbors::metric::{Kind, Metric};
use crate::neighbors::scan;
use crate::{Context, Result};

/// Rows that are compared with each other to try a coarse coding.
const TRIAL_ROWS: usize = 3 * PANEL;

/// With fewer rows than this, bytes do not repay their trial.
const FEWEST_ROWS_IN_BYTES: usize = 1024;

/// Processor cycles to take note of one candidate.
pub const CYCLES_PER_CANDIDATE: f64 = 60.0;

pub struct Plan {
    pub(super) quantiser: Quantiser,
    pub(super) pivots: Option<Pivots>,
    /// About how many neighbours will be asked for.
    pub(super) k: usize,
    /// Processor cycles for one query, beyond those that its neighbours cost on any plan.
    pub cycles: f64,
}

/// Processor cycles for the tile to compare a query with one row.
pub fn cycles_per_row(quantiser: &Quantiser) -> f64 {
    let per_element = match (quantiser.coding, ByteQuad::is_fast()) {
        (Coding::Minima, true) => 0.11,
        (Coding::Minima, false) => 0.17,
        (_, true) => 0.07,
        (_, false) => 0.08,
    };
    per_element * quantiser.depth() as f64 + 0.25
}

impl Plan {
    /// For searches of about `k` neighbours. `None` where no screen would beat the scan.
    pub fn fastest(
        context: &Context,
        metric: &Arc<Metric>,
        data: Matrix,
        k: usize,
    ) -> Result<Option<Self>> {
        let Some(words) = Self::in_coding(context, metric, data, k, Coding::Words)? else {
            let minima = Self::in_coding(context, metric, data, k, Coding::Minima)?;
            return Ok(minima.filter(|plan| plan.cycles < scan::cycles(data.n_rows(), metric)));
        };
        if ByteQuad::is_fast()
            && data.n_rows() >= FEWEST_ROWS_IN_BYTES
            && metric.n_dims() <= Coding::Bytes.most_dims()
        {
            let quantiser = words.quantiser.in_bytes()?;
            // Cells take longer to build, and in few dimensions a visit costs more than its rows.
            let handicap = 1.3 + 5.0 / metric.n_dims() as f64;
            let to_beat = words.cycles * if words.pivots.is_some() { handicap } else { 1.0 };
            if data.n_rows() as f64 * cycles_per_row(&quantiser) < to_beat {
                let bytes = Self::coarse(context, quantiser, data, k)?;
                return Ok(Some(if bytes.cycles < to_beat { bytes } else { words }));
            }
        }
        Ok(Some(words))
    }

    /// `None` if the coding cannot serve this metric and these rows.
    pub fn in_coding(
        context: &Context,
        metric: &Arc<Metric>,
        data: Matrix,
        k: usize,
        coding: Coding,
    ) -> Result<Option<Self>> {
        let suits = match metric.kind {
            _ if coding != Coding::Words && data.n_rows() < TRIAL_ROWS => false,
            Kind::Minkowski(1.0) => coding == Coding::Minima,
            Kind::Minkowski(2.0) | Kind::SquaredEuclidean | Kind::Cosine | Kind::Haversine => {
                coding != Coding::Minima
            }
            _ => false,
        };
        let quantiser = if suits { Quantiser::new(metric, data, coding)? } else { None };
        let plan = quantiser.map(|quantiser| match coding {
            Coding::Words => Self::in_words(context, quantiser, data, k),
            _ => Self::coarse(context, quantiser, data, k),
        });
        plan.transpose()
    }

    fn in_words(context: &Context, quantiser: Quantiser, data: Matrix, k: usize) -> Result<Self> {
        let (pivots, per_row) =
            (Pivots::new(context, &quantiser, data)?, cycles_per_row(&quantiser));
        let all_rows = data.n_rows() as f64 * per_row;
        let cycles = pivots.as_ref().map_or(all_rows, |pivots| {
            1.2 * pivots.visited * all_rows + pivots.len() as f64 * (2.0 * per_row + 6.0)
        });
        Ok(Self { quantiser, pivots, k, cycles })
    }

    /// A coding with error bounds also pays for the rows that it cannot tell from the neighbours.
    fn coarse(context: &Context, quantiser: Quantiser, data: Matrix, k: usize) -> Result<Self> {
        let rows: Vec<u32> = sampled_rows(TRIAL_ROWS, data.n_rows()).map(|i| i as u32).collect();
        let mut rounded = Rounded::new(&quantiser)?;
        rounded.load(&quantiser, data, rows.iter().map(|&row| row as usize))?;
        let mut closeness = [[0.0; TRIAL_ROWS]; TRIAL_ROWS];
        Packed::new(context, &quantiser, data, rows)?
            .closeness(&rounded, closeness.as_flattened_mut());
        // Rows that may be as near as the nearest, and pairs whose distance is lost in its error.
        let (mut rivals, mut blurred) = (0, 0);
        for (i, (closeness, own)) in closeness.iter().zip(&rounded.summaries).enumerate() {
            let others = (0..TRIAL_ROWS).filter(|&j| j != i).map(|j| {
                (
                    own.base - f64::from(closeness[j]),
                    0.5 * (own.error_bound + rounded.summaries[j].error_bound),
                )
            });
            let nearest = others.clone().map(|(low, half)| low + half).fold(f64::MAX, f64::min);
            rivals += others.clone().filter(|&(low, _)| low <= nearest).count();
            blurred += others.filter(|&(low, half)| low < 4.0 * half).count();
        }
        let (n_rows, wanted) = (data.n_rows() as f64, k.min(data.n_rows()) as f64);
        // Rivals multiply further out in the tail, where the neighbours are.
        let crowding = (rivals as f64 / TRIAL_ROWS as f64).max(1.0);
        let measured = wanted * (crowding * crowding.sqrt() - 1.0)
            + n_rows * blurred as f64 / TRIAL_ROWS.pow(2) as f64;
        let noted = wanted * libm::log(n_rows / wanted) * (crowding * crowding - 1.0);
        let cycles = n_rows * cycles_per_row(&quantiser)
            + measured * (150.0 + 1.5 * quantiser.metric.n_dims() as f64)
            + noted * CYCLES_PER_CANDIDATE;
        Ok(Self { quantiser, pivots: None, k, cycles })
    }

    /// Processor cycles to build the screen, for each row.
    pub fn build_cycles(&self) -> f64 {
        let pass = 150.0 + 4.0 * self.quantiser.metric.n_dims() as f64;
        self.pivots.as_ref().map_or(pass, |pivots| 2.5 * pass + 2.0 * pivots.len() as f64)
    }
}
