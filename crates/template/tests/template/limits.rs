//! Hostile templates are refused. These run on the test harness's small stacks.

use std::rc::Rc;

use template::{ErrorKind, Limit, Limits, Map, Object, Renderer, Templates, Value};

use crate::{render, render_within};

const SMALL: Limits = Limits { steps: 1_000_000, output: 100_000, memory: 1_000_000, depth: 100 };

fn limit_hit(limits: Limits, source: &str) -> Limit {
    match render_within(limits, source).map(|output| output.len()).map_err(|error| error.kind().clone()) {
        Err(ErrorKind::Limit(limit)) => limit,
        other => panic!("{source:.200} gave {other:?}"),
    }
}

#[test]
fn endless_work_is_stopped() {
    for source in [
        "{{ range 9999999999 }}{{ end }}",
        "{{ range 9999999999 }}{{ continue }}{{ end }}",
        "{{ uniq (until 5000) }}",
        "{{ randAlpha 9999999999 }}",
        "{{ $s := repeat 90000 `a` }}{{ range 999 }}{{ $_ := contains `b` $s }}{{ end }}",
        "{{ define `a` }}{{ if . }}{{ template `a` sub . 1 }}{{ template `a` sub . 1 }}{{ end }}{{ end }}{{ template `a` 60 }}",
    ] {
        assert_eq!(limit_hit(SMALL, source), Limit::Steps(SMALL.steps), "{source}");
    }
}

#[test]
fn huge_strings_are_refused() {
    for source in [
        "{{ range 99999 }}text{{ end }}",
        "{{ repeat 9223372036854775807 `ab` }}",
        "{{ indent 9223372036854775807 `a` }}",
        "{{ randBytes 9999999999 }}",
        "{{ $_ := printf `%999999v` (until 9999) }}",
        "{{ $_ := printf (repeat 9999 `%999999[1]d`) 1 }}",
        "{{ $s := `a` }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}",
        "{{ $s := `a` }}{{ range 99 }}{{ $s = b64enc $s }}{{ end }}",
        "{{ $s := repeat 9999 `a` }}{{ $_ := replace `a` $s $s }}",
        "{{ $s := repeat 9999 `a` }}{{ $_ := regexReplaceAll `a` $s $s }}",
        "{{ $s := repeat 9999 `a` }}{{ $_ := wrapWith 1 $s $s }}",
        "{{ $_ := join (repeat 9999 `a`) (until 999) }}",
    ] {
        assert_eq!(limit_hit(SMALL, source), Limit::Output(SMALL.output), "{source}");
    }
}

#[test]
fn huge_collections_are_refused() {
    for source in [
        "{{ until 9223372036854775807 }}",
        "{{ seq -9223372036854775807 9223372036854775806 }}",
        "{{ $l := list 1 }}{{ range 99 }}{{ $l = concat $l $l }}{{ end }}",
        "{{ $m := dict }}{{ range 99999 }}{{ $_ := set $m (toString .) 1 }}{{ end }}",
        "{{ $l := list }}{{ range 99 }}{{ $l = append $l (repeat 90000 `a`) }}{{ end }}",
    ] {
        assert_eq!(limit_hit(SMALL, source), Limit::Memory(SMALL.memory), "{source}");
    }
}

#[test]
fn memory_that_was_let_go_does_not_count() {
    let source = "{{ $l := list }}{{ range 1000 }}{{ $l = append $l . }}{{ end }}{{ len $l }}";
    assert_eq!(render_within(SMALL, source).unwrap(), b"1000");
}

#[test]
fn a_value_that_shares_itself_into_enormity_is_not_walked() {
    let source = "{{ $l := list (repeat 999 `a`) }}{{ range 60 }}{{ $l = list $l $l }}{{ end }}{{ deepCopy $l }}";
    assert!(matches!(limit_hit(SMALL, source), Limit::ValueSize(_)));
}

#[test]
fn deep_recursion_fits_a_small_stack() {
    let (open, close) = ("(print ".repeat(100), ")".repeat(100));
    for call in ["template `a`".to_owned(), format!("print {open}1{close} }}}}{{{{ template `a`")] {
        let source = format!("{{{{ define `a` }}}}{{{{ {call} }}}}{{{{ end }}}}{{{{ template `a` }}}}");
        assert_eq!(limit_hit(Limits::default(), &source), Limit::Depth(Limits::default().depth));
    }
}

#[test]
fn deep_source_is_refused() {
    assert!(matches!(limit_hit(SMALL, &format!("{{{{ {}", "(".repeat(99_999))), Limit::Parentheses(_)));
    assert!(matches!(limit_hit(SMALL, &"{{ if 1 }}".repeat(99_999)), Limit::Blocks(_)));
    let declarations: String = (0..9_999).map(|index| format!("{{{{ $v{index} := 1 }}}}")).collect();
    assert!(matches!(limit_hit(SMALL, &declarations), Limit::Variables(_)));
}

#[test]
fn deep_values_are_freed_and_the_deepest_allowed_can_be_used() {
    let nest = |depth: usize| {
        format!("{{{{ $v := 1 }}}}{{{{ range {depth} }}}}{{{{ $v = dict `k` (list $v) }}}}{{{{ end }}}}")
    };
    assert_eq!(render(&nest(100_000)).unwrap(), "");
    let used = nest(100) + "{{ $_ := list (toPrettyJson $v) (printf `%#v` $v) }}{{ deepEqual $v (deepCopy $v) }}";
    assert_eq!(render(&used).unwrap(), "true");
}

#[test]
fn no_function_follows_a_cycle() {
    for call in [
        "$m",
        "print $m",
        "printf `%v` $m",
        "quote $m",
        "toString $m",
        "toJson $m",
        "deepCopy $m",
        "deepEqual $m $m",
        "merge $m $m",
        "has $m (list $m)",
        "uniq (list $m $m)",
        "join `` (list $m)",
        "dict $m 1",
        "html $m",
        "toDecimal $m",
        "sortAlpha (list $m)",
        "genSelfSignedCert `a` (list $m) nil 1",
    ] {
        let source = format!("{{{{ $m := dict }}}}{{{{ $_ := set $m `a` $m }}}}{{{{ {call} }}}}");
        assert!(matches!(limit_hit(SMALL, &source), Limit::ValueDepth(_)), "{call}");
    }
}

#[test]
fn cycles_are_freed_and_other_maps_are_kept() {
    struct Witness;
    impl Object for Witness {
        fn type_name(&self) -> &'static str {
            "witness"
        }
    }
    let witness = Rc::new(Witness);
    let dot = Map::from_iter([("witness", Value::Object(witness.clone()))]);
    let source = "{{ range 50 }}{{ $a := dict `w` $.witness }}{{ $_ := set $a `l` (list (dict `a` $a)) }}
        {{ $b := dict `w` $.witness }}{{ $_ := merge $b (dict `b` $b) }}{{ end }}{{ $_ := set . `kept` (dict `k` 1) }}";
    Renderer::new(&Templates::default()).render_text("t", &source.into(), &dot.clone().into()).unwrap();
    assert_eq!(dot.get("kept").unwrap().to_string(), "map[k:1]");
    assert_eq!(Rc::strong_count(&witness), 2);
}
