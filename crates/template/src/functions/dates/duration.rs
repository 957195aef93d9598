//! Go's `time.Duration`: nanoseconds, written as `1h2m3.5s`.

use crate::{Args, Error, Function, Object, Param, Result, Value};

pub(super) const SECOND: i64 = 1_000_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

const UNITS: [(&str, i64); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("μs", 1_000),
    ("µs", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", MINUTE),
    ("h", HOUR),
];

#[derive(Clone, Copy)]
pub(super) struct Duration(pub(super) i64);

impl Duration {
    /// The nearest duration that exists.
    pub(super) fn saturating(nanoseconds: i128) -> Self {
        Self(nanoseconds.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let magnitude = if unsigned == "0" { Some(0) } else { sum_parts(unsigned) };
        let total = magnitude.and_then(|sum| i64::try_from(if text.starts_with('-') { -sum } else { sum }).ok());
        total.map(Self).ok_or_else(|| Error::new(format!("invalid duration {text:?}")))
    }

    pub(super) fn text(self) -> String {
        let (sign, total) = (if self.0 < 0 { "-" } else { "" }, self.0.unsigned_abs());
        let (hours, minutes) = (total / HOUR as u64, total / MINUTE as u64 % 60);
        let seconds = decimal(total % MINUTE as u64, 9);
        match total {
            1..1_000 => format!("{sign}{total}ns"),
            1_000..1_000_000 => format!("{sign}{}µs", decimal(total, 3)),
            1_000_000..1_000_000_000 => format!("{sign}{}ms", decimal(total, 6)),
            _ if hours > 0 => format!("{sign}{hours}h{minutes}m{seconds}s"),
            _ if minutes > 0 => format!("{sign}{minutes}m{seconds}s"),
            _ => format!("{sign}{seconds}s"),
        }
    }

    /// Only the largest unit that the duration exceeds.
    pub(super) fn rough_text(self) -> String {
        let units = [("y", 365 * DAY), ("mo", 30 * DAY), ("d", DAY), ("h", HOUR), ("m", MINUTE), ("s", SECOND)];
        let total = self.0.saturating_abs();
        let unit = units.into_iter().find(|&(_, length)| total > length);
        unit.map_or_else(|| "0s".to_owned(), |(name, length)| format!("{}{name}", total / length))
    }

    /// To the nearest multiple of `unit`, with halves away from zero.
    pub(super) fn round(self, unit: i64) -> Self {
        let (total, unit) = (i128::from(self.0), i128::from(unit.max(1)));
        Self::saturating((total + total.signum() * (unit / 2)) / unit * unit)
    }
}

fn sum_parts(mut rest: &str) -> Option<i128> {
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let mut sum = 0;
    loop {
        let (number, after) = rest.split_at(rest.find(|character| !is_numeric(character))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let &(_, length) = UNITS.iter().find(|&&(name, _)| name == unit)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let fraction = &fraction[..fraction.len().min(18)];
        let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
        sum = (digits.checked_mul(length.into())? / 10i128.pow(fraction.len() as u32)).checked_add(sum)?;
        rest = after;
        if rest.is_empty() {
            return Some(sum);
        }
    }
}

/// `number` with a point before its last `places` digits, and no zeros at the end.
fn decimal(number: u64, places: usize) -> String {
    let unit = 10u64.pow(places as u32);
    format!("{}.{:0places$}", number / unit, number % unit).trim_end_matches('0').trim_end_matches('.').to_owned()
}

const METHODS: &[Function] = &[
    Function::new("String", &[], |_, args| Ok(Duration(args.int(0)).text().into())),
    Function::new("Hours", &[], |_, args| in_units(args, HOUR)),
    Function::new("Minutes", &[], |_, args| in_units(args, MINUTE)),
    Function::new("Seconds", &[], |_, args| in_units(args, SECOND)),
    Function::new("Milliseconds", &[], |_, args| Ok(Value::Int64(args.int(0) / 1_000_000))),
    Function::new("Microseconds", &[], |_, args| Ok(Value::Int64(args.int(0) / 1_000))),
    Function::new("Nanoseconds", &[], |_, args| Ok(Value::Int64(args.int(0)))),
    Function::new("Abs", &[], |_, args| Ok(Value::object(Duration(args.int(0).saturating_abs())))),
    Function::new("Round", &[Param::Duration], |_, args| Ok(Value::object(Duration(args.int(0)).round(args.int(1))))),
    Function::new("Truncate", &[Param::Duration], |_, args| {
        Ok(Value::object(Duration(args.int(0) - args.int(0) % args.int(1).max(1))))
    }),
];

fn in_units(args: Args<'_>, unit: i64) -> Result<Value> {
    Ok(Value::Float((args.int(0) / unit) as f64 + (args.int(0) % unit) as f64 / unit as f64))
}

impl Object for Duration {
    fn type_name(&self) -> &'static str {
        Param::Duration.type_name()
    }

    fn methods(&self) -> &'static [Function] {
        METHODS
    }

    fn string(&self) -> Option<String> {
        Some(self.text())
    }

    fn integer(&self) -> Option<Value> {
        Some(Value::Int64(self.0))
    }
}
