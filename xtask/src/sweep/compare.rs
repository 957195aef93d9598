//! When two clusters' copies of a release count as equivalent.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// Fields, each as its object's kind and name and its own path.
pub(super) type Fields = BTreeSet<(String, String)>;

/// What the cluster chooses for itself. A path matches if it contains one of these.
const CHOSEN_BY_THE_CLUSTER: [&str; 8] = [
    "/spec/clusterIP",
    "/nodePort",
    "/spec/healthCheckNodePort",
    "controller-uid",
    "/metadata/annotations/deployment.kubernetes.io/revision",
    "/metadata/annotations/volume.kubernetes.io/",
    "/metadata/annotations/pv.kubernetes.io/",
    "/metadata/finalizers",
];

/// Says how moorline's objects differ from Helm's. Both are keyed by their paths in the API.
pub(super) fn releases(
    helm: &BTreeMap<String, Value>,
    ours: &BTreeMap<String, Value>,
    generated: &Fields,
) -> Vec<String> {
    let mut differences = Vec::new();
    for path in helm.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
        let (Some(helm), Some(ours)) = (helm.get(path), ours.get(path)) else {
            differences.push(format!("{path} is only {}", if ours.contains_key(path) { "ours" } else { "Helm's" }));
            continue;
        };
        for (field, [theirs, mine]) in unequal(helm, ours) {
            let is_generated = theirs.is_some() && mine.is_some() && generated.contains(&(name(ours), field.clone()));
            let is_chosen = CHOSEN_BY_THE_CLUSTER.iter().any(|part| field.contains(part));
            if !is_generated && !is_chosen && !is_deliberate(ours, &field, theirs, mine) {
                let show = |value: Option<&Value>| value.map_or("nothing".into(), Value::to_string);
                differences.push(format!(
                    "{}{field}: Helm has {:.80}, we have {:.80}",
                    name(ours),
                    show(theirs),
                    show(mine)
                ));
            }
        }
    }
    differences
}

/// Fleet's marks, the last line break that it drops, and a placeholder CA that is left for the cluster to fill in.
fn is_deliberate(object: &Value, field: &str, helm: Option<&Value>, ours: Option<&Value>) -> bool {
    let is_fleets_mark = field.contains("/objectset.rio.cattle.io/")
        || (object["kind"] == "CustomResourceDefinition" && field == "/metadata/annotations/helm.sh/resource-policy");
    let is_placeholder = field.ends_with("/caBundle") && helm.is_some_and(|it| it == "Cg==");
    let bytes = |value: Option<&Value>| match value? {
        data if object["kind"] == "Secret" => Some(serde_json::from_value::<api::ByteString>(data.clone()).ok()?.0),
        text => Some(text.as_str()?.into()),
    };
    let lacks_line_break = bytes(helm).zip(bytes(ours)).is_some_and(|(helm, ours)| helm == [&ours[..], b"\n"].concat());
    (is_fleets_mark && helm.is_none()) || (is_placeholder && ours.is_none()) || lacks_line_break
}

/// The fields in which two renders of one chart differ.
pub(super) fn varying(first: &[Value], second: &[Value]) -> Fields {
    let objects = first.iter().zip(second);
    let fields = objects.flat_map(|(one, other)| unequal(one, other).into_iter().map(|(field, _)| (name(one), field)));
    fields.map(|(object, field)| (object, field.replacen("/stringData/", "/data/", 1))).collect()
}

fn name(object: &Value) -> String {
    format!("{} {}", object["kind"], object["metadata"]["name"]).replace('"', "")
}

fn unequal<'a>(one: &'a Value, other: &'a Value) -> Vec<(String, [Option<&'a Value>; 2])> {
    let sides = [one, other].map(|object| {
        let mut found = BTreeMap::new();
        leaves(object, String::new(), &mut found);
        found
    });
    let fields: BTreeSet<_> = sides.iter().flat_map(BTreeMap::keys).collect();
    let values = fields.into_iter().map(|field| (field.clone(), sides.each_ref().map(|side| side.get(field).copied())));
    values.filter(|(_, [one, other])| one != other).collect()
}

fn leaves<'a>(value: &'a Value, path: String, found: &mut BTreeMap<String, &'a Value>) {
    let is_bookkeeping = path.strip_prefix("/metadata/").is_some_and(|field| {
        matches!(field, "creationTimestamp" | "generation" | "managedFields" | "resourceVersion" | "uid")
    });
    match value {
        _ if is_bookkeeping || path == "/status" => {}
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(name, field)| leaves(field, format!("{path}/{name}"), found));
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().enumerate().for_each(|(index, item)| leaves(item, format!("{path}/{index}"), found));
        }
        leaf => drop(found.insert(path, leaf)),
    }
}
