use seamsan_report::*;

use crate::samples::*;

fn rules(text: &str) -> Suppressions {
    let mut rules = Suppressions::new();
    rules.add_text("a.supp", text).unwrap();
    rules
}

fn hides(text: &str, mut finding: Finding) -> bool {
    rules(text).apply(&mut finding)
}

#[test]
fn native_rules_match_frames_of_any_language_in_order() {
    for (frames, expected) in [
        ("access: view_total", true),
        ("access: view", false),
        ("access: view_* in table.so\naccess: main in app/main.py:8", true),
        ("access: main\naccess: view_total", false),
        ("access: main in main.py:7", false),
        ("access: main in ain.py", false),
        ("free: * in librows.so*\nalloc: rows_load", true),
        ("free: rows_load", false),
        ("any: rows_load", true),
    ] {
        assert_eq!(
            hides(&format!("suppress leak, use-after-free: x\n{frames}"), use_after_free()),
            expected,
            "{frames}"
        );
    }
    assert!(!hides("suppress double-free: x\nany: *", use_after_free()));
    assert!(hides("suppress any: x\nany: *", use_after_free()));
}

#[test]
fn a_printed_rule_hides_its_finding_and_no_other() {
    let printed = rule_for(&use_after_free());
    insta::assert_snapshot!(printed);
    let hidden = run().findings.into_iter().map(|finding| hides(&printed, finding));
    assert_eq!(hidden.collect::<Vec<_>>(), [true, false, false, false]);
}

#[test]
fn a_suppressed_finding_names_its_rule_and_the_others_are_unused() {
    let mut rules = rules("leak:absent\n\nsuppress leak: kept until exit\n  alloc: describe\nleak:table.c");
    let mut finding = leak();
    assert!(rules.apply(&mut finding));
    let expected = Suppressed { by: Suppressor::Rule, rule: "kept until exit".into(), source: "a.supp:3".into() };
    assert_eq!((finding.severity, finding.suppressed), (Severity::Note, Some(expected)));
    assert_eq!(rules.unused().map(Rule::to_string).collect::<Vec<_>>(), ["a.supp:1: leak:absent"]);
}

#[test]
fn files_work_as_people_save_them() {
    let text = "\u{feff}# café\r\n\r\n\tsuppress\tleak :  x \r\n\r\n alloc :describe   in\t./table.c : 9 \r\n";
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes().to_vec(), utf16, b"# caf\xe9\nleak: describe".to_vec()] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let mut rules = Suppressions::new();
        rules.add_file(file.path()).unwrap();
        assert!(rules.apply(&mut leak()));
    }
}

#[test]
fn mistakes_get_their_file_line_and_cause() {
    let errors = [
        "\nsupress leak: x",
        "suppress leak",
        "suppress laek: x\nalloc: f",
        "suppress leak: x\n\nleak:y",
        "suppress leak: x\nallocation: f",
        "suppress leak: x\naccess: f",
        "suppress leak: x\nalloc: in a.c",
        "suppress leak: x\nalloc: f # why",
        "# a\rleak:x",
        "leak:",
        "race:\x1b[2J",
        "{\nname\nMemcheck:Leak\nfun:f",
        "{\nname\nMemcheck:Leek\nfun:f\n}",
        "{\nMemcheck:Leak\nfun:f\nfun:g\n}",
        "{\nname\nMemcheck:Leak\nfunc:f\n}",
        "{\nname\nMemcheck:Leak\n}",
    ]
    .map(|text| Suppressions::new().add_text("a.supp", text).unwrap_err().to_string());
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn leak_sanitizer_rules_match_part_of_any_name() {
    for (pattern, expected) in
        [("scri", true), ("^scri", false), ("^describe$", true), ("tab*.so", true), ("main.p$", false), ("m?in", false)]
    {
        assert_eq!(hides(&format!("leak:{pattern}"), leak()), expected, "{pattern}");
    }
    assert!(!hides("leak:describe", overflow()));
}

#[test]
fn valgrind_rules_match_native_frames_from_the_innermost() {
    let check = |body: &str, finding| hides(&format!("{{\nname\nMemcheck:{}\n}}", body.replace(' ', "\n")), finding);
    for (body, expected) in [
        ("Leak fun:malloc fun:describe fun:cfunction_c?ll", true),
        ("Leak match-leak-kinds:definite,possible fun:*alloc ... fun:Py_RunMain", true),
        ("Leak match-leak-kinds:reachable fun:malloc", false),
        ("Leak fun:malloc src:table.c:9 obj:*/libpython* fun:PyObject_Vectorcall fun:Py_RunMain", true),
        ("Leak fun:_Znwm fun:describe", false),
        ("Leak fun:malloc fun:cfunction_call", false),
        ("Leak ... fun:main", false),
        ("Addr8 fun:describe", false),
    ] {
        assert_eq!(check(body, leak()), expected, "{body}");
    }
    assert!(check("Addr8 fun:view_total", use_after_free()));
    assert!(!check("Addr4 fun:view_total", use_after_free()));
    assert!(check("Free fun:free fun:view_total", Finding { kind: Kind::DoubleFree, ..use_after_free() }));

    let mut mangled = leak_from(vec![Frame { symbol: Some("_Z4loadv".into()), ..library("load()", "a.so") }], 8);
    mangled.block.as_mut().unwrap().allocator = "new[]".into();
    assert!(check("Leak fun:_Znam fun:_Z4loadv", mangled));

    let mut in_stripped_libc = use_after_free();
    in_stripped_libc.stacks.access[0].callee = Some("strlen".into());
    in_stripped_libc.stacks.access.insert(0, Frame { function: None, ..library("", "libc.so.6") });
    assert!(check("Addr1 fun:strlen fun:view_total", in_stripped_libc.clone()));
    assert!(!check("Addr1 fun:strcmp fun:view_total", in_stripped_libc.clone()));
    assert!(!check("Addr1 fun:strlen fun:describe", in_stripped_libc));

    let mut system_call = use_after_free();
    assert!(!check("Param write(buf) ... fun:view_total", system_call.clone()));
    system_call.stacks.access.insert(0, library("write", "libc.so.6"));
    assert!(check("Param write(buf) ... fun:view_total", system_call));
}

#[test]
fn valgrind_rules_that_cannot_apply_are_not_called_unused() {
    let rules =
        rules("{\na\nMemcheck:CoreMem\nfun:f\n}\n{\nb\nHelgrind:Race\nfun:f\n}\n{\nc\nMemcheck:Value8\nfun:f\n}");
    assert_eq!(rules.unused().count(), 1, "only the rule for unset memory can apply");
}

#[test]
fn the_examples_in_the_docs_are_valid() {
    let page = include_str!("../../../../docs/suppressions.md");
    let examples: Vec<&str> = page.split("```text\n").skip(1).map(|it| it.split("```").next().unwrap()).collect();
    assert_eq!(rules(&examples.concat()).unused().count(), 2);
}
