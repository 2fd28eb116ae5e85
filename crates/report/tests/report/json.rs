use std::path::Path;

use seamsan_report::*;

use crate::samples::*;

const STORED: &str = include_str!("../fixtures/schema-1.json");

#[test]
fn the_committed_schema_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/report.schema.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(&path, json_schema()).unwrap();
    }
    // As values, since another crate in the build can change the order of keys.
    let parse = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    let committed = parse(&std::fs::read_to_string(path).unwrap());
    assert!(committed == parse(&json_schema()), "run `UPDATE_SCHEMA=1 cargo test -p seamsan-report`");
}

/// Users keep such files, so this fixture is never regenerated.
#[test]
fn a_stored_report_of_schema_1_opens() {
    let report = Report::from_json(STORED).unwrap();
    assert_eq!((report.errors().count(), report.coverage.guarded_blocks), (3, 3000));
    let frame = &report.findings[0].stacks.access[0];
    assert_eq!((frame.file.as_deref(), frame.line, frame.own), (Some("/app/table.c"), Some(4), true));
}

#[test]
fn the_least_report_opens() {
    let least = r#"{"schema": 1, "later": 0, "findings": [{"kind": "leak", "severity": "note", "message": "m",
        "fingerprint": "f", "count": 2, "stacks": {"alloc": [{"language": "c", "module": null}]}}]}"#;
    assert_eq!(Report::from_json(least).unwrap().findings[0].count, 2);
}

#[test]
fn a_report_survives_the_round_trip_and_a_windows_editor() {
    let json = run().to_json();
    assert_eq!(Report::from_json(&json).unwrap(), run());
    assert_eq!(Report::from_json(format!("\u{feff}{}", json.replace('\n', "\r\n"))).unwrap(), run());
}

#[test]
fn each_kind_of_damage_is_named() {
    let error = |text: &str| Report::from_json(text).unwrap_err().to_string();
    assert!(error("").starts_with("the report is cut short"));
    assert!(error(&STORED[..STORED.len() / 2]).starts_with("the report is cut short"));
    assert_eq!(error("{\n!"), "this is not valid JSON: key must be a string at line 2 column 1");
    assert_eq!(error("{}"), "this is not a seamsan report: missing field `schema` at line 1 column 2");
    assert!(error(r#"{"schema": 2, "findings": 7}"#).starts_with("the report has schema 2"));
    assert_printable(&error(&STORED.replace("use-after-free", r"\u001b[2J")));
    assert!(matches!(Report::from_json(vec![0; (256 << 20) + 1]), Err(JsonError::TooLarge)));
}

#[test]
fn other_files_that_tell_of_a_crash_are_named_with_what_to_run() {
    let elf = |kind: u8| [&b"\x7fELF\x02\x01\x01"[..], &[0; 9], &[kind, 0]].concat();
    let log = b"#\r\n# A fatal error has been detected by the Java Runtime Environment:\r\n#\r\n".to_vec();
    for (bytes, name) in [
        (elf(4), "this is a core file"),
        (elf(3), "this is a program or a library"),
        (log, "this is a JVM's crash log (hs_err)"),
        (b"\x28\xb5\x2f\xfd\x04".to_vec(), "this is a compressed file"),
        (b"==7==ERROR: AddressSanitizer: heap-use-after-free".to_vec(), "this is another checker's log"),
        (sarif(&run()).into_bytes(), "this is a report in a format that seamsan does not read"),
    ] {
        let error = Report::from_json(bytes).unwrap_err().to_string();
        assert!(error.starts_with(name) && error.contains("`seamsan run "), "{error}");
    }
    let quoting = Report { command: vec!["sarif-schema-2.1.0 Sanitizer: ".into()], ..run() };
    assert_eq!(Report::from_json(quoting.to_json()).unwrap(), quoting);
}
