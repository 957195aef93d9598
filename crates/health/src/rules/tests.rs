use serde_json::json;

use super::*;

fn compile(kind: &str, ready: &str, failed: &str, message: &str) -> Result<Rules, RuleError> {
    let [kind, ready, failed, message] = [kind, ready, failed, message].map(str::to_owned);
    let custom = vec![CustomRule { api_version: String::new(), kind, ready, failed, message }];
    Rules::new(&RuleSet { custom, ..RuleSet::default() })
}

fn widget(status: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"generation": 1}, "status": status})
}

fn judge(ready: &str, status: Value) -> Readiness {
    compile("Widget", ready, "", "").unwrap().readiness(&widget(status))
}

fn ignoring(pattern: Value) -> Rules {
    Rules::new(&serde_json::from_value(json!({"ignoreConditions": [pattern]})).unwrap()).unwrap()
}

#[test]
fn a_condition_is_ignored_when_it_has_every_pair_of_a_pattern() {
    let object = widget(json!({"conditions": [{"type": "Active", "status": "False", "reason": "Idle"}]}));
    assert!(!Rules::default().readiness(&object).is_ready());
    assert!(ignoring(json!({"type": "Active", "status": "False"})).readiness(&object).is_ready());
    assert!(!ignoring(json!({"type": "Active", "reason": "Other"})).readiness(&object).is_ready());

    let status = json!({"conditions": [{"type": "Available", "status": "False"}]});
    let service = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "status": status});
    assert!(ignoring(json!({"type": "Available"})).readiness(&service).is_ready());
}

#[test]
fn a_custom_rule_replaces_the_built_in_judgement() {
    let rules = compile("Widget", "self.status.phase == 'Up'", "self.status.errors > 2", "self.status.why").unwrap();
    let verdict = |status| rules.readiness(&widget(status));
    assert_eq!(verdict(json!({"phase": "Up", "conditions": [{"type": "Ready", "status": "False"}]})), Readiness::Ready);
    assert_eq!(verdict(json!({"phase": "Down", "why": "warming"})), Readiness::Progressing("warming".into()));
    assert_eq!(
        verdict(json!({"phase": "Up", "errors": 3})),
        Readiness::Failed("`self.status.errors > 2` is true".into())
    );
    assert_eq!(verdict(json!({})), Readiness::Progressing("it has no field `phase` yet".into()));
    assert!(!verdict(json!({"phase": "Up", "observedGeneration": 0})).is_ready());
}

#[test]
fn a_rule_with_an_api_version_covers_its_group_only() {
    let rule = |api_version| json!({"custom": [{"apiVersion": api_version, "kind": "Widget", "ready": "false"}]});
    let applies = |api_version| {
        !Rules::new(&serde_json::from_value(rule(api_version)).unwrap())
            .unwrap()
            .readiness(&widget(json!({})))
            .is_ready()
    };
    assert!(applies("example.com/v2"));
    assert!(!applies("other.com/v1"));
}

#[test]
fn metering_leaves_the_meaning_of_an_expression_alone() {
    let status = json!({"n": 2, "name": "web-1", "list": [{"t": "A", "s": true}, {"t": "B", "s": false}]});
    for ready in [
        "self.status.list.exists(c, c.t == 'A' && c.s)",
        "self.status.list.filter(c, c.s).all(c, c.t == 'A')",
        "self.status.list.map(c, c.t) == ['A', 'B']",
        "self.status.list.exists_one(c, !c.s) && self.status.list[0].s",
        "has(self.status.n) && !has(self.status.other)",
        "self.status.n + 1 == 3 && type(self.status.n) == int",
        "self.status.name.matches('^web-[0-9]+$') && self.status.name.startsWith('w')",
        "self.?status.?other.orValue(5) == 5",
        "self.status.other == 1 || 'n' in self.status",
    ] {
        assert_eq!(judge(ready, status.clone()), Readiness::Ready, "{ready}");
    }
}

#[test]
fn faulty_expressions_are_refused_with_their_place() {
    let problem = |ready: &str| compile("Widget", ready, "", "").err().unwrap().to_string();
    assert!(problem("self.a ==").starts_with("moorline.health[0].ready: column"));
    assert!(problem("status.ready").contains("`status` is unknown; the object is `self`"));
    assert!(problem(&"1".repeat(3000)).contains("the limit is 2048"));
    problem(&format!("{}1{}", "(".repeat(900), ")".repeat(900)));
    problem(&format!("self{}", ".a".repeat(900)));
    assert!(judge("self.kind", json!({})).message().contains("of type string, not bool"));
}

#[test]
fn the_deepest_expressions_that_compile_can_be_evaluated() {
    for wrap in
        ["[1].all(x, @)", "(@) == true", "!(@)", "self.kind.matches('W') ? @ : false", "[@][0]", "[[1].all(x, @)][0]"]
    {
        let deeper = std::iter::successors(Some("self.kind != ''".to_owned()), |inner| Some(wrap.replace('@', inner)));
        let deepest = deeper.map_while(|ready| compile("Widget", &ready, "", "").ok()).last().unwrap();
        assert!(!matches!(deepest.readiness(&widget(json!({}))), Readiness::Failed(_)), "{wrap}");
    }
}

#[test]
fn a_costly_expression_is_stopped() {
    let status = json!({"l": (0..2000).collect::<Vec<_>>(), "s": "x".repeat(100_000)});
    let doubling = format!("[self.status.s]{}.size() > 0", ".map(a, a + a + a + a + a)".repeat(12));
    for ready in [
        "self.status.l.all(a, self.status.l.all(b, self.status.l.all(c, true)))",
        "self.status.l.all(a, !'x'.matches('y'))",
        &doubling,
    ] {
        assert!(judge(ready, status.clone()).message().contains("costs more than the limit"), "{ready}");
    }
}

#[test]
fn a_rule_cannot_quote_a_secret() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"key": "aHVudGVyMg=="}});
    let verdict = compile("Secret", "self.data.key == ''", "", "self.data.key").unwrap().readiness(&secret);
    assert_eq!(verdict, Readiness::Progressing("***".into()));
}

#[test]
fn a_claim_that_waits_for_its_first_consumer_is_ready() {
    let rules = Rules { late_binding: ["late".to_owned()].into(), ..Rules::default() };
    let claim = |class, annotations| {
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"annotations": annotations},
               "spec": {"storageClassName": class}, "status": {"phase": "Pending"}})
    };
    assert!(rules.readiness(&claim("late", json!({}))).is_ready());
    assert!(!rules.readiness(&claim("eager", json!({}))).is_ready());
    assert!(!rules.readiness(&claim("late", json!({"volume.kubernetes.io/selected-node": "a"}))).is_ready());
}
