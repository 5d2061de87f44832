//! The subsequence kernel's explicit features, which beat the recursion on a small alphabet.
//!
//! Feature `u` of a string is the sum of `decay^gaps` over the occurrences of `u` as a subsequence.
//! Each string is expanded over its own alphabet, so a rare letter costs only where it occurs.

use super::features::{ABSENT, Features};
use super::recursion::Recursion;
use super::text::Strings;
use crate::memory::{filled, with_capacity};
use crate::{Context, Result, dispatch};

/// The most features that may be numbered, and the most that one set of strings may store.
const MOST_FEATURES: f64 = (1 << 22) as f64;
const MOST_ENTRIES: f64 = (1 << 25) as f64;

/// Numbers each subsequence by its letters' ranks, the first letter as the lowest digit.
#[derive(Debug)]
pub struct Alphabet {
    letters: Vec<u32>,
    recursion: Recursion,
}

/// The distinct symbols in order, or `None` if there are more than `most`.
fn letters_of(symbols: &[u32], most: usize) -> Option<Vec<u32>> {
    let mut letters = Vec::new();
    // Spares the search for a symbol that was met lately.
    let mut recent = [ABSENT; 128];
    for &symbol in symbols {
        if std::mem::replace(&mut recent[symbol as usize % 128], symbol) != symbol
            && let Err(place) = letters.binary_search(&symbol)
        {
            if letters.len() == most {
                return None;
            }
            letters.insert(place, symbol);
        }
    }
    Some(letters)
}

impl Alphabet {
    /// `None` if the strings have too many letters for their subsequences to be numbered.
    pub fn new(strings: &Strings, recursion: Recursion) -> Option<Self> {
        let letters = letters_of(strings.symbols(), Self::most_letters(recursion))?;
        Some(Self { letters, recursion })
    }

    fn most_letters(recursion: Recursion) -> usize {
        (libm::pow(MOST_FEATURES, 1.0 / recursion.length as f64) as usize).min(1 << 14)
    }

    /// The features of `strings` and their squared norms, or `None` if the recursion is the
    /// cheaper way to compare them with `others`.
    pub fn expand(
        &self,
        context: &Context,
        strings: &Strings,
        others: &Strings,
    ) -> Result<Option<(Features, Vec<f64>)>> {
        let length = self.recursion.length;
        let count = |letters: &[u32]| libm::pow(letters.len() as f64, length as f64);
        let mut alphabets = with_capacity(strings.len())?;
        let (mut entries, mut nanos) = (0.0, 0.0);
        for index in 0..strings.len() {
            context.check()?;
            let string = strings.get(index);
            let Some(letters) = letters_of(string, Self::most_letters(self.recursion)) else {
                return Ok(None);
            };
            let prefixes = count(&letters) / letters.len().max(1) as f64;
            entries += count(&letters);
            nanos += string.len() as f64 * (0.4 * prefixes + 4.0 * length as f64);
            alphabets.push(letters);
        }
        let cells = strings.symbols().len() as f64 * others.symbols().len() as f64;
        let total = nanos + entries * (10.0 + 0.1 * others.len() as f64) + count(&self.letters);
        if entries > MOST_ENTRIES || total >= cells * self.recursion.nanos_per_cell() {
            return Ok(None);
        }

        let mut features = Features::with_capacity(strings.len(), entries as usize)?;
        features.width = count(&self.letters) as usize;
        let weigh = |(index, letters): (usize, &Vec<u32>)| {
            if strings.get(index).len() < length {
                return Ok((Vec::new(), Vec::new()));
            }
            Ok((self.ids(letters)?, self.weights(context, strings.get(index), letters)?))
        };
        let append = |(features, norms): &mut (Features, Vec<f64>),
                      (ids, weights): (Vec<_>, Vec<_>)| {
            let mut squared_norm = 0.0;
            for (id, weight) in ids.into_iter().zip(weights).filter(|&(_, weight)| weight > 0.0) {
                features.ids.push(id);
                features.values.push(weight);
                squared_norm += weight * weight;
            }
            features.offsets.push(features.ids.len());
            norms.push(squared_norm);
        };
        let items = alphabets.iter().enumerate();
        context
            .fold(items, nanos as usize, weigh, (features, with_capacity(strings.len())?), append)
            .map(Some)
    }

    /// The number of each subsequence of `letters`, in the order of [`weights`](Self::weights).
    fn ids(&self, letters: &[u32]) -> Result<Vec<u32>> {
        let (mut ids, mut unit) = (vec![0u32], 1);
        for _ in 0..self.recursion.length {
            let mut longer = with_capacity(ids.len() * letters.len())?;
            for letter in letters {
                let digit = self.letters.binary_search(letter).map_or(ABSENT, |r| r as u32 * unit);
                longer.extend(ids.iter().map(|id| id.saturating_add(digit)));
            }
            (ids, unit) = (longer, unit * self.letters.len() as u32);
        }
        Ok(ids)
    }

    /// The features of a string over its own `letters`.
    ///
    /// `levels[l]` weighs the subsequences of `l` letters read so far, with the gap since their last
    /// letter. Each symbol extends them all by itself, and is one more gap for those it does not.
    fn weights(&self, context: &Context, string: &[u32], letters: &[u32]) -> Result<Vec<f64>> {
        let Recursion { length, decay } = self.recursion;
        let level = |l| filled(0.0, letters.len().pow(l as u32));
        let mut levels = (0..=length).map(level).collect::<Result<Vec<_>>>()?;
        levels[0][0] = 1.0;
        for piece in string.chunks(1 + (1 << 22) / (levels[length - 1].len() + length)) {
            context.check()?;
            dispatch!(_ => for symbol in piece {
                let rank = letters.partition_point(|letter| letter < symbol);
                for l in (0..length).rev() {
                    let (shorter, longer) = levels.split_at_mut(l + 1);
                    let (shorter, fade) = (&mut shorter[l], if l == 0 { 1.0 } else { decay });
                    let extended = &mut longer[0][rank * shorter.len()..];
                    for (extended, weight) in extended.iter_mut().zip(shorter) {
                        *extended += *weight;
                        *weight *= fade;
                    }
                }
            });
        }
        Ok(levels.swap_remove(length))
    }
}
