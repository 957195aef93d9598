//! `fromYaml`, `fromJson` and their `Array` forms. Bad input is reported inside the result, where charts test for it.

use template::{ErrorKind, List, Map, Renderer, Result, Type, Value};
use yaml::{Budget, Data, Node};

/// What a function promises to return.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    Map,
    List,
}

impl Shape {
    pub(super) fn read_yaml(self, renderer: &mut Renderer, bytes: &[u8]) -> Result<Value> {
        renderer.admit_document(bytes)?;
        let budget = Budget::default();
        let read = yaml::decode(bytes).and_then(|text| Node::parse_within(&text, usize::MAX, &budget).map(from_node));
        renderer.charge(budget.repeated_bytes() / 4)?;
        match read {
            Ok(Value::Nil) => Ok(match self {
                Self::Map => Map::new().into(),
                Self::List => Vec::<Value>::new().into(),
            }),
            Ok(value) => Ok(self.require(value, "error unmarshaling JSON: while decoding JSON: ")),
            Err(error) if error.kind.is_limit() => Err(template::Error::new(error.to_string())),
            Err(error) => Ok(self.failure(format!("error converting YAML to JSON: yaml: {error}"))),
        }
    }

    pub(super) fn read_json(self, renderer: &mut Renderer, bytes: &[u8]) -> Result<Value> {
        renderer.admit_document(bytes)?;
        match Value::parse_json(bytes) {
            Ok(Value::Nil) => Ok(match self {
                Self::Map => Map::nil(&Type::MAP).into(),
                Self::List => List::nil_if_empty(&Type::LIST, Vec::new()).into(),
            }),
            Ok(value) => Ok(self.require(value, "")),
            Err(error) if matches!(error.kind(), ErrorKind::Limit(_)) => Err(error),
            Err(error) => Ok(self.failure(error.to_string())),
        }
    }

    fn require(self, value: Value, prefix: &str) -> Value {
        let found = match (self, &value) {
            (Self::Map, Value::Map(_)) | (Self::List, Value::List(_)) => return value,
            (_, Value::Map(_)) => "object",
            (_, Value::List(_)) => "array",
            (_, Value::Float(_)) => "number",
            (_, other) => other.kind(),
        };
        let wanted = match self {
            Self::Map => Type::MAP.name,
            Self::List => Type::LIST.name,
        };
        self.failure(format!("{prefix}json: cannot unmarshal {found} into Go value of type {wanted}"))
    }

    pub(super) fn failure(self, message: String) -> Value {
        match self {
            Self::Map => Map::from_iter([("Error", message.into())]).into(),
            Self::List => vec![Value::from(message)].into(),
        }
    }
}

fn from_node(node: Node) -> Value {
    match node.data {
        Data::Null => Value::Nil,
        Data::Bool(value) => value.into(),
        Data::Int(number) => (number as f64).into(),
        Data::Uint(number) => (number as f64).into(),
        Data::Float(number) => number.into(),
        Data::String(text) => (&*text).into(),
        Data::List(items) => Value::List(items.into_iter().map(from_node).collect()),
        Data::Map(entries) => {
            let map = Map::new();
            for (key, value) in entries {
                map.insert(&*key, from_node(value));
            }
            map.into()
        }
    }
}
