//! What a run did, in a form that tells a difference between two settings from what varies by itself.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read};

use seamsan_report::Ending;

/// Longer lines count in parts.
const MAX_LINE: u64 = 1 << 20;
/// Beyond so many different words and lines, the rest share their counts.
const MAX_FEATURES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Feature {
    Ending(Option<(bool, i32)>),
    /// A line or a word of output, by its hash.
    Text(u64),
}

/// How often each feature came. Order does not count, since threads and sets change it.
#[derive(Clone, Default)]
pub struct Behaviour(HashMap<Feature, u64>);

impl Behaviour {
    pub fn new(ending: Option<Ending>) -> Self {
        let ending = ending.map(|ending| match ending {
            Ending::ExitCode(code) => (false, code),
            Ending::Signal(signal) => (true, signal),
        });
        Self([(Feature::Ending(ending), 1)].into())
    }

    /// A line may hold a time as well as a result, so its words count too.
    pub fn add_output(&mut self, output: impl Read) -> io::Result<()> {
        let (mut output, mut line) = (BufReader::new(output), Vec::new());
        while output.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? != 0 {
            let words = line.split(|byte| byte.is_ascii_whitespace() || b",;()[]{}=".contains(byte));
            for text in words.filter(|word| !word.is_empty()).chain([&line[..]]) {
                let mut hasher = DefaultHasher::new();
                text.hash(&mut hasher);
                let (own, shared) = (Feature::Text(hasher.finish()), Feature::Text(hasher.finish() % 4096));
                let has_room = self.0.len() < MAX_FEATURES || self.0.contains_key(&own);
                *self.0.entry(if has_room { own } else { shared }).or_default() += 1;
            }
            line.clear();
        }
        Ok(())
    }

    fn count(&self, feature: &Feature) -> u64 {
        self.0.get(feature).copied().unwrap_or(0)
    }
}

/// The features that are the same in every run of the usual kind, and otherwise in every run of the other.
pub struct Difference {
    usual: Behaviour,
    features: HashSet<Feature>,
}

impl Difference {
    pub fn new(usual: Behaviour, other: &Behaviour) -> Self {
        let features = usual.0.keys().chain(other.0.keys()).filter(|it| usual.count(it) != other.count(it));
        Self { features: features.copied().collect(), usual }
    }

    pub fn exists(&self) -> bool {
        !self.features.is_empty()
    }

    pub fn add_run(&mut self, run: &Behaviour, is_usual: bool) {
        self.features.retain(|feature| (run.count(feature) == self.usual.count(feature)) == is_usual);
    }

    pub fn shows_in(&self, run: &Behaviour) -> bool {
        self.features.iter().any(|feature| run.count(feature) != self.usual.count(feature))
    }

    pub fn name(&self) -> &'static str {
        if self.features.iter().any(|it| matches!(it, Feature::Ending(_))) { "exit status" } else { "output" }
    }
}
