use seamsan_report::*;

use crate::samples::*;

fn baseline(findings: Vec<Finding>) -> Baseline {
    Baseline::new(&run_with(findings), "known.json")
}

#[test]
fn only_new_findings_fail() {
    let mut baseline = baseline(vec![leak(), harmless_leak()]);
    let mut known = leak();
    assert!(baseline.apply(&mut known) && baseline.apply(&mut leak()));
    assert!(text::finding(&known, &plain()).contains("note: already in the baseline known.json"));
    assert_eq!(known.severity, Severity::Note);

    assert!(!baseline.apply(&mut leak_from(under(own("c", "describe", "table.c", 10), python(9)), 64)));
    assert!(!baseline.apply(&mut Finding { severity: Severity::Error, ..harmless_leak() }));
}

#[test]
fn the_report_of_a_baselined_run_can_be_the_next_baseline() {
    let mut known = leak();
    baseline(vec![leak()]).apply(&mut known);
    assert!(baseline(vec![known]).apply(&mut leak()));
}

#[test]
fn without_source_lines_may_move_but_one_more_finding_fails() {
    let at = |line| leak_from(vec![own("c", "f", "gone.c", line)], 8);
    for lines in [[20, 21, 22], [30, 10, 11], [10, 11, 30]] {
        let mut baseline = baseline(vec![at(10), at(11)]);
        assert_eq!(lines.map(|line| baseline.apply(&mut at(line))), [true, true, false]);
        assert!(baseline.apply(&mut at(lines[0])));
    }
}

/// As a report has it that lists no routes.
fn stored(finding: Finding) -> Finding {
    let mut finding = fingerprinted(finding);
    finding.fingerprint = std::mem::take(&mut finding.routes).into_keys().next().unwrap();
    finding
}

#[test]
fn a_finding_without_routes_still_excuses_code_that_has_become_own() {
    let installed = |line| {
        let mut finding = leak_from(under(own("c", "describe", "table.c", 9), python(line)), 8);
        finding.stacks.alloc[0].own = false;
        stored(finding)
    };
    assert!(baseline(vec![installed(9)]).apply(&mut leak()));
    assert!(!baseline(vec![installed(8)]).apply(&mut leak()));
}

#[test]
fn only_a_short_stack_excuses_one_with_further_own_frames() {
    let from = |callers: &[Frame]| {
        let mut finding = leak_from([&[library("rows_load", "librows.so")], callers].concat(), 8);
        finding.block.as_mut().unwrap().guarded = false;
        finding
    };
    let (wrapper, start) = (library("rows_open", "librows.so"), library("clone3", "libc.so.6"));
    let mut whole = from(&[vec![wrapper.clone()], python(5)].concat());
    assert!(!baseline(vec![stored(from(&[start]))]).apply(&mut whole));
    assert!(baseline(vec![stored(from(&[wrapper]))]).apply(&mut whole));
}

/// The leak of an interpreter's object, whose site has this line or none.
fn object_from(line: Option<Frame>, maker: &str) -> Finding {
    let mut finding = leak_from([internal(maker)].into_iter().chain(line).collect(), 8);
    finding.block.as_mut().unwrap().guarded = false;
    finding
}

#[test]
fn a_known_finding_excuses_one_in_whichever_way_and_order_it_is_recognised() {
    let at = |line| object_from(Some(Frame { own: false, ..own("python", "load", "lib.py", line) }), "PyTuple_New");
    let lineless = || object_from(None, "PyTuple_New");
    for known in [fingerprinted, stored] {
        let excused = |lines: &[u32], run: [Finding; 3]| {
            let mut baseline = baseline(lines.iter().map(|&line| known(at(line))).collect());
            run.map(|mut finding| baseline.apply(&mut finding))
        };
        assert_eq!(excused(&[1], [at(1), lineless(), at(1)]), [true, false, true]);
        assert_eq!(excused(&[1], [lineless(), at(1), lineless()]), [true, false, true]);
        assert_eq!(excused(&[1, 2], [lineless(), at(1), at(2)]), [true, true, false]);
        assert_eq!(excused(&[1, 2], [lineless(), at(2), at(1)]), [true, true, false]);
    }
}

#[test]
fn a_block_from_a_librarys_line_is_still_excused_when_its_site_has_no_lines() {
    let from = object_from;
    let line = |own| Some(Frame { own, ..python(5).into_iter().find(Frame::is_managed).unwrap() });
    for known in [fingerprinted, stored] {
        let excuses = |line, maker| baseline(vec![known(from(line, "PyTuple_New"))]).apply(&mut from(None, maker));
        assert!(excuses(line(false), "PyTuple_New"));
        assert!(!excuses(line(false), "PyList_New") && !excuses(line(true), "PyTuple_New"));
    }
}
