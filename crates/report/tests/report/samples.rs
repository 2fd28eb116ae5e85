//! Findings about the program in `fixtures/app`.

use seamsan_report::*;

pub const APP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/app");
pub const HOSTILE: &str = "\x1b[2J\r\n\0\u{9b}\u{202e}\u{ffff}]]></script><img src=x onerror=alert(1)>\"'&{0}[a](b)";

pub fn own(language: &str, function: &str, file: &str, line: u32) -> Frame {
    let is_native = language == "c";
    Frame {
        language: language.into(),
        function: Some(function.into()),
        file: Some(if file.starts_with('/') { file.into() } else { format!("{APP}/{file}") }),
        line: Some(line),
        module: is_native.then(|| format!("{APP}/table.so")),
        offset: is_native.then_some(0x1000 + u64::from(line)),
        own: true,
        ..Frame::default()
    }
}

pub fn library(function: &str, module: &str) -> Frame {
    Frame {
        language: "native".into(),
        function: Some(function.into()),
        module: Some(format!("/usr/lib/{module}")),
        offset: Some(0x2f40),
        ..Frame::default()
    }
}

pub fn internal(function: &str) -> Frame {
    Frame { internal: true, ..library(function, "libpython3.12.so.1.0") }
}

pub fn python(line: u32) -> Vec<Frame> {
    let (inner, outer) = (own("python", "main", "main.py", line), own("python", "<module>", "main.py", 12));
    vec![internal("cfunction_call"), internal("PyObject_Vectorcall"), inner, outer, internal("Py_RunMain")]
}

pub fn under(frame: Frame, callers: Vec<Frame>) -> Vec<Frame> {
    [vec![frame], callers].concat()
}

pub fn block(size: u64) -> Option<Block> {
    Some(Block { address: 0x7000, size, allocator: "malloc".into(), guarded: true, ..Block::default() })
}

pub fn fingerprinted(mut finding: Finding) -> Finding {
    finding.set_fingerprint();
    finding
}

pub fn use_after_free() -> Finding {
    fingerprinted(Finding {
        stacks: Stacks {
            access: under(own("c", "view_total", "table.c", 4), python(8)),
            free: under(library("rows_dealloc", "librows.so.2"), python(7)),
            alloc: under(library("rows_load", "librows.so.2"), python(5)),
            ..Stacks::default()
        },
        help: vec!["keep the buffer's owner alive for as long as the pointer is used".into()],
        block: block(56),
        access: Some(Access { operation: Operation::Read, address: 0x7010, offset: Some(16), size: Some(8) }),
        ..Finding::new(Kind::UseAfterFree, "native code read 8 bytes of a buffer that was already freed".into())
    })
}

pub fn overflow() -> Finding {
    fingerprinted(Finding {
        stacks: Stacks {
            access: under(own("c", "describe", "table.c", 11), python(9)),
            alloc: under(own("c", "describe", "table.c", 10), python(9)),
            ..Stacks::default()
        },
        block: block(16),
        access: Some(Access { operation: Operation::Write, address: 0x7010, offset: Some(16), size: Some(1) }),
        ..Finding::new(Kind::BufferOverflow, "wrote 1 byte past the end of a block of 16 bytes".into())
    })
}

pub fn leak_from(alloc: Vec<Frame>, bytes: u64) -> Finding {
    fingerprinted(Finding {
        stacks: Stacks { alloc, ..Stacks::default() },
        block: block(bytes),
        leak: Some(Leak { bytes, indirect_bytes: 0 }),
        ..Finding::new(Kind::Leak, format!("{bytes} bytes were lost"))
    })
}

pub fn leak() -> Finding {
    leak_from(under(own("c", "describe", "table.c", 9), python(9)), 64)
}

pub fn harmless_leak() -> Finding {
    Finding { severity: Severity::Note, count: 3, ..leak_from(vec![library("rows_init", "librows.so.2")], 1200) }
}

pub fn run_with(findings: Vec<Finding>) -> Report {
    Report {
        schema: SCHEMA,
        version: "0.1.0".into(),
        command: vec!["python".into(), "main.py".into()],
        directory: APP.into(),
        ending: Some(Ending::ExitCode(0)),
        findings,
        coverage: Coverage { processes: 1, blocks: 12_000, guarded_blocks: 3_000, ..Coverage::default() },
        ..Report::default()
    }
}

pub fn run() -> Report {
    run_with(vec![use_after_free(), overflow(), leak(), harmless_leak()])
}

/// A run with `HOSTILE` in every text, and in a source file that is written to `folder`.
pub fn hostile_run(folder: &std::path::Path) -> Report {
    let text = || HOSTILE.to_owned();
    let source = folder.join("<b>\x1b[0m.c");
    std::fs::write(&source, format!("{}\n", HOSTILE.replace('\n', ""))).unwrap();
    let frame = Frame { module: Some(text()), ..own(HOSTILE, HOSTILE, source.to_str().unwrap(), 1) };
    let frames = vec![frame, internal(HOSTILE), library(HOSTILE, HOSTILE)];
    let finding = Finding {
        message: text(),
        fingerprint: text(),
        help: vec![text()],
        stacks: Stacks { access: frames.clone(), alloc: frames, ..Stacks::default() },
        block: Some(Block { description: text(), allocator: text(), ..Block::default() }),
        leak: Some(Leak::default()),
        process: Some(Process { pid: 1, program: text() }),
        suppressed: Some(Suppressed { by: Suppressor::Rule, rule: text(), source: text() }),
        origins: [Origin { host: Some(text()), rank: None, worker: None }].into(),
        ..use_after_free()
    };
    let mut report =
        Report { version: text(), command: vec![text()], failure: Some(text()), ..run_with(vec![finding]) };
    report.coverage.unwatched.push(text());
    report.coverage.survivors.push(Process { pid: 2, program: text() });
    report
}

pub fn plain() -> text::Style {
    text::Style { colour: false, full_stacks: false, directory: APP.into() }
}

pub fn assert_printable(text: &str) {
    let steers = |it: char| (it.is_control() && it != '\n') || matches!(it, '\u{202e}' | '\u{ffff}');
    assert_eq!(text.chars().find(|&it| steers(it)), None, "in {text:?}");
}
