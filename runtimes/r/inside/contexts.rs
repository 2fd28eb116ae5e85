//! Walks R's contexts, of which it makes one for each call of a closure, an `eval` or a foreign function.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use seamsan_host::calls::call_address;
use seamsan_host::memory::{Live, Memory, peek};
use seamsan_host::stacks::{JUMP_BUFFER_SIZE, mix};
use seamsan_host::{heap, run, thread};

use super::interpreter::{self, Interpreter};
use super::nodes::{CALL, CLOSURE, Node};
use super::places::Code;

/// Offsets in `RCNTXT`, which are the same from R 4.0 on. The probe confirms them.
const FLAGS: usize = 8;
const PROTECTED_HEIGHT: usize = 16 + JUMP_BUFFER_SIZE;
const ARGUMENTS: usize = PROTECTED_HEIGHT + 8;
const FUNCTION: usize = PROTECTED_HEIGHT + 16;
const CALLERS_ENVIRONMENT: usize = PROTECTED_HEIGHT + 24;
const CALL_NODE: usize = PROTECTED_HEIGHT + 32;
const ENVIRONMENT: usize = PROTECTED_HEIGHT + 40;
const CLEANUP_DATA: usize = PROTECTED_HEIGHT + 64;
const RUNS_BYTECODE: usize = PROTECTED_HEIGHT + 88;
const BYTECODE: usize = PROTECTED_HEIGHT + 96;
const INSTRUCTION: usize = PROTECTED_HEIGHT + 104;

const IS_FUNCTION: u32 = 4;
const IS_FOREIGN: u32 = 64;

/// Promises are forced this far below the function that made them, at most.
const MAX_DISTANCE: usize = 64;
const MAX_CONTEXTS: usize = 4096;

static HAS_OTHER_LAYOUT: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
struct Context(usize);

impl Context {
    fn field(self, offset: usize) -> usize {
        peek(self.0 + offset)
    }

    fn has(self, flag: u32) -> bool {
        self.field(FLAGS) as u32 & flag != 0
    }

    /// This one and those around it.
    fn outwards(self) -> impl Iterator<Item = Self> {
        Live.list(self.0, 0).map(Self).take(MAX_CONTEXTS)
    }

    fn code(self) -> Code {
        let (function, name) = (Node(self.field(FUNCTION)), Node(self.field(CALL_NODE)).first());
        match function.kind() {
            CLOSURE => Code { parameters: function.first(), body: function.rest().source(), name },
            _ => Code { parameters: Node(0), body: Node(self.field(ARGUMENTS)).first().source(), name },
        }
    }

    fn functions(self) -> impl Iterator<Item = Self> {
        self.outwards().take(MAX_DISTANCE).filter(|context| context.has(IS_FUNCTION))
    }
}

/// What only a new context tells of the running bytecode.
#[derive(Default)]
struct Probe {
    innermost_context: usize,
    is_confirmed: bool,
    bytecode: usize,
    /// The address of the variable that points to the instruction.
    instruction: usize,
}

impl Interpreter {
    fn probe(&self) -> Probe {
        extern "C" fn look(probe: &mut Probe) -> usize {
            let context = Context(peek(probe.innermost_context));
            probe.is_confirmed = context.field(CLEANUP_DATA) == core::ptr::from_mut(probe) as usize;
            if probe.is_confirmed && context.field(RUNS_BYTECODE) as u32 != 0 {
                (probe.bytecode, probe.instruction) = (context.field(BYTECODE), context.field(INSTRUCTION));
            }
            0
        }
        extern "C" fn clean_up() {}
        let mut probe = Probe { innermost_context: self.innermost_context, ..Probe::default() };
        let data = &raw mut probe as usize;
        // SAFETY: this is R's thread, and R has started. The function allocates nothing and leaves all as it was.
        unsafe {
            call_address(
                self.run_with_cleanup,
                [look as *const () as usize, data, clean_up as *const () as usize, data],
            )
        };
        if !probe.is_confirmed && !HAS_OTHER_LAYOUT.swap(true, Relaxed) {
            thread::in_checker(|| run::unwatched("this version of R has native stacks only"));
        }
        probe
    }

    /// Those from a height of their stack on, the latest first.
    fn protected_from(&self, height: usize) -> impl Iterator<Item = Node> {
        let (start, end) = self.protected.map_or((0, 0), |(stack, top)| (peek(stack), peek(top) as u32 as usize));
        (height..end).rev().map(move |index| Node(peek(start + index * 8)))
    }

    /// R's main loop protects its expression first of all.
    fn top_level(&self) -> Option<Code> {
        let (stack, _) = self.protected.filter(|&(_, top)| peek(top) as u32 > 0)?;
        Some(Code { parameters: Node(0), body: Node(peek(peek(stack))), name: Node(0) })
    }

    /// The frame of what runs inside the innermost context, with an address in the native frame that runs it.
    fn running(&self, context: Context) -> Option<(u64, Option<usize>)> {
        // An embedding program may run R on any thread.
        let probe = (peek(self.is_main_program) as u32 != 0).then(|| self.probe())?;
        if !probe.is_confirmed || context.has(IS_FOREIGN) {
            return None;
        }
        const NEAR: usize = 8;
        let frame_of = |call| {
            context.functions().take(NEAR).map(Context::code).chain(self.top_level()).find_map(|it| it.frame_of(call))
        };
        if probe.instruction != 0 {
            return Some((frame_of(Node(probe.bytecode).call_at(peek(probe.instruction))?)?, Some(probe.instruction)));
        }
        // The interpreter of trees protects each call of a special function, such as `<-`.
        let protected = self.protected_from(context.field(PROTECTED_HEIGHT) as u32 as usize).take(MAX_DISTANCE);
        Some((protected.filter(|node| node.kind() == CALL).take(NEAR).find_map(frame_of)?, None))
    }

    /// The frame of the call that made a context.
    fn caller_of(&self, context: Context) -> Option<u64> {
        let mut outer = Context(context.field(0)).functions();
        let call = Node(context.field(CALL_NODE));
        match context.has(IS_FOREIGN) {
            true => outer.map(Context::code).chain(self.top_level()).find_map(|code| code.frame_of(call)),
            false => {
                let owner = outer.find(|outer| outer.field(ENVIRONMENT) == context.field(CALLERS_ENVIRONMENT));
                owner.map(Context::code).or_else(|| self.top_level())?.frame_of(call)
            }
        }
    }
}

fn running_interpreter() -> Option<&'static Interpreter> {
    interpreter::get().filter(|it| it.thread == thread::identity() && peek(it.innermost_context) != 0)
}

/// Stands for one instruction in one run of a function, and so for all frames. None outside bytecode.
pub fn moment() -> Option<u64> {
    let interpreter = running_interpreter().filter(|it| peek(it.is_main_program) as u32 != 0)?;
    let context = Context(peek(interpreter.innermost_context));
    let instruction = peek(Some(interpreter.probe().instruction).filter(|&it| it != 0)?);
    // Each run has a new environment, which only a collection can put at an earlier one's address.
    let parts = [context.0, context.field(CALL_NODE), context.field(ENVIRONMENT), context.field(CALLERS_ENVIRONMENT)];
    Some(parts.into_iter().fold(instruction as u64, |sum, part| mix(sum, part as u64)))
}

/// The calling thread's frames from the innermost outwards, each with an address in the native frame that runs it.
pub fn frames() -> impl Iterator<Item = (u64, Option<usize>)> {
    running_interpreter().into_iter().flat_map(|interpreter| {
        let innermost = Context(peek(interpreter.innermost_context));
        let running = interpreter.running(innermost);
        let is_call = |context: &Context| context.has(IS_FUNCTION | IS_FOREIGN);
        let callers = innermost.outwards().take_while(|_| !HAS_OTHER_LAYOUT.load(Relaxed)).filter(is_call);
        // Bytecode keeps some contexts on a stack of its own, which is a block.
        let frame = move |context: Context| {
            Some((interpreter.caller_of(context)?, Some(context.0).filter(|&it| !heap::is_ours(it))))
        };
        running.into_iter().chain(callers.filter_map(frame))
    })
}
