//! Reads a time by one of Go's layouts, which show how `Mon Jan 2 15:04:05 MST 2006` would be written.

use std::ops::RangeInclusive;

use ephor_formats::Time;
use ephor_formats::go::quoted;
use jiff::civil::Date;

const MONTHS: [&str; 12] = [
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
const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
/// A longer element comes before its prefix.
const ELEMENTS: [&str; 33] = [
    "January",
    "Jan",
    "Monday",
    "Mon",
    "MST",
    "2006",
    "002",
    "01",
    "02",
    "03",
    "04",
    "05",
    "06",
    "15",
    "1",
    "2",
    "__2",
    "_2",
    "3",
    "4",
    "5",
    "PM",
    "pm",
    "-070000",
    "-07:00:00",
    "-0700",
    "-07:00",
    "-07",
    "Z070000",
    "Z07:00:00",
    "Z0700",
    "Z07:00",
    "Z07",
];

/// Fails with Go's text.
pub(super) fn parse(layout: &str, text: &str) -> Result<Time, String> {
    let fail = |cause: &str| format!("parsing time {}: {cause}", quoted(text));
    let mismatch = |found: &str, wanted: &str| {
        format!(
            "parsing time {} as {}: cannot parse {} as {}",
            quoted(text),
            quoted(layout),
            quoted(found),
            quoted(wanted)
        )
    };
    let (mut reader, mut remaining) = (Reader { rest: text, ..Reader::default() }, layout);
    loop {
        let (literal, element, after) = next_element(remaining);
        reader.literal(literal).ok_or_else(|| mismatch(reader.rest, literal))?;
        if element.is_empty() {
            break;
        }
        let found = reader.rest;
        reader.element(element, after).map_err(|fault| match fault {
            Fault::Mismatch => mismatch(found, element),
            Fault::Range(field) => fail(&format!("{field} out of range")),
        })?;
        remaining = after;
    }
    if !reader.rest.is_empty() {
        return Err(fail(&format!("extra text: {}", quoted(reader.rest))));
    }
    reader.finish().map_err(fail)
}

/// The literal text before the next element, the element, and the rest.
fn next_element(layout: &str) -> (&str, &str, &str) {
    let split = layout.char_indices().find_map(|(start, _)| {
        let (literal, rest) = layout.split_at(start);
        let (element, after) = rest.split_at(element_length(rest)?);
        Some((literal, element, after))
    });
    split.unwrap_or((layout, "", ""))
}

fn element_length(layout: &str) -> Option<usize> {
    if let [b'.' | b',', digit @ (b'0' | b'9'), ..] = layout.as_bytes() {
        let length = 1 + layout.bytes().skip(1).take_while(|byte| byte == digit).count();
        return (!layout.as_bytes().get(length).is_some_and(u8::is_ascii_digit)).then_some(length);
    }
    let element = ELEMENTS.into_iter().find(|element| layout.starts_with(element))?;
    let after = layout.split_at(element.len()).1;
    match element {
        "Jan" | "Mon" if after.starts_with(|c: char| c.is_ascii_lowercase()) => None,
        "_2" if after.starts_with("006") => None,
        _ => Some(element.len()),
    }
}

enum Fault {
    Mismatch,
    Range(&'static str),
}

#[derive(Default)]
struct Reader<'t> {
    rest: &'t str,
    year: i32,
    month: Option<i32>,
    day: Option<i32>,
    day_of_year: Option<i32>,
    hour: i32,
    afternoon: Option<bool>,
    minute: i32,
    second: i32,
    nanos: i32,
    offset: Option<i32>,
    /// The offset that a name such as `GMT+3` gives.
    named_offset: i32,
}

impl Reader<'_> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// A run of blanks matches any other.
    fn literal(&mut self, literal: &str) -> Option<()> {
        let mut wanted = literal.chars().peekable();
        while let Some(c) = wanted.next() {
            if c == ' ' && (self.rest.is_empty() || self.rest.starts_with(' ')) {
                while wanted.next_if_eq(&' ').is_some() {}
                self.rest = self.rest.trim_start_matches(' ');
            } else {
                self.rest = self.rest.strip_prefix(c)?;
            }
        }
        Some(())
    }

    fn number(&mut self, width: RangeInclusive<usize>) -> Result<i32, Fault> {
        let (digits, rest) =
            self.rest.split_at(self.rest.bytes().take(*width.end()).take_while(u8::is_ascii_digit).count());
        self.rest = rest;
        digits.parse().ok().filter(|_| width.contains(&digits.len())).ok_or(Fault::Mismatch)
    }

    /// One or two digits, or exactly two if the element starts with a zero.
    fn field(&mut self, element: &str, name: &'static str, range: RangeInclusive<i32>) -> Result<i32, Fault> {
        let value = self.number(if element.starts_with('0') { 2 } else { 1 }..=2)?;
        if range.contains(&value) { Ok(value) } else { Err(Fault::Range(name)) }
    }

    /// The position of the name that comes next, from 1.
    fn name(&mut self, names: &[&str], short: bool) -> Result<i32, Fault> {
        for (position, name) in (1..).zip(names) {
            let name = if short { name.split_at(3).0 } else { name };
            if let Some((found, rest)) = self.rest.split_at_checked(name.len())
                && found.eq_ignore_ascii_case(name)
            {
                self.rest = rest;
                return Ok(position);
            }
        }
        Err(Fault::Mismatch)
    }

    fn element(&mut self, element: &str, after: &str) -> Result<(), Fault> {
        for _ in element.matches('_') {
            self.eat(" ");
        }
        match element {
            "2006" => self.year = self.number(4..=4)?,
            "06" => self.year = self.number(2..=2).map(|year| year + if year >= 69 { 1900 } else { 2000 })?,
            "January" | "Jan" => self.month = Some(self.name(&MONTHS, element == "Jan")?),
            "01" | "1" => self.month = Some(self.field(element, "month", 1..=12)?),
            "Monday" | "Mon" => drop(self.name(&WEEKDAYS, element == "Mon")?),
            "02" | "2" | "_2" => self.day = Some(self.field(element, "day", 0..=99)?),
            "002" => self.day_of_year = Some(self.number(3..=3)?),
            "__2" => self.day_of_year = Some(self.number(1..=3)?),
            "15" => self.hour = self.field(element, "hour", 0..=23)?,
            "03" | "3" => self.hour = self.field(element, "hour", 0..=12)?,
            "04" | "4" => self.minute = self.field(element, "minute", 0..=59)?,
            "05" | "5" => {
                self.second = self.field(element, "second", 0..=59)?;
                if !next_element(after).1.starts_with(['.', ',']) {
                    self.fraction();
                }
            }
            "PM" | "pm" => {
                let morning = self.eat(if element == "PM" { "AM" } else { "am" });
                self.afternoon = Some((morning || self.eat(element)).then_some(!morning).ok_or(Fault::Mismatch)?);
            }
            "MST" => self.zone_name()?,
            _ if element.starts_with('Z') && self.eat("Z") => self.offset = Some(0),
            _ if element.starts_with(['Z', '-']) => self.offset = Some(self.zone_offset(element)?),
            _ if self.fraction() != element.len() - 1 && element.ends_with('0') => return Err(Fault::Mismatch),
            _ => {}
        }
        Ok(())
    }

    /// Reads a fraction of a second if there is one, and counts its digits.
    fn fraction(&mut self) -> usize {
        let after = self.rest.strip_prefix(['.', ',']).unwrap_or_default();
        let (digits, rest) = after.split_at(after.bytes().take_while(u8::is_ascii_digit).count());
        if !digits.is_empty() {
            (self.nanos, self.rest) = (format!("{digits:0<9.9}").parse().unwrap_or_default(), rest);
        }
        digits.len()
    }

    fn sign(&mut self) -> Option<i32> {
        if self.eat("+") { Some(1) } else { self.eat("-").then_some(-1) }
    }

    fn zone_offset(&mut self, element: &str) -> Result<i32, Fault> {
        let (sign, mut offset) = (self.sign().ok_or(Fault::Mismatch)?, 0);
        let parts = [
            ("time zone offset hour", 24, 3600),
            ("time zone offset minute", 60, 60),
            ("time zone offset second", 60, 1),
        ];
        let count = element.bytes().filter(u8::is_ascii_digit).count() / 2;
        for (index, (name, max, seconds)) in parts.into_iter().take(count).enumerate() {
            if index > 0 && element.contains(':') && !self.eat(":") {
                return Err(Fault::Mismatch);
            }
            offset += self.field("00", name, 0..=max)? * seconds;
        }
        Ok(sign * offset)
    }

    /// An abbreviation does not say what its offset is, so Go takes it as zero.
    fn zone_name(&mut self) -> Result<(), Fault> {
        let greenwich = self.eat("GMT");
        if let Some(sign) = self.sign() {
            let hours = self.number(1..=4).ok().filter(|&hours| hours <= 23).ok_or(Fault::Mismatch)?;
            self.named_offset = if greenwich { sign * hours * 3600 } else { 0 };
        } else if !(greenwich || self.eat("UTC") || self.eat("ChST") || self.eat("MeST") || self.eat("WITA")) {
            let (name, rest) = self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_uppercase).count());
            if !matches!((name.len(), name.ends_with('T')), (3, _) | (4 | 5, true)) {
                return Err(Fault::Mismatch);
            }
            self.rest = rest;
        }
        Ok(())
    }

    fn finish(self) -> Result<Time, &'static str> {
        let date = |month: Option<i32>, day: Option<i32>| {
            Date::new(self.year as i16, month.unwrap_or(1) as i8, day.unwrap_or(1) as i8)
                .map_err(|_| "day out of range")
        };
        let date = match self.day_of_year {
            None => date(self.month, self.day)?,
            Some(day) => match date(None, None)?.with().day_of_year(day as i16).build() {
                Err(_) => return Err("day-of-year out of range"),
                Ok(date) if self.month.is_some_and(|month| month != i32::from(date.month())) => {
                    return Err("day-of-year does not match month");
                }
                Ok(date) if self.day.is_some_and(|day| day != i32::from(date.day())) => {
                    return Err("day-of-year does not match day");
                }
                Ok(date) => date,
            },
        };
        let hour = match (self.afternoon, self.hour) {
            (Some(true), hour @ ..12) => hour + 12,
            (Some(false), 12) => 0,
            (_, hour) => hour,
        };
        let clock = jiff::civil::Time::new(hour as i8, self.minute as i8, self.second as i8, self.nanos);
        let time =
            Time { local: date.to_datetime(clock.map_err(|_| "hour out of range")?), offset: self.offset.unwrap_or(0) };
        // Go reads the clock as UTC and only shows it in the named zone.
        Time::from_unix_nanos(time.unix_nanos(), self.offset.unwrap_or(self.named_offset)).ok_or("year out of range")
    }
}
