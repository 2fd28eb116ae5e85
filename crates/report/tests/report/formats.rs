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
    let [first, _leak] = run["results"].as_array().unwrap().as_slice() else { panic!("{run:#}") };
    let place = json!({"artifactLocation": {"uri": "table.c", "uriBaseId": "%SRCROOT%"}, "region": {"startLine": 4}});
    assert_eq!(first["locations"][0]["physicalLocation"], place);
    assert_eq!(first["relatedLocations"][1]["message"]["text"], "freed here");
    assert_eq!(first["relatedLocations"][1]["physicalLocation"]["region"]["startLine"], 7);
    assert_eq!(first["partialFingerprints"]["seamsan/v1"], use_after_free().fingerprint);
    let left_out = &run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"];
    assert_eq!(left_out, "left out: 1 finding that a rule or the baseline excuses");
    assert!(!run.to_string().contains("suppressions"));
    assert_eq!(run["invocations"][0]["executionSuccessful"], true);
}

#[test]
fn every_place_in_sarif_has_a_file_and_a_line() {
    let mut pathless = use_after_free();
    pathless.stacks.free = vec![Frame::default()];
    pathless.stacks.alloc = vec![library("rows_load", "librows.so.2")];
    let run = sarif_run(&run_with(vec![Finding::new(Kind::Crash, "it died".into()), pathless]));
    let places = |result: usize, list| {
        let place = |it: &Value| (it["artifactLocation"]["uri"].clone(), it["region"]["startLine"].clone());
        let places = run["results"][result][list].as_array().unwrap().iter();
        json!(places.map(|it| place(&it["physicalLocation"])).collect::<Vec<_>>())
    };
    assert_eq!(places(0, "locations"), json!([["main.py", 1]]));
    assert_eq!(places(1, "relatedLocations"), json!([["main.py", 8], ["file:///usr/lib/librows.so.2", 1]]));
}

#[test]
fn thousands_of_deep_findings_make_files_of_a_size_that_can_be_used() {
    let depths: Vec<_> = (0..60).map(|line| own("c", "descend", "gone.c", line)).collect();
    let deep = |number: u32| Finding {
        fingerprint: format!("{number:016x}"),
        stacks: Stacks { access: under(own("c", "f", "gone.c", number), depths.clone()), ..Stacks::default() },
        ..Finding::new(Kind::UseAfterFree, "C code read 8 bytes of a heap block that was already freed".into())
    };
    let report = run_with((0..5200).map(deep).collect());
    let (sarif_bytes, page_bytes) = (sarif(&report).len(), html(&report).len());
    assert!(sarif_bytes < 10_000_000 && page_bytes < 7_000_000, "{sarif_bytes} and {page_bytes} bytes");
    let run = sarif_run(&report);
    assert_eq!(run["results"].as_array().unwrap().len(), 5000);
    assert!(run["invocations"].to_string().contains("left out: 200 findings past the first 5,000"));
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
    assert!(page.contains(&format!(r##"<a href="#{}">table.c:9 in describe</a>"##, leak().fingerprint)));
}

#[test]
fn the_page_keeps_hostile_text_inert() {
    let folder = tempfile::tempdir().unwrap();
    let page = html(&hostile_run(folder.path()));
    assert_printable(&page);
    assert!(page.contains("&lt;img src=x") && !page.contains("<img"));
    assert_eq!(page.matches("</script>").count(), 1);
}
