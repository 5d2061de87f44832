//! The one error type. The bindings turn each variant into an ordinary Python exception.

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Bad input. The message names the argument and the cause.
    #[error("{0}")]
    Invalid(String),
    #[error("cannot allocate {bytes} bytes")]
    OutOfMemory { bytes: u128 },
    /// The caller asked for the work to stop, and holds the reason.
    #[error("interrupted")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;

/// An [`Error::Invalid`] with a formatted message.
#[macro_export]
macro_rules! invalid {
    ($($message:tt)+) => { $crate::Error::Invalid(format!($($message)+)) };
}

/// Returns an [`Error::Invalid`] with a formatted message unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::invalid!($($message)+).into());
        }
    };
}

impl From<statrs_py_linalg::NoScratch> for Error {
    fn from(failure: statrs_py_linalg::NoScratch) -> Self {
        Self::OutOfMemory { bytes: failure.0 as u128 }
    }
}
