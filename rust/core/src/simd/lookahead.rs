//! Asks for the next block of data bit by bit, so that memory stays busy while a kernel computes.
//! Requests in a burst would be dropped.

use super::dispatch::prefetch_address;

pub(crate) struct Lookahead {
    address: *const u8,
    stride: usize,
}

impl Lookahead {
    /// For a kernel that takes `n_steps` steps, at least one for each cache line of `upcoming`.
    #[inline(always)]
    pub fn new(upcoming: &[u8], n_steps: usize) -> Self {
        Self { address: upcoming.as_ptr(), stride: upcoming.len().div_ceil(n_steps.max(1)) }
    }

    #[inline(always)]
    pub fn step(&mut self) {
        prefetch_address(self.address);
        self.address = self.address.wrapping_add(self.stride);
    }
}

/// For a kernel with fewer steps than cache lines: a call for each step, which asks for its share.
#[inline(always)]
pub(crate) fn in_portions(upcoming: [&[u8]; 2], n_steps: usize) -> impl FnMut() {
    let mut streams = upcoming.map(|bytes| {
        let lines = bytes.len().div_ceil(64 * n_steps.max(1));
        (Lookahead::new(bytes, lines * n_steps), lines)
    });
    #[inline(always)]
    move || {
        for (lookahead, lines) in &mut streams {
            (0..*lines).for_each(|_| lookahead.step());
        }
    }
}
