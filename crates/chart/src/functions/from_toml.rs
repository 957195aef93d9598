//! `fromToml`

use template::{Element, List, Map, Type, Value};
use toml::de::{DeTable, DeValue};

use super::parse::Shape;

static TABLES: Type = Type::plain("[]map[string]interface {}", Element::Any);

pub(super) fn decode(text: &str) -> Value {
    let decoded = match DeTable::parse(text) {
        Ok(root) => table(text, root.get_ref()).ok_or("a number or date is out of range".to_owned()),
        Err(error) => Err(error.message().to_owned()),
    };
    decoded.unwrap_or_else(|problem| Shape::Map.failure(format!("toml: {problem}")))
}

fn table(text: &str, table: &DeTable) -> Option<Value> {
    let entries = table.iter().map(|(key, item)| Some((&**key.get_ref(), value(text, item)?)));
    entries.collect::<Option<Map>>().map(Value::Map)
}

fn value(text: &str, spanned: &toml::Spanned<DeValue>) -> Option<Value> {
    match spanned.get_ref() {
        DeValue::String(string) => Some((&**string).into()),
        DeValue::Boolean(boolean) => Some((*boolean).into()),
        DeValue::Integer(integer) => i64::from_str_radix(integer.as_str(), integer.radix()).ok().map(Value::Int64),
        DeValue::Float(float) => float.as_str().parse().ok().map(Value::Float),
        DeValue::Datetime(moment) => {
            let date = moment.date.map_or("0000-01-01".into(), |date| date.to_string());
            let time = moment.time.map_or("00:00:00".into(), |time| time.to_string());
            let offset = moment.offset.map_or("Z".into(), |offset| offset.to_string());
            template::parse_time(&format!("{date}T{time}{offset}"))
        }
        DeValue::Table(inner) => table(text, inner),
        DeValue::Array(items) => {
            // `[[name]]` sections make a list of another Go type than `name = [...]` does.
            let is_section = |item: &toml::Spanned<DeValue>| {
                item.get_ref().is_table() && text.get(item.span().start..).is_some_and(|rest| rest.starts_with("[["))
            };
            let go_type = if items.first().is_some_and(is_section) { &TABLES } else { &Type::LIST };
            Some(List::typed(go_type, items.iter().map(|item| value(text, item)).collect::<Option<_>>()?).into())
        }
    }
}
