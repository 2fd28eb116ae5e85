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
fn a_clean_run_says_what_it_shows_and_what_to_try_next() {
    let summary = text::summary(&run_with(Vec::new()), &plain());
    let [verdict, meaning, next] = summary.lines().collect::<Vec<_>>()[..] else { panic!("{summary}") };
    assert_eq!(verdict, "seamsan: no errors; 1 process, 25% of 12,000 blocks guarded");
    assert!(meaning.contains("every free was checked") && next.contains("seamsan hunt"));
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

#[test]
fn the_summary_gives_the_share_of_the_blocks_that_matter() {
    let mut report = run_with(Vec::new());
    (report.coverage.own_blocks, report.coverage.guarded_own_blocks) = (88_000, 36_100);
    assert!(text::summary(&report, &plain()).contains("1 process; guarded: 41% of 88,000 blocks from own code\n"));
    (report.coverage.buffers, report.coverage.guarded_buffers) = (1204, 1160);
    assert!(
        text::summary(&report, &plain()).contains("; guarded: 96% of 1,204 buffers, 41% of 88,000 blocks from own")
    );
}

fn installed(language: &str, function: &str, file: &str) -> Frame {
    Frame { own: false, ..own(language, function, file, 7) }
}

#[test]
fn a_test_runner_takes_one_line_of_a_stack() {
    let pytest = [
        internal("_PyEval_Vector"),
        installed("python", "pytest_pyfunc_call", "/env/site-packages/_pytest/python.py"),
        installed("python", "_multicall", "/env/site-packages/pluggy/_callers.py"),
        installed("python", "pytest_runtest_call", "/env/site-packages/some_plugin.py"),
        own("python", "<module>", "env/bin/pytest", 8),
    ];
    let java = |names: [&str; 4]| names.map(|name| installed("java", name, "/Some.java")).to_vec();
    let [invoke, each] = ["java.lang.reflect.Method.invoke", "java.util.ArrayList.forEach"];
    let maven = java([invoke, "org.junit.runners.ParentRunner.run", each, "org.apache.maven.surefire.booter.Main.run"]);
    let gradle = java([invoke, "org.gradle.api.Worker.run", each, "worker.org.gradle.process.GradleWorkerMain.main"]);
    for runner in [pytest.to_vec(), maven, gradle] {
        let caption = format!("main.py:5\n    ... {} test runner frames\n\n", runner.len());
        let finding = leak_from(under(own("python", "test_it", "main.py", 5), runner), 8);
        assert!(text::finding(&finding, &plain()).contains(&caption));
    }

    let in_teardown = leak_from(pytest.to_vec(), 8);
    assert!(!text::finding(&in_teardown, &plain()).contains("pytest"));
    assert!(text::finding(&in_teardown, &Style { full_stacks: true, ..plain() }).contains("/pluggy/_callers.py:7"));
}

#[test]
fn an_installed_file_is_shown_from_its_package_on() {
    let module = |path: &str| Frame { module: Some(path.into()), ..library("f", "") };
    let source = |path| installed("python", "f", path);
    for (frame, shown) in [
        (module("/env/lib/python3.12/site-packages/numpy/core/x.so"), "numpy/core/x.so+0x2f40"),
        (module("/usr/lib/x86_64-linux-gnu/libz.so.1"), "libz.so.1+0x2f40"),
        (source("/usr/lib/python3.11/ctypes/__init__.py"), "ctypes/__init__.py:7"),
        (source("/home/me/.cargo/registry/src/index-1949cf/pyo3-0.22.0/src/gil.rs"), "pyo3-0.22.0/src/gil.rs:7"),
        (source("/rustc/17067e9ac6d7/library/alloc/src/raw_vec.rs"), "alloc/src/raw_vec.rs:7"),
        (source("/opt/julia/share/julia/base/array.jl"), "base/array.jl:7"),
        (Frame { module: Some("/site-packages/h5/_a.so".into()), ..source("/tmp/pip-7/h5/_a.c") }, "h5/_a.c:7"),
        (own("c", "f", "include/rows.h", 7), "include/rows.h:7"),
    ] {
        let finding = leak_from(vec![frame.clone()], 8);
        assert!(text::finding(&finding, &plain()).contains(&format!("--> {shown} ")), "{shown}");
        let whole = frame.file.or(frame.module).unwrap().replace(&format!("{APP}/"), "");
        assert!(text::finding(&finding, &Style { full_stacks: true, ..plain() }).contains(&format!("--> {whole}")));
    }
}

#[test]
fn the_headline_passes_over_a_standard_library_in_an_own_module() {
    let lineless = |name| Frame { file: None, line: None, ..own("c", name, "table.c", 0) };
    let headline = |frames| text::finding(&leak_from(frames, 8), &plain()).lines().nth(1).unwrap().to_owned();
    for name in [
        "alloc::raw_vec::RawVecInner<A>::finish_grow",
        "<alloc::vec::Vec<T> as core::clone::Clone>::clone",
        "<T as alloc::string::ToString>::to_string",
        "void std::vector<int>::_M_realloc_insert<int>(int&&)",
    ] {
        assert!(headline(vec![lineless(name), lineless("app::load")]).ends_with("in app::load"), "{name}");
    }
    for name in ["<app::Rows as core::clone::Clone>::clone", "load(std::vector<int>)"] {
        assert!(headline(vec![lineless(name), lineless("main")]).ends_with(name), "{name}");
    }
    let inline = Frame { inlined: true, ..installed("c", "Py_DECREF", "/opt/include/python3.12/object.h") };
    assert!(headline(vec![inline, library("rows_clear", "librows.so")]).ends_with("in rows_clear"));
}

#[test]
fn where_damage_was_noticed_comes_last() {
    let mut late = overflow();
    late.stacks.detected = std::mem::take(&mut late.stacks.access);
    let shown = text::finding(&late, &plain());
    assert!(shown.find("allocated here").unwrap() < shown.find("detected here").unwrap());

    late.stacks.detected = vec![internal("free_keys_object")];
    assert!(!text::finding(&late, &plain()).contains("detected here"));
}
