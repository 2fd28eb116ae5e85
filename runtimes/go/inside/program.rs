//! The modules that hold Go code. An executable and each shared library have a runtime of their own.

use alloc::{boxed::Box, format, string::String};
use core::ops::{Range, RangeInclusive};

use once_cell::race::OnceBox;
use seamsan_host::memory::Live;
use seamsan_host::modules::Module;
use seamsan_host::{hooks, patch, run};

use super::arch::{self, Goroutine, Threads};
use super::build_info::BuildInfo;
use super::table::Table;

/// The minor versions whose tables and frames are known.
const VERSIONS: RangeInclusive<u32> = 22..=26;

/// Several runtimes in one process are rare, and Go does not support them. The rest is room for plug-ins.
static PROGRAMS: [OnceBox<Program>; 32] = [const { OnceBox::new() }; _];

pub struct Program {
    pub module: &'static Module,
    pub table: Table<Live>,
    pub text: Range<usize>,
    pub build: BuildInfo,
    pub threads: Threads,
    /// The code through which Go calls C, and that through which C calls Go.
    pub call: Range<usize>,
    pub callback: Range<usize>,
    /// The C function by which `//export` enters Go.
    enter: usize,
}

pub fn recognise(module: &'static Module) -> Option<&'static Program> {
    let top_of_stack = module.export("_cgo_topofstack")?;
    let keep = |mut program| {
        for slot in &PROGRAMS {
            match slot.set(program) {
                Ok(()) => return slot.get(),
                Err(refused) => program = refused,
            }
        }
        None
    };
    let program = Program::read(module, top_of_stack).map(Box::new).and_then(keep);
    if program.is_none() {
        let (name, first, last) = (String::from_utf8_lossy(module.file_name()), VERSIONS.start(), VERSIONS.end());
        run::unwatched(&format!(
            "{name} has native stacks only: it is not as Go 1.{first} to 1.{last} build a program"
        ));
    }
    program
}

#[inline(always)]
fn all() -> impl Iterator<Item = &'static Program> {
    PROGRAMS.iter().map_while(OnceBox::get)
}

pub fn at(address: usize) -> Option<&'static Program> {
    all().find(|program| program.text.contains(&address))
}

/// The goroutine for which this thread is running C code.
#[inline(always)]
pub fn calling() -> Option<(&'static Program, Goroutine)> {
    all().find_map(|program| Some((program, program.threads.goroutine_in(&program.call)?)))
}

/// The address of the goroutine that this thread runs, in Go or in C.
pub fn running_goroutine() -> Option<usize> {
    all().find_map(|program| program.threads.goroutine())
}

impl Program {
    fn read(module: &'static Module, top_of_stack: usize) -> Option<Self> {
        const WRITABLE: i32 = 2;
        let data =
            || module.segments.iter().filter(|(_, protection)| protection & WRITABLE != 0).map(|it| it.0.clone());
        let build = data().find_map(BuildInfo::find)?;
        build.minor_version().filter(|minor| VERSIONS.contains(minor))?;
        let table = data().find_map(|data| Table::find(Live, data, &|address| module.segment_at(address).is_some()))?;
        Some(Self {
            module,
            table,
            text: table.text(),
            build,
            threads: Threads::from_code(top_of_stack)?,
            call: table.named("runtime.cgocall", false)?.code,
            callback: table.named("runtime.cgocallback", true)?.code,
            enter: table.named("crosscall2", true)?.code.start,
        })
    }

    /// A function that is written in Go.
    pub fn function(&self, name: &str) -> Option<Range<usize>> {
        self.table.named(name, false).map(|function| function.code)
    }

    pub fn assembly(&self, name: &str) -> Option<Range<usize>> {
        self.table.named(name, true).map(|function| function.code)
    }

    /// Makes the first call of `callee` in `caller` a call of `code`. None if there is no such call.
    ///
    /// # Safety
    /// The code must stand in for the callee there, and leave no frame of its own where Go unwinds.
    pub unsafe fn redirect(&self, caller: Range<usize>, callee: usize, code: &[u8]) -> Option<()> {
        let call = arch::find_call(caller, callee)?;
        let stub = hooks::add_code_near(self.module, code)?;
        // SAFETY: only the call's target changes, and the caller answers for that.
        unsafe { patch::overwrite(self.module, call, &arch::call_of(stub, call)) }.then_some(())
    }

    /// Calls a Go function from C, as a callback. The goroutine's stack may move meanwhile.
    ///
    /// # Safety
    /// The function must take these words, and not panic. The goroutine must be in a call of C that allows callbacks.
    pub unsafe fn call_back(&self, function: usize, arguments: [usize; 3]) {
        // SAFETY: as the caller promised.
        unsafe { arch::call_go(self.enter, function, arguments) }
    }
}
