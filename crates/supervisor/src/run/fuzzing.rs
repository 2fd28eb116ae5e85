//! Damaged messages and ELF files get an answer or a sentence, and never a panic.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use clap::Parser;
use proptest::sample::select;
use seamsan_wire::{
    Block, Cause, Frame, FreeProblem, Incident, LostBlocks, ManagedFrame, Message, ModuleId, Place, ProcessEvent,
    Reply, SOCKET_FILE, Signal, Stack, TestEvent, encode,
};

use super::*;
use crate::cli::{Action, Cli};
use crate::fuzzing::{check, compile, damage, damaged};
use crate::symbols::{Detail, Symbolizer};

/// Without the padding between its segments, which damage would be wasted on.
const PROGRAM: [&str; 4] = ["-nostartfiles", "-Wl,--entry=outer", "-Wl,-z,noseparate-code,-z,norelro", "-pie"];

fn stack() -> Stack {
    let managed = |language: &str| {
        let (function, file) = ("a.B.c".into(), Some(b"app.py".into()));
        Frame::Managed(ManagedFrame {
            language: language.into(),
            function,
            file,
            line: Some(3),
            inlined: false,
            own: true,
        })
    };
    let native = Frame::Native { module: ModuleId(1), offset: 0x400, internal: false };
    let frames = [native, Frame::Generated { address: 1 }].into_iter().chain(["python", "java", "julia"].map(managed));
    Stack { frames: frames.collect(), ..Stack::default() }
}

fn block(is_freed: bool) -> Block {
    Block {
        address: 100,
        size: 24,
        guarded: true,
        description: "a block".into(),
        kind: seamsan_wire::BlockKind::Plain,
        allocator: "malloc".into(),
        releaser: "free".into(),
        alloc: stack(),
        free: is_freed.then(stack),
        array_cookie: Some(2),
    }
}

fn causes() -> impl Iterator<Item = Cause> {
    let places = [
        Place::Unknown,
        Place::Block,
        Place::Poison,
        Place::Forgotten,
        Place::Unmapped { start: 0, length: 4096, by: stack() },
        Place::Mapping { permissions: "r--".into(), name: "data".into() },
    ];
    let fault = |place, code| {
        // mov rax, [rdi + rsi * 8]
        let (instruction, registers) = (vec![0x48, 0x8B, 0x04, 0xF7], vec![14; 23]);
        Cause::Signal(Signal {
            number: 11,
            code,
            sent_by_self: false,
            address: 126,
            registers,
            instruction,
            place,
            popped: 0,
            is_in_library: true,
        })
    };
    let problems =
        [FreeProblem::AlreadyFreed, FreeProblem::NotABlock, FreeProblem::Forgotten, FreeProblem::WrongFamily];
    let others = [
        fault(Place::Unknown, nix::libc::SI_KERNEL),
        Cause::Range { function: "memcpy".into(), address: 100, length: 32, write: true },
        Cause::Damage { address: 124 },
    ];
    let frees = problems.map(|problem| Cause::Free { address: 108, function: "delete".into(), problem });
    places.map(|place| fault(place, 1)).into_iter().chain(frees).chain(others)
}

/// Each without its length.
fn messages(program: &Path) -> Vec<Vec<u8>> {
    let path = || program.as_os_str().as_bytes().to_vec();
    let blame = || Some(seamsan_wire::Blame { stack: stack(), deed: "kept it".into(), cure: Some("drop it.".into()) });
    let lost = || {
        vec![LostBlocks {
            sample: block(false),
            site: 1,
            epoch: 1,
            count: 5,
            bytes: 120,
            indirect_bytes: 8,
            blame: blame(),
        }]
    };
    let incidents = [false, true].into_iter().flat_map(|is_freed| {
        causes().map(move |cause| {
            let (block, test) = (Some(block(is_freed)), Some(b"a.py::test (call)".into()));
            Incident {
                cause,
                block,
                stack: stack(),
                waiting: Vec::new(),
                threads: None,
                blame: blame(),
                after_error: false,
                test,
                scene: Default::default(),
            }
        })
    });
    // push rbp; mov rbp, rsp; mov rax, [rip + 16]; pop rbp; ret
    let function: Vec<u8> = vec![0x55, 0x48, 0x89, 0xE5, 0x48, 0x8B, 0x05, 16, 0, 0, 0, 0x5D, 0xC3];
    let others = [
        Message::Started { program: path(), fork: None },
        Message::Modules(vec![path()]),
        Message::Exec { program: path(), replaces: true, hindrance: None },
        Message::Other { sender: std::process::id(), pid: 2, event: ProcessEvent::Spawned(path()) },
        Message::Other { sender: std::process::id(), pid: 2, event: ProcessEvent::Killed(11) },
        Message::Leaks { lost: lost().into_iter().chain(lost()).collect(), abrupt: false, test: None },
        Message::Test(TestEvent::Began { name: "test".into(), epoch: 1 }),
        Message::Test(TestEvent::Waives { kind: "leak".into(), reason: "known".into() }),
        Message::Test(TestEvent::Lost(lost())),
        Message::Test(TestEvent::Errors),
        Message::LeakRules("leak:outer".into()),
        Message::Unwatched("something".into()),
        Message::MapsMemory(ModuleId(1)),
        Message::Instrument(ModuleId(1)),
        Message::Instrumented { module: ModuleId(1), problem: None },
        Message::Symbol { module: ModuleId(1), name: "outer".into() },
        Message::Runtime { name: "julia".into(), request: encode(&(function, 0x1000u64, 5usize, 0x2000u64)) },
    ];
    let all = incidents.map(|incident| Message::Incident(incident.into())).chain(others);
    all.map(|message| encode(&message)[4..].to_vec()).collect()
}

/// Serves these messages over a run's socket. Returns the report, and how many of them were answered.
fn serve(target: &Target, program: &Path, messages: &[Vec<u8>]) -> (Report, usize) {
    let (mut folder, mut report) = (RunFolder::create().unwrap(), new_report(&target.command));
    let (output, mut filter) = (Output::prepare(&target.output).unwrap(), Filter::load(&target.output).unwrap());
    let instrumenter = crate::instrumenting::Instrumenter::new(&target.checks, vec![folder.path().into()]).unwrap();
    let run = Run::new(&target.checks, Settings::default(), instrumenter);
    run.modules.open(program, &run.settings);
    let server = Server::new(&run, folder.open(&run.settings).unwrap());
    let is_answered = |body: &&Vec<u8>| {
        let mut stream = UnixStream::connect(folder.path().join(SOCKET_FILE)).unwrap();
        stream.write_all(&[&(body.len() as u32).to_le_bytes()[..], body].concat()).unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        seamsan_wire::decode::<Reply>(|buffer| stream.read_exact(buffer).is_ok()).is_ok()
    };
    let mut analyst = Analyst::new(&run, 1, Manner::Silent, &output, &mut filter, &mut report);
    let answered = server.serve(|| messages.iter().filter(is_answered).count(), &mut analyst, |_| {});
    analyst.finish();
    report.coverage = run.watch_list.coverage(&run.modules, &folder.counters().unwrap());
    assert!(report.findings.iter().all(|finding| !output.plain_text(finding).contains('\x1b')));
    (report, answered)
}

#[test]
fn a_damaged_message_is_answered_or_named() {
    let Action::Run(RunArguments { target, .. }) = Cli::parse_from(["seamsan", "run", "true"]).action else { panic!() };
    let folder = tempfile::tempdir().unwrap();
    compile(folder.path(), &PROGRAM);
    let program = folder.path().join("sample");
    let messages = messages(&program);
    assert_eq!(serve(&target, &program, &messages).1, messages.len());

    check(300, proptest::collection::vec((select(messages), damage()), 1..20), |cases| {
        let messages: Vec<_> = cases.iter().map(|(message, damage)| damaged(message, damage)).collect();
        let (report, answered) = serve(&target, &program, &messages);
        let is_named = report.coverage.unwatched.iter().any(|sentence| sentence.ends_with("cut short or garbled"));
        assert_eq!(is_named, answered < messages.len());
        assert_eq!(Report::from_json(report.to_json()).unwrap(), report);
    });
}

#[test]
fn a_damaged_module_still_gives_a_frame_for_each_address() {
    let folder = tempfile::tempdir().unwrap();
    let (original, path) = (compile(folder.path(), &PROGRAM), folder.path().join("sample"));
    let entry = u64::from_le_bytes(original[24..32].try_into().unwrap());
    let outermost_functions = |bytes: &[u8]| {
        std::fs::write(&path, bytes).unwrap();
        let (modules, settings) = (Modules::default(), Settings::default());
        let (module, _) = modules.open(&path, &settings);
        let frames: Vec<_> =
            (entry..entry + 12).map(|offset| Frame::Native { module, offset, internal: false }).collect();
        let stack = Symbolizer::new(&modules, &settings).stack(&frames, Detail::Full);
        let functions = stack.into_iter().filter(|frame| !frame.inlined).map(|frame| frame.function);
        (program::obstacle(&path), functions.collect::<Vec<_>>())
    };
    assert_eq!(outermost_functions(&original), (None, vec![Some("outer".to_owned()); 12]));
    check(2000, damage(), |damage| assert_eq!(outermost_functions(&damaged(&original, &damage)).1.len(), 12));
}

#[test]
fn a_damaged_module_is_rewritten_or_refused() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("sums.c");
    let code = "int (*pick)(int *); int sum(int *p, int n) { int s = 0; while (n--) switch (p[n]) { \
                case 0: s += pick(p); case 1: s *= p[1]; case 2: s -= p[2]; case 3: s ^= p[3]; case 4: s++; } return s; }";
    std::fs::write(&source, code).unwrap();
    let mut compiler = std::process::Command::new("cc");
    compiler.args(["-O1", "-shared", "-fPIC", "-nostdlib", "-s", "-Wl,-z,noseparate-code,-z,norelro", "-o", "sums"]);
    assert!(compiler.arg(&source).current_dir(&folder).status().unwrap().success());
    let original = std::fs::read(folder.path().join("sums")).unwrap();
    let rewrite = |bytes: &[u8]| {
        let options = seamsan_rewriter::Options { bounds: true, races: true, ..Default::default() };
        let code = seamsan_rewriter::Code::from_file(bytes, options).ok()?;
        let open = || Ok(std::io::Cursor::new(Vec::new()));
        seamsan_rewriter::rewrite(&code, &Default::default(), options, open).ok().map(|(_, image)| image)
    };
    assert!(rewrite(&original).unwrap().checked >= 4);
    check(5000, damage(), |damage| {
        let image = rewrite(&damaged(&original, &damage));
        assert!(image.iter().all(|image| image.checked <= image.accesses));
    });
}
