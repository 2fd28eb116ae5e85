use seamsan_report::*;

use crate::samples::*;

/// A leak on a line of a file in a new folder.
fn leak_in(source: &str, line: u32) -> String {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.c");
    std::fs::write(&file, source).unwrap();
    leak_from(vec![own("c", "f", file.to_str().unwrap(), line)], 8).fingerprint
}

#[test]
fn stored_baselines_keep_their_meaning() {
    let stored = Report::from_json(include_bytes!("../fixtures/schema-1.json")).unwrap();
    let routes: Vec<_> = run().findings.into_iter().flat_map(|it| it.routes.into_keys()).collect();
    assert_eq!(routes, stored.findings.into_iter().map(|it| it.fingerprint).collect::<Vec<_>>());
}

#[test]
fn folders_line_shifts_and_spacing_do_not_count() {
    assert_eq!(leak_in("p = malloc(8);\n", 1), leak_in("// new\r\n\r\n\tp=malloc( 8 );\r\n", 3));
}

#[test]
fn lines_of_one_function_differ_even_with_equal_text_or_none() {
    let source = "malloc(8);\nmalloc(9);\nmalloc(8);\n";
    let fingerprints = std::collections::HashSet::from([1, 2, 3, 50, 51].map(|line| leak_in(source, line)));
    assert_eq!(fingerprints.len(), 5);
}

#[test]
fn callers_of_an_own_wrapper_differ() {
    let through_wrapper = |line| leak_from(vec![own("c", "xmalloc", "x.c", 3), own("c", "f", "table.c", line)], 8);
    assert_ne!(through_wrapper(9).fingerprint, through_wrapper(10).fingerprint);
}

#[test]
fn a_short_stack_gives_the_same_as_a_whole_one() {
    let mut whole = use_after_free();
    whole.stacks.free.splice(1..1, [library("release", "librows.so.2"), own("c", "drop", "table.c", 2)]);
    let mut short = whole.clone();
    let mut depth = 0;
    short.stacks.free.retain(|frame| {
        depth += 1;
        depth <= 2 || frame.language == "python"
    });
    assert_eq!(short.stacks.free.len(), 4);
    assert_eq!(fingerprinted(short).fingerprint, fingerprinted(whole).fingerprint);
}

#[test]
fn another_free_is_another_bug_unless_only_its_managed_caller_differs() {
    let freed = |free, access| {
        let stacks = Stacks { free, access, ..use_after_free().stacks };
        fingerprinted(Finding { stacks, ..use_after_free() }).fingerprint
    };
    let in_c = |line, caller| under(own("c", "f", "table.c", line), python(caller));
    assert_ne!(freed(in_c(2, 7), in_c(4, 8)), freed(in_c(3, 7), in_c(4, 8)));
    assert_eq!(freed(in_c(2, 6), in_c(4, 9)), freed(in_c(2, 7), in_c(4, 8)));
    assert_eq!(freed(python(6), in_c(4, 9)), freed(python(7), in_c(4, 8)));
    // With no native line of the user's, the fault is in the managed ones.
    assert_ne!(freed(python(6), python(8)), freed(python(7), python(8)));
}

#[test]
fn a_library_that_overruns_its_own_block_is_one_bug_and_one_that_is_given_short_blocks_is_several() {
    let overrun = |allocator, line| {
        let call = |function, module| under(library(function, module), python(line));
        let stacks = Stacks { access: call("fill", "librows.so"), alloc: call("make", allocator), ..Stacks::default() };
        fingerprinted(Finding { stacks, ..overflow() }).fingerprint
    };
    assert_eq!(overrun("librows.so", 5), overrun("librows.so", 8));
    assert_ne!(overrun("libarrays.so", 5), overrun("libarrays.so", 8));
}

#[test]
fn addresses_and_the_place_of_detection_do_not_count() {
    let damage = |address, lambda: &str, detected| {
        let alloc = vec![own("java", lambda, "Main.java", 4)];
        let stacks = Stacks { alloc, detected: python(detected), ..Stacks::default() };
        let process = Some(Process { pid: address, program: String::new() });
        let block = Some(Block { address: address.into(), ..Block::default() });
        fingerprinted(Finding { stacks, block, process, ..overflow() }).fingerprint
    };
    assert_eq!(damage(1, "Main$$Lambda$14/0x00007f12.run", 5), damage(2, "Main$$Lambda$9/0x7abc0c00.run", 6));
}
