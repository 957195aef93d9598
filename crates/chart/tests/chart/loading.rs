//! Folders, archives and files in memory.

use std::os::unix::fs::symlink;

use chart::{Chart, Error};
use serde_json::{Value, json};

use crate::support::{Files, archive, listing, render};

const NAMES: &str = "# {{ range $name, $_ := .Files }}{{ $name }} {{ end }}";

fn output(chart: Result<Chart, Error>) -> String {
    listing(&render(&chart.unwrap(), &Value::Null).unwrap())
}

#[test]
fn helmignore_applies_to_folders_and_to_files_in_memory() {
    let names =
        ["a.bak", "d/b.bak", "top", "d/top", "logs/x", "d/logs", "d/e/f", "d/g", "templates/.swap", "charts/_off/x"];
    for rules in ["\u{FEFF}# note\r\n*.bak\r\n /top \r\nlogs/\r\nd/[^g]/f\r\n", "!*[a-z]"] {
        let files = names.iter().fold(Files::new(), |files, name| files.with(name, "{{"));
        let files = files.with(".helmignore", rules).with("templates/a.yaml", NAMES);
        let folder = tempfile::tempdir().unwrap();
        files.write(folder.path());
        assert_eq!(output(Chart::load(folder.path())), files.same_as_helm(""));
    }
}

#[test]
fn archives_nest_and_files_saved_on_windows_load() {
    let inner = Files::new()
        .chart("", "inner", "")
        .with("templates/a.yaml", "\u{FEFF}v: {{ .Values.v }}")
        .with("values.yaml", "\u{FEFF}v: 1\r\n");
    let files = Files::new().with("charts/inner-1.0.0.tgz", inner.archive()).with("charts/inner-1.0.0.tgz.prov", "");
    assert_eq!(output(Chart::from_archive(&files.archive())), files.same_as_helm(""));
    let backslashes = archive([(r"c\Chart.yaml".into(), &b"name: c\nversion: 1"[..]), (r"c\d\..\e\f".into(), b"")]);
    assert_eq!(chart::unpack(&backslashes).unwrap()[1].0, "e/f");
}

#[test]
fn no_path_leaves_the_chart() {
    for path in ["c/../x", "c/d/../../x", "c//etc/x", "c/C:/x", r"c\..\x", "Chart.yaml"] {
        let error = Chart::from_archive(&archive([(path.into(), &b""[..])])).unwrap_err();
        assert!(matches!(error, Error::Path { .. }), "{path}: {error}");
    }
    assert!(matches!(Files::new().with("templates/../../x", "").load(), Err(Error::Path { .. })));
}

#[test]
fn links_are_followed_only_inside_the_chart() {
    let outside = tempfile::tempdir().unwrap();
    let folder = outside.path().join("chart");
    Files::new().with("d/file", "inside").with("templates/a.yaml", "# {{ .Files.Get \"link/file\" }}").write(&folder);
    std::fs::write(outside.path().join("file"), "outside").unwrap();
    let load_with_link = |target: &str| {
        symlink(target, folder.join("link")).unwrap();
        let chart = Chart::load(&folder);
        std::fs::remove_file(folder.join("link")).unwrap();
        chart
    };
    assert!(output(load_with_link("d")).contains("# inside"));
    assert_eq!(load_with_link("../file").unwrap_err().to_string(), "\"link\" is a link that leads out of the chart");
    assert_eq!(load_with_link(".").unwrap_err().to_string(), "\"link\" is a link to a folder that contains it");
}

#[test]
fn a_damaged_archive_is_refused() {
    let whole = Files::new().with("values.yaml", "a: 1\n".repeat(1000)).archive();
    let mut wrong_checksum = whole.clone();
    wrong_checksum[whole.len() - 6] ^= 1;
    for bytes in [&b"name: c"[..], &whole[..whole.len() / 2], &wrong_checksum] {
        assert!(matches!(Chart::from_archive(bytes), Err(Error::Archive(_))));
    }
}

#[test]
fn dependencies_and_the_release_record_are_readable() {
    let chart = Files::new()
        .chart("", "c", "dependencies: [{name: a, version: ^1, repository: 'oci://r'}]")
        .with("Chart.lock", "digest: d\ngenerated: 2020-01-01T00:00:00Z\ndependencies: [{name: a, version: 1.2.0}]")
        .with("templates/t", "x")
        .load()
        .unwrap();
    assert_eq!(chart.missing_dependencies()[0].repository, "oci://r");
    assert_eq!(chart.locked_dependencies()[0].version, "1.2.0");
    let expected = json!({
        "metadata": {"name": "c", "version": "1.0.0", "apiVersion": "v2", "dependencies": [{"name": "a", "version": "^1", "repository": "oci://r"}]},
        "lock": {"digest": "d", "generated": "2020-01-01T00:00:00Z", "dependencies": [{"name": "a", "version": "1.2.0", "repository": ""}]},
        "templates": [{"name": "templates/t", "data": "eA=="}],
        "values": null, "schema": null, "files": null,
    });
    assert_eq!(chart.record(), expected);
}
