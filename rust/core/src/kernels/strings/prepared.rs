//! Chooses how a set of strings is multiplied, and numbers its features.

use std::sync::Arc;

use super::columns::StringColumns;
use super::kernel::StringKernel;
use super::set::StringSet;
use super::spectrum::Vocabulary;
use super::subsequence_features::Alphabet;
use super::text::Strings;
use crate::memory::collect;
use crate::{Context, Result};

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
            let squares = features.squared_norms()?;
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
    let all = |strings: &Strings| collect(0..strings.len());
    let all_rows = all(&rows)?;
    let Some(columns) = columns.filter(|columns| *columns != rows) else {
        return PreparedStrings::new(context, kernel, rows)?
            .fill_symmetric(context, &all_rows, out);
    };
    let all_columns = all(&columns)?;
    let prepared = PreparedStrings::new(context, kernel, columns)?;
    let rows = prepared.other_set(context, rows)?;
    prepared.columns(context, &all_columns)?.fill(context, &rows, &all_rows, out)
}
