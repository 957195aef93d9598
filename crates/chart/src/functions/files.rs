//! `.Files`

use std::sync::Arc;

use base64::Engine;
use template::{Args, Element, Function, List, Map, Param, Renderer, Result, Str, Type, Value};

use super::to_yaml;
use crate::glob::{Dialect, Glob};
use crate::load::File;

pub(super) static FILES: Type = Type {
    name: "engine.files",
    element: Element::Bytes,
    methods: &[
        Function::new("Get", &[Param::Str], |_, args| Ok(Str::from(get(args)).into())),
        Function::new("GetBytes", &[Param::Str], |_, args| Ok(Value::Bytes(get(args)))),
        Function::new("Lines", &[Param::Str], lines),
        Function::new("Glob", &[Param::Str], glob),
        Function::new("AsConfig", &[], |renderer, args| by_base_name(renderer, args, Str::from)),
        Function::new("AsSecrets", &[], |renderer, args| {
            by_base_name(renderer, args, |data| base64::engine::general_purpose::STANDARD.encode(data).into())
        }),
    ],
};

pub(crate) fn files_value(files: &[File]) -> Value {
    let entries = files.iter().map(|file| (file.name.as_str(), Value::Bytes(Arc::clone(&file.data))));
    Map::from_iter(entries).with_type(&FILES).into()
}

fn content(value: Option<Value>) -> Arc<[u8]> {
    if let Some(Value::Bytes(data)) = value { data } else { Arc::default() }
}

fn get(args: Args) -> Arc<[u8]> {
    content(args.map(0).get(args.str(1)))
}

fn lines(renderer: &mut Renderer, args: Args) -> Result<Value> {
    let data = get(args);
    renderer.charge(memchr::memchr_iter(b'\n', &data).count())?;
    let lines = data.strip_suffix(b"\n").unwrap_or(&data).split(|&byte| byte == b'\n');
    Ok(List::strings(lines.filter(|_| !data.is_empty())).into())
}

/// As in Helm, a malformed pattern matches every file.
fn glob(renderer: &mut Renderer, args: Args) -> Result<Value> {
    let (files, pattern) = (args.map(0).to_vec(), args.text(1));
    renderer.charge(files.iter().map(|(name, _)| 1 + name.len() * pattern.len() / 256).sum())?;
    let glob = Glob::new(&pattern, Dialect::Files);
    let matching = files.into_iter().filter(|(name, _)| glob.as_ref().is_none_or(|glob| glob.matches(&name.text())));
    Ok(Map::from_iter(matching).with_type(&FILES).into())
}

/// The files as the YAML of a ConfigMap's or Secret's `data`.
fn by_base_name(renderer: &mut Renderer, args: Args, encode: fn(Arc<[u8]>) -> Str) -> Result<Value> {
    renderer.admit(&args[0])?;
    let entries = args.map(0).to_vec().into_iter().map(|(path, data)| {
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        (Str::from(name), encode(content(Some(data))).into())
    });
    Ok(to_yaml(renderer, &Map::from_iter(entries).into())?.unwrap_or_default().into())
}
