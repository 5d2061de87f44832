//! Strings with their features and scales.

use std::sync::Arc;

use super::features::Features;
use super::kernel::StringKernel;
use super::recursion::Scratch;
use super::text::Strings;
use crate::memory::collect;
use crate::{Context, Result, ensure};

/// Strings that are ready to be the rows of a Gram matrix.
#[derive(Debug)]
pub struct StringSet {
    pub(super) strings: Arc<Strings>,
    /// Without them, products come from the recursion.
    pub(super) features: Option<Features>,
    pub(super) scales: Vec<f64>,
    diagonal: Vec<f64>,
}

impl StringSet {
    /// `explicit` has the features, and each string's product with itself.
    pub(super) fn new(
        context: &Context,
        kernel: StringKernel,
        strings: Arc<Strings>,
        explicit: Option<(Features, Vec<f64>)>,
    ) -> Result<Self> {
        let (features, mut squares) = explicit.unzip();
        if let (None, Some(recursion)) = (&squares, kernel.recursion()) {
            let square = |index| {
                let s = strings.get(index);
                Ok(recursion.products(context, &mut Scratch::default(), s, [s, &[], &[], &[]])?[0])
            };
            let cells = (strings.symbols().len() as f64).powi(2) / strings.len() as f64;
            let nanos = 4.0 * cells * recursion.nanos_per_cell();
            squares = Some(context.map(0..strings.len(), nanos as usize, square)?);
        }
        let squares = squares.unwrap_or_default();
        kernel.check_range(&squares)?;
        let matched = libm::pow(kernel.decay.unwrap_or(1.0), kernel.length as f64);
        let scale_and_diagonal = |square: f64| match kernel.normalize {
            true if square > 0.0 => (square.sqrt().recip(), 1.0),
            true => (0.0, 0.0),
            false => (matched, square * (matched * matched)),
        };
        let both = squares.iter().copied().map(scale_and_diagonal);
        let scales = collect(both.clone().map(|(scale, _)| scale))?;
        let diagonal = collect(both.map(|(_, diagonal)| diagonal))?;
        Ok(Self { strings, features, scales, diagonal })
    }

    pub fn len(&self) -> usize {
        self.strings.len()
    }

    pub fn is_empty(&self) -> bool {
        self.strings.is_empty()
    }

    /// `k(s, s)` for each string. It is 0 for one shorter than the kernel's length.
    pub fn diagonal(&self) -> &[f64] {
        &self.diagonal
    }

    pub(super) fn check_indices(&self, indices: &[usize]) -> Result<()> {
        let count = self.len();
        ensure!(indices.iter().all(|&i| i < count), "an index is past the last of {count} strings");
        Ok(())
    }
}
