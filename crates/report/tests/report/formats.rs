use seamsan_report::*;
use serde_json::{Value, json};

use crate::samples::*;

fn run_with_a_suppressed_overflow() -> Report {
    let mut report = run();
    let mut rules = Suppressions::new();
    rules.add_text("a.supp", "suppress buffer-overflow: the footer\naccess: describe").unwrap();
    assert!(rules.apply(&mut report.findings[1]));
    report
}

fn sarif_run(report: &Report) -> Value {
    serde_json::from_str::<Value>(&sarif(report)).unwrap()["runs"][0].take()
}

#[test]
fn sarif_points_at_own_lines_by_relative_paths() {
    let run = sarif_run(&run_with_a_suppressed_overflow());
    let [first, suppressed, _leak] = run["results"].as_array().unwrap().as_slice() else { panic!("{run:#}") };
    let place = json!({"artifactLocation": {"uri": "table.c", "uriBaseId": "%SRCROOT%"}, "region": {"startLine": 4}});
    assert_eq!(first["locations"][0]["physicalLocation"], place);
    assert_eq!(first["relatedLocations"][1]["message"]["text"], "freed here");
    assert_eq!(first["relatedLocations"][1]["physicalLocation"]["region"]["startLine"], 7);
    assert_eq!(first["partialFingerprints"]["seamsan/v1"], use_after_free().fingerprint);
    assert_eq!(suppressed["level"], "note");
    assert_eq!(suppressed["suppressions"][0]["justification"], "the footer");
    assert_eq!(run["invocations"][0]["executionSuccessful"], true);
}

#[test]
fn sarif_keeps_hostile_text_inert() {
    let folder = tempfile::tempdir().unwrap();
    let run = sarif_run(&hostile_run(folder.path()));
    let message = run["results"][0]["message"]["text"].as_str().unwrap();
    assert_printable(message);
    assert!(message.ends_with("{{0}}[a] (b)"));
    let uri = &run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
    assert!(uri.as_str().unwrap().ends_with("/%3Cb%3E%1B%5B0m.c"));
    assert_eq!(run["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn valgrind_xml_holds_errors_and_counts_suppressions() {
    let mut report = run_with_a_suppressed_overflow();
    for finding in &mut report.findings {
        for stack in [&mut finding.stacks.access, &mut finding.stacks.free, &mut finding.stacks.alloc] {
            stack.retain(|frame| frame.own);
            stack.truncate(1);
        }
    }
    insta::assert_snapshot!(valgrind_xml(&report).replace(APP, "/app"));
}

#[test]
fn valgrind_xml_stays_well_formed() {
    let folder = tempfile::tempdir().unwrap();
    let xml = valgrind_xml(&hostile_run(folder.path()));
    let document = roxmltree::Document::parse(&xml).unwrap();
    let function = document.descendants().find(|node| node.has_tag_name("fn")).unwrap();
    assert_eq!(function.text().unwrap(), text::printable(HOSTILE));
}

#[test]
fn the_page_has_source_a_drawing_and_leaks() {
    let page = html(&run());
    assert!(page.contains(r#"<span class="line hit"><span class="gutter">7</span>    del rows</span>"#));
    assert!(page.contains(r#"<rect class="mark" x="257.1" y="6" width="68.6""#));
    assert!(page.contains("1 byte written just past the end"));
    assert!(page.contains(r##"<a href="#finding-2">table.c:9 in describe</a>"##));
}

#[test]
fn the_page_keeps_hostile_text_inert() {
    let folder = tempfile::tempdir().unwrap();
    let page = html(&hostile_run(folder.path()));
    assert_printable(&page);
    assert!(page.contains("&lt;img src=x") && !page.contains("<img"));
    assert_eq!(page.matches("</script>").count(), 1);
}
