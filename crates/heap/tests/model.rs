//! Drives both tiers with random operations, and compares them with a list of what should be live.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use seamsan_heap::pooled::{self, Cache, Quarantine, Trouble};
use seamsan_heap::{Birth, Block, Damage, FAMILIES, MAX_EPOCH, MAX_STACK, Marks, check_range, find, guarded, inspect};
use seamsan_platform::memory::{Live, Memory};
use seamsan_platform::sys;

/// The heap's options belong to the process, so tests take turns.
static TURN: Mutex<()> = Mutex::new(());

#[derive(Clone, Debug)]
enum Step {
    Allocate { size: usize, align: usize, guard: bool, cached: bool },
    Free { which: usize, cached: bool },
    Resize { which: usize, size: usize },
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let size = || prop_oneof![8 => 1..300usize, 2 => 300..20_000usize, 1 => 100_000..600_000usize];
    let align = prop_oneof![6 => Just(16), 1 => (5..15u32).prop_map(|shift| 1 << shift)];
    let allocate = (size(), align, prop::bool::weighted(0.2), prop::bool::weighted(0.9))
        .prop_map(|(size, align, guard, cached)| Step::Allocate { size, align, guard, cached });
    let free = (any::<usize>(), prop::bool::weighted(0.9)).prop_map(|(which, cached)| Step::Free { which, cached });
    let resize = (any::<usize>(), size()).prop_map(|(which, size)| Step::Resize { which, size });
    prop::collection::vec(prop_oneof![5 => allocate, 4 => free, 1 => resize], 1..200)
}

/// Every other call lets pages be opened ahead.
fn configure(guard_before: bool, use_mprotect: bool) {
    static OPENS_AHEAD: AtomicBool = AtomicBool::new(false);
    guarded::keep_freed_contents(32 << 20);
    guarded::configure(guarded::Options {
        guard_before,
        use_mprotect: use_mprotect || !sys::has_guard_advice(),
        opens_ahead: OPENS_AHEAD.fetch_not(Relaxed),
        max_small_blocks: 10_000,
        max_mappings: 30_000,
    });
}

fn bytes(start: usize, length: usize) -> &'static mut [u8] {
    // SAFETY: the tests pass ranges that the heap has mapped, and use one slice at a time.
    unsafe { std::slice::from_raw_parts_mut(start as *mut u8, length) }
}

/// Asks the kernel, which answers a closed page with an error and not a signal.
fn is_readable(address: usize) -> bool {
    // SAFETY: the call reads one word, and then fails because it is given no valid action.
    unsafe { sys::call(libc::SYS_rt_sigprocmask, [usize::MAX, address & !7, 0, 8]) != Err(libc::EFAULT) }
}

fn allocate(cache: Option<&mut Cache>, size: usize, align: usize, guard: bool, stack: u32) -> Block {
    let birth = Birth { family: (stack as usize % (FAMILIES - 1)) as u8, stack, epoch: 7 };
    let allocation = match guard {
        true => guarded::allocate(size, align, birth).unwrap(),
        false => pooled::allocate(cache, size, align, birth, |damage| panic!("{damage:?}")).unwrap(),
    };
    assert_eq!(allocation.start % align, 0);
    assert!(!allocation.zeroed || bytes(allocation.start, size) == vec![0; size]);
    bytes(allocation.start, size).fill(stack as u8);
    live_block(allocation.start, size, birth, guard)
}

fn live_block(start: usize, size: usize, Birth { family, stack, epoch }: Birth, guarded: bool) -> Block {
    Block { start, size, family, alloc_stack: stack, free_stack: None, epoch, marks: Marks::default(), guarded }
}

fn assert_change_is_noticed(block: Block, address: usize) {
    let canary = std::mem::replace(&mut bytes(address, 1)[0], 0);
    assert_eq!(inspect(&block), Some(Damage { block, address }));
    bytes(address, 1)[0] = canary;
}

fn free(cache: Option<&mut Cache>, block: &Block) {
    if block.guarded {
        assert!(guarded::free(block, 99));
    } else {
        pooled::free(cache, pooled::live_slot(block.start).unwrap(), 99, Quarantine::Short);
    }
}

fn check_and_free(cache: Option<&mut Cache>, block: &Block) {
    assert_eq!(find(block.start), Some(*block));
    assert_eq!(find(block.end() - 1), Some(*block));
    assert!(bytes(block.start, block.size) == vec![block.alloc_stack as u8; block.size]);
    assert_eq!(inspect(block), None);
    assert_eq!(check_range(block.start, block.size), Ok(()));
    assert_eq!(check_range(block.start, block.size + 1), Err(*block));
    free(cache, block);
    assert_eq!(check_range(block.start, 1).unwrap_err().free_stack, Some(99));
    assert_eq!(is_readable(block.start), !block.guarded);
}

fn run<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let _turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let passes = |value| {
        test(value);
        Ok(())
    };
    TestRunner::new(config).run(&strategy, passes).unwrap();
}

#[test]
fn blocks_keep_their_contents_and_records_until_they_are_freed() {
    let cache = Mutex::new(Cache::default());
    run(150, (steps(), any::<bool>(), any::<bool>()), |(steps, guard_before, use_mprotect)| {
        configure(guard_before, use_mprotect);
        let (cache, mut live) = (&mut *cache.lock().unwrap(), Vec::new());
        for (step, stack) in steps.into_iter().zip(1..) {
            match step {
                Step::Allocate { size, align, guard, cached } => {
                    live.push(allocate(cached.then_some(cache), size, align, guard, stack));
                }
                _ if live.is_empty() => {}
                Step::Free { which, cached } => {
                    check_and_free(cached.then_some(cache), &live.swap_remove(which % live.len()));
                }
                Step::Resize { which, size } => {
                    let which = which % live.len();
                    let block = &mut live[which];
                    let birth = Birth { family: block.family, stack: block.alloc_stack, epoch: block.epoch };
                    if pooled::live_slot(block.start).is_some_and(|slot| pooled::resize(slot, size, birth)) {
                        block.size = size;
                        bytes(block.start, size).fill(block.alloc_stack as u8);
                    }
                }
            }
        }
        let mut found = Vec::new();
        seamsan_heap::for_each_block(|block| found.extend(block.is_live().then_some(block)));
        found.sort_by_key(|block| block.start);
        live.sort_by_key(|block| block.start);
        assert_eq!(found, live);
        live.iter().for_each(|block| check_and_free(Some(cache), block));
    });
}

#[test]
fn a_byte_next_to_a_block_is_closed_or_its_change_is_noticed() {
    let sides = (any::<bool>(), any::<bool>(), any::<bool>(), any::<bool>());
    run(400, (prop_oneof![1..600usize, 130_000..140_000usize], sides), |(size, (guard, after, before, mprotect))| {
        configure(before, mprotect);
        let blocks = [1, 2, 3].map(|stack| allocate(None, size, 16, guard, stack));
        let block = blocks[1];
        let address = if after { block.end() } else { block.start - 1 };
        let on_own_page = address / 4096 == (if after { address - 1 } else { address + 1 }) / 4096;
        if guard && !on_own_page {
            assert!(!is_readable(address));
            assert_eq!(find(address), Some(block));
        } else {
            assert_change_is_noticed(block, address);
        }
        blocks.iter().for_each(|block| check_and_free(None, block));
    });
}

#[test]
fn a_write_to_a_freed_pooled_block_is_noticed_when_its_slot_is_reused() {
    run(100, (1..256usize, any::<usize>()), |(size, offset)| {
        let block = allocate(None, size, 16, false, 5);
        free(None, &block);
        let address = block.start + offset % size;
        bytes(address, 1)[0] ^= 1;
        let mut noticed = None;
        let mut notice = |trouble| noticed = if let Trouble::Damage(damage) = trouble { Some(damage) } else { None };
        let birth = Birth { family: 0, stack: 6, epoch: 0 };
        let mut taken = Vec::new();
        while taken.last() != Some(&block.start) {
            taken.push(pooled::allocate(None, size, 16, birth, &mut notice).unwrap().start);
        }
        assert_eq!(noticed.map(|damage| (damage.address, damage.block.alloc_stack)), Some((address, 5)));
        for start in taken {
            free(None, &find(start).unwrap());
        }
    });
}

#[test]
fn a_large_block_grows_into_its_room_and_keeps_its_redzone() {
    run(30, 300_000..3_000_000usize, |size| {
        let room = pooled::with_room_to_grow(size);
        let first = allocate(None, room, 16, false, 3);
        let slot = pooled::live_slot(first.start).unwrap();
        let birth = Birth { family: first.family, stack: first.alloc_stack, epoch: first.epoch };
        assert!(!pooled::resize(slot, size / 2, birth));
        for size in [size, size + size / 3, room] {
            assert!(pooled::resize(slot, size, birth));
            let (block, address) = (Block { size, ..first }, first.start + size);
            assert_eq!((find(first.start), inspect(&block)), (Some(block), None));
            assert_change_is_noticed(block, address);
        }
        free(None, &first);
    });
}

#[test]
fn a_record_holds_the_extremes_of_each_field() {
    let extreme = |least: u32, limit: u32| prop_oneof![Just(least), Just(limit - 1), least..limit];
    let birth = (extreme(0, FAMILIES as u32 - 1), extreme(1, MAX_STACK), extreme(0, MAX_EPOCH));
    let size = prop_oneof![1..40usize, 1000..1040usize, Just(70_000)];
    run(300, (size, birth, extreme(1, MAX_STACK)), |(size, (family, stack, epoch), free_stack)| {
        let (cache, family) = (&mut Cache::default(), family as u8);
        let birth = Birth { family, stack, epoch };
        let start = pooled::allocate(None, size, 16, birth, |_| ()).unwrap().start;
        let live = live_block(start, size, birth, false);
        assert_eq!(find(start), Some(live));
        assert!(!pooled::try_free(cache, start, family ^ 1, free_stack, Quarantine::Short));
        assert!(!pooled::try_free(cache, start + 16, family, free_stack, Quarantine::Short));
        if !pooled::try_free(cache, start, family, free_stack, Quarantine::Short) {
            assert!(size > 1016);
            pooled::free(None, pooled::live_slot(start).unwrap(), free_stack, Quarantine::Short);
        }
        assert_eq!(find(start), Some(Block { free_stack: Some(free_stack), epoch: 0, ..live }));
        assert!(!pooled::try_free(cache, start, family, free_stack, Quarantine::Short));
    });
}

#[test]
fn a_freed_guarded_block_opens_with_its_contents() {
    run(60, (prop_oneof![1..9000usize, 200_000..300_000usize], any::<bool>()), |(size, use_mprotect)| {
        configure(false, use_mprotect);
        let block = allocate(None, size, 16, true, 42);
        free(None, &block);
        assert!(guarded::allow_access(block.start + size / 2));
        assert!(bytes(block.start, size) == vec![42; size]);
    });
}

fn resident_pages(block: &Block) -> usize {
    let pages = guarded::pages_of(block);
    let mut states = vec![0u8; pages.len() / 4096];
    // SAFETY: the call fills in one byte for each page.
    unsafe { sys::call(libc::SYS_mincore, [pages.start, pages.len(), states.as_mut_ptr() as usize]) }.unwrap();
    states.iter().filter(|&state| state & 1 != 0).count()
}

#[test]
fn a_huge_block_moves_without_a_second_copy_or_filling_its_untouched_pages() {
    run(3, (70_000_000..80_000_000usize, 1..30_000_000usize), |(size, place)| {
        configure(false, false);
        let birth = Birth { family: 0, stack: 1, epoch: 0 };
        let [old, new] = [size, 2 * size].map(|size| guarded::allocate(size, 16, birth).unwrap());
        let written = [0, place, 2 * place, size - 1];
        written.iter().for_each(|offset| bytes(old.start + offset, 1)[0] = 9);
        // SAFETY: both blocks are live and long enough.
        unsafe { seamsan_heap::move_contents(old.start, new, size) };
        let [old, new] = [old, new].map(|allocation| find(allocation.start).unwrap());
        // Each write may have brought in a huge page.
        assert!(resident_pages(&old) < 10 && resident_pages(&new) <= 6 * 512);
        assert!(written.iter().all(|offset| bytes(new.start + offset, 1) == [9]));
        assert_eq!(inspect(&old), None);
        [old, new].iter().for_each(|block| free(None, block));
    });
}

#[test]
fn threads_free_each_others_blocks() {
    run(2, Just(()), |()| {
        configure(false, false);
        let exchange = Mutex::new(Vec::new());
        std::thread::scope(|scope| {
            for thread in 1..=8 {
                let exchange = &exchange;
                scope.spawn(move || {
                    let cache = &mut Cache::default();
                    for round in 0..5000 {
                        let block = allocate(Some(cache), 1 + round % 200, 16, round % 50 == 0, thread);
                        let mut blocks = exchange.lock().unwrap();
                        blocks.push(block);
                        let oldest = (blocks.len() > 100).then(|| blocks.swap_remove(round % 100));
                        drop(blocks);
                        if let Some(block) = oldest {
                            check_and_free(Some(cache), &block);
                        }
                    }
                });
            }
        });
        exchange.into_inner().unwrap().iter().for_each(|block| check_and_free(None, block));
    });
}

/// No handler is installed here, so a read of the null pointer's link would end the process.
#[test]
fn a_list_is_walked_without_following_its_null_pointer() {
    let last = [7, 0usize];
    let first = [7, last.as_ptr() as usize];
    let nodes = [first.as_ptr() as usize, last.as_ptr() as usize];
    assert_eq!(Live.list(std::hint::black_box(nodes[0]), 8).collect::<Vec<_>>(), nodes);
    assert_eq!(Live.list(0, 8).count(), 0);
}

#[test]
fn a_freed_slot_is_kept_while_its_thread_frees_16_kib_of_its_size() {
    run(30, 1..2000usize, |size| {
        let (cache, birth) = (&mut Cache::default(), Birth { family: 0, stack: 1, epoch: 0 });
        let mut starts = Vec::new();
        for _ in 0..3000 {
            let start = match pooled::try_allocate(cache, size, birth) {
                Some(start) => start.get(),
                None => allocate(Some(cache), size, 16, false, 1).start,
            };
            let block = find(start).unwrap();
            if !pooled::try_free(cache, start, block.family, 99, Quarantine::Short) {
                free(Some(cache), &block);
            }
            starts.push(start);
        }
        let largest_slot = (size + 8).next_multiple_of(16).max(32) * 5 / 4;
        let rest = (16 << 10) / largest_slot;
        assert!(starts.windows(rest + 1).all(|window| !window[1..].contains(&window[0])));
        assert!(starts[1500..].iter().all(|start| starts[..1500].contains(start)), "slots are used again");
    });
}

#[test]
fn the_long_quarantine_holds_a_slot_for_its_budget_and_then_lets_it_go() {
    run(4, 100..5000usize, |size| {
        let cache = &mut Cache::default();
        let mut allocate_and_free = || {
            let start = allocate(Some(cache), size, 16, false, 1).start;
            pooled::free(Some(cache), pooled::live_slot(start).unwrap(), 99, Quarantine::Long);
            start
        };
        let first = allocate_and_free();
        let later = (0..4 * pooled::QUARANTINE_BUDGET / size).position(|_| allocate_and_free() == first);
        assert!(later.is_some_and(|later| later > pooled::QUARANTINE_BUDGET / size / 2), "{later:?}");
    });
}

#[test]
fn threads_share_the_long_quarantine_and_lose_no_slot() {
    run(1, Just(()), |()| {
        const SIZE: usize = 3000;
        let held = pooled::QUARANTINE_BUDGET / SIZE;
        let churn = |thread| {
            let (cache, mut starts) = (&mut Cache::default(), HashSet::new());
            for _ in 0..3 * held {
                let block = allocate(Some(cache), SIZE, 16, false, thread);
                assert_eq!(find(block.start), Some(block), "no other thread has it");
                pooled::free(Some(cache), pooled::live_slot(block.start).unwrap(), 99, Quarantine::Long);
                starts.insert(block.start);
            }
            starts
        };
        let starts: HashSet<usize> = std::thread::scope(|scope| {
            let threads = [1, 2, 3, 4].map(|thread| scope.spawn(move || churn(thread)));
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        });
        assert!((held / 2..2 * held).contains(&starts.len()), "{} slots for {held}", starts.len());
    });
}

#[test]
fn a_slot_that_was_trimmed_or_never_used_is_no_valid_range() {
    run(1, Just(()), |()| {
        let cache = &mut Cache::default();
        let blocks: Vec<_> = (0..10_000).map(|_| allocate(Some(cache), 7000, 16, false, 1)).collect();
        let (stale, last) = (blocks[5000], blocks.iter().max_by_key(|block| block.start).unwrap());
        assert!(check_range(last.start + 7200, 8).is_err());
        blocks.iter().for_each(|block| free(Some(cache), block));
        let others: Vec<_> = (0..20_000).map(|_| allocate(Some(cache), 14_000, 16, false, 1)).collect();
        assert_eq!(seamsan_platform::memory::peek(stale.start), 0, "its pages went back");
        let known = check_range(stale.start, 8).unwrap_err();
        assert_eq!((known.alloc_stack, known.free_stack, inspect(&known)), (stale.alloc_stack, Some(99), None));
        others.iter().for_each(|block| free(Some(cache), block));
    });
}
