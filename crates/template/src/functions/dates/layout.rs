//! Go's time layouts, which show how `Mon Jan 2 15:04:05 MST 2006` would be written.

use std::fmt::Write;
use std::iter;

use super::time::Time;

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    Year,
    ShortYear,
    Month,
    Day,
    DayOfYear,
    Hour,
    Hour12,
    Minute,
    Second,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Piece {
    Literal,
    /// As wide as its spelling, and filled with spaces if that begins with `_`.
    Number(Field),
    MonthName,
    WeekdayName,
    Meridiem,
    ZoneName,
    Offset,
    /// A point or comma, then zeros for a fixed length or nines for the shortest.
    Fraction,
}

/// Longer spellings come before their beginnings.
const SPELLINGS: [(&str, Piece); 23] = [
    ("January", Piece::MonthName),
    ("Jan", Piece::MonthName),
    ("Monday", Piece::WeekdayName),
    ("Mon", Piece::WeekdayName),
    ("MST", Piece::ZoneName),
    ("PM", Piece::Meridiem),
    ("pm", Piece::Meridiem),
    ("2006", Piece::Number(Field::Year)),
    ("002", Piece::Number(Field::DayOfYear)),
    ("__2", Piece::Number(Field::DayOfYear)),
    ("01", Piece::Number(Field::Month)),
    ("02", Piece::Number(Field::Day)),
    ("_2", Piece::Number(Field::Day)),
    ("03", Piece::Number(Field::Hour12)),
    ("04", Piece::Number(Field::Minute)),
    ("05", Piece::Number(Field::Second)),
    ("06", Piece::Number(Field::ShortYear)),
    ("15", Piece::Number(Field::Hour)),
    ("1", Piece::Number(Field::Month)),
    ("2", Piece::Number(Field::Day)),
    ("3", Piece::Number(Field::Hour12)),
    ("4", Piece::Number(Field::Minute)),
    ("5", Piece::Number(Field::Second)),
];

/// The pieces of a layout, each with its spelling.
pub(super) fn pieces(mut layout: &str) -> impl Iterator<Item = (Piece, &str)> {
    iter::from_fn(move || {
        let literal = (Piece::Literal, layout.chars().next()?.len_utf8());
        let (piece, length) = first_piece(layout).unwrap_or(literal);
        let spelling;
        (spelling, layout) = layout.split_at(length);
        Some((piece, spelling))
    })
}

fn first_piece(layout: &str) -> Option<(Piece, usize)> {
    match layout.as_bytes() {
        [b'_', b'2', b'0', b'0', b'6', ..] => None,
        [b'-' | b'Z', rest @ ..] => {
            let form =
                ["070000", "07:00:00", "0700", "07:00", "07"].iter().find(|form| rest.starts_with(form.as_bytes()))?;
            Some((Piece::Offset, 1 + form.len()))
        }
        [b'.' | b',', rest @ ..] => {
            let digit = rest.first().filter(|digit| matches!(digit, b'0' | b'9'))?;
            let digits = rest.iter().take_while(|byte| *byte == digit).count();
            (!rest.get(digits).is_some_and(u8::is_ascii_digit)).then_some((Piece::Fraction, 1 + digits))
        }
        _ => {
            let &(spelling, piece) = SPELLINGS.iter().find(|(spelling, _)| layout.starts_with(spelling))?;
            let begins_word =
                matches!(spelling, "Jan" | "Mon") && layout[3..].starts_with(|c: char| c.is_ascii_lowercase());
            (!begins_word).then_some((piece, spelling.len()))
        }
    }
}

/// A month's or weekday's name, abbreviated if its spelling in the layout is.
pub(super) fn name_as<'a>(spelling: &str, name: &'a str) -> &'a str {
    if spelling.len() == 3 { &name[..3] } else { name }
}

pub(super) fn format(time: &Time, layout: &str) -> String {
    let mut out = String::new();
    for (piece, spelling) in pieces(layout) {
        match piece {
            Piece::Literal => out += spelling,
            Piece::Number(field) => {
                let (number, width) = (number(time, field), spelling.len());
                let width = width + usize::from(number < 0);
                _ = if spelling.starts_with('_') {
                    write!(out, "{number:width$}")
                } else {
                    write!(out, "{number:0width$}")
                };
            }
            Piece::MonthName => out += name_as(spelling, MONTHS[time.at.month() as usize - 1]),
            Piece::WeekdayName => {
                out += name_as(spelling, WEEKDAYS[time.at.weekday().to_sunday_zero_offset() as usize])
            }
            Piece::Meridiem if time.at.hour() >= 12 => out += spelling,
            Piece::Meridiem => out += if spelling == "PM" { "AM" } else { "am" },
            Piece::ZoneName => out += &time.zone_name().unwrap_or_else(|| offset(time, "-0700")),
            Piece::Offset => out += &offset(time, spelling),
            Piece::Fraction => out += &fraction(time, spelling),
        }
    }
    out
}

pub(super) fn number(time: &Time, field: Field) -> i16 {
    let at = &time.at;
    match field {
        Field::Year => at.year(),
        Field::ShortYear => at.year().max(0) % 100,
        Field::Month => at.month().into(),
        Field::Day => at.day().into(),
        Field::DayOfYear => at.day_of_year(),
        Field::Hour => at.hour().into(),
        Field::Hour12 => ((at.hour() + 11) % 12 + 1).into(),
        Field::Minute => at.minute().into(),
        Field::Second => at.second().into(),
    }
}

fn offset(time: &Time, spelling: &str) -> String {
    let seconds = time.at.offset().seconds();
    if seconds == 0 && spelling.starts_with('Z') {
        return "Z".to_owned();
    }
    let parts = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(|part| format!("{:02}", part.abs()));
    let text = parts.join(if spelling.contains(':') { ":" } else { "" });
    format!("{}{}", if seconds <= -60 { '-' } else { '+' }, &text[..spelling.len() - 1])
}

fn fraction(time: &Time, spelling: &str) -> String {
    let mut text = format!("{}{:09}", &spelling[..1], time.at.subsec_nanosecond());
    text.truncate(spelling.len());
    if spelling.ends_with('9') { text.trim_end_matches('0').trim_end_matches(['.', ',']).to_owned() } else { text }
}
