//! Helm's own functions and objects. Each expected text is checked against Helm as well as against us.

use serde_json::Value;

use crate::support::{Files, answers, listing};

#[track_caller]
fn check(files: Files, cases: &[(&str, &str)]) {
    let files = files.asking(cases.iter().map(|(template, _)| template));
    let ours = listing(&files.render(&Value::Null).unwrap_or_else(|error| panic!("{error}")));
    for (who, output) in [("Helm", files.helm(&[]).unwrap()), ("we", ours)] {
        let answers = answers(&output);
        assert_eq!(answers.len(), cases.len());
        for ((template, expected), answer) in cases.iter().zip(answers) {
            assert_eq!(answer, *expected, "{who} on {template}");
        }
    }
}

#[test]
fn templates_call_templates() {
    let helpers = r#"{{ define "greet" }}hello {{ . }}{{ end }}{{ define "absent" }}{{ .nothing }}{{ end }}"#;
    let files =
        Files::new().with("templates/_helpers.tpl", helpers).with("templates/_file.txt", "in {{ .Release.Name }}");
    check(
        files,
        &[
            (r#"{{ include "greet" "you" | upper }}"#, "HELLO YOU"),
            (r#"{{ include (print .Template.BasePath "/_file.txt") . }}"#, "in r"),
            (r#"{{ include "absent" dict }}"#, "<no value>"),
            (r#"{{ tpl "{{ .a }}{{ .b }}" (dict "a" 1) }}"#, "1"),
            (
                r#"{{ tpl "{{ define \"greet\" }}hi{{ end }}{{ include \"greet\" . }}" . }} {{ include "greet" 1 }}"#,
                "hi hello 1",
            ),
            (r#"{{ tpl "{{ tpl \"{{ .Template.Name }}\" . }}" . }}"#, "c/templates/questions.yaml"),
            (r#"{{ tpl "" . }}|{{ tpl "{{/* nothing */}}" . }}"#, "|"),
            (r#"{{ required "no" false }} {{ required "no" 0 }} {{ required "no" list }}"#, "false 0 []"),
            (r#"{{ lookup "v1" "Secret" "a" "b" }}"#, "map[]"),
            (r#"{{ getHostByName "localhost" }}"#, ""),
        ],
    );
}

#[test]
fn functions_that_refuse() {
    for (template, message) in [
        (r#"{{ required "give a" .Values.a }}"#, "give a"),
        (r#"{{ required "give a" "" }}"#, "give a"),
        (r#"{{ fail "no way" }}"#, "no way"),
        (r#"{{ mustToYaml (float64 "inf") }}"#, "cannot be written as YAML"),
        (r#"{{ mustToJson (float64 "inf") }}"#, "mustToJson"),
        (r#"{{ mustToToml (list dict) }}"#, "top-level values"),
        (r#"{{ toToml nil }}"#, "nil cannot be written"),
        (r#"{{ env "HOME" }}"#, "env"),
        (r#"{{ expandenv "$HOME" }}"#, "expandenv"),
    ] {
        let refusal = Files::new().asking([template]).refused_like_helm();
        assert!(refusal.lines().next().unwrap().contains(message), "{refusal}");
    }
}

#[test]
fn yaml_and_json() {
    check(
        Files::new().with("values.yaml", "m: 1000000\nl: [{a: [1]}]").with("f", "hi"),
        &[
            ("{{ toYaml .Values }}", "l:\n- a:\n  - 1\nm: 1000000"),
            ("{{ mustToYaml .Values.m }} {{ .Values.m }} {{ toYaml nil }}", "1000000 1e+06 null"),
            ("{{ toYamlPretty .Values }}", "l:\n  - a:\n      - 1\nm: 1e+06"),
            (r#"{{ toYaml (.Files.GetBytes "f") }} {{ toYamlPretty (.Files.GetBytes "f") }}"#, "aGk= - 104\n- 105"),
            (
                r#"{{ $t := toDate "2006-01-02Z07" "2020-01-02Z" }}{{ toYaml $t }} {{ toYamlPretty $t }}"#,
                "\"2020-01-02T00:00:00Z\" 2020-01-02T00:00:00Z",
            ),
            (
                r#"{{ toYaml (float64 "nan") }}|{{ toJson (float64 "nan") }}|{{ toYaml "\x7f" }}|{{ toYaml "a \u0085 b" }}"#,
                "|||a b",
            ),
            (
                r#"{{ toJson (dict "a10" "<" "a2" 1.5) }} {{ mustToJson .Values.m }}"#,
                r#"{"a10":"\u003c","a2":1.5} 1000000"#,
            ),
            (r#"{{ $v := fromYaml "a: 1\non: [yes]" }}{{ $v }} {{ typeOf $v.a }}"#, "map[a:1 true:[true]] float64"),
            (
                r#"{{ fromYaml "" | toJson }} {{ fromYamlArray "" | toJson }} {{ fromYamlArray "[1, a]" }}"#,
                "{} [] [1 a]",
            ),
            (r#"{{ fromYaml "a: b: c" | keys }} {{ fromYamlArray "[" | len }}"#, "[Error] 1"),
            (
                r#"{{ (fromYaml "a").Error }}"#,
                "error unmarshaling JSON: while decoding JSON: json: cannot unmarshal string into Go value of type map[string]interface {}",
            ),
            (r#"{{ fromJson "{\"a\":1e6}" }} {{ fromJsonArray "[true]" }}"#, "map[a:1e+06] [true]"),
            (
                r#"{{ fromJson "null" | toJson }} {{ fromJsonArray "null" | toYaml }} {{ fromJson "{" | keys }}"#,
                "null null [Error]",
            ),
            (r#"{{ fromJsonArray "{}" }}"#, "[json: cannot unmarshal object into Go value of type []interface {}]"),
        ],
    );
}

#[test]
fn toml() {
    let values =
        "z: 1\nbig: 1000000\nmixed: [a, {t: {u: 1}, v: []}]\nt: {in: {s: \"é\\n\\x01\"}, 'k k': [{a: true}, {}]}";
    let expected = "big = 1e+06\nmixed = [\"a\", {v = [], t = {u = 1.0}}]\nz = 1.0\n\n\
                    [t]\n  [t.in]\n    s = \"é\\n\\u0001\"\n\n  [[t.\"k k\"]]\n    a = true\n\n  [[t.\"k k\"]]\n";
    check(
        Files::new().with("values.yaml", values),
        &[
            ("{{ toToml .Values }}", expected),
            (r#"{{ mustToToml (dict "a" 1 "b" nil "v" (semver "1.2.3")) }}"#, "a = 1\nv = \"1.2.3\"\n"),
            (r#"{{ toToml (dict "a" (list nil)) }}"#, "toml: cannot encode array with nil element"),
            (
                r#"{{ $t := fromToml "a=0x10\nb=1_0.5\nc=[{}]\n[[d]]\ne='f'" }}{{ $t }} {{ typeOf $t.a }} {{ typeOf $t.c }} {{ typeOf $t.d }}"#,
                "map[a:16 b:10.5 c:[map[]] d:[map[e:f]]] int64 []interface {} []map[string]interface {}",
            ),
            (r#"{{ fromToml "t=2020-01-02T03:04:05Z" | toToml }}"#, "t = 2020-01-02T03:04:05Z\n"),
            (r#"{{ fromToml "a" | keys }}"#, "[Error]"),
        ],
    );
}

#[test]
fn files() {
    let files = Files::new()
        .with("a.txt", "\u{FEFF}1\n2\n")
        .with("d/b.txt", "x: y")
        .with("d/e/c.ini", "")
        .with("values.yaml", "");
    let names =
        |pattern: &str| format!("{{{{ range $name, $_ := .Files.Glob {pattern:?} }}}}{{{{ $name }}}} {{{{ end }}}}");
    check(
        files,
        &[
            (r#"{{ .Files.Get "a.txt" }}|{{ .Files.Get "values.yaml" }}|{{ .Files.Get "../Chart.yaml" }}"#, "1\n2\n||"),
            (r#"{{ .Files.GetBytes "d/b.txt" }} {{ index .Files "d/b.txt" | toString }}"#, "[120 58 32 121] x: y"),
            (r#"{{ .Files.Lines "a.txt" }} {{ .Files.Lines "none" }} {{ len .Files }}"#, "[1 2] [] 3"),
            (r#"{{ (.Files.Glob "**.txt").AsConfig }}"#, "a.txt: |\n  1\n  2\nb.txt: 'x: y'"),
            (r#"{{ (.Files.Glob "d/*").AsSecrets }} {{ (.Files.Glob "none").AsSecrets }}"#, "b.txt: eDogeQ== {}"),
            (&names("*"), "a.txt "),
            (&names("d/**"), "d/b.txt d/e/c.ini "),
            (&names("**/*.{txt,ini}"), "d/b.txt d/e/c.ini "),
            (&names("[!a]/?.txt"), "d/b.txt "),
            (&names("[a-c].txt"), "a.txt "),
            (&names("["), "a.txt d/b.txt d/e/c.ini "),
        ],
    );
}

#[test]
fn built_in_objects() {
    let chart = "appVersion: 1.10\ndescription: |\n  two\n  lines\nmaintainers: [{name: m}]\nkeywords: [k]";
    check(
        Files::new().chart("", "c", chart).with("values.yaml", "a: {b: 1}"),
        &[
            (
                "{{ toJson .Release }}",
                r#"{"IsInstall":true,"IsUpgrade":false,"Name":"r","Namespace":"ns","Revision":1,"Service":"Helm"}"#,
            ),
            (
                "{{ .Chart.AppVersion }}|{{ .Chart.Description }}|{{ .Chart.Maintainers }}",
                "1.1|two lines |[map[Email: Name:m URL:]]",
            ),
            (
                "{{ toYaml .Chart.Annotations }} {{ .Chart.Annotations.x | quote }} {{ .Chart.IsRoot }}",
                "null \"\" true",
            ),
            (
                "{{ typeOf . }} {{ typeOf .Values }} {{ typeOf .Values.AsMap }} {{ typeOf .Files }}",
                "common.Values common.Values map[string]interface {} engine.files",
            ),
            (r#"{{ .Values.YAML }}{{ .Values.Table "a" }} {{ .Values.PathValue "a.b" }}"#, "a:\n  b: 1\nmap[b:1] 1"),
            (
                "{{ .Capabilities.KubeVersion }} {{ quote .Capabilities.KubeVersion }}",
                "v1.36.0 \"{v1.36.0 v1.36.0 1 36}\"",
            ),
            (
                "{{ .Capabilities.KubeVersion.GitVersion }} {{ toJson .Capabilities.KubeVersion }}",
                r#"v1.36.0 {"Version":"v1.36.0","Major":"1","Minor":"36"}"#,
            ),
            (
                r#"{{ .Capabilities.APIVersions.Has "apps/v1" }} {{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }}"#,
                "true false",
            ),
            ("{{ .Capabilities.APIVersions | toJson | sha1sum }}", "183404a00680c8e28333a48d62a4c17fcd9d0849"),
            (
                r#"{{ semverCompare "=4.2.0" .Capabilities.HelmVersion.Version }} {{ regexMatch "{v4[^}]*}}$" (toString .Capabilities) }}"#,
                "true true",
            ),
        ],
    );
}
