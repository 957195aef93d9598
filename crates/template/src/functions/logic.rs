//! Truth, comparison, defaults and questions about types.

use std::cmp::Ordering;
use std::rc::Rc;

use crate::Param::{Any, Bool, Str};
use crate::function::Body;
use crate::{Args, Error, ErrorKind, Function, Renderer, Result, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function { name: "and", params: &[Any, Any], variadic: true, body: Body::ShortCircuit(false) },
    Function { name: "or", params: &[Any, Any], variadic: true, body: Body::ShortCircuit(true) },
    Function::new("not", &[Any], |_, args| Ok((!args[0].is_true()).into())),
    Function::new("eq", &[Any, Any], equals_any).variadic(),
    Function::new("ne", &[Any, Any], |r, args| Ok((!equals(r, &args[0], &args[1])?).into())),
    // `gt` and `ge` are the opposites of `le` and `lt`, which shows with NaN.
    Function::new("lt", &[Any, Any], |_, args| Ok(order(args)?.is_some_and(Ordering::is_lt).into())),
    Function::new("le", &[Any, Any], |_, args| Ok(order(args)?.is_some_and(Ordering::is_le).into())),
    Function::new("gt", &[Any, Any], |_, args| Ok(order(args)?.is_none_or(Ordering::is_gt).into())),
    Function::new("ge", &[Any, Any], |_, args| Ok(order(args)?.is_none_or(Ordering::is_ge).into())),
    Function::new("default", &[Any, Any], |_, args| {
        Ok(args.get(1).filter(|v| v.is_true()).unwrap_or(&args[0]).clone())
    })
    .variadic(),
    Function::new("empty", &[Any], |_, args| Ok((!args[0].is_true()).into())),
    Function::new("coalesce", &[Any], |_, args| Ok(args.iter().find(|v| v.is_true()).cloned().unwrap_or_default()))
        .variadic(),
    Function::new("all", &[Any], |_, args| Ok(args.iter().all(Value::is_true).into())).variadic(),
    Function::new("any", &[Any], |_, args| Ok(args.iter().any(Value::is_true).into())).variadic(),
    Function::new("ternary", &[Any, Any, Bool], |_, args| Ok(args[usize::from(!args.bool(2))].clone())),
    Function::new("fail", &[Str], |_, args| Err(ErrorKind::Failed(args.text(0).into_owned()).into())),
    Function::new("deepEqual", &[Any, Any], |r, args| r.admit(&args[0]).map(|()| args[0].deep_equals(&args[1]).into())),
    Function::new("typeOf", &[Any], |_, args| Ok(args[0].type_name().into())),
    Function::new("kindOf", &[Any], |_, args| Ok(args[0].kind().into())),
    Function::new("typeIs", &[Str, Any], |_, args| Ok(is(args, args[1].type_name()).into())),
    Function::new("kindIs", &[Str, Any], |_, args| Ok(is(args, args[1].kind()).into())),
    Function::new("typeIsLike", &[Str, Any], |_, args| {
        let name = args[1].type_name();
        Ok((is(args, name) || is(args, name.trim_start_matches('*'))).into())
    }),
];

fn is(args: Args<'_>, name: &str) -> bool {
    **args.str(0) == *name.as_bytes()
}

fn equals_any(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    if args.len() < 2 {
        return Err(Error::new("missing argument for comparison"));
    }
    for other in args.rest(1) {
        if equals(renderer, &args[0], other)? {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn equals(renderer: &mut Renderer<'_>, left: &Value, right: &Value) -> Result<bool> {
    let is_nil = |value: &Value| match value {
        Value::List(list) => list.is_nil(),
        Value::Map(map) => map.is_nil(),
        _ => value.is_nil(),
    };
    match (left, right) {
        (Value::Str(a), Value::Str(b)) => Ok(a == b),
        (Value::Bool(a), Value::Bool(b)) => Ok(a == b),
        (Value::Float(a), Value::Float(b)) => Ok(a == b),
        (Value::Complex(a, i), Value::Complex(b, j)) => Ok((a, i) == (b, j)),
        _ if let (Some(a), Some(b)) = (left.as_integer(), right.as_integer()) => Ok(a == b),
        _ if left.kind() != right.kind() && !left.is_nil() && !right.is_nil() => Err(incompatible(left, right)),
        _ if is_nil(left) || is_nil(right) => Ok(is_nil(left) == is_nil(right)),
        (Value::Object(a), Value::Object(b)) if left.kind() == "ptr" => Ok(Rc::ptr_eq(a, b)),
        (Value::Object(_), _) => renderer.admit(left).map(|()| left.deep_equals(right)),
        _ => Err(Error::new(format!("non-comparable type {}", right.type_name()))),
    }
}

fn order(args: Args<'_>) -> Result<Option<Ordering>> {
    match (&args[0], &args[1]) {
        (Value::Str(a), Value::Str(b)) => Ok(Some(a.cmp(b))),
        (Value::Float(a), Value::Float(b)) => Ok(a.partial_cmp(b)),
        (left, right) => match (left.as_integer(), right.as_integer()) {
            (Some(a), Some(b)) => Ok(Some(a.cmp(&b))),
            _ => Err(incompatible(left, right)),
        },
    }
}

fn incompatible(left: &Value, right: &Value) -> Error {
    Error::new(format!("incompatible types for comparison: {} and {}", left.type_name(), right.type_name()))
}
