//! The features of the spectrum kernel: how often a string holds each word of `length` symbols.

use std::sync::Arc;

use super::features::{ABSENT, Features};
use super::text::Strings;
use crate::memory::{filled, reserve};
use crate::runtime::blocks;
use crate::simd::prefetch;
use crate::{Context, Result, ensure};

const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Words are hashed this many at a time, so that their slots arrive from memory together.
const BATCH: usize = 32;

#[derive(Clone, Copy, Debug)]
struct Slot {
    hash: u32,
    id: u32,
}

const VACANT: Slot = Slot { hash: 0, id: ABSENT };

#[derive(Clone, Copy, Debug)]
struct Word {
    /// Where among the symbols it first occurs.
    start: u32,
    /// The entry of the features that last counted it.
    entry: u32,
}

/// Numbers the distinct words of some strings. Words of equal hash are compared in full.
#[derive(Debug)]
pub struct Vocabulary {
    strings: Arc<Strings>,
    length: usize,
    /// Open addressing: a power of two of slots, at most half of them in use.
    slots: Vec<Slot>,
    words: Vec<Word>,
}

impl Vocabulary {
    /// The words of `strings`, and each string's counts of them.
    pub fn count(
        context: &Context,
        strings: &Arc<Strings>,
        length: usize,
    ) -> Result<(Self, Features)> {
        let symbols = strings.symbols();
        ensure!(symbols.len() < 1 << 31, "the strings must hold under 2**31 characters in all");
        let mut vocabulary =
            Self { strings: strings.clone(), length, slots: vec![VACANT; 256], words: Vec::new() };
        let mut features = Features::with_capacity(strings.len(), symbols.len())?;
        // A word's hash is Σ symbolᵢ × MULTIPLIER^(length − i), which rolls along the string.
        let leading_power = MULTIPLIER.wrapping_pow(length.min(symbols.len()) as u32);
        let append =
            |hash: u64, &next: &u32| hash.wrapping_add(next.into()).wrapping_mul(MULTIPLIER);
        let mut compared = 0;
        for index in 0..strings.len() {
            let (string, first) = (strings.get(index), strings.range(index).start);
            let mut rolling = string.iter().take(length - 1).fold(0, append);
            for batch in blocks((string.len() + 1).saturating_sub(length), BATCH) {
                compared += length;
                if compared > 1 << 12 {
                    compared = 0;
                    context.check()?;
                }
                vocabulary.make_room()?;
                let mut hashes = [0; BATCH];
                for (hash, at) in hashes.iter_mut().zip(batch.clone()) {
                    rolling = append(rolling, &string[at + length - 1]);
                    *hash = ((rolling ^ rolling >> 29).wrapping_mul(MULTIPLIER) >> 32) as u32;
                    rolling = rolling.wrapping_sub(leading_power.wrapping_mul(string[at].into()));
                    prefetch(&vocabulary.slots[*hash as usize & (vocabulary.slots.len() - 1)]);
                }
                for (hash, at) in hashes.into_iter().zip(batch) {
                    vocabulary.tally(hash, first + at, &mut features, index);
                }
            }
            features.offsets.push(features.ids.len());
        }
        features.width = vocabulary.words.len();
        Ok((vocabulary, features))
    }

    /// Counts the word at `start` for string number `index`, the last of `features`.
    #[inline(always)]
    fn tally(&mut self, hash: u32, start: usize, features: &mut Features, index: usize) {
        let place = self.find(hash, &self.strings.symbols()[start..][..self.length]);
        let (slot, entry) = (&mut self.slots[place], features.ids.len() as u32);
        if let Some(word) = self.words.get_mut(slot.id as usize) {
            if word.entry as usize >= features.offsets[index] {
                features.values[word.entry as usize] += 1.0;
                return;
            }
            word.entry = entry;
        } else {
            *slot = Slot { hash, id: self.words.len() as u32 };
            self.words.push(Word { start: start as u32, entry });
        }
        features.ids.push(slot.id);
        features.values.push(1.0);
    }

    #[inline(always)]
    fn spelling(&self, id: u32) -> &[u32] {
        &self.strings.symbols()[self.words[id as usize].start as usize..][..self.length]
    }

    /// The slot that holds the word, or else the vacant one where it belongs.
    #[inline(always)]
    fn find(&self, hash: u32, spelling: &[u32]) -> usize {
        probe(&self.slots, hash, |slot| slot.hash == hash && self.spelling(slot.id) == spelling)
    }

    /// Grows the table if a batch of new words would crowd it.
    fn make_room(&mut self) -> Result<()> {
        reserve(&mut self.words, BATCH)?;
        if 2 * (self.words.len() + BATCH) > self.slots.len() {
            let mut slots = filled(VACANT, 2 * self.slots.len())?;
            for &slot in self.slots.iter().filter(|slot| slot.id != ABSENT) {
                let place = probe(&slots, slot.hash, |_| false);
                slots[place] = slot;
            }
            self.slots = slots;
        }
        Ok(())
    }

    /// Counts the words of other strings, numbered as they are here. Also returns the squared
    /// norms, to which words unknown here contribute too.
    pub fn count_other(
        &self,
        context: &Context,
        strings: &Arc<Strings>,
    ) -> Result<(Features, Vec<f64>)> {
        let (theirs, mut features) = Self::count(context, strings, self.length)?;
        let squared_norms = features.squared_norms()?;
        let mut our_ids = filled(ABSENT, features.width)?;
        for slots in theirs.slots.chunks(1 << 12) {
            context.check()?;
            for slot in slots.iter().filter(|slot| slot.id != ABSENT) {
                let place = self.find(slot.hash, theirs.spelling(slot.id));
                our_ids[slot.id as usize] = self.slots[place].id;
            }
        }
        features.ids.iter_mut().for_each(|id| *id = our_ids[*id as usize]);
        features.width = self.words.len();
        Ok((features, squared_norms))
    }
}

/// The first slot, from the home of `hash` on, that is vacant or `matches`.
#[inline(always)]
fn probe(slots: &[Slot], hash: u32, matches: impl Fn(Slot) -> bool) -> usize {
    let mut place = hash as usize & (slots.len() - 1);
    while slots[place].id != ABSENT && !matches(slots[place]) {
        place = (place + 1) & (slots.len() - 1);
    }
    place
}
