//! What hosts rely on: options, their own functions, and errors.

use template::{
    Args, ErrorKind, Function, Host, MissingKey, Param, Renderer, Result, Syntax, Template, Templates, Value,
};

use crate::{data, render};

const SYNTAX: Syntax = Syntax::new().with_functions(&[
    Function::new("include", &[Param::Str, Param::Any], |r, args| r.render(&args.text(0), &args[1]).map(Value::from)),
    Function::new("tpl", &[Param::Str, Param::Any], |r, args| {
        r.render_text("tpl", args.str(0), &args[1]).map(Value::from)
    }),
    Function::hosted("upper", &[Param::Str]),
]);

fn parse(files: &[(&str, &str)]) -> Templates {
    let mut templates = Templates::new(SYNTAX);
    files.iter().for_each(|&(name, source)| templates.add(Template::parse(name, source, &SYNTAX).unwrap()));
    templates
}

fn render_main(templates: &Templates) -> Result<String> {
    Renderer::new(templates)
        .missing_key(MissingKey::Zero)
        .render("main", &data())
        .map(|out| String::from_utf8(out).unwrap())
}

#[test]
fn other_delimiters_leave_braces_alone() {
    let templates = Templates::new(Syntax::new().with_delimiters("${", "}"));
    let output =
        Renderer::new(&templates).render_text("t", &r#"{{ a }} ${- .s} ${ "}" -} ${/* c */}!"#.into(), &data());
    assert_eq!(output.unwrap(), b"{{ a }}text }!");
}

#[test]
fn each_mode_treats_a_missing_key_its_own_way() {
    let templates = Templates::default();
    let run = |mode| Renderer::new(&templates).missing_key(mode).render_text("t", &"{{ .map.z.y }}".into(), &data());
    assert_eq!(run(MissingKey::Invalid).unwrap(), b"<no value>");
    assert_eq!(
        *run(MissingKey::Zero).unwrap_err().kind(),
        ErrorKind::NilValue { path: ".map.z".into(), field: "y".into() }
    );
    assert_eq!(
        *run(MissingKey::Error).unwrap_err().kind(),
        ErrorKind::MissingKey { path: ".map".into(), key: "z".into() }
    );
}

#[test]
fn a_later_definition_wins_unless_it_is_blank() {
    let templates = parse(&[
        ("first", r#"{{ define "a" }}1{{ end }}{{ define "b" }}1{{ end }}"#),
        ("main", r#"{{ define "a" }}2{{ end }}{{ define "b" }} {{ end }}{{ include "a" . }}{{ include "b" . }}"#),
    ]);
    assert_eq!(render_main(&templates).unwrap(), "21");
}

#[test]
fn definitions_in_a_text_last_only_while_it_runs() {
    let main = r#"{{ define "a" }}outer{{ end }}{{ define "b" }}{{ include "a" . }}{{ end -}}
        {{ tpl `{{ define "a" }}inner{{ end }}{{ include "b" . }}` . }} {{ include "b" . }}"#;
    assert_eq!(render_main(&parse(&[("main", main)])).unwrap(), "inner outer");
}

#[test]
fn a_host_replaces_a_built_in_function() {
    struct Prefix<'a>(&'a str);
    impl Host for Prefix<'_> {
        fn call(&self, name: &str, args: Args<'_>) -> Result<Value> {
            Ok(format!("{}{name}:{}", self.0, args.text(0)).into())
        }
    }
    let templates = parse(&[("main", "{{ upper .s }}")]);
    assert_eq!(Renderer::new(&templates).host(&Prefix(">")).render("main", &data()).unwrap(), b">upper:text");
}

#[test]
fn threads_share_one_parse() {
    let templates = parse(&[("main", r#"{{ set .map "b" (add1 .map.b) | pluck "b" }}"#)]);
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| assert_eq!(render_main(&templates).unwrap(), "[3]"));
        }
    });
}

#[test]
fn an_error_shows_the_nil_value_and_the_calls_that_led_to_it() {
    let templates = parse(&[
        ("helpers", "{{ define \"name\" }}\né: {{ .map.c.name | quote }}\r\n{{ end }}"),
        ("main", "a\nb: {{ include \"name\" . }}"),
    ]);
    let expected = "helpers:2:7: .map.c is nil, so it has no field name
  2 | é: {{ .map.c.name | quote }}
    |       ^^^^^^^^^^^
  called from main:2:7";
    assert_eq!(format!("{:#}", render_main(&templates).unwrap_err()), expected);
}

#[test]
fn errors_name_their_cause_and_place() {
    for (source, expected) in [
        ("\n{{ if 1 }}{{ with 1 }}{{ end }}", "test:2:4: unexpected end of file: this block has no end"),
        ("{{ nope }}", "test:1:4: function \"nope\" not defined"),
        ("{{ 1 | div 1 | div 1 0 }}", "test:1:16: wrong number of args for div: want 2 got 3"),
        ("{{ div 1 0 }}", "test:1:4: error calling div: integer divide by zero"),
        ("{{ trunc .n .s }}", "test:1:10: .n is float64, but trunc needs int"),
        ("{{ $x := .map.z | b64enc }}", "test:1:10: .map.z is nil, but b64enc needs string"),
        ("{{ trunc (len .s) (.null) }}", "test:1:19: (.null) is nil, but trunc needs string"),
        ("{{ index .map.c `k` }}", "test:1:4: error calling index: index of untyped nil; .map.c is nil"),
        ("{{ .list | first | last }}", "test:1:20: error calling last: expected a list; got string"),
        ("{{ fail `stop` }}", "test:1:4: stop"),
    ] {
        assert_eq!(render(source).unwrap_err().to_string(), expected);
    }
}
