//! The methods. Each takes a [`Task`](super::problem::Task) and returns a point with its certificate.
//!
//! | Solver | What it does |
//! |---|---|
//! | `primal` | Finds a `start` from samples, then runs the `descent` on an `objective`: over a `working_set` under a lasso term, and in rounds of `multipliers` for a hinge. Without a penalty it looks for `separation` |
//! | `dual/` | Coordinate descent on the rows' variables |
//! | `interior` | The interior-point method |
//! | `admm` | Alternates cycles of coordinate descent with updates of the rows' multipliers |
//! | `homotopy/` | Follows a fine grid of lasso penalties with one active set |
//!
//! The first two can also run in a `row_basis`. The first three `stretch` a hard margin.
//! Along a path of penalties, `primal` goes on from its `trail`.
//!
//! A step of the `descent` is a `line_search` along a direction: `quasi_newton`'s, or under a lasso
//! term a `proximal` one, which minimises a `quadratic`. Their Hessians come from `curvature` and
//! `sparse_hessian`.

pub mod admm;
mod curvature;
mod descent;
pub mod dual;
pub mod homotopy;
pub mod interior;
mod line_search;
mod multipliers;
mod objective;
pub mod primal;
mod proximal;
mod quadratic;
mod quasi_newton;
mod row_basis;
mod separation;
mod sparse_hessian;
mod start;
mod stretch;
mod trail;
mod working_set;

pub use dual::Geometry;
pub use row_basis::RowBasis;
pub use trail::Trail;
