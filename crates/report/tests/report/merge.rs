use seamsan_report::*;

use crate::samples::*;

fn rank(rank: u32) -> Report {
    let findings = if rank == 5 { vec![leak(), overflow()] } else { vec![leak()] };
    Report { host: Some(format!("node{}", rank / 4)), rank: Some(rank), ..run_with(findings) }
}

#[test]
fn add_sums_repeats_and_tells_news() {
    let mut report = Report::default();
    assert!(report.add(Finding { severity: Severity::Note, ..leak() }));
    assert!(report.add(Finding { possible_consequence: true, ..leak() }), "the error has not been shown yet");
    assert!(!report.add(leak()));
    assert!(!report.add(Finding { severity: Severity::Note, fingerprint: String::new(), ..leak() }));
    assert!(report.add(overflow()));
    let merged = &report.findings[0];
    assert_eq!((merged.severity, merged.count, merged.possible_consequence), (Severity::Error, 4, false));
    assert_eq!((merged.leak.as_ref().unwrap().bytes, report.findings.len()), (256, 2));
}

#[test]
fn hosts_and_ranks_are_listed() {
    let merged = Report::merge([0, 1, 2, 3, 4, 5, 7].map(rank));
    let origins = "seen on node0 (ranks 0-3), node1 (ranks 4-5, 7)";
    assert!(text::finding(&merged.findings[0], &plain()).contains(origins));
    assert!(text::finding(&merged.findings[1], &plain()).contains("seen on node1 (rank 5)\n"));
    assert!(html(&merged).contains(origins));
    assert!(text::summary(&merged, &plain()).contains("7 processes in 7 runs, 25% of 84,000 blocks guarded"));
}

#[test]
fn merging_merged_reports_changes_nothing() {
    let halves = [Report::merge((0..3).map(rank)), Report::merge((3..8).map(rank))];
    assert_eq!(Report::merge(halves), Report::merge((0..8).map(rank)));
}

#[test]
fn good_runs_do_not_hide_a_bad_one() {
    let clean = || run_with(Vec::new());
    let failed = Report { failure: Some("no heap".into()), ending: Some(Ending::Signal(9)), ..clean() };
    let merged = Report::merge([clean(), failed, clean()]);
    assert_eq!((merged.failure.as_deref(), merged.ending), (Some("no heap"), Some(Ending::Signal(9))));

    let merged = Report::merge([clean(), Report::default()]);
    assert!(text::summary(&merged, &plain()).contains("no errors in what was watched"));
}

#[test]
fn a_folder_of_a_thousand_reports() {
    let folder = tempfile::tempdir().unwrap();
    let paths = [folder.path().to_owned()];
    assert!(matches!(Report::load_and_merge(&paths), Err(LoadError::EmptyFolder { .. })));

    for number in 0..1000 {
        std::fs::write(folder.path().join(format!("{number}.json")), rank(number).to_json()).unwrap();
    }
    std::fs::write(folder.path().join("job.log"), "not a report").unwrap();
    let merged = Report::load_and_merge(&paths).unwrap();
    assert_eq!((merged.findings[0].count, merged.findings[0].origins.len(), merged.findings.len()), (1000, 1000, 2));

    std::fs::write(folder.path().join("17.json"), "{").unwrap();
    assert!(Report::load_and_merge(&paths).unwrap_err().to_string().contains("/17.json: the report is cut short"));
}

#[test]
fn a_merged_leak_has_the_totals_in_its_title_and_each_finding_its_command() {
    let mut lost = Finding { count: 600, ..leak() };
    lost.block.as_mut().unwrap().description = "a heap block".into();
    let run = |script: &str, findings| Report { command: vec!["python".into(), script.into()], ..run_with(findings) };
    let merged = Report::merge([run("a.py", vec![lost.clone()]), run("b.py", vec![lost, overflow()])]);
    assert_eq!(merged.findings[0].message, "a heap block was lost 1,200 times, 128 bytes in all");
    assert!(text::finding(&merged.findings[0], &plain()).contains("found by running `python a.py`, `python b.py`\n"));
    assert!(text::finding(&merged.findings[1], &plain()).contains("found by running `python b.py`\n"));
}

#[test]
fn an_excused_sighting_adds_nothing_to_the_error_at_its_line() {
    let suppressed = Some(Suppressed { by: Suppressor::Rule, rule: "known".into(), source: "a.supp:1".into() });
    let excused = Finding { severity: Severity::Note, suppressed, tests: ["test_a".into()].into(), ..leak() };
    let mut report = Report::default();
    for finding in [excused.clone(), leak(), excused] {
        report.add(finding);
    }
    assert_eq!(report.findings, [leak()]);
}
