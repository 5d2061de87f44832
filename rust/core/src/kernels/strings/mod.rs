//! The spectrum and gap-weighted subsequence kernels on strings.
//!
//! Both are `k(s, t) = scale(s) × scale(t) × product(s, t)`. The product weighs a subsequence by its
//! gaps alone, so that it cannot underflow; the scale supplies the normalisation, or else the decay
//! of the matched letters.
//!
//! ```text
//! let prepared = PreparedStrings::new(context, kernel, training_strings)?;
//! let columns = prepared.columns(context, &column_indices)?;
//! columns.fill(context, prepared.set(), &row_indices, out)?;               // within the set
//! columns.fill(context, &prepared.other_set(context, queries)?, &row_indices, out)?;
//! ```

mod columns;
mod features;
mod recursion;
mod spectrum;
mod subsequence_features;
mod text;

use std::sync::Arc;

pub use columns::StringColumns;
use features::Features;
use recursion::{Recursion, Scratch};
use spectrum::Vocabulary;
use subsequence_features::Alphabet;
pub use text::Strings;

use crate::{Context, Result, ensure};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StringKernel {
    length: usize,
    decay: Option<f64>,
    normalize: bool,
}

impl StringKernel {
    /// The subsequence kernel if there is a `decay`, and the spectrum kernel otherwise.
    pub fn new(length: usize, decay: Option<f64>, normalize: bool) -> Result<Self> {
        ensure!((1..1 << 31).contains(&length), "length must be from 1 to 2**31 - 1");
        ensure!(decay.is_none_or(|decay| decay > 0.0 && decay <= 1.0), "decay must be in (0, 1]");
        Ok(Self { length, decay, normalize })
    }

    fn recursion(self) -> Option<Recursion> {
        self.decay.map(|decay| Recursion { length: self.length, decay })
    }

    fn check_range(self, products: &[f64]) -> Result<()> {
        ensure!(
            products.iter().all(|product| product.is_finite()),
            "the subsequence kernel overflows on strings this long: lower length ({}) or decay",
            self.length
        );
        Ok(())
    }
}

/// Strings that are ready to be the rows of a Gram matrix.
#[derive(Debug)]
pub struct StringSet {
    strings: Arc<Strings>,
    /// Without them, products come from the recursion.
    features: Option<Features>,
    scales: Vec<f64>,
    diagonal: Vec<f64>,
}

impl StringSet {
    /// `explicit` has the features, and each string's product with itself.
    fn new(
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
        let (scales, diagonal) = squares.into_iter().map(scale_and_diagonal).unzip();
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

    fn check_indices(&self, indices: &[usize]) -> Result<()> {
        let count = self.len();
        ensure!(indices.iter().all(|&i| i < count), "an index is past the last of {count} strings");
        Ok(())
    }
}

/// How features are numbered.
#[derive(Debug)]
enum Numbering {
    Words(Vocabulary),
    Subsequences(Alphabet),
    None,
}

/// A kernel and a set of strings, any of which can be the columns of a Gram matrix.
#[derive(Debug)]
pub struct PreparedStrings {
    kernel: StringKernel,
    numbering: Numbering,
    set: StringSet,
}

impl PreparedStrings {
    pub fn new(context: &Context, kernel: StringKernel, strings: Strings) -> Result<Self> {
        let strings = Arc::new(strings);
        let (mut numbering, mut explicit) = (Numbering::None, None);
        if let Some(recursion) = kernel.recursion() {
            if let Some(alphabet) = Alphabet::new(&strings, recursion) {
                explicit = alphabet.expand(context, &strings, &strings)?;
                if explicit.is_some() {
                    numbering = Numbering::Subsequences(alphabet);
                }
            }
        } else {
            let (vocabulary, features) = Vocabulary::count(context, &strings, kernel.length)?;
            let squares = features.squared_norms();
            (numbering, explicit) = (Numbering::Words(vocabulary), Some((features, squares)));
        }
        Ok(Self { kernel, numbering, set: StringSet::new(context, kernel, strings, explicit)? })
    }

    /// These strings as rows.
    pub fn set(&self) -> &StringSet {
        &self.set
    }

    /// Other strings as rows.
    pub fn other_set(&self, context: &Context, strings: Strings) -> Result<StringSet> {
        let strings = Arc::new(strings);
        let explicit = match &self.numbering {
            Numbering::Words(vocabulary) => Some(vocabulary.count_other(context, &strings)?),
            Numbering::Subsequences(alphabet) => {
                alphabet.expand(context, &strings, &self.set.strings)?
            }
            Numbering::None => None,
        };
        StringSet::new(context, self.kernel, strings, explicit)
    }

    /// The strings at `indices` as columns.
    pub fn columns(&self, context: &Context, indices: &[usize]) -> Result<StringColumns> {
        StringColumns::new(context, self.kernel, &self.set, indices)
    }

    /// Fills `out` with the symmetric Gram matrix of the strings at `indices`.
    pub fn fill_symmetric(
        &self,
        context: &Context,
        indices: &[usize],
        out: &mut [f64],
    ) -> Result<()> {
        self.columns(context, indices)?.fill_symmetric(context, &self.set, indices, out)
    }
}

/// Fills `out` with the kernel between each of `rows` and each of `columns`, which default to the
/// rows.
pub fn gram(
    context: &Context,
    kernel: StringKernel,
    rows: Strings,
    columns: Option<Strings>,
    out: &mut [f64],
) -> Result<()> {
    let all = |strings: &Strings| (0..strings.len()).collect::<Vec<_>>();
    let all_rows = all(&rows);
    let Some(columns) = columns.filter(|columns| *columns != rows) else {
        return PreparedStrings::new(context, kernel, rows)?
            .fill_symmetric(context, &all_rows, out);
    };
    let all_columns = all(&columns);
    let prepared = PreparedStrings::new(context, kernel, columns)?;
    let rows = prepared.other_set(context, rows)?;
    prepared.columns(context, &all_columns)?.fill(context, &rows, &all_rows, out)
}
