//! The shape of a density's argument.

/// What the user's function takes as one point.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Point {
    Number,
    Vector(usize),
}

impl Point {
    pub(super) fn dimension(self) -> usize {
        match self {
            Point::Number => 1,
            Point::Vector(dimension) => dimension,
        }
    }
}
