//! Arithmetic on floats, done on their shortest decimal forms so that `addf 0.1 0.2` is `0.3`.

use num_bigint::{BigInt, Sign};

use super::numbers::to_float;
use crate::Param::Any;
use crate::format::significant_digits;
use crate::{Error, Function, Renderer, Result, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("add1f", &[Any], |r, args| fold(r, &Value::Int(1), &args, add)),
    Function::new("addf", &[Any], |r, args| fold(r, &Value::Int(0), &args, add)).variadic(),
    Function::new("subf", &[Any, Any], |r, args| fold(r, &args[0], args.rest(1), subtract)).variadic(),
    Function::new("mulf", &[Any, Any], |r, args| fold(r, &args[0], args.rest(1), multiply)).variadic(),
    Function::new("divf", &[Any, Any], |r, args| fold(r, &args[0], args.rest(1), divide)).variadic(),
];

/// A quotient is rounded to this many decimals.
const QUOTIENT_DECIMALS: i64 = 16;

/// `digits` times ten to the power of `exponent`.
struct Decimal {
    digits: BigInt,
    exponent: i64,
}

impl Decimal {
    fn of(value: &Value) -> Result<Self> {
        let number = to_float(value);
        if !number.is_finite() {
            return Err(Error::new(format!("{number} is not a finite number")));
        }
        let (digits, first_exponent) = significant_digits(number.abs(), None);
        let magnitude = digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
        let exponent = first_exponent + 1 - digits.len() as i64;
        Ok(Self { digits: if number < 0.0 { -magnitude } else { magnitude }.into(), exponent })
    }

    /// The digits for a smaller exponent.
    fn digits_at(&self, exponent: i64) -> BigInt {
        &self.digits * BigInt::from(10).pow((self.exponent - exponent).try_into().unwrap_or(0))
    }
}

type Operation = fn(Decimal, Decimal) -> Option<Decimal>;

fn fold(renderer: &mut Renderer<'_>, first: &Value, others: &[Value], operation: Operation) -> Result<Value> {
    let mut result = Decimal::of(first)?;
    for other in others {
        result = operation(result, Decimal::of(other)?).ok_or_else(|| Error::new("division by zero"))?;
        renderer.charge(20 + result.digits.bits() as usize + result.exponent.unsigned_abs() as usize)?;
    }
    format!("{}e{}", result.digits, result.exponent).parse().map(Value::Float).map_err(Error::new)
}

fn add(left: Decimal, right: Decimal) -> Option<Decimal> {
    let exponent = left.exponent.min(right.exponent);
    Some(Decimal { digits: left.digits_at(exponent) + right.digits_at(exponent), exponent })
}

fn subtract(left: Decimal, right: Decimal) -> Option<Decimal> {
    add(left, Decimal { digits: -right.digits, ..right })
}

fn multiply(left: Decimal, right: Decimal) -> Option<Decimal> {
    Some(Decimal { digits: left.digits * right.digits, exponent: left.exponent + right.exponent })
}

/// Rounds halves away from zero.
fn divide(left: Decimal, right: Decimal) -> Option<Decimal> {
    let left = Decimal { exponent: left.exponent + QUOTIENT_DECIMALS, ..left };
    let exponent = left.exponent.min(right.exponent);
    let ((left_sign, dividend), (right_sign, divisor)) =
        (left.digits_at(exponent).into_parts(), right.digits_at(exponent).into_parts());
    (right_sign != Sign::NoSign).then(|| {
        let rounded = (dividend * 2u8 + &divisor) / (divisor * 2u8);
        Decimal { digits: BigInt::from_biguint(left_sign * right_sign, rounded), exponent: -QUOTIENT_DECIMALS }
    })
}
