//! Slash-separated paths. The `os` variants are those of Linux on every system, so renders agree everywhere.

use bstr::ByteSlice;

use crate::Param::Str;
use crate::{Args, Function, Renderer, Result, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("base", &[Str], base),
    Function::new("osBase", &[Str], base),
    Function::new("dir", &[Str], directory),
    Function::new("osDir", &[Str], directory),
    Function::new("clean", &[Str], |r, args| clean(r, args.str(0))),
    Function::new("osClean", &[Str], |r, args| clean(r, args.str(0))),
    Function::new("ext", &[Str], extension),
    Function::new("osExt", &[Str], extension),
    Function::new("isAbs", &[Str], is_absolute),
    Function::new("osIsAbs", &[Str], is_absolute),
];

fn split_last(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.rfind_byte(b'/').map_or(0, |slash| slash + 1))
}

fn base(_: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let path = args.str(0);
    let fallback = if path.is_empty() { b"." } else { b"/" };
    Ok(path.rsplit_str("/").find(|name| !name.is_empty()).unwrap_or(fallback).into())
}

fn directory(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    clean(renderer, split_last(args.str(0)).0)
}

fn extension(_: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let name = split_last(args.str(0)).1;
    Ok(name[name.rfind_byte(b'.').unwrap_or(name.len())..].into())
}

fn is_absolute(_: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    Ok(args.str(0).starts_with(b"/").into())
}

fn clean(renderer: &mut Renderer<'_>, path: &[u8]) -> Result<Value> {
    renderer.budget.allow_items(path.len() / 2)?;
    let root: &[u8] = if path.starts_with(b"/") { b"/" } else { b"" };
    let mut names = Vec::new();
    for name in path.split_str("/").filter(|name| !matches!(*name, b"" | b".")) {
        let is_resolved = name == b".." && (names.pop_if(|last| *last != b"..").is_some() || !root.is_empty());
        if !is_resolved {
            names.push(name);
        }
    }
    let cleaned = [root, &bstr::join("/", names)].concat();
    Ok(if cleaned.is_empty() { ".".into() } else { cleaned.into() })
}
