//! The files in `cases` hold lines of `template ⇒ what Helm makes of it`.
//!
//! To add a case, write only its template. The test of the recordings then fails and names a completed file.

use std::collections::HashSet;
use std::path::Path;

use crate::{helm, our_outcome, outcome};

const ARROW: &str = " ⇒ ";
const FILES: [(&str, &str); 2] =
    [("language.txt", include_str!("cases/language.txt")), ("functions.txt", include_str!("cases/functions.txt"))];

fn cases(file: &str) -> Vec<(&str, &str)> {
    file.lines().map(|line| line.split_once(ARROW).unwrap_or((line, ""))).collect()
}

#[test]
fn every_case_renders_as_recorded() {
    let mut differences = String::new();
    for (source, recorded) in FILES.iter().flat_map(|(_, file)| cases(file)) {
        let ours = our_outcome(source);
        if ours != recorded {
            differences += &format!("{source}\n  Helm: {recorded}\n  ours: {ours}\n");
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn the_recordings_are_what_helm_gives() {
    let mut stale = Vec::new();
    for (name, file) in FILES {
        let cases = cases(file);
        let lines = cases.iter().zip(helm::outcomes_expecting(&cases));
        let fresh: String = lines.map(|((source, _), outcome)| format!("{source}{ARROW}{outcome}\n")).collect();
        if fresh != file {
            let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
            std::fs::write(&path, fresh).unwrap();
            stale.push(path);
        }
    }
    assert!(stale.is_empty(), "Helm's outcomes differ from the recordings; they are in {stale:?}");
}

#[test]
fn every_function_is_called_by_a_case() {
    let called = |in_failing_cases: bool| -> HashSet<_> {
        let cases = FILES.iter().flat_map(|(_, file)| cases(file));
        let cases = cases.filter(|(_, recorded)| (*recorded == outcome(None)) == in_failing_cases);
        let actions = cases.flat_map(|(source, _)| source.split("{{").filter_map(|action| action.split("}}").next()));
        actions.flat_map(|action| action.split([' ', '(', ')'])).collect()
    };
    let (with_a_result, failing) = (called(false), called(true));
    // No value of a chart is a function, so `call` can only fail.
    let is_tested = |name| if matches!(name, "fail" | "call") { &failing } else { &with_a_result }.contains(name);
    let untested: Vec<_> = template::function_names().filter(|&name| !is_tested(name)).collect();
    assert_eq!(untested, [""; 0]);
}
