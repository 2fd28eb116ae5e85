//! Makes JUnit's own classes call the agent as each test starts and ends.

use std::collections::BTreeMap;

use super::super::request::{JUNIT_NODE, JUNIT_NOTIFIER, JUNIT_RUNNER, TestStep};
use super::class_file::{Attribute, ClassFile, METHOD};
use super::code::Code;
use super::instruction::{self, ACONST_NULL, ALOAD_0, INVOKESTATIC, INVOKEVIRTUAL, RETURN};

const BIPUSH: u8 = 0x10;
const ALOAD_1: u8 = 0x2B;
const POP: u8 = 0x57;
const IFEQ: u8 = 0x99;
/// The agent exports the function for this native method. True means that the caller has nothing left to do.
const HOOK: &str = "seamsanStep";
const HOOK_TYPE: &str = "(Ljava/lang/Object;Ljava/lang/Object;I)Z";
const HOOK_ARGUMENTS: u16 = 3;

/// Where in a method the hook is called.
#[derive(Clone, Copy)]
enum Place {
    Start,
    /// The same, and the method returns at once if the hook says so.
    Gate,
    Returns,
}

/// The hook of the class that is being changed.
struct Hook {
    method: u16,
    /// Code that pushes its two objects.
    objects: Vec<u8>,
}

impl Hook {
    fn add_to(class: &mut ClassFile, name: &str, objects: &[u8]) -> Option<Self> {
        Some(Self { method: class.add_native_method(name, HOOK, HOOK_TYPE)?, objects: objects.into() })
    }

    fn call(&self, class: &mut ClassFile, method: &str, place: Place, step: TestStep) -> Option<()> {
        let call = [&self.objects[..], &[BIPUSH, step as u8, INVOKESTATIC], &self.method.to_be_bytes()].concat();
        let frames = class.pool.add_text("StackMapTable")?;
        class.edit_method(method, |mut code, pool| {
            let (offsets, result) = match place {
                Place::Start => (vec![0], &[POP][..]),
                Place::Gate => (vec![0], &[IFEQ, 0, 4, RETURN][..]),
                Place::Returns => (returns(&code)?, &[POP][..]),
            };
            let inserted = [&call, result].concat();
            code.max_stack = code.max_stack.checked_add(HOOK_ARGUMENTS)?;
            let mut code = code
                .with_insertions(&offsets.iter().map(|&at| (at, inserted.clone())).collect::<BTreeMap<_, _>>(), pool)?;
            if let Place::Gate = place {
                // The verifier wants a frame where the jump lands: one entry, the same as at the method's start.
                if !code.attributes.iter().all(|other| pool.text(other.name) != b"StackMapTable") {
                    return None;
                }
                code.attributes.push(Attribute { name: frames, body: vec![0, 1, inserted.len() as u8] });
            }
            Some(code)
        })
    }
}

fn returns(code: &Code) -> Option<Vec<usize>> {
    Some(instruction::decode(&code.bytes)?.iter().filter(|it| it.opcode == RETURN).map(|it| it.offset).collect())
}

/// Another agent may redefine a class from bytes that have been changed here before.
pub fn is_done(class: &ClassFile) -> bool {
    class.has_method(HOOK, HOOK_TYPE)
}

/// The JUnit Platform runs each engine, class and test as one of these.
pub fn follow_nodes(class: &mut ClassFile) -> Option<()> {
    let hook = Hook::add_to(class, JUNIT_NODE, &[ALOAD_0, ACONST_NULL])?;
    hook.call(class, "execute", Place::Start, TestStep::NodeStarts)?;
    hook.call(class, "reportCompletion", Place::Start, TestStep::NodeEnds)
}

/// Every runner of JUnit 4 reports through this class.
pub fn follow_notifier(class: &mut ClassFile) -> Option<()> {
    let hook = Hook::add_to(class, JUNIT_NOTIFIER, &[ALOAD_0, ALOAD_1])?;
    // Not at its start, since it throws if the run was told to stop.
    hook.call(class, "fireTestStarted", Place::Returns, TestStep::Starts)?;
    hook.call(class, "fireTestFailure", Place::Start, TestStep::Fails)?;
    hook.call(class, "fireTestAssumptionFailed", Place::Gate, TestStep::Aborts)?;
    hook.call(class, "fireTestFinished", Place::Start, TestStep::Ends)?;
    if class.has_method("fireTestSuiteStarted", "(Lorg/junit/runner/Description;)V") {
        hook.call(class, "fireTestSuiteStarted", Place::Returns, TestStep::Starts)?;
        hook.call(class, "fireTestSuiteFinished", Place::Start, TestStep::Ends)?;
    }
    Some(())
}

/// Before JUnit 4.13, a runner tells nobody that it starts or ends a class.
pub fn follow_old_runner(class: &mut ClassFile) -> Option<()> {
    if class.pool.has_text("fireTestSuiteStarted") {
        return Some(());
    }
    let describe = class.pool.add_member(METHOD, JUNIT_RUNNER, "getDescription", "()Lorg/junit/runner/Description;")?;
    let objects = [&[ALOAD_1, ALOAD_0, INVOKEVIRTUAL][..], &describe.to_be_bytes()].concat();
    let hook = Hook::add_to(class, JUNIT_RUNNER, &objects)?;
    hook.call(class, "run", Place::Start, TestStep::Starts)?;
    hook.call(class, "run", Place::Returns, TestStep::Ends)
}
