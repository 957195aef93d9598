//! Go's `time.Time` and its methods.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, Zoned};

use super::duration::{Duration, SECOND};
use super::layout::{self, Field, MONTHS, WEEKDAYS};
use crate::Param::{self, Int};
use crate::{Args, Error, Function, Object, Renderer, Result, Str, Value};

pub(super) const TIME: Param = Param::Object("time.Time");
pub(super) const RFC_3339: &str = "2006-01-02T15:04:05.999999999Z07:00";
/// The start of the year 1, from the Unix epoch.
const ZERO: i128 = -62_135_596_800 * SECOND as i128;

#[derive(Clone)]
pub(super) struct Time {
    pub(super) at: Zoned,
    /// What the text that the time was read from called its zone, which may be nothing.
    pub(super) given_zone_name: Option<Str>,
}

impl Time {
    pub(super) fn new(at: Zoned) -> Self {
        Self { at, given_zone_name: None }
    }

    pub(super) fn zero() -> Result<Self> {
        Self::new(Zoned::default()).moved_to(ZERO)
    }

    pub(super) fn nanoseconds(&self) -> i128 {
        self.at.timestamp().as_nanosecond()
    }

    pub(super) fn moved_to(&self, nanoseconds: i128) -> Result<Self> {
        let second = i128::from(SECOND);
        let seconds = nanoseconds.div_euclid(second).try_into().map_err(Error::new)?;
        let instant = Timestamp::new(seconds, nanoseconds.rem_euclid(second) as i32).map_err(Error::new)?;
        Ok(Self { at: instant.to_zoned(self.at.time_zone().clone()), ..self.clone() })
    }

    pub(super) fn zone_name(&self) -> Option<String> {
        match &self.given_zone_name {
            Some(name) => (!name.is_empty()).then(|| name.to_string()),
            None => Some(self.at.time_zone().to_offset_info(self.at.timestamp()).abbreviation().to_owned()),
        }
    }

    pub(super) fn format(&self, renderer: &mut Renderer<'_>, layout: &str) -> Result<Value> {
        renderer.charge(4 * layout.len())?;
        Ok(layout::format(self, layout).into())
    }
}

impl Object for Time {
    fn type_name(&self) -> &'static str {
        TIME.type_name()
    }

    fn methods(&self) -> &'static [Function] {
        METHODS
    }

    fn string(&self) -> Option<String> {
        Some(layout::format(self, "2006-01-02 15:04:05.999999999 -0700 MST"))
    }

    fn json(&self) -> Option<Value> {
        Some(layout::format(self, RFC_3339).into())
    }
}

const METHODS: &[Function] = &[
    Function::new("Format", &[Param::Str], |r, args| this(args)?.format(r, &args.text(1))),
    Function::new("String", &[], |_, args| Ok(args[0].to_string().into())),
    Function::new("Unix", &[], |_, args| unix(args, SECOND)),
    Function::new("UnixMilli", &[], |_, args| unix(args, 1_000_000)),
    Function::new("UnixMicro", &[], |_, args| unix(args, 1_000)),
    Function::new("UnixNano", &[], |_, args| unix(args, 1)),
    Function::new("Year", &[], |_, args| field(args, Field::Year)),
    Function::new("YearDay", &[], |_, args| field(args, Field::DayOfYear)),
    Function::new("Day", &[], |_, args| field(args, Field::Day)),
    Function::new("Hour", &[], |_, args| field(args, Field::Hour)),
    Function::new("Minute", &[], |_, args| field(args, Field::Minute)),
    Function::new("Second", &[], |_, args| field(args, Field::Second)),
    Function::new("Nanosecond", &[], |_, args| Ok(Value::Int(this(args)?.at.subsec_nanosecond().into()))),
    Function::new("Month", &[], |_, args| {
        let number = this(args)?.at.month();
        Ok(Value::object(Named { type_name: "time.Month", number, name: MONTHS[number as usize - 1] }))
    }),
    Function::new("Weekday", &[], |_, args| {
        let number = this(args)?.at.weekday().to_sunday_zero_offset();
        Ok(Value::object(Named { type_name: "time.Weekday", number, name: WEEKDAYS[number as usize] }))
    }),
    Function::new("UTC", &[], |_, args| Ok(Value::object(Time::new(this(args)?.at.with_time_zone(TimeZone::UTC))))),
    Function::new("Local", &[], |_, args| {
        Ok(Value::object(Time::new(this(args)?.at.with_time_zone(TimeZone::system()))))
    }),
    Function::new("IsZero", &[], |_, args| Ok((this(args)?.nanoseconds() == ZERO).into())),
    Function::new("Before", &[TIME], |_, args| Ok((difference(args)? < 0).into())),
    Function::new("After", &[TIME], |_, args| Ok((difference(args)? > 0).into())),
    Function::new("Equal", &[TIME], |_, args| Ok((difference(args)? == 0).into())),
    Function::new("Compare", &[TIME], |_, args| Ok(Value::Int(difference(args)?.signum() as i64))),
    Function::new("Sub", &[TIME], |_, args| Ok(Value::object(Duration::saturating(difference(args)?)))),
    Function::new("Add", &[Param::Duration], |_, args| moved(args, |at, by| at + by)),
    Function::new("Truncate", &[Param::Duration], |_, args| moved(args, truncate)),
    Function::new("Round", &[Param::Duration], |_, args| moved(args, |at, unit| truncate(at + unit.max(0) / 2, unit))),
    Function::new("AddDate", &[Int, Int, Int], |_, args| {
        let time = this(args)?;
        let at = add_date(&time.at, args.int(1), args.int(2), args.int(3)).map_err(Error::new)?;
        Ok(Value::object(Time { at, ..time.clone() }))
    }),
];

fn this(args: Args<'_>) -> Result<&Time> {
    args.object(0)
}

pub(super) fn unix(args: Args<'_>, unit: i64) -> Result<Value> {
    Ok(Value::Int64(this(args)?.nanoseconds().div_euclid(unit.into()) as i64))
}

fn field(args: Args<'_>, field: Field) -> Result<Value> {
    Ok(Value::Int(layout::number(this(args)?, field).into()))
}

fn difference(args: Args<'_>) -> Result<i128> {
    Ok(this(args)?.nanoseconds() - args.object::<Time>(1)?.nanoseconds())
}

fn moved(args: Args<'_>, to: fn(i128, i128) -> i128) -> Result<Value> {
    let time = this(args)?;
    time.moved_to(to(time.nanoseconds(), args.int(1).into())).map(Value::object)
}

fn truncate(at: i128, unit: i128) -> i128 {
    at - (at - ZERO).rem_euclid(unit.max(1))
}

/// Days that the new month lacks run over into the next, so a month after 31 October is 1 December.
fn add_date(at: &Zoned, years: i64, months: i64, days: i64) -> Result<Zoned, jiff::Error> {
    let months = Span::new().try_months(years.saturating_mul(12).saturating_add(months))?;
    let days = Span::new().try_days(days.saturating_add(i64::from(at.day()) - 1))?;
    at.datetime().first_of_month().checked_add(months)?.checked_add(days)?.to_zoned(at.time_zone().clone())
}

/// A number that prints as a name.
struct Named {
    type_name: &'static str,
    number: i8,
    name: &'static str,
}

impl Object for Named {
    fn type_name(&self) -> &'static str {
        self.type_name
    }

    fn methods(&self) -> &'static [Function] {
        const { &[Function::new("String", &[], |_, args| Ok(args[0].to_string().into()))] }
    }

    fn string(&self) -> Option<String> {
        Some(self.name.to_owned())
    }

    fn integer(&self) -> Option<Value> {
        Some(Value::Int(self.number.into()))
    }
}
