use proptest::collection::vec;
use proptest::option::of;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use seamsan_report::*;

use crate::samples::*;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "suppress leak: x\n", "suppress", "any", "leak", "alloc:", "access:", " in ", "in", ":", ":7", "*", "?", "^", "$", "#",
    "{\nname\n", "\n}\n", "Memcheck:", "Leak\n", "Param\n", "Addr", "8", "fun:", "src:", "...\n", "match-leak-kinds:",
    "\n", "\r\n", " ", "\t", "\u{feff}", "\0", "\x1b", "é", "/", "./", "0x", "f", "describe", ".so.",
];

fn soup() -> impl Strategy<Value = String> {
    vec(select(PIECES), 0..10).prop_map(|pieces| pieces.concat())
}

fn frame() -> impl Strategy<Value = Frame> {
    let texts = (of(soup()), of(soup()), of(soup()), select(&["c", "python"]));
    (texts, any::<(Option<u32>, [bool; 4])>()).prop_map(|((function, file, module, language), (line, flags))| {
        let [inlined, own, internal, waiting] = flags;
        let language = language.to_owned();
        Frame { language, function, file, line, module, inlined, own, internal, waiting, ..Frame::default() }
    })
}

fn finding() -> impl Strategy<Value = Finding> {
    let stacks = (vec(frame(), 0..4), vec(frame(), 0..4), vec(frame(), 1..4));
    let sizes = || select(&[0, 1, 16, u64::MAX]);
    let numbers = (sizes(), sizes(), select(&[i64::MIN, -1, 0, i64::MAX]));
    (select(&Kind::ALL), soup(), stacks, numbers).prop_map(|(kind, message, (access, free, alloc), numbers)| {
        let (count, size, offset) = numbers;
        let access = if kind == Kind::Leak { Vec::new() } else { access };
        Finding {
            count,
            stacks: Stacks { access, free, alloc, ..Stacks::default() },
            block: block(size),
            access: Some(Access { operation: Operation::Read, address: 0, offset: Some(offset), size: Some(count) }),
            leak: Some(Leak { bytes: size, indirect_bytes: count }),
            ..Finding::new(kind, message)
        }
    })
}

fn write_in_every_format(report: &Report) {
    for finding in &report.findings {
        assert_printable(&text::finding(finding, &plain()));
    }
    for output in [text::summary(report, &plain()), html(report), sarif(report)] {
        assert_printable(&output);
    }
    roxmltree::Document::parse(&valgrind_xml(report)).unwrap();
}

#[test]
fn a_control_character_in_any_text_of_a_saved_report_is_spelled_out() {
    let saved = include_str!("../fixtures/schema-1.json");
    let damaged = saved.match_indices('"').map(|(at, _)| format!("{}\u{7f}{}", &saved[..at], &saved[at..]));
    let reports: Vec<_> = damaged.filter_map(|text| Report::from_json(text.into_bytes()).ok()).collect();
    assert!(reports.len() > 50);
    reports.iter().for_each(write_in_every_format);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_suppressions_give_rules_or_a_printable_error(start in select(&["", "suppress any: x\nany:", "leak:",
        "{\nname\nMemcheck:Leak\nfun:"]), middle in soup(), end in select(&["", "\n}"]), mut finding in finding()) {
        let mut rules = Suppressions::new();
        match rules.add_text("a.supp", &format!("{start}{middle}{end}")) {
            Ok(()) => drop(rules.apply(&mut finding)),
            Err(error) => assert_printable(&error.to_string()),
        }
    }

    #[test]
    fn a_printed_rule_always_hides_its_finding(mut finding in finding()) {
        let printed = rule_for(&finding);
        assert_printable(&printed);
        let mut rules = Suppressions::new();
        rules.add_text("a.supp", &printed).unwrap();
        prop_assert!(rules.apply(&mut finding), "{printed}");
    }

    #[test]
    fn damaged_json_gives_a_report_or_a_printable_error(changes in vec(any::<(Index, u8)>(), 1..4)) {
        let mut bytes = include_bytes!("../fixtures/schema-1.json").to_vec();
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        match Report::from_json(bytes) {
            Ok(report) => write_in_every_format(&report),
            Err(error) => assert_printable(&error.to_string()),
        }
    }

    #[test]
    fn any_findings_can_be_merged_and_written(findings in vec(finding(), 0..3)) {
        write_in_every_format(&Report::merge([run_with(findings.clone()), run_with(findings)]));
    }
}
