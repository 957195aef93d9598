//! Rewrites Go's regular expressions for the `regex` crate, which reads the same text a little differently.
//!
//! In Go `\d`, `\s`, `\w` and `\b` are ASCII, braces that are not a count are literal, classes do not nest and have no
//! set operations, and `\Q…\E` and octal escapes exist.

use std::fmt::Write;

const MAX_REPEAT: u32 = 1000;

/// A Go pattern in the `regex` crate's syntax, or why Go would refuse it. Where it can be, it is valid ECMAScript too.
pub fn translate_pattern(pattern: &str) -> Result<String, &'static str> {
    let mut translator = Translator { rest: pattern, out: String::with_capacity(pattern.len() * 2) };
    let mut after_repeat = false;
    while !translator.rest.is_empty() {
        let repeats = translator.repetition()?;
        if repeats && after_repeat {
            return Err("invalid nested repetition operator");
        }
        after_repeat = repeats;
        if !repeats {
            translator.atom()?;
        }
    }
    Ok(translator.out)
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.take(character.len_utf8());
        Some(character)
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn copy(&mut self, length: usize) {
        let taken = self.take(length);
        self.out.push_str(taken);
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn literal(&mut self, character: char) {
        if character.is_ascii_alphanumeric() || !character.is_ascii() {
            self.out.push(character);
        } else {
            _ = write!(self.out, "\\x{:02x}", u32::from(character));
        }
    }

    /// Copies `*`, `+`, `?` or a count, with the `?` that makes it lazy, if that comes next.
    fn repetition(&mut self) -> Result<bool, &'static str> {
        let length = if self.rest.starts_with(['*', '+', '?']) { Some(1) } else { self.count_length()? };
        let Some(length) = length else { return Ok(false) };
        self.copy(length + usize::from(self.rest[length..].starts_with('?')));
        Ok(true)
    }

    fn count_length(&self) -> Result<Option<usize>, &'static str> {
        let Some(inside) = self.rest.strip_prefix('{') else { return Ok(None) };
        let (count, after) = inside.split_at(inside.bytes().take_while(|&b| b.is_ascii_digit() || b == b',').count());
        let (least, most) = count.split_once(',').filter(|(_, most)| !most.is_empty()).unwrap_or_else(|| {
            let only = count.strip_suffix(',').unwrap_or(count);
            (only, only)
        });
        let number = |text: &str| text.parse::<u32>().ok().filter(|_| text == "0" || !text.starts_with('0'));
        match (number(least), number(most), after.starts_with('}')) {
            (Some(least), Some(most), true) if least <= most && most <= MAX_REPEAT => Ok(Some(count.len() + 2)),
            (Some(_), Some(_), true) => Err("invalid repeat count"),
            _ => Ok(None),
        }
    }

    fn atom(&mut self) -> Result<(), &'static str> {
        if self.eat("\\Q") {
            let (quoted, rest) = self.rest.split_once("\\E").unwrap_or((self.rest, ""));
            quoted.chars().for_each(|character| self.literal(character));
            self.rest = rest;
        } else if self.rest.starts_with("(?") {
            self.group()?;
        } else if self.eat("[") {
            self.class()?;
        } else if self.rest.starts_with(['(', ')', '|', '.', '^', '$']) {
            self.copy(1);
        } else if let Some(&(_, assertion)) = ASSERTIONS.iter().find(|(escape, _)| self.eat(escape)) {
            self.out.push_str(assertion);
        } else if !self.named_class(false) {
            let character = self.character()?;
            self.literal(character);
        }
        Ok(())
    }

    fn group(&mut self) -> Result<(), &'static str> {
        const UNSUPPORTED: &str = "invalid or unsupported Perl syntax";
        if self.eat("(?P<") || self.eat("(?<") {
            let name = self.take(self.rest.bytes().take_while(|&b| b.is_ascii_alphanumeric() || b == b'_').count());
            if name.is_empty() || !self.eat(">") {
                return Err(UNSUPPORTED);
            }
            // The prefix lets a name begin with a digit.
            _ = write!(self.out, "(?P<{NAME_PREFIX}{name}>");
            return Ok(());
        }
        let flags = self.rest[2..].bytes().take_while(|byte| b"imsU-".contains(byte)).count();
        if !self.rest[2 + flags..].starts_with([':', ')']) {
            return Err(UNSUPPORTED);
        }
        self.copy(flags + 3);
        Ok(())
    }

    fn class(&mut self) -> Result<(), &'static str> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        loop {
            if let Some(length) = self.rest.strip_prefix("[:").and_then(|name| name.find(":]")) {
                let name = &self.rest[2..2 + length];
                if !POSIX_CLASSES.split(' ').any(|known| known == name.strip_prefix('^').unwrap_or(name)) {
                    return Err("invalid character class range");
                }
                self.copy(length + 4);
            } else if !self.named_class(true) {
                self.class_range()?;
            }
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    fn class_range(&mut self) -> Result<(), &'static str> {
        let first = self.character()?;
        self.literal(first);
        if !self.rest.starts_with("-]") && self.eat("-") {
            let last = self.character()?;
            self.out.push('-');
            self.literal(last);
        }
        Ok(())
    }

    /// Writes a class such as `\d` or `\p{Greek}`, if one comes next.
    fn named_class(&mut self, in_brackets: bool) -> bool {
        if let Some(&(_, class)) = PERL_CLASSES.iter().find(|(escape, _)| self.eat(escape)) {
            let is_merged = in_brackets && !class.starts_with("[^");
            self.out.push_str(if is_merged { class.trim_matches(['[', ']']) } else { class });
            return true;
        }
        let negated = self.eat("\\P");
        if !negated && !self.eat("\\p") {
            return false;
        }
        let braced = self.rest.strip_prefix('{').and_then(|rest| rest.find('}'));
        let name =
            self.take(braced.map_or(self.rest.ceil_char_boundary(1), |length| length + 2)).trim_matches(['{', '}']);
        let letter = if negated == name.starts_with('^') { 'p' } else { 'P' };
        _ = write!(self.out, "\\{letter}{{{}}}", name.trim_start_matches('^'));
        true
    }

    /// Reads one character, plain or escaped.
    fn character(&mut self) -> Result<char, &'static str> {
        match self.next().ok_or("missing closing ]")? {
            '\\' => self.escaped().ok_or("invalid escape sequence"),
            character => Ok(character),
        }
    }

    fn escaped(&mut self) -> Option<char> {
        let octal = self.rest.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        if octal > 1 || self.rest.starts_with('0') {
            return char::from_u32(u32::from_str_radix(self.take(octal), 8).ok()?);
        }
        match self.next()? {
            'x' => {
                let (digits, rest) =
                    if self.eat("{") { self.rest.split_once('}')? } else { self.rest.split_at_checked(2)? };
                self.rest = rest;
                char::from_u32(u32::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?)
            }
            'a' => Some('\x07'),
            'f' => Some('\x0c'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            'v' => Some('\x0b'),
            other => (other.is_ascii() && !other.is_ascii_alphanumeric()).then_some(other),
        }
    }
}

pub(super) const NAME_PREFIX: &str = "_";

const ASSERTIONS: [(&str, &str); 4] = [(r"\A", r"\A"), (r"\z", r"\z"), (r"\b", r"(?-u:\b)"), (r"\B", r"(?-u:\B)")];

const PERL_CLASSES: [(&str, &str); 6] = [
    (r"\d", "[0-9]"),
    (r"\D", "[^0-9]"),
    (r"\s", r"[\t\n\f\r ]"),
    (r"\S", r"[^\t\n\f\r ]"),
    (r"\w", "[0-9A-Za-z_]"),
    (r"\W", "[^0-9A-Za-z_]"),
];

const POSIX_CLASSES: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
