//! Replays the allocations of real suites, which `scripts/record-trace` recorded under Python 3.11 and 3.12.

use super::{Program, Site};
use crate::Tier;

/// `bitarray.test_util` of bitarray 3.13.0, with the package as own code.
const BITARRAY: &str = include_str!("../../traces/bitarray.txt");
/// `test_indexing` of NumPy 2.2.6, with its tests as own code.
const NUMPY: &str = include_str!("../../traces/numpy.txt");

/// The blocks of one site in one test.
struct Run {
    site: usize,
    tier: Tier,
    blocks: usize,
    guarded: usize,
}

struct Suite {
    program: Program,
    trace: &'static str,
    sites: Vec<Site>,
}

fn parse(word: &str) -> Run {
    let numbers: Vec<usize> = word.split(',').map(|number| number.parse().unwrap()).collect();
    Run { site: numbers[0], tier: Tier::from_repr(numbers[1] as u8).unwrap(), blocks: numbers[2], guarded: 0 }
}

impl Suite {
    fn new(trace: &'static str) -> Self {
        let sites = trace.split_whitespace().map(|_| Site::default()).collect();
        Self { program: Program::new(1), trace, sites }
    }

    /// Runs every test once. A trace keeps no order within a test, so its sites take turns.
    fn replay(&self) -> Vec<Run> {
        let mut all = Vec::new();
        for test in self.trace.lines() {
            self.program.policy.begin_test();
            let mut runs: Vec<Run> = test.split(' ').map(parse).collect();
            let mut active: Vec<&mut Run> = runs.iter_mut().collect();
            let mut turn = 0;
            while !active.is_empty() {
                for run in &mut active {
                    run.guarded += usize::from(self.program.is_guarded(&self.sites[run.site], run.tier));
                }
                turn += 1;
                active.retain(|run| run.blocks > turn);
            }
            all.append(&mut runs);
        }
        all
    }

    /// What comes next is other tests of the same kind, whose lines are all new.
    fn forget_sites(&mut self) {
        self.sites.fill_with(Site::default);
    }
}

fn guarded_share<'a>(runs: impl IntoIterator<Item = &'a Run>) -> f64 {
    let (mut guarded, mut blocks) = (0, 0);
    for run in runs {
        guarded += run.guarded;
        blocks += run.blocks;
    }
    guarded as f64 / blocks as f64
}

/// The share of guarded blocks where a test takes only a few from a line.
fn share_of_seldom(runs: &[Run], tier: Tier) -> f64 {
    guarded_share(runs.iter().filter(|run| run.tier == tier && run.blocks <= 4))
}

/// The first and the tenth round of a suite whose lines are new each time, and the tenth of one whose lines stay.
fn rounds(trace: &'static str) -> [Vec<Run>; 3] {
    let (mut growing, repeating) = (Suite::new(trace), Suite::new(trace));
    let mut later = Vec::new();
    let first = growing.replay();
    for _ in 1..10 {
        growing.forget_sites();
        later = growing.replay();
        repeating.replay();
    }
    [first, later, repeating.replay()]
}

#[test]
fn a_real_suite_has_few_blocks_guarded_and_fewer_the_longer_it_is() {
    for (trace, most) in [(BITARRAY, 0.03), (NUMPY, 0.015)] {
        let [first, growing, repeating] = rounds(trace).map(|runs| guarded_share(&runs));
        assert!(first < most && growing < 0.6 * first && repeating < growing, "{first}, {growing}, {repeating}");
    }
}

#[test]
fn lines_that_seldom_make_what_native_code_uses_stay_guarded_in_a_suite_ten_times_as_long() {
    for (trace, tiers) in [(BITARRAY, [Tier::Own, Tier::Bytes]), (NUMPY, [Tier::Buffer, Tier::Bytes])] {
        for (round, runs) in rounds(trace).iter().enumerate() {
            let shares = tiers.map(|tier| share_of_seldom(runs, tier));
            assert!(shares.iter().all(|&share| share > 0.9), "round {round}: {shares:?}");
        }
    }
}

#[test]
fn a_flood_of_own_objects_takes_nothing_from_a_few_buffers() {
    for runs in rounds(BITARRAY) {
        let share = guarded_share(runs.iter().filter(|run| run.tier == Tier::Buffer));
        assert!(share > 0.6, "{share}");
    }
}

#[test]
fn the_work_of_the_interpreter_and_the_test_runner_gets_next_to_no_guards() {
    for trace in [BITARRAY, NUMPY] {
        let share = guarded_share(Suite::new(trace).replay().iter().filter(|run| !run.tier.recurs()));
        assert!(share < 0.0005, "{share}");
    }
}
