//! Who holds which field of a live object, and the rewriting of that by which we inherit and remove fields.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::field_set::FieldSet;
use super::path::Path;
use crate::Policy;
use crate::cluster::MANAGER;
use crate::object::Fields;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Our Apply entry.
    Ours,
    /// An earlier deployer of the release, or an update of ours: folded into our Apply entry at the next write.
    Inherited,
    Other,
}

/// One entry of `managedFields`.
pub(super) struct Manager<'a> {
    entry: &'a Value,
    fields: FieldSet,
    role: Role,
}

impl Manager<'_> {
    pub(super) fn name(&self) -> &str {
        self.entry.text("/manager")
    }

    pub(super) fn time(&self) -> Option<Timestamp> {
        self.entry.text("/time").parse().ok()
    }

    /// Whether it is a tool that a person drives. Dashboards that set no name appear as their browser.
    pub(super) fn is_by_hand(&self) -> bool {
        self.name().starts_with("kubectl") || matches!(self.name(), "k9s" | "node-fetch" | "Mozilla" | "dashboard")
    }

    pub(super) fn is_autoscaler(&self) -> bool {
        self.entry["subresource"] == "scale" && !self.is_by_hand()
    }

    fn is_our_apply(entry: &Value) -> bool {
        entry["manager"] == MANAGER && entry["operation"] == "Apply" && entry.text("/subresource").is_empty()
    }

    fn is_inherited(&self, is_adoption: bool, policy: &Policy) -> bool {
        if !self.entry.text("/subresource").is_empty() {
            return false;
        }
        match self.name() {
            MANAGER | "helm" | "fleetagent" => true,
            // Controllers go by these names too, and what they add to an object's metadata must stay.
            "agent" | "helm-controller" => is_adoption && self.deployed_the_object(),
            "kubectl-client-side-apply" if is_adoption => true,
            // Taking its annotation away would restart the pods a second time.
            "kubectl-rollout" => false,
            name if is_adoption && policy.predecessors.iter().any(|it| it == name) => true,
            _ => policy.force && self.is_by_hand(),
        }
    }

    fn deployed_the_object(&self) -> bool {
        let mark = Path::of_fields(&["metadata", "annotations", "meta.helm.sh/release-name"]);
        self.fields.get(&mark).is_some() || self.fields.field_names().any(|name| !matches!(name, "metadata" | "status"))
    }
}

pub(super) struct Managers<'a> {
    all: Vec<Manager<'a>>,
    /// Every owned field.
    pub(super) shape: FieldSet,
}

impl<'a> Managers<'a> {
    pub(super) fn of(live: &'a Value, policy: &Policy) -> Self {
        let entries = live.items("/metadata/managedFields");
        let is_adoption = !entries.iter().any(Manager::is_our_apply);
        let mut managers = Self { all: Vec::new(), shape: FieldSet::default() };
        for entry in entries {
            let mut manager = Manager { entry, fields: FieldSet::parse(&entry["fieldsV1"]), role: Role::Other };
            if Manager::is_our_apply(entry) {
                manager.role = Role::Ours;
            } else if manager.is_inherited(is_adoption, policy) {
                manager.role = Role::Inherited;
            }
            managers.shape.merge(&manager.fields);
            managers.all.push(manager);
        }
        managers
    }

    fn holding(&self, path: &Path) -> impl Iterator<Item = &Manager<'a>> {
        let path = self.shape.ownable(path);
        self.all.iter().filter(move |manager| manager.fields.get(&path).is_some())
    }

    /// The manager that would keep the field if we left it out.
    pub(super) fn other_holder(&self, path: &Path) -> Option<&Manager<'a>> {
        self.holding(path).filter(|manager| manager.role == Role::Other).max_by_key(|manager| manager.time())
    }

    /// The last to write the field, other than us.
    pub(super) fn last_writer(&self, path: &Path) -> Option<&Manager<'a>> {
        self.holding(path).filter(|manager| manager.name() != MANAGER).max_by_key(|manager| manager.time())
    }

    /// Whether leaving the field out is all it takes to remove it.
    pub(super) fn is_ours_alone(&self, path: &Path) -> bool {
        self.holding(path).map(|manager| manager.role).eq([Role::Ours])
    }

    /// Whether an entry is in a version that is no longer served, which fails every apply.
    pub(super) fn has_dead_version(&self, is_served: impl Fn(&str) -> bool) -> bool {
        self.all.iter().any(|manager| !is_served(manager.entry.text("/apiVersion")))
    }

    /// The `managedFields` to write before applying, or `None` if they can stay.
    ///
    /// Inherited entries and the `seized` paths move into our Apply entry, so that the apply removes whatever of them
    /// it leaves out. An entry in a dead version gets ours.
    pub(super) fn rewritten(
        &self,
        seized: &[Path],
        api_version: &str,
        is_served: impl Fn(&str) -> bool,
    ) -> Option<Value> {
        let is_stale = |manager: &Manager| !is_served(manager.entry.text("/apiVersion"));
        if seized.is_empty() && !self.all.iter().any(|manager| manager.role == Role::Inherited || is_stale(manager)) {
            return None;
        }
        let mut ours = FieldSet::default();
        let mut entries = Vec::new();
        for manager in &self.all {
            if manager.role != Role::Other {
                ours.merge(&manager.fields);
                continue;
            }
            let mut fields = manager.fields.clone();
            for path in seized {
                fields.take(&path.0).inspect(|below| ours.insert(path, below));
            }
            let mut entry = manager.entry.clone();
            entry.put(&["fieldsV1"], fields.to_json());
            if is_stale(manager) {
                entry.put(&["apiVersion"], api_version.into());
            }
            entries.extend((!fields.is_leaf()).then_some(entry));
        }
        seized.iter().for_each(|path| ours.insert(path, &FieldSet::default()));
        entries.push(json!({
            "manager": MANAGER,
            "operation": "Apply",
            "apiVersion": api_version,
            "fieldsType": "FieldsV1",
            "fieldsV1": ours.to_json(),
        }));
        Some(entries.into())
    }
}
