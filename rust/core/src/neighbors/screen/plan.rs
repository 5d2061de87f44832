//! Foresees a screen's speed from samples, and chooses its coding and whether it has cells.

use super::cells::Pivots;
use super::coding::{ByteQuad, Coding};
use super::frame::Frame;
use super::packed::{PANEL, Packed, Rounded};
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
const CYCLES_PER_CANDIDATE: f64 = 60.0;

pub struct Plan {
    pub(super) frame: Frame,
    pub(super) pivots: Option<Pivots>,
    /// Processor cycles for one query, beyond those that its neighbours cost on any plan.
    pub cycles: f64,
}

/// Processor cycles for the tile to compare a query with one row.
fn cycles_per_row(frame: &Frame) -> f64 {
    let per_element = match (frame.coding, ByteQuad::is_fast()) {
        (Coding::Minima, true) => 0.11,
        (Coding::Minima, false) => 0.17,
        (_, true) => 0.07,
        (_, false) => 0.08,
    };
    per_element * frame.depth() as f64 + 0.25
}

impl Plan {
    /// For searches of about `k` neighbours. `None` where no screen would beat the scan.
    pub fn new(context: &Context, metric: &Metric, data: Matrix, k: usize) -> Result<Option<Self>> {
        let coding = match metric.kind {
            Kind::Minkowski(1.0) if data.n_rows() >= TRIAL_ROWS => Coding::Minima,
            Kind::Minkowski(2.0) | Kind::SquaredEuclidean => Coding::Words,
            _ if metric.is_spherical() => Coding::Words,
            _ => return Ok(None),
        };
        let Some(frame) = Frame::new(metric, data, coding)? else { return Ok(None) };
        if coding == Coding::Minima {
            let plan = Self::coarse(context, frame, data, k)?;
            return Ok((plan.cycles < scan::cycles(data.n_rows(), metric)).then_some(plan));
        }
        let words = Self::in_words(context, frame, data)?;
        if ByteQuad::is_fast()
            && data.n_rows() >= FEWEST_ROWS_IN_BYTES
            && metric.n_dims() <= Coding::Bytes.most_dims()
        {
            let mut frame = words.frame.clone();
            frame.coding = Coding::Bytes;
            // Cells take longer to build, and in few dimensions a visit costs more than its rows.
            let handicap = 1.3 + 5.0 / metric.n_dims() as f64;
            let to_beat = words.cycles * if words.pivots.is_some() { handicap } else { 1.0 };
            if data.n_rows() as f64 * cycles_per_row(&frame) < to_beat {
                let bytes = Self::coarse(context, frame, data, k)?;
                return Ok(Some(if bytes.cycles < to_beat { bytes } else { words }));
            }
        }
        Ok(Some(words))
    }

    fn in_words(context: &Context, frame: Frame, data: Matrix) -> Result<Self> {
        let (pivots, per_row) = (Pivots::new(context, &frame, data)?, cycles_per_row(&frame));
        let all_rows = data.n_rows() as f64 * per_row;
        let cycles = pivots.as_ref().map_or(all_rows, |pivots| {
            1.2 * pivots.visited * all_rows + pivots.len() as f64 * (2.0 * per_row + 6.0)
        });
        Ok(Self { frame, pivots, cycles })
    }

    /// A coding with doubts also pays for the rows that it cannot tell from the neighbours.
    fn coarse(context: &Context, frame: Frame, data: Matrix, k: usize) -> Result<Self> {
        let rows: Vec<u32> = sampled_rows(TRIAL_ROWS, data.n_rows()).map(|i| i as u32).collect();
        let mut rounded = Rounded::new(&frame)?;
        rounded.load(&frame, data, rows.iter().map(|&row| row as usize))?;
        let mut closeness = [[0.0; TRIAL_ROWS]; TRIAL_ROWS];
        Packed::new(context, &frame, data, rows)?.closeness(&rounded, closeness.as_flattened_mut());
        // Rows that may be as near as the nearest, and pairs whose distance is lost in the doubt.
        let (mut rivals, mut blurred) = (0, 0);
        for (i, (closeness, own)) in closeness.iter().zip(&rounded.sizes).enumerate() {
            let others = (0..TRIAL_ROWS).filter(|&j| j != i).map(|j| {
                (own.base - f64::from(closeness[j]), 0.5 * (own.doubt + rounded.sizes[j].doubt))
            });
            let nearest = others.clone().map(|(low, half)| low + half).fold(f64::MAX, f64::min);
            rivals += others.clone().filter(|&(low, _)| low <= nearest).count();
            blurred += others.filter(|&(low, half)| low < 4.0 * half).count();
        }
        let (n_rows, k) = (data.n_rows() as f64, k.min(data.n_rows()) as f64);
        // Rivals multiply further out in the tail, where the neighbours are.
        let crowding = (rivals as f64 / TRIAL_ROWS as f64).max(1.0);
        let measured = k * (crowding * crowding.sqrt() - 1.0)
            + n_rows * blurred as f64 / TRIAL_ROWS.pow(2) as f64;
        let noted = k * libm::log(n_rows / k) * (crowding * crowding - 1.0);
        let cycles = n_rows * cycles_per_row(&frame)
            + measured * (150.0 + 1.5 * frame.metric.n_dims() as f64)
            + noted * CYCLES_PER_CANDIDATE;
        Ok(Self { frame, pivots: None, cycles })
    }

    /// Processor cycles to build the screen, for each row.
    pub fn build_cycles(&self) -> f64 {
        let pass = 150.0 + 4.0 * self.frame.metric.n_dims() as f64;
        self.pivots.as_ref().map_or(pass, |pivots| 2.5 * pass + 2.0 * pivots.len() as f64)
    }
}
