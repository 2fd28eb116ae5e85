use insta::assert_snapshot;
use seamsan_report::text::{self, Style};
use seamsan_report::*;

use crate::samples::*;

#[test]
fn a_finding_across_two_languages() {
    assert_snapshot!(text::finding(&use_after_free(), &plain()));
}

#[test]
fn a_repeated_finding_on_a_worker_thread() {
    let mut finding = Finding { count: 1200, possible_consequence: true, ..overflow() };
    let waiting = python(9).into_iter().map(|frame| Frame { waiting: true, ..frame });
    finding.stacks.access = under(library("worker", "librows.so.2"), waiting.collect());
    assert_snapshot!(text::finding(&finding, &plain()));
}

#[test]
fn own_frames_survive_any_depth_and_full_stacks_folds_nothing() {
    let deep = (0..200).map(|depth| library(&format!("level_{depth}_"), "libdeep.so"));
    let own_frames = (100..150).map(|line| own("c", "recurse", "gone.c", line));
    let finding = leak_from(deep.chain(python(5)).chain(own_frames).collect(), 8);

    let short = text::finding(&finding, &plain());
    assert!((100..150).all(|line| short.contains(&format!(" gone.c:{line}\n"))));
    assert!(short.contains("... 191 library frames") && short.contains("--full-stacks"));

    let full = text::finding(&finding, &Style { full_stacks: true, ..plain() });
    assert!(full.contains("level_100_") && full.contains("PyObject_Vectorcall") && !full.contains("--full-stacks"));
}

#[test]
fn source_comes_only_from_regular_files() {
    for file in ["/dev/zero", "/", "/missing.c"] {
        let shown = text::finding(&leak_from(vec![own("c", "f", file, 1)], 8), &plain());
        assert_eq!(shown.lines().nth(1).unwrap(), format!("  --> {file}:1  allocated here: 8 bytes, in f"));
    }
}

#[test]
fn the_program_cannot_steer_the_terminal() {
    let folder = tempfile::tempdir().unwrap();
    let report = hostile_run(folder.path());
    let render = |style: &Style| text::finding(&report.findings[0], style) + &text::summary(&report, style);
    let shown = render(&plain());
    assert_printable(&shown);
    assert!(shown.starts_with(r"error[use-after-free]: \u{1b}[2J\r\n\u{0}"));

    let ours = ["0", "1", "2", "1;31", "1;34"].map(|code| format!("\x1b[{code}m"));
    let coloured = render(&Style { colour: true, ..plain() });
    assert_ne!(coloured, shown);
    assert_eq!(ours.iter().fold(coloured, |text, escape| text.replace(escape, "")), shown);
}

#[test]
fn a_clean_run_takes_one_line() {
    let summary = text::summary(&run_with(Vec::new()), &plain());
    assert_eq!(summary, "seamsan: no errors; 1 process, 25% of 12,000 blocks guarded\n");
}

#[test]
fn a_summary_of_everything() {
    let mut report = run();
    report.findings.push(Finding { severity: Severity::Note, ..Finding::new(Kind::Crash, String::new()) });
    report.coverage.unwatched.push("./helper is linked statically".into());
    report.coverage.survivors.push(Process { pid: 77, program: "/usr/bin/sleep".into() });
    assert_snapshot!(text::summary(&report, &plain()));
}

#[test]
fn the_summary_claims_no_more_than_was_checked() {
    let summary = |change: fn(&mut Report)| {
        let mut report = run_with(Vec::new());
        change(&mut report);
        text::summary(&report, &plain())
    };
    assert!(summary(|it| it.failure = Some("no heap".into())).starts_with("seamsan: the check failed;"));
    assert!(summary(|it| it.coverage.processes = 0).starts_with("seamsan: nothing was checked"));
    assert!(summary(|it| it.coverage.unwatched.push("x".into())).contains("no errors in what was watched"));
    assert!(summary(|it| it.coverage.guarded_blocks = 11_999).contains(" 99% of"));
}
