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
mod kernel;
mod prepared;
mod recursion;
mod set;
mod spectrum;
mod subsequence_features;
mod text;

pub use columns::StringColumns;
pub use kernel::StringKernel;
pub use prepared::{PreparedStrings, gram};
pub use set::StringSet;
pub use text::Strings;
