//! Memcheck's XML, protocol 4, which IDEs and CI plug-ins import.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesStart, BytesText, Event};

use crate::stack::{Role, file_name};
use crate::wording::printable;
use crate::{Finding, Frame, Kind, Operation, Report, text};

/// Readers count each `error` element as a failure, so notes are left out and suppressed findings only counted.
pub fn valgrind_xml(report: &Report) -> String {
    let mut xml = Xml(Writer::new_with_indent(Vec::new(), ' ', 2));
    xml.document(report).expect("writing to memory cannot fail");
    String::from_utf8(xml.0.into_inner()).expect("only text was written") + "\n"
}

struct Xml(Writer<Vec<u8>>);

impl Xml {
    fn document(&mut self, report: &Report) -> io::Result<()> {
        self.0.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        self.element("valgrindoutput", |xml| {
            xml.header(report)?;
            let errors = || report.errors().enumerate();
            let is_leak = |(_, finding): &(usize, &Finding)| finding.kind == Kind::Leak;
            xml.status("RUNNING")?;
            errors().filter(|it| !is_leak(it)).try_for_each(|(unique, finding)| xml.error(unique, finding))?;
            xml.status("FINISHED")?;
            errors().filter(is_leak).try_for_each(|(unique, finding)| xml.error(unique, finding))?;
            let counts = errors().filter(|it| !is_leak(it)).map(|(unique, it)| (format!("{unique:#x}"), it.count));
            xml.counts("errorcounts", "unique", counts)?;
            xml.counts("suppcounts", "name", suppression_counts(report))
        })
    }

    fn header(&mut self, report: &Report) -> io::Result<()> {
        self.leaf("protocolversion", 4)?;
        self.leaf("protocoltool", "memcheck")?;
        self.element("preamble", |xml| {
            xml.leaf("line", format!("seamsan {}: {}", report.version, text::verdict(report)))?;
            text::caveats(report).iter().try_for_each(|caveat| xml.leaf("line", &caveat.text))
        })?;
        self.leaf("pid", report.findings.iter().find_map(|it| it.process.as_ref()).map_or(0, |process| process.pid))?;
        self.leaf("ppid", 0)?;
        self.leaf("tool", "memcheck")?;
        self.element("args", |xml| {
            xml.element("vargv", |xml| xml.leaf("exe", "seamsan"))?;
            xml.element("argv", |xml| {
                xml.leaf("exe", report.command.first().map_or("", String::as_str))?;
                report.command.iter().skip(1).try_for_each(|argument| xml.leaf("arg", argument))
            })
        })
    }

    fn status(&mut self, state: &str) -> io::Result<()> {
        self.element("status", |xml| {
            xml.leaf("state", state)?;
            xml.leaf("time", "00:00:00:00.000")
        })
    }

    fn error(&mut self, unique: usize, finding: &Finding) -> io::Result<()> {
        self.element("error", |xml| {
            xml.leaf("unique", format!("{unique:#x}"))?;
            xml.leaf("tid", 1)?;
            xml.leaf("kind", memcheck_kind(finding))?;
            match &finding.leak {
                Some(leak) => xml.element("xwhat", |xml| {
                    xml.leaf("text", &finding.message)?;
                    xml.leaf("leakedbytes", leak.bytes.saturating_add(leak.indirect_bytes))?;
                    xml.leaf("leakedblocks", finding.count)
                })?,
                None => xml.leaf("what", &finding.message)?,
            }
            let mut stacks = finding.recorded_stacks();
            // Readers take the first stack for the place of the error.
            stacks.sort_by_key(|stack| !matches!(stack.role, Some(Role::Access | Role::Detected)));
            // The protocol requires one stack, with one frame.
            xml.stack(stacks.first().map_or(&[Frame::default()], |stack| stack.frames))?;
            for stack in stacks.iter().skip(1) {
                let caption = match stack.role {
                    Some(Role::Detected) => "The damage was",
                    Some(_) => "The block was",
                    None => "Related:",
                };
                xml.leaf("auxwhat", format!("{caption} {} at", stack.verb))?;
                xml.stack(stack.frames)?;
            }
            finding
                .remarks(Path::new(""))
                .iter()
                .chain(&finding.help)
                .try_for_each(|sentence| xml.leaf("auxwhat", sentence))
        })
    }

    fn stack(&mut self, frames: &[Frame]) -> io::Result<()> {
        self.element("stack", |xml| frames.iter().try_for_each(|frame| xml.element("frame", |xml| xml.frame(frame))))
    }

    fn frame(&mut self, frame: &Frame) -> io::Result<()> {
        self.leaf("ip", format!("{:#X}", frame.offset.unwrap_or(0)))?;
        let file = frame.file.as_deref();
        let line = frame.line.map(|line| line.to_string());
        let fields = [
            ("obj", frame.module.as_deref()),
            ("fn", frame.name()),
            ("dir", file.and_then(|file| file.rsplit_once('/')).map(|(folder, _)| folder)),
            ("file", file.map(file_name)),
            ("line", line.as_deref()),
        ];
        fields.into_iter().try_for_each(|(name, value)| value.map_or(Ok(()), |value| self.leaf(name, value)))
    }

    fn counts(&mut self, list: &str, key: &str, pairs: impl IntoIterator<Item = (String, u64)>) -> io::Result<()> {
        self.element(list, |xml| {
            pairs.into_iter().try_for_each(|(name, count)| {
                xml.element("pair", |xml| {
                    xml.leaf("count", count)?;
                    xml.leaf(key, name)
                })
            })
        })
    }

    fn element(&mut self, name: &str, content: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        let start = BytesStart::new(name);
        self.0.write_event(Event::Start(start.borrow()))?;
        content(self)?;
        self.0.write_event(Event::End(start.to_end()))
    }

    fn leaf(&mut self, name: &str, value: impl ToString) -> io::Result<()> {
        self.0.create_element(name).write_text_content(BytesText::new(&printable(&value.to_string()))).map(drop)
    }
}

pub(crate) fn memcheck_kind(finding: &Finding) -> &'static str {
    match (finding.kind, finding.access.as_ref().map(|access| access.operation)) {
        (Kind::Leak, _) => "Leak_DefinitelyLost",
        (Kind::Growth, _) => "Leak_StillReachable",
        (Kind::UninitialisedRead, _) => "UninitValue",
        (Kind::InvalidCall, Some(Operation::Write)) => "Overlap",
        (Kind::InvalidCall, _) => "FishyValue",
        (Kind::MismatchedFree, _) => "MismatchedFree",
        (Kind::DoubleFree | Kind::InvalidFree, _) | (_, Some(Operation::Free)) => "InvalidFree",
        (_, Some(Operation::Execute)) => "InvalidJump",
        (_, Some(Operation::Write)) => "InvalidWrite",
        // Only a write leaves damage to find afterwards.
        (_, None) if !finding.stacks.detected.is_empty() => "InvalidWrite",
        (_, Some(Operation::Read) | None) => "InvalidRead",
    }
}

fn suppression_counts(report: &Report) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for finding in &report.findings {
        if let Some(suppressed) = &finding.suppressed {
            let count: &mut u64 = counts.entry(suppressed.rule.clone()).or_default();
            *count = count.saturating_add(finding.count);
        }
    }
    counts
}
