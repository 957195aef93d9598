//! What an entry of `dependsOn` asks for.

use api::{Dependency, State, StringMap};

/// Whether the entry means the bundle with this name and these labels.
pub(crate) fn means(dependency: &Dependency, name: &str, labels: &StringMap) -> bool {
    match (dependency.name.as_str(), &dependency.selector) {
        ("", None) => false,
        (wanted, selector) => {
            (wanted.is_empty() || wanted == name) && selector.as_ref().is_none_or(|it| it.matches(labels))
        }
    }
}

/// Whether a bundle in this state lets its dependent go ahead.
pub(crate) fn accepts(dependency: &Dependency, state: State) -> bool {
    match &dependency.accepted_states[..] {
        [] => state == State::Ready,
        accepted => accepted.contains(&state.to_string()),
    }
}

/// Says that the entry means no bundle.
pub(crate) fn absent(dependency: &Dependency) -> String {
    match dependency.name.as_str() {
        "" => {
            let selector = serde_json::to_string(&dependency.selector).unwrap_or_default();
            format!("no bundle in this cluster matches the selector {selector}")
        }
        name => format!("bundle {name} is not deployed to this cluster"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn entry(fields: serde_json::Value) -> Dependency {
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn name_and_selector_must_both_hold() {
        let labels = StringMap::from([("tier".into(), "base".into())]);
        let selector = json!({"matchLabels": {"tier": "base"}});
        assert!(means(&entry(json!({"name": "db"})), "db", &StringMap::new()));
        assert!(means(&entry(json!({"selector": selector})), "db", &labels));
        assert!(!means(&entry(json!({"name": "web", "selector": selector})), "db", &labels));
        assert!(!means(&entry(json!({"name": "db", "selector": selector})), "db", &StringMap::new()));
        assert!(!means(&entry(json!({})), "db", &labels));
    }

    #[test]
    fn only_ready_is_accepted_unless_the_entry_says_otherwise() {
        assert!(accepts(&entry(json!({})), State::Ready));
        assert!(!accepts(&entry(json!({})), State::Modified));
        assert!(accepts(&entry(json!({"acceptedStates": ["Ready", "Modified"]})), State::Modified));
    }
}
