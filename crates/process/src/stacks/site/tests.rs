//! The caches between a call and its site, against a walk that has none.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use seamsan_platform::arch::IS_RETURN_ADDRESS_ON_TOP;
use seamsan_stacks::Step;

use super::*;
use crate::stacks::{forget_busy_sites, forget_cached_sites};

const CODES: [Code; 6] = [Code::Own, Code::Generated, Code::Library, Code::BufferMaker, Code::Engine, Code::Internal];
/// So few that stacks often share their innermost frames.
const FUNCTIONS: usize = 2 * CODES.len();
/// On every processor, the return address lies on top.
const SAVED: u8 = !IS_RETURN_ADDRESS_ON_TOP as u8;

fn return_address(function: usize) -> usize {
    0x10_0000 + function * 64
}

fn words_of(function: usize) -> usize {
    2 + function % 5 * 2
}

/// The words of a stack, from the innermost return address up. An interpreter's frame ends it.
fn stack(functions: &[usize]) -> Vec<usize> {
    let engine = CODES.iter().position(|&code| code == Code::Engine).unwrap();
    let frame = |&function: &usize| [return_address(function)].into_iter().chain(vec![0; words_of(function) - 1]);
    functions.iter().chain(&[engine]).flat_map(frame).collect()
}

#[derive(Clone, Debug)]
enum Event {
    Call { functions: Vec<usize>, line: u64, depth: usize, is_busy: bool },
    NewPeriod,
    CodeChanges,
}

fn event() -> impl Strategy<Value = Event> {
    let call = (prop::collection::vec(0..FUNCTIONS, 0..7), 0..4u64, 1..=4usize, any::<bool>())
        .prop_map(|(functions, line, depth, is_busy)| Event::Call { functions, line, depth, is_busy });
    prop_oneof![40 => call, 1 => Just(Event::NewPeriod), 1 => Just(Event::CodeChanges)]
}

fn check(functions: &[usize], line: u64, depth: usize, is_busy: bool) {
    let (words, recorder) = (stack(functions), Recorder::default());
    let token = if line == 0 { ManagedPosition::SetUp.token() } else { token_of_lines(0, [line].into_iter()) };
    let query = SiteQuery { caller: Caller { sp: words.as_ptr() as usize, fp: 0 }, token, depth, is_long: depth == 4 };
    let uncached = query.in_depot(Path::ROOT);
    assert!(query.busy_site(&recorder).is_none_or(|site| site.path() == uncached));
    let site = query.site(&recorder, |_| is_busy.then_some(Class::Own));
    assert_eq!(site.path, uncached);
    // The quick walk finds what the slow one has left.
    assert_eq!(query.busy_site(&recorder).map(Classed::path), site.busy.map(|_| uncached));
}

#[test]
fn a_cached_site_is_the_one_that_a_walk_finds() {
    for function in 0..FUNCTIONS {
        let step = Step::FromSp { words: words_of(function) as u32, saved: SAVED };
        RECENT.set(return_address(function), Rule::new(step, CODES[function % CODES.len()]));
    }
    // The search for own frames is switched on once, and for good.
    for seeks_own_frames in [false, true] {
        if seeks_own_frames {
            seek_own_native_frames();
        }
        let config = Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let outcome = TestRunner::new(config).run(&prop::collection::vec(event(), 1..300), |events| {
            for event in events {
                match event {
                    Event::Call { functions, line, depth, is_busy } => check(&functions, line, depth, is_busy),
                    Event::NewPeriod => forget_busy_sites(),
                    Event::CodeChanges => forget_cached_sites(0..u64::MAX),
                }
            }
            Ok(())
        });
        outcome.unwrap();
    }
}
