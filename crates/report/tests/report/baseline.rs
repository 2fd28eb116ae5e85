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
