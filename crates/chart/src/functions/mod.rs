//! The functions that Helm adds to Sprig's.

mod files;
mod from_toml;
mod parse;
mod to_toml;
mod to_yaml;

use template::{Args, ErrorKind, Function, Host, JsonStyle, Map, Object, Param, Renderer, Result, Syntax, Value};

pub(crate) use files::files_value;
pub(crate) use to_yaml::to_yaml;

use crate::{Lookup, LookupRequest};
use parse::Shape;

const ANY: &[Param] = &[Param::Any];
const STR: &[Param] = &[Param::Str];
const STR_ANY: &[Param] = &[Param::Str, Param::Any];

/// The largest text that one `toYaml` or `toToml` may make.
const MAX_ENCODED_BYTES: usize = 64 << 20;

/// Those without `must` swallow a failure to encode, as Helm's do. None swallows a limit.
static FUNCTIONS: &[Function] = &[
    Function::new("include", STR_ANY, |renderer, args| renderer.render(&args.text(0), &args[1]).map(Value::from)),
    Function::new("tpl", STR_ANY, tpl),
    Function::new("required", STR_ANY, required),
    Function::hosted("lookup", &[Param::Str; 4]),
    Function::new("toYaml", ANY, |renderer, args| Ok(to_yaml(renderer, &args[0])?.unwrap_or_default().into())),
    Function::new("mustToYaml", ANY, |renderer, args| Ok(to_yaml(renderer, &args[0])??.into())),
    Function::new("toYamlPretty", ANY, |renderer, args| {
        Ok(to_yaml::pretty(renderer, &args[0])?.unwrap_or_default().into())
    }),
    Function::new("toJson", ANY, |renderer, args| Ok(to_json(renderer, &args[0])?.unwrap_or_default().into())),
    Function::new("mustToJson", ANY, |renderer, args| Ok(to_json(renderer, &args[0])??.into())),
    Function::new("toToml", ANY, |renderer, args| {
        Ok(to_toml::encode(renderer, &args[0])?.unwrap_or_else(String::from).into())
    }),
    Function::new("mustToToml", ANY, |renderer, args| {
        Ok(to_toml::encode(renderer, &args[0])?.map_err(template::Error::new)?.into())
    }),
    Function::new("fromYaml", STR, |renderer, args| Shape::Map.read_yaml(renderer, args.str(0))),
    Function::new("fromYamlArray", STR, |renderer, args| Shape::List.read_yaml(renderer, args.str(0))),
    Function::new("fromJson", STR, |renderer, args| Shape::Map.read_json(renderer, args.str(0))),
    Function::new("fromJsonArray", STR, |renderer, args| Shape::List.read_json(renderer, args.str(0))),
    Function::new("fromToml", STR, |renderer, args| {
        renderer.admit_document(args.str(0)).map(|()| from_toml::decode(&args.text(0)))
    }),
];

/// The language of a chart's templates.
pub(crate) fn syntax() -> Syntax {
    Syntax::new().with_functions(FUNCTIONS)
}

fn tpl(renderer: &mut Renderer, args: Args) -> Result<Value> {
    renderer.render_text("tpl", args.str(0), &args[1]).map(|text| template::erase_no_value(text).into())
}

fn required(_: &mut Renderer, args: Args) -> Result<Value> {
    let value = &args[1];
    if value.is_nil() || value.as_str().is_some_and(|text| text.is_empty()) {
        return Err(ErrorKind::Failed(args.text(0).into()).into());
    }
    Ok(value.clone())
}

/// The outer error is a limit; the inner one, a value that JSON cannot express.
fn to_json(renderer: &mut Renderer, value: &Value) -> Result<Result<Vec<u8>>> {
    renderer.admit(value)?;
    Ok(value.to_json(JsonStyle::Compact))
}

/// Answers `lookup`.
pub(crate) struct Cluster<'a>(pub(crate) Option<&'a Lookup<'a>>);

impl Host for Cluster<'_> {
    fn call(&self, _name: &str, args: Args<'_>) -> Result<Value> {
        let [api_version, kind, namespace, name] = &[0, 1, 2, 3].map(|index| args.text(index));
        let found = self.0.map_or(Ok(None), |lookup| lookup(&LookupRequest { api_version, kind, namespace, name }));
        Ok(found.map_err(template::Error::new)?.map_or_else(|| Map::new().into(), |object| live_value(&object)))
    }
}

/// Unlike values, objects read from a cluster keep their integers.
fn live_value(json: &serde_json::Value) -> Value {
    match json {
        serde_json::Value::Object(entries) => {
            Value::Map(entries.iter().map(|(key, value)| (key.as_str(), live_value(value))).collect())
        }
        serde_json::Value::Array(items) => Value::List(items.iter().map(live_value).collect()),
        scalar => scalar.as_i64().map_or_else(|| Value::from_json(scalar), Value::Int64),
    }
}

type Fields = Vec<(&'static str, Value)>;

/// A Go struct that has nothing but fields.
pub(crate) struct Record {
    pub(crate) type_name: &'static str,
    pub(crate) fields: Fields,
    /// Its fields in JSON, where those differ.
    pub(crate) json: Option<Fields>,
}

impl Object for Record {
    fn type_name(&self) -> &'static str {
        self.type_name
    }

    fn fields(&self) -> Fields {
        self.fields.clone()
    }

    fn json(&self) -> Option<Value> {
        self.json.clone().map(|fields| Value::object(Self { type_name: self.type_name, fields, json: None }))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_function_and_method_has_a_case_that_is_checked_against_helm() {
        let actions = include_str!("../../tests/chart/functions.rs").split("{{").skip(1);
        let actions = actions.filter_map(|action| action.split("}}").next());
        let words: Vec<_> = actions.flat_map(|action| action.split([' ', '(', ')', '.'])).collect();
        let all = [super::FUNCTIONS, super::files::FILES.methods, crate::context::VALUES.methods].into_iter().flatten();
        let untested: Vec<_> = all.map(template::Function::name).filter(|name| !words.contains(name)).collect();
        assert_eq!(untested, [""; 0]);
    }
}
