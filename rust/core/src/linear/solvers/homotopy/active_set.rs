//! The columns in use, and a Cholesky factor of their Hessian that follows them as they come and go.
//!
//! The Hessian is `Zᵀ W Z + ridge`, for the rows' curvatures `W` as they were at the last renewal.

use super::transposed::Transposed;
use crate::linalg::UpdatedCholesky;
use crate::linalg::vector::sum_by;
use crate::memory::{collect, extend, push};
use crate::runtime::blocks;
use crate::{Context, Result};

/// Of the diagonal. A column that depends on the others then enters, and the next step pushes one out.
const RAISE: f64 = 1e-9;

#[derive(Clone, Copy)]
pub struct Member {
    /// Among the candidates.
    pub slot: usize,
    /// That its coefficient has or is about to have; 0 for the intercept.
    pub sign: f64,
}

pub struct ActiveSet {
    pub members: Vec<Member>,
    pub columns: Transposed,
    factor: UpdatedCholesky,
    curvatures: Vec<f64>,
    /// `Σ W z` over the stored values of each column in the factor.
    means: Vec<f64>,
    /// Columns whose products with the others are found together.
    batch: usize,
}

impl ActiveSet {
    /// It is empty until columns [enter](Self::enter), and has no factor until it is
    /// [renewed](Self::renew).
    pub fn new(columns: Transposed, batch: usize) -> Self {
        let (members, factor, curvatures, means) = Default::default();
        Self { members, columns, factor, curvatures, means, batch }
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Call [`complete`](Self::complete) after the last.
    pub fn enter(&mut self, candidates: &Transposed, member: Member) -> Result<()> {
        self.columns.append(candidates, member.slot)?;
        push(&mut self.members, member)
    }

    /// Of one that a [`step`](Self::step) has taken out of the factor.
    pub fn remove(&mut self, place: usize) {
        self.members.remove(place);
        self.columns.remove(place);
        self.means.remove(place);
    }

    /// Drops the factor, for one at these curvatures. Call [`complete`](Self::complete) next.
    pub fn renew(&mut self, curvatures: impl Iterator<Item = f64>) -> Result<()> {
        self.factor = UpdatedCholesky::default();
        self.means.clear();
        self.curvatures.clear();
        extend(&mut self.curvatures, curvatures)
    }

    /// Gives the factor a row for each member that lacks one. False if rounding prevents that.
    pub fn complete(&mut self, context: &Context, ridge_at: impl Fn(usize) -> f64) -> Result<bool> {
        let (first, n_new) = (self.means.len(), self.len() - self.means.len());
        if n_new == 0 {
            return Ok(true);
        }
        let (centres, mut scratch) = (&self.columns.centres, Vec::new());
        let total = sum_by([&self.curvatures], |[curvature]| curvature);
        for batch in blocks(n_new, self.batch).map(|new| first + new.start..first + new.end) {
            context.check()?;
            let (products, means) = self.columns.weighted_products(
                context,
                batch.clone(),
                &self.curvatures,
                &mut scratch,
            )?;
            extend(&mut self.means, means)?;
            for (k, place) in batch.enumerate() {
                let (centre, mean) = (centres[place], self.means[place] - centres[place] * total);
                let entry =
                    |l: usize| products[[k, l]] - centre * self.means[l] - centres[l] * mean;
                let solved = self.factor.solve_lower(collect((0..place).map(entry))?);
                let diagonal = entry(place) * (1.0 + RAISE) + ridge_at(self.members[place].slot);
                if !self.factor.push(&solved, diagonal)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// `−H⁻¹ gradient`.
    pub fn direction(&self, gradient: impl Iterator<Item = f64>) -> Result<Vec<f64>> {
        Ok(self.factor.solve_upper(self.factor.solve_lower(collect(gradient.map(|g| -g))?)))
    }

    /// Moves `theta` to the minimum of the quadratic model, along the `direction` for that
    /// `gradient`. A member that reaches 0 on the way stays there, and leaves the factor. Returns the
    /// places of those.
    pub fn step(
        &mut self,
        theta: &mut [f64],
        gradient: &[f64],
        mut direction: Vec<f64>,
    ) -> Result<Vec<usize>> {
        let (mut free, mut held, mut rest) = (collect(0..self.len())?, Vec::new(), 1.0);
        loop {
            let moves = free.iter().zip(&direction).enumerate();
            let first_zero = moves
                .filter(|&(_, (&place, change))| change * self.members[place].sign < 0.0)
                .map(|(i, (&place, change))| ((-theta[place] / change).max(0.0), i))
                .filter(|&(length, _)| length < 1.0)
                .min_by(|a, b| a.0.total_cmp(&b.0));
            let length = first_zero.map_or(1.0, |(length, _)| length);
            free.iter()
                .zip(&direction)
                .for_each(|(&place, change)| theta[place] += length * change);
            let Some((_, i)) = first_zero else { return Ok(held) };
            theta[free[i]] = 0.0;
            push(&mut held, free.remove(i))?;
            self.factor.remove(i);
            rest *= 1.0 - length;
            direction = self.direction(free.iter().map(|&place| rest * gradient[place]))?;
        }
    }
}
