//! Conversions and arithmetic. What cannot be read as a number counts as zero.

use crate::Param::{Any, Float, Int, Str};
use crate::literal::{parse_float, parse_integer};
use crate::{Args, Error, Function, List, Renderer, Result, Type, Value, format};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("int", &[Any], |_, args| Ok(Value::Int(to_int(&args[0])))),
    Function::new("int64", &[Any], |_, args| Ok(Value::Int64(to_int(&args[0])))),
    Function::new("float64", &[Any], |_, args| Ok(to_float(&args[0]).into())),
    Function::new("atoi", &[Str], atoi),
    Function::new("toDecimal", &[Any], |r, args| {
        r.admit_printing(&args)?;
        Ok(Value::Int64(i64::from_str_radix(&String::from_utf8_lossy(&format::print(&args)), 8).unwrap_or(0)))
    }),
    Function::new("add1", &[Any], |_, args| Ok(Value::Int64(to_int(&args[0]).wrapping_add(1)))),
    Function::new("add", &[Any], |_, args| integers(args, i64::wrapping_add)).variadic(),
    Function::new("sub", &[Any, Any], |_, args| integers(args, i64::wrapping_sub)),
    Function::new("mul", &[Any, Any], |_, args| integers(args, i64::wrapping_mul)).variadic(),
    Function::new("div", &[Any, Any], |_, args| divide(args, i64::wrapping_div)),
    Function::new("mod", &[Any, Any], |_, args| divide(args, i64::wrapping_rem)),
    Function::new("max", &[Any, Any], |_, args| integers(args, i64::max)).variadic(),
    Function::new("biggest", &[Any, Any], |_, args| integers(args, i64::max)).variadic(),
    Function::new("min", &[Any, Any], |_, args| integers(args, i64::min)).variadic(),
    Function::new("maxf", &[Any, Any], |_, args| extreme(args, f64::max)).variadic(),
    Function::new("minf", &[Any, Any], |_, args| extreme(args, f64::min)).variadic(),
    Function::new("ceil", &[Any], |_, args| Ok(to_float(&args[0]).ceil().into())),
    Function::new("floor", &[Any], |_, args| Ok(to_float(&args[0]).floor().into())),
    Function::new("round", &[Any, Int, Float], round).variadic(),
    Function::new("until", &[Int], |r, args| int_list(r, 0, args.int(0), if args.int(0) < 0 { -1 } else { 1 })),
    Function::new("untilStep", &[Int, Int, Int], |r, args| int_list(r, args.int(0), args.int(1), args.int(2))),
    Function::new("seq", &[Int], seq).variadic(),
];

pub(super) fn to_int(value: &Value) -> i64 {
    match value {
        Value::Bool(value) => (*value).into(),
        // What amd64 makes of a float that does not fit.
        Value::Float(number) if number.is_nan() || number.abs() >= i64::MAX as f64 => i64::MIN,
        Value::Float(number) => *number as i64,
        Value::Str(text) => {
            let text = text.text();
            let whole = text.trim_end_matches('0').strip_suffix('.').filter(|_| text.ends_with('0')).unwrap_or(&text);
            parse_integer(whole).and_then(|number| number.try_into().ok()).unwrap_or(0)
        }
        Value::Object(_) if value.kind() != "int" => 0,
        _ => value.as_integer().map_or(0, |number| number as i64),
    }
}

pub(super) fn to_float(value: &Value) -> f64 {
    match value {
        Value::Float(number) => *number,
        Value::Str(text) => parse_float(&text.text()).unwrap_or(0.0),
        Value::Uint64(number) => *number as f64,
        _ => to_int(value) as f64,
    }
}

/// A decimal integer; the nearest one that fits if it is too large.
pub(super) fn parse_decimal(text: &str) -> i64 {
    text.parse().unwrap_or_else(|error: std::num::ParseIntError| match error.kind() {
        std::num::IntErrorKind::PosOverflow => i64::MAX,
        std::num::IntErrorKind::NegOverflow => i64::MIN,
        _ => 0,
    })
}

fn atoi(_: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    Ok(Value::Int(parse_decimal(&args.text(0))))
}

fn integers(args: Args<'_>, combine: fn(i64, i64) -> i64) -> Result<Value> {
    Ok(Value::Int64(args.iter().map(to_int).reduce(combine).unwrap_or(0)))
}

fn divide(args: Args<'_>, operation: fn(i64, i64) -> i64) -> Result<Value> {
    if to_int(&args[1]) == 0 { Err(Error::new("integer divide by zero")) } else { integers(args, operation) }
}

fn extreme(args: Args<'_>, pick: fn(f64, f64) -> f64) -> Result<Value> {
    let pick = |a: f64, b: f64| if a.is_nan() || b.is_nan() { f64::NAN } else { pick(a, b) };
    Ok(args.iter().map(to_float).reduce(pick).unwrap_or(0.0).into())
}

fn round(_: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let threshold = if args.len() > 2 { args.float(2) } else { 0.5 };
    let scale = 10f64.powi(args.int(1).clamp(-400, 400) as i32);
    let scaled = scale * to_float(&args[0]);
    Ok((if scaled.fract() >= threshold { scaled.ceil() } else { scaled.floor() } / scale).into())
}

/// From `start` up or down to just before `stop`; nothing if `step` leads away from it.
fn steps(renderer: &mut Renderer<'_>, start: i64, stop: i64, step: i64) -> Result<impl Iterator<Item = i64> + use<>> {
    let leads_there = step != 0 && (stop < start) == (step < 0);
    let count = if leads_there { stop.abs_diff(start).div_ceil(step.unsigned_abs()) } else { 0 };
    renderer.budget.allow_items(count.try_into().unwrap_or(usize::MAX))?;
    Ok((0..count as i64).map(move |index| start.wrapping_add(index.wrapping_mul(step))))
}

fn int_list(renderer: &mut Renderer<'_>, start: i64, stop: i64, step: i64) -> Result<Value> {
    Ok(List::typed(&Type::INTS, steps(renderer, start, stop, step)?.map(Value::Int).collect()).into())
}

fn seq(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let (first, step, last) = match args.len() {
        1 => (1, None, args.int(0)),
        2 => (args.int(0), None, args.int(1)),
        3 => (args.int(0), Some(args.int(1)), args.int(2)),
        _ => return Ok("".into()),
    };
    let direction = if last < first { -1 } else { 1 };
    let mut out = Vec::new();
    for number in steps(renderer, first, last.wrapping_add(direction), step.unwrap_or(direction))? {
        renderer.budget.allow_string(out.len())?;
        format::write_value(&mut out, &Value::Int(number));
        out.push(b' ');
    }
    out.pop();
    Ok(out.into())
}
