mod replay;

use std::sync::atomic::AtomicU32;

use super::*;

type Site = [AtomicU32; 2];

/// One thread of a program whose blocks die at once.
struct Program {
    policy: Policy,
    sampler: Sampler,
}

impl Program {
    fn new(seed: u64) -> Self {
        let program = Self { policy: Policy::new(|| ()), sampler: Sampler::default() };
        program.sampler.start(seed);
        program
    }

    fn is_guarded(&self, site: &Site, tier: Tier) -> bool {
        if self.sampler.would_skip() && self.policy.class_if_busy(History::new(site)).is_some() {
            self.sampler.skip();
            return false;
        }
        self.policy.choose(History::new(site), tier, &self.sampler, 0) == Choice::Guard
    }

    /// The places of the guarded ones among so many blocks in a row.
    fn allocate(&self, site: &Site, tier: Tier, blocks: usize) -> Vec<usize> {
        (0..blocks).filter(|_| self.is_guarded(site, tier)).collect()
    }
}

#[test]
fn a_sites_first_blocks_are_guarded_however_long_the_run_has_been() {
    let program = Program::new(1);
    for _ in 0..1000 {
        program.policy.begin_test();
        program.allocate(&Site::default(), Tier::Own, 1000);
    }
    assert!(program.is_guarded(&Site::default(), Tier::Own));
    assert_eq!(program.allocate(&Site::default(), Tier::Buffer, 16).len(), 16);
}

#[test]
fn a_site_that_allocates_seldom_is_always_guarded_beside_a_busy_one() {
    let (program, seldom, busy) = (Program::new(1), Site::default(), Site::default());
    for round in 0..1500 {
        program.allocate(&busy, Tier::Own, 20_000);
        assert!(program.is_guarded(&seldom, Tier::Own), "round {round}");
    }
}

#[test]
fn a_busy_site_is_sampled_to_the_end_at_a_small_cost() {
    let (program, site) = (Program::new(1), Site::default());
    program.allocate(&site, Tier::Own, 5_000_000);
    let late = program.allocate(&site, Tier::Own, 5_000_000).len();
    assert!((500..2500).contains(&late), "{late}");
}

#[test]
fn a_flood_of_new_library_sites_takes_nothing_from_buffers() {
    let program = Program::new(1);
    let guarded: usize = (0..50_000).map(|_| program.allocate(&Site::default(), Tier::Library, 16).len()).sum();
    assert!(guarded < 3000, "{guarded}");
    assert_eq!(program.allocate(&Site::default(), Tier::Buffer, 200).len(), 200);
}

#[test]
fn the_seed_alone_decides_the_sample() {
    let [one, again, other] = [1, 1, 2].map(|seed| Program::new(seed).allocate(&Site::default(), Tier::Own, 200_000));
    assert!(one == again && one != other);
}

#[test]
fn low_tiers_stop_while_many_guarded_blocks_are_live() {
    let Program { policy, sampler } = Program::new(1);
    let is_guarded = |tier| policy.choose(History::new(&Site::default()), tier, &sampler, 10_000) == Choice::Guard;
    assert_eq!([Tier::Own, Tier::Library].map(is_guarded), [true, false]);
}

#[test]
fn a_budget_refills_at_its_rate_and_no_further_than_its_savings() {
    let (budget, allowance) = (Budget::new(), Allowance { savings: 3, interval: 10 });
    let spent_at = |now| (0..10).filter(|_| budget.spend(allowance, now)).count();
    assert_eq!([0, 9, 10, 30, 1000].map(spent_at), [3, 0, 1, 2, 3]);
}

#[test]
fn a_buffer_outranks_the_line_that_asked_for_it_but_not_an_import() {
    let under_own_line = || Authors { library: true, own_line: true, ..Authors::default() };
    assert!(Tier::of(under_own_line(), Role::Buffer, 8) == Tier::Buffer);
    assert!(Tier::of(under_own_line(), Role::General, 8) == Tier::Requested);
    assert!(Tier::of(Authors { library: true, sets_up: true, ..Authors::default() }, Role::Buffer, 8) == Tier::Churn);
}

#[test]
fn a_line_that_every_test_runs_stays_guarded_in_a_flood_of_new_lines_and_loops() {
    for tier in [Tier::Buffer, Tier::Own, Tier::Called, Tier::Bytes, Tier::OwnObject] {
        let (program, line) = (Program::new(1), Site::default());
        let guarded = (0..2000).filter(|_| {
            program.policy.begin_test();
            for blocks in [1, 2, 10, 40, 300] {
                program.allocate(&Site::default(), tier, blocks);
            }
            program.is_guarded(&line, tier)
        });
        assert!(guarded.count() > 1800, "tier {}", tier as u32);
    }
}

#[test]
fn an_interpreters_own_sites_get_next_to_no_guards() {
    let program = Program::new(1);
    assert!(!program.allocate(&Site::default(), Tier::Incidental, 1000).is_empty());
    let guarded: usize = (0..10_000).map(|_| program.allocate(&Site::default(), Tier::Churn, 100).len()).sum();
    assert!(guarded < 300, "{guarded}");
}

#[test]
fn a_line_that_starts_after_a_flood_of_new_ones_is_guarded_once_it_has_returned() {
    let program = Program::new(1);
    for _ in 0..10_000 {
        program.allocate(&Site::default(), Tier::Bytes, 10);
    }
    let guarded = program.allocate(&Site::default(), Tier::Bytes, 200);
    assert!((16..200).all(|place| guarded.contains(&place)), "{guarded:?}");
}
