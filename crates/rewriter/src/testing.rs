//! Assembles the functions of a unit test.

use std::process::Command;

use crate::code::Code;
use crate::instruction::Body;
use crate::passes::{self, Probe};
use crate::program::Program;
use crate::variables::{Layouts, Variables};
use crate::{Options, arch, liveness, patches};

const BOUNDS: Options = Options { checks_each_access: false, bounds: true, stack: false, races: false };

pub struct Sample(Vec<u8>);

impl Sample {
    /// Each function has its name and its lines, in Intel's syntax. `table` is an array of the module's.
    pub fn new(functions: &[(&str, &str)]) -> Self {
        let function = |(name, lines): &(&str, &str)| format!("{name}: .cfi_startproc\n{lines}\nret\n.cfi_endproc\n");
        let text: String = functions.iter().map(function).collect();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("it.s"), format!(".intel_syntax noprefix\n{text}.data\ntable: .zero 64\n"))
            .unwrap();
        let built =
            Command::new("cc").args(["-shared", "-nostdlib", "it.s", "-o", "it.so"]).current_dir(&folder).output();
        assert!(built.as_ref().unwrap().status.success(), "{built:?}");
        Self(std::fs::read(folder.path().join("it.so")).unwrap())
    }

    pub fn code(&self) -> Code<'_> {
        Code::from_file(&self.0, BOUNDS).unwrap()
    }

    /// That of the first function.
    pub fn body(&self, code: &Code) -> Body {
        arch::decode(code, code.functions[0].range.clone(), code.functions[0].has_frame_pointer)
    }
}

/// The probes that a function gets.
pub fn probes(lines: &str, options: Options) -> Vec<Probe> {
    let (sample, variables) = (Sample::new(&[("function", lines)]), Variables::default());
    let code = sample.code();
    let mut program = Program::survey(&code, options).unwrap();
    let (plan, body) = (patches::plan(&mut program), sample.body(&code));
    let function = &program.functions[0];
    let live = liveness::before_each(&body, &program.boundary(&code, function));
    let frame = Layouts::new(&code, &variables, options).add(&body);
    let context = passes::Context { code: &code, program: &program, plan: &plan, function, body: &body, live: &live };
    passes::run(&context, frame.as_ref(), options)
}
