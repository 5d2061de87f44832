//! Two trees side by side, and what a radius means for their reduced distances.

use crate::memory::collect;
use crate::neighbors::filter::{Filter, Norm};
use crate::neighbors::index::Index;
use crate::neighbors::metric::Kind;
use crate::neighbors::tree::KdTree;
use crate::neighbors::tree::boxes::BoxTree;
use crate::neighbors::tree::ruler::{Ruler, last_inside};
use crate::{Context, Result, ensure, invalid};

pub struct Join<'a> {
    pub(super) first: &'a BoxTree,
    pub(super) second: &'a BoxTree,
    pub(super) ruler: Ruler<'a>,
    pub(super) filter: &'a Filter,
    /// Whether a distance follows from its reduced form. If not, that is only an estimate, and
    /// pairs that pass it are measured.
    pub(super) is_exact: bool,
}

/// A radius as reduced distances. They are equal if the join is exact.
#[derive(Clone, Copy)]
pub struct Limits {
    /// A pair at no more than this is within the radius.
    pub certain: f64,
    /// A pair at more than this is not.
    pub possible: f64,
}

impl Index {
    /// The same tree in a periodic box. A period of 0 leaves its column open.
    pub fn with_periods(&self, periods: &[f64]) -> Result<Self> {
        let tree = self.minkowski_tree()?.with_periods(periods)?;
        Ok(Self::on_tree(tree.into(), self.filter().metric.clone()))
    }

    fn minkowski_tree(&self) -> Result<&KdTree> {
        let metric = &self.filter().metric;
        let suits = matches!(metric.kind, Kind::Minkowski(_)) && metric.factors.is_empty();
        let tree = self.tree().filter(|_| suits).map(|tree| &**tree);
        tree.ok_or_else(|| invalid!("this needs a tree under an unweighted Minkowski distance"))
    }
}

impl<'a> Join<'a> {
    /// The distance and the periodic box are those of `first`.
    pub fn new(context: &Context, first: &'a Index, second: &'a Index) -> Result<Self> {
        let (n_dims, found) = (first.n_cols(), second.n_cols());
        ensure!(
            found == n_dims,
            "the other points have {found} columns, but the tree has {n_dims}"
        );
        let (tree, filter) = (first.minkowski_tree()?, first.filter());
        let (first, second) = (tree.boxes(context)?, second.minkowski_tree()?.boxes(context)?);
        tree.check_holds(second)?;
        let ruler = Ruler {
            norm: filter.norm,
            n_dims,
            factors: &[],
            periods: tree.periods(),
            is_fused: false,
        };
        let is_exact =
            filter.distance_from(1.0).is_some() && first.is_moderate && second.is_moderate;
        Ok(Self { first, second, ruler, filter, is_exact })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.first.n_rows() == 0 || self.second.n_rows() == 0
    }

    pub(super) fn is_with_itself(&self) -> bool {
        std::ptr::eq(self.first, self.second)
    }

    /// In an exact join, the distance for a reduced one.
    fn distance_from(&self, reduced: f64) -> f64 {
        if self.ruler.norm == Norm::Squares { reduced.sqrt() } else { reduced }
    }

    pub(super) fn limits(&self, radius: f64) -> Limits {
        if self.is_exact || radius < 0.0 {
            let limit = last_inside(|reduced| self.distance_from(reduced) <= radius);
            return Limits { certain: limit, possible: limit };
        }
        let (slack, at_radius) = (self.filter.slack, self.filter.estimate_at(radius, 1.0));
        let certain = slack.narrow(at_radius.min(slack.ceiling) / self.filter.spread);
        Limits { certain, possible: slack.widen(at_radius) }
    }

    pub(super) fn all_limits(&self, radii: &[f64]) -> Result<Vec<Limits>> {
        collect(radii.iter().map(|&radius| self.limits(radius)))
    }
}
