//! The rules that were met lately. Each entry is one word, so threads and signal handlers share them.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Rule;

/// A large program passes about this many calls again and again.
const ENTRIES: usize = 1 << 15;

pub struct RuleCache([AtomicU64; ENTRIES]);

/// It covers the bits of the address that the entry's place does not. So another address, or an empty entry, leaves
/// bits above the rule.
#[inline(always)]
fn tag(pc: usize) -> u64 {
    (!pc as u64) << (Rule::BITS - ENTRIES.ilog2())
}

impl RuleCache {
    #[expect(clippy::new_without_default, reason = "it is too large for a stack")]
    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; _])
    }

    #[inline(always)]
    fn with_bits(&self, pc: usize, bits: u32) -> Option<Rule> {
        let rule = self.0[pc % ENTRIES].load(Relaxed) ^ tag(pc);
        (rule >> bits == 0).then_some(Rule::from_bits(rule as u32))
    }

    #[inline(always)]
    pub fn get(&self, pc: usize) -> Option<Rule> {
        self.with_bits(pc, Rule::BITS)
    }

    /// The same if the frame has a fixed size.
    #[inline(always)]
    pub fn with_fixed_size(&self, pc: usize) -> Option<Rule> {
        self.with_bits(pc, Rule::FIXED_SIZE_BITS)
    }

    pub fn set(&self, pc: usize, rule: Rule) {
        self.0[pc % ENTRIES].store(tag(pc) ^ u64::from(rule.bits()), Relaxed);
    }

    pub fn clear(&self) {
        self.0.iter().filter(|entry| entry.load(Relaxed) != 0).for_each(|entry| entry.store(0, Relaxed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Code, Step};

    #[test]
    fn a_rule_is_found_only_at_its_own_address() {
        static CACHE: RuleCache = RuleCache::new();
        let (pc, step) = (0x7F12_3456_789A, Step::FromFp { words: 2, saved: 2 });
        assert!(CACHE.get(pc).is_none());
        CACHE.set(pc, Rule::new(step, Code::Own));
        assert_eq!(CACHE.get(pc).map(Rule::step), Some(step));
        assert!(CACHE.with_fixed_size(pc).is_none());
        assert!((15..47).all(|bit| CACHE.get(pc ^ 1 << bit).is_none()));
        CACHE.clear();
        assert!(CACHE.get(pc).is_none());
    }
}
