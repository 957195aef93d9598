//! Subcharts and the merging of values, compared with Helm.

use chart::{Capabilities, Overrides, Release, RenderOptions, SetKind};
use serde_json::Value;

use crate::support::{Files, listing};

const SHOW: &str =
    "# {{ .Chart.Name }} {{ toJson .Values }} {{ toJson .Chart.Dependencies }} {{ keys .Subcharts | sortAlpha }}";

/// Adds a chart that prints what it sees.
fn showing(files: Files, folder: &str, dependencies: &str, values: &str) -> Files {
    let name = folder.trim_end_matches('/').rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or("c");
    files
        .chart(folder, name, &dependencies.replace("{name", "{version: 1.x, name"))
        .with(&format!("{folder}values.yaml"), values)
        .with(&format!("{folder}templates/show.yaml"), SHOW)
}

fn family(charts: &[(&str, &str, &str)]) -> Files {
    charts
        .iter()
        .fold(Files::new(), |files, (folder, dependencies, values)| showing(files, folder, dependencies, values))
}

#[test]
fn null_deletes_a_default_at_every_level() {
    for dependencies in ["", "dependencies: [{name: a}]"] {
        let files = family(&[
            ("", dependencies, "x: 1\nn: ~\nm: {x: 1, n: ~, k: [~]}\na: {p: ~, deep: {p: ~}}"),
            ("charts/a/", "", "p: 1\nq: 2\ndeep: {p: 1, q: 2, n: ~}"),
        ]);
        for values in ["", "x: ~\nm: {x: ~, new: ~}\nnew: ~", "a: {q: ~, deep: {q: ~, n: ~}}", "m: 1\nx: {k: 1}"] {
            files.same_as_helm(values);
        }
    }
}

#[test]
fn globals_flow_down_and_deep_ones_leak_up() {
    let files = family(&[
        ("", "dependencies: [{name: a}, {name: b}]", "global: {s: top, t: {deep: {x: top}}, clash: 1}"),
        ("charts/a/", "", "global: {s: a, own: a, t: {deep: {k: a}, shallow: a}, clash: {k: 1}}"),
        ("charts/a/charts/inner/", "", "global: {own: inner}"),
        ("charts/b/", "", ""),
    ]);
    for values in ["", "global: {s: ~, t: {deep: {x: user}}}", "a: {global: {s: mine}}", "global: 1"] {
        files.same_as_helm(values);
    }
}

#[test]
fn conditions_outrank_tags_and_aliases_are_charts_of_their_own() {
    let dependencies = "dependencies: [{name: a, condition: 'a.use,global.use', tags: [p, q]}, {name: a, alias: twin, condition: twin.use}]";
    let files = family(&[
        ("", dependencies, ""),
        ("charts/a/", "dependencies: [{name: inner, alias: nested, condition: nested.use, tags: [r]}]", "v: 1"),
        ("charts/a/charts/inner/", "", "w: 1"),
    ]);
    assert_eq!(files.same_as_helm("").matches("# Source").count(), 5);
    assert_eq!(
        files.same_as_helm("a: {use: false}\ntwin: {nested: {use: false}, v: 2}").matches("# Source").count(),
        2
    );
    for values in [
        "tags: {p: false}",
        "tags: {p: false, q: true, r: false}",
        "tags: {p: false}\nglobal: {use: true}",
        "a: {use: 'no'}",
    ] {
        files.same_as_helm(values);
    }
}

#[test]
fn imported_values_yield_to_the_parents_own() {
    let imports = "dependencies: [{name: a, import-values: [data, {child: t, parent: p.q}, {child: u, parent: p.q}, {child: none, parent: z}]}]";
    let files = family(&[
        ("", imports, "e: parent\np: {q: {k: parent}}"),
        ("charts/a/", "", "exports: {data: {e: a, f: a}}\nt: {k: a, l: a}\nu: {l: u, m: u}"),
    ]);
    assert!(files.same_as_helm("").contains(r#""e":"parent","f":"a","p":{"q":{"k":"parent","l":"a","m":"u"}}"#));
    files.same_as_helm("a: {t: {l: user}}\nf: ~");
}

#[test]
fn old_charts_list_requirements_apart_and_a_subchart_of_another_version_is_undeclared() {
    let files = family(&[("", "", "a: {use: false}\nb: {use: false}"), ("charts/a/", "", ""), ("charts/b/", "", "")])
        .with("Chart.yaml", "name: c\nversion: 1")
        .with(
            "requirements.yaml",
            "dependencies: [{name: a, version: 1.0.0, condition: a.use}, {name: b, version: 2.0.0, alias: z}]",
        );
    assert!(files.same_as_helm("").contains("c/charts/b/"));
}

#[test]
fn templates_share_definitions_and_see_each_others_changes() {
    let step = |name: &str| {
        format!(
            "{{{{ $_ := set .Values.global \"log\" (print .Values.global.log \"{name}\") }}}}# {{{{ .Values.global.log }}}} {{{{ include \"who\" . }}}}"
        )
    };
    let files = Files::new()
        .with("values.yaml", "global: {log: ''}")
        .with("templates/a.yaml", step("a"))
        .with("templates/z.yaml", step("z"))
        .with("templates/deep/m.yaml", step("m") + "{{ .Subcharts.lib.Chart.Name }}")
        .with("templates/_a.tpl", r#"{{ define "who" }}parent{{ end }}"#)
        .chart("charts/lib/", "lib", "type: library")
        .with("charts/lib/templates/_a.tpl", r#"{{ define "who" }}library{{ end }}"#)
        .with("charts/lib/templates/skipped.yaml", "{{ not even parsed");
    assert!(files.same_as_helm("").contains("# mza parent"));
}

#[test]
fn a_values_file_may_hold_several_documents() {
    let output = family(&[("", "", "")]).same_as_helm("---\na: {b: 1}\n--- # more\na: {c: 2}\n---\n---\nt: |\n  end");
    assert!(output.contains(r#"{"a":{"b":1,"c":2},"t":"end\n"}"#));
}

#[test]
fn set_expressions_mean_what_they_do_to_helm() {
    let files = family(&[("", "", "")]);
    let (chart, capabilities) = (files.load().unwrap(), Capabilities::default());
    let options = RenderOptions::new(Release::install("r", "ns"), &Value::Null, &capabilities);
    for (flag, kind, expression) in [
        ("--set", SetKind::Typed, r"a.b=1,a.c=TRUE,z=007,e=,f=1.5,n=null,k\.k=x\,y=z,neg=-3"),
        ("--set", SetKind::Typed, "l={1,a,},m[2].k=v,m[0][1]=x,m[2].j={},"),
        ("--set-string", SetKind::String, "a=1,b={true,null}"),
        ("--set-json", SetKind::Json, r#"a.b={"c":[1,2]} ,d=,e[1]="x",f=1.5,g=true"#),
        ("--set-json", SetKind::Json, r#" {"a":{"b":1}}"#),
        ("--set-literal", SetKind::Literal, r"a[1].b=x,y\z={1}"),
    ] {
        let mut overrides = Overrides::new(&Value::Null);
        overrides.set(kind, expression).unwrap();
        assert_eq!(
            Ok(listing(&chart.render_overrides(&options, overrides).unwrap())),
            files.helm(&[flag, expression]),
            "{expression}"
        );
    }
    for expression in ["a", "a,b=1", "a[x]=1", "a[-1]=1", "a[70000]=1", "a[0]b=1", "a={1", "a=1,a.b=2", "a=1,a[0]=2"] {
        assert!(Overrides::new(&Value::Null).set(SetKind::Typed, expression).is_err(), "{expression}");
        assert!(files.helm(&["--set", expression]).is_err(), "{expression}");
    }
}
