//! `semver`, `semverCompare` and the methods of a version.

use std::cmp::Ordering;

use crate::Param::{self, Str};
use crate::semver::{Range, Version};
use crate::{Args, Error, Function, Object, Renderer, Result, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("semver", &[Str], |r, args| parse(r, &args.text(0))),
    Function::new("semverCompare", &[Str, Str], |r, args| {
        r.charge(args.str(0).len() + args.str(1).len())?;
        let range = Range::parse(&args.text(0)).map_err(Error::new)?;
        Ok(range.matches(&Version::parse(&args.text(1)).map_err(Error::new)?).into())
    }),
];

const TYPE_NAME: &str = "*semver.Version";
const OTHER: &[Param] = &[Param::Object(TYPE_NAME)];

const METHODS: &[Function] = &[
    Function::new("Major", &[], |_, args| Ok(Value::Uint64(this(args)?.major))),
    Function::new("Minor", &[], |_, args| Ok(Value::Uint64(this(args)?.minor))),
    Function::new("Patch", &[], |_, args| Ok(Value::Uint64(this(args)?.patch))),
    Function::new("Prerelease", &[], |_, args| Ok(this(args)?.prerelease.as_str().into())),
    Function::new("Metadata", &[], |_, args| Ok(this(args)?.metadata.as_str().into())),
    Function::new("Original", &[], |_, args| Ok(this(args)?.original().into())),
    Function::new("String", &[], |_, args| Ok(this(args)?.to_string().into())),
    Function::new("Compare", OTHER, |_, args| Ok(Value::Int(order(args)? as i64))),
    Function::new("Equal", OTHER, |_, args| Ok(order(args)?.is_eq().into())),
    Function::new("LessThan", OTHER, |_, args| Ok(order(args)?.is_lt().into())),
    Function::new("LessThanEqual", OTHER, |_, args| Ok(order(args)?.is_le().into())),
    Function::new("GreaterThan", OTHER, |_, args| Ok(order(args)?.is_gt().into())),
    Function::new("GreaterThanEqual", OTHER, |_, args| Ok(order(args)?.is_ge().into())),
    Function::new("IncMajor", &[], |r, args| release(r, args, |v| Some([v.major.checked_add(1)?, 0, 0]))),
    Function::new("IncMinor", &[], |r, args| release(r, args, |v| Some([v.major, v.minor.checked_add(1)?, 0]))),
    Function::new("IncPatch", &[], |r, args| {
        release(r, args, |v| Some([v.major, v.minor, v.patch.checked_add(v.prerelease.is_empty().into())?]))
    }),
    Function::new("SetPrerelease", &[Str], |r, args| changed(r, args, |v| v.prerelease = args.text(1).into_owned())),
    Function::new("SetMetadata", &[Str], |r, args| changed(r, args, |v| v.metadata = args.text(1).into_owned())),
];

impl Object for Version {
    fn type_name(&self) -> &'static str {
        TYPE_NAME
    }

    fn methods(&self) -> &'static [Function] {
        METHODS
    }

    fn string(&self) -> Option<String> {
        Some(self.to_string())
    }

    fn json(&self) -> Option<Value> {
        self.string().map(Value::from)
    }
}

fn parse(renderer: &mut Renderer<'_>, text: &str) -> Result<Value> {
    renderer.budget.allocate(2 * text.len())?;
    Version::parse(text).map(Value::object).map_err(Error::new)
}

fn this(args: Args<'_>) -> Result<&Version> {
    args.object(0)
}

fn order(args: Args<'_>) -> Result<Ordering> {
    Ok(this(args)?.cmp(args.object(1)?))
}

fn release(renderer: &mut Renderer<'_>, args: Args<'_>, next: fn(&Version) -> Option<[u64; 3]>) -> Result<Value> {
    let numbers = next(this(args)?).ok_or_else(|| Error::new("the version number overflows"))?;
    changed(renderer, args, |version| {
        [version.major, version.minor, version.patch] = numbers;
        version.prerelease.clear();
        version.metadata.clear();
    })
}

fn changed(renderer: &mut Renderer<'_>, args: Args<'_>, change: impl FnOnce(&mut Version)) -> Result<Value> {
    let mut version = this(args)?.clone();
    change(&mut version);
    parse(renderer, &format!("{}{version}", if version.original().starts_with('v') { "v" } else { "" }))
}
