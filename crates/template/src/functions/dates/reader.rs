//! Reads a time by a Go layout.

use jiff::civil::Date;
use jiff::tz::{Offset, TimeZone};

use super::layout::{Field, MONTHS, Piece, WEEKDAYS, name_as, pieces};
use super::time::Time;

/// The time that `text` stands for, in the local zone unless it names another.
pub(super) fn read(layout: &str, text: &str) -> Option<Time> {
    let mut reader = Reader { rest: text, ..Reader::default() };
    let mut pieces = pieces(layout).peekable();
    while let Some((piece, spelling)) = pieces.next() {
        if spelling == " " {
            while pieces.next_if(|&(_, next)| next == " ").is_some() {}
        }
        reader.piece(piece, spelling)?;
        // Seconds may have a fraction that the layout does not show.
        if piece == Piece::Number(Field::Second) && pieces.peek().is_none_or(|&(next, _)| next != Piece::Fraction) {
            reader.fraction(None);
        }
    }
    reader.rest.is_empty().then(|| reader.finish())?
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    year: i16,
    month: Option<i8>,
    day: Option<i8>,
    day_of_year: Option<i16>,
    clock: [i8; 3],
    nanosecond: i32,
    afternoon: Option<bool>,
    offset: Option<i32>,
    zone_name: Option<&'a str>,
}

impl<'a> Reader<'a> {
    fn piece(&mut self, piece: Piece, spelling: &str) -> Option<()> {
        match piece {
            Piece::Literal if spelling == " " && (self.rest.is_empty() || self.rest.starts_with(' ')) => {
                self.rest = self.rest.trim_start_matches(' ');
            }
            Piece::Literal => self.rest = self.rest.strip_prefix(spelling)?,
            Piece::Number(field) => self.field(field, spelling)?,
            Piece::MonthName => self.month = Some(self.name(&MONTHS, spelling)? as i8 + 1),
            Piece::WeekdayName => _ = self.name(&WEEKDAYS, spelling)?,
            Piece::Meridiem => {
                let (word, morning) = (self.take(2)?, if spelling == "PM" { "AM" } else { "am" });
                self.afternoon = Some((word == spelling || word == morning).then_some(word == spelling)?);
            }
            Piece::ZoneName => self.zone_name = Some(self.zone_name()?),
            Piece::Offset if spelling.starts_with('Z') && self.rest.starts_with('Z') => {
                self.zone_name = self.take(1).and(Some("UTC"));
            }
            Piece::Offset => self.offset = Some(self.offset(spelling)?),
            Piece::Fraction if spelling.ends_with('0') => self.fraction(Some(spelling.len() - 1))?,
            Piece::Fraction => _ = self.fraction(None),
        }
        Some(())
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(length)?;
        Some(taken)
    }

    fn digits(&mut self, least: usize, most: usize) -> Option<i16> {
        let length = self.rest.bytes().take(most).take_while(u8::is_ascii_digit).count();
        self.take(length).filter(|_| length >= least)?.parse().ok()
    }

    fn field(&mut self, field: Field, spelling: &str) -> Option<()> {
        for _ in spelling.matches('_') {
            self.rest = self.rest.strip_prefix(' ').unwrap_or(self.rest);
        }
        let least = if spelling.starts_with('0') || field == Field::Year { spelling.len() } else { 1 };
        let number = self.digits(least, spelling.len().max(2))?;
        match field {
            Field::Year => self.year = number,
            Field::ShortYear => self.year = number + if number >= 69 { 1900 } else { 2000 },
            Field::Month => self.month = Some(number as i8),
            Field::Day => self.day = Some(number as i8),
            Field::DayOfYear => self.day_of_year = Some(number),
            Field::Hour12 if number > 12 => return None,
            Field::Hour | Field::Hour12 => self.clock[0] = number as i8,
            Field::Minute => self.clock[1] = number as i8,
            Field::Second => self.clock[2] = number as i8,
        }
        Some(())
    }

    fn name(&mut self, names: &[&str], spelling: &str) -> Option<usize> {
        let is_next = |name: &str| self.rest.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
        let index = names.iter().position(|name| is_next(name_as(spelling, name)))?;
        self.take(name_as(spelling, names[index]).len()).map(|_| index)
    }

    fn zone_name(&mut self) -> Option<&'a str> {
        let capitals = self.rest.bytes().take_while(u8::is_ascii_uppercase).count();
        let signed = |text: &str| {
            text.strip_prefix(['+', '-']).map_or(0, |hours| 1 + hours.bytes().take_while(u8::is_ascii_digit).count())
        };
        let length = match &self.rest[..capitals] {
            _ if self.rest.starts_with("ChST") || self.rest.starts_with("MeST") => 4,
            "GMT" | "" => capitals + signed(&self.rest[capitals..]),
            name if capitals == 3 || name == "WITA" || capitals <= 5 && name.ends_with('T') => capitals,
            _ => 0,
        };
        self.take(length).filter(|_| length >= 3)
    }

    fn offset(&mut self, spelling: &str) -> Option<i32> {
        let sign = [("+", 1), ("-", -1)].into_iter().find(|(sign, _)| self.rest.starts_with(sign))?.1;
        self.take(1)?;
        let (mut seconds, parts) = (0, spelling.bytes().filter(u8::is_ascii_digit).count() / 2);
        for (unit, most) in [(3600, 24), (60, 60), (1, 60)].into_iter().take(parts) {
            if unit < 3600 && spelling.contains(':') {
                self.rest = self.rest.strip_prefix(':')?;
            }
            seconds += unit * i32::from(self.digits(2, 2).filter(|&number| number <= most)?);
        }
        Some(sign * seconds)
    }

    fn fraction(&mut self, exact_digits: Option<usize>) -> Option<()> {
        let rest = self.rest.strip_prefix(['.', ','])?;
        let available = rest.bytes().take_while(u8::is_ascii_digit).count();
        let length = Some(exact_digits.unwrap_or(available)).filter(|length| (1..=available).contains(length))?;
        self.nanosecond = format!("{:0<9}", &rest[..length.min(9)]).parse().ok()?;
        self.rest = &rest[length..];
        Some(())
    }

    fn date(&self) -> Option<Date> {
        let Some(day_of_year) = self.day_of_year else {
            return Date::new(self.year, self.month.unwrap_or(1), self.day.unwrap_or(1)).ok();
        };
        let date = Date::new(self.year, 1, 1).ok()?.with().day_of_year(day_of_year).build().ok()?;
        (self.month.is_none_or(|month| month == date.month()) && self.day.is_none_or(|day| day == date.day()))
            .then_some(date)
    }

    fn finish(&self) -> Option<Time> {
        let [hour, minute, second] = self.clock;
        let hour = match (self.afternoon, hour) {
            (Some(true), ..12) => hour + 12,
            (Some(false), 12) => 0,
            _ => hour,
        };
        let civil = self.date()?.to_datetime(jiff::civil::Time::new(hour, minute, second, self.nanosecond).ok()?);
        if self.zone_name == Some("UTC") {
            return civil.to_zoned(TimeZone::UTC).ok().map(Time::new);
        }
        let local = Time::new(civil.to_zoned(TimeZone::system()).ok()?);
        let is_local = self.offset.is_none_or(|offset| offset == local.at.offset().seconds())
            && self.zone_name.is_none_or(|name| local.zone_name().is_some_and(|local| local == name));
        if is_local {
            return Some(local);
        }
        // Go keeps the name of a zone it does not know, and takes it for UTC.
        let zone = TimeZone::fixed(Offset::from_seconds(self.offset.unwrap_or(0)).ok()?);
        Some(Time { at: civil.to_zoned(zone).ok()?, given_zone_name: Some(self.zone_name.unwrap_or_default().into()) })
    }
}
