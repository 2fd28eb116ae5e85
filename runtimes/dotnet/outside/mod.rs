//! .NET's half in the supervisor: reads assemblies and their PDBs, and words findings in C#'s terms.

mod assembly;
mod bytes;
mod il;
mod marshalling;
mod metadata;
mod pdb;
mod pe;
#[path = "../request.rs"]
mod request;

use seamsan_report::{Finding, Frame, Kind};
use seamsan_wire::{decode_slice, encode};

use crate::cli::Checks;
use crate::explainers::facts::Facts;
use crate::findings::{Actor, Draft, Freer};
use crate::runtime::Runtime;
use assembly::{Assembly, Files};
use request::{COLLECTED_DELEGATE, Question, Request};

pub struct DotNet;

/// The start of an allocating method's name in `System.Runtime.InteropServices`, and what frees its blocks.
const RELEASERS: [(&str, &str); 10] = [
    ("Marshal.AllocHGlobal", "Marshal.FreeHGlobal"),
    ("Marshal.ReAllocHGlobal", "Marshal.FreeHGlobal"),
    ("Marshal.StringToHGlobal", "Marshal.FreeHGlobal"),
    ("Marshal.AllocCoTaskMem", "Marshal.FreeCoTaskMem"),
    ("Marshal.StringToCoTaskMem", "Marshal.FreeCoTaskMem"),
    ("Marshal.StringToBSTR", "Marshal.FreeBSTR"),
    ("Marshal.StructureToPtr", "Marshal.DestroyStructure"),
    ("NativeMemory.Aligned", "NativeMemory.AlignedFree"),
    ("NativeMemory.Alloc", "NativeMemory.Free"),
    ("NativeMemory.Realloc", "NativeMemory.Free"),
];

fn is_dotnet(frame: &Frame) -> bool {
    matches!(frame.language.as_str(), "c#" | "f#" | "vb")
}

fn names(stack: &[Frame]) -> impl Iterator<Item = &str> {
    stack.iter().filter(|frame| is_dotnet(frame)).filter_map(Frame::name)
}

fn is_finalizing(stack: &[Frame]) -> bool {
    names(stack).any(|name| name.ends_with(".Finalize") || name == "System.GC.RunFinalizers")
}

/// Goes by the method that the program has called.
fn releaser(alloc: &[Frame]) -> Option<&'static str> {
    let called = alloc.iter().take_while(|frame| frame.internal).last()?.name()?;
    let called = called.strip_prefix("System.Runtime.InteropServices.")?;
    RELEASERS.iter().find(|(allocator, _)| called.starts_with(allocator)).map(|&(_, releaser)| releaser)
}

impl Runtime for DotNet {
    fn name(&self) -> &'static str {
        request::RUNTIME_NAME
    }

    fn answer(&self, request: &[u8]) -> Option<Vec<u8>> {
        let Request { assembly, question } = decode_slice(request)?;
        let files = Files::open(assembly.as_ref())?;
        let assembly = Assembly::parse(&files)?;
        Some(match question {
            Question::Survey => encode(&assembly.survey()?),
            Question::Frame { method, offset } => encode(&assembly.frame(method, offset)?),
            Question::Declaration { method, offset, mapped, function } => {
                let declaration = assembly.p_invoke(method, offset, &mapped, &function)?;
                encode(&marshalling::signature(&assembly.metadata, declaration)?)
            }
        })
    }

    fn is_internal(&self, frame: &Frame) -> bool {
        let is_class_library =
            |name: &str| ["System.", "Interop.", "Microsoft.Win32."].iter().any(|it| name.starts_with(it));
        is_dotnet(frame) && frame.name().is_some_and(is_class_library)
    }

    fn is_setup(&self, frame: &Frame) -> bool {
        is_dotnet(frame) && frame.name().is_some_and(|name| name.ends_with("..cctor"))
    }

    fn diagnose(&self, facts: &Facts) -> Option<Finding> {
        let (_, rest) = facts.last_words.error_output.rsplit_once(COLLECTED_DELEGATE)?;
        let kind = rest.split_once("::Invoke'")?.0.rsplit('!').next()?.replace('+', ".");
        let sentence = format!("native code called a delegate that the collector had freed, of the type {kind}");
        let mut finding = facts.explained_as(Kind::UseAfterFree, sentence);
        finding.help.push(
            "a function pointer does not keep its delegate alive. Keep the delegate in a field for as long as native \
             code may call it."
                .into(),
        );
        Some(finding)
    }

    fn explain(&self, draft: &mut Draft, checks: &Checks) {
        let stacks = &draft.finding.stacks;
        if !stacks.access.iter().chain(&stacks.alloc).any(is_dotnet) {
            return;
        }
        if matches!(draft.actor, Actor::Generated | Actor::Runtime) {
            draft.actor = Actor::Named("managed code");
        }
        draft.cause = Some(match draft.finding.kind {
            Kind::UseAfterFree if is_finalizing(&stacks.free) => {
                draft.freer = Freer::Cleanup("a finalizer");
                "an IntPtr does not keep its owner alive. Put GC.KeepAlive(owner) after the pointer's last use, or pass \
                 a SafeHandle."
                    .into()
            }
            Kind::DoubleFree if is_finalizing(&stacks.free) || is_finalizing(&stacks.access) => {
                "a finalizer made one of the two calls. In Dispose, clear the pointer and call GC.SuppressFinalize(this)."
                    .into()
            }
            Kind::Leak if let Some(releaser) = releaser(&stacks.alloc) => {
                format!("the collector does not free native memory. Give each to {releaser}, in a `finally` or in Dispose.")
            }
            _ => {
                if draft.is_wild_access && !checks.gc_stress {
                    let hint = "if the crash comes and goes, a finalizer may run early. --gc-stress looks for that.";
                    draft.hints.push(hint.into());
                }
                return;
            }
        });
    }
}
