//! Reads RE2 syntax and writes the `regex` crate's.
//!
//! The two look alike but differ in many corners, so nothing is passed through: each construct is checked as Go checks
//! it, and every literal is written out escaped.

use super::{Error, MAX_PATTERN_BYTES};
use crate::duration::split_digits;

const MAX_REPEAT: u32 = 1000;
/// The `regex` crate compiles recursively.
const MAX_GROUP_DEPTH: usize = 50;
const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "word",
    "xdigit",
];

pub(super) fn translate(pattern: &str) -> Result<String, Error> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(Error::too_large(pattern));
    }
    let mut reader = Reader { rest: pattern, out: String::new(), depth: 0, last: Last::Nothing };
    loop {
        let start = reader.rest;
        let Some(c) = reader.next() else { break };
        reader.last = match c {
            '(' => reader.group(start)?,
            ')' => {
                reader.depth = reader.depth.checked_sub(1).ok_or_else(|| Error::new("unexpected )", pattern))?;
                reader.operand(")")
            }
            '|' => {
                reader.out.push('|');
                Last::Nothing
            }
            '^' | '$' | '.' => reader.operand(reader.since(start)),
            '[' => reader.class(start)?,
            '*' | '+' | '?' => reader.repeat(start)?,
            '{' if reader.counts(start)? => reader.repeat(start)?,
            '\\' => reader.escape(start)?,
            _ => reader.literal(c),
        };
        if reader.depth > MAX_GROUP_DEPTH {
            return Err(Error::new("expression nests too deeply", pattern));
        }
    }
    if reader.depth > 0 { Err(Error::new("missing closing )", pattern)) } else { Ok(reader.out) }
}

struct Reader<'p> {
    rest: &'p str,
    out: String,
    depth: usize,
    last: Last<'p>,
}

/// What a repetition operator would apply to.
#[derive(Clone, Copy)]
enum Last<'p> {
    Nothing,
    Operand,
    /// The pattern from the previous operator on.
    Repeat(&'p str),
}

impl<'p> Reader<'p> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// Consumes through a terminator, if there is one, and gives the text before it.
    fn until(&mut self, end: &str) -> Option<&'p str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }

    fn since(&self, start: &'p str) -> &'p str {
        start.split_at(start.len() - self.rest.len()).0
    }

    fn operand(&mut self, text: &str) -> Last<'p> {
        self.out.push_str(text);
        Last::Operand
    }

    fn literal(&mut self, c: char) -> Last<'p> {
        if regex_syntax::is_meta_character(c) {
            self.out.push('\\');
        }
        self.out.push(c);
        Last::Operand
    }

    fn group(&mut self, start: &'p str) -> Result<Last<'p>, Error> {
        self.depth += 1;
        if self.eat("?P<") || self.eat("?<") {
            let name = self.until(">").ok_or_else(|| Error::new("invalid named capture", start))?;
            if name.is_empty() || !name.bytes().all(|byte| byte == b'_' || byte.is_ascii_alphanumeric()) {
                return Err(Error::new("invalid named capture", self.since(start)));
            }
            // Go also allows repeated names, and names that start with a digit. Those groups keep only their number.
            let opening = format!("(?P<{name}>");
            let usable = !name.starts_with(|c: char| c.is_ascii_digit()) && !self.out.contains(&opening);
            self.out.push_str(if usable { &opening } else { "(" });
        } else if self.eat("?") {
            self.flags(start)?;
        } else {
            self.out.push('(');
        }
        Ok(Last::Nothing)
    }

    fn flags(&mut self, start: &'p str) -> Result<(), Error> {
        let (mut on, mut off, mut negated) = (String::new(), String::new(), false);
        let end = loop {
            match self.next() {
                Some(flag @ ('i' | 'm' | 's' | 'U')) => {
                    on.retain(|c| c != flag);
                    off.retain(|c| c != flag);
                    if negated { &mut off } else { &mut on }.push(flag);
                }
                Some('-') if !negated => negated = true,
                Some(end @ (':' | ')')) if !(negated && off.is_empty()) => break end,
                _ => return Err(Error::new("invalid or unsupported Perl syntax", self.since(start))),
            }
        };
        self.depth -= usize::from(end == ')');
        // `u` is on anyway, and keeps the list from being empty.
        self.out.push_str(&format!("(?u{on}{}{off}{end}", if negated { "-" } else { "" }));
        Ok(())
    }

    /// Consumes the rest of `{n}`, `{n,}` or `{n,m}`. After any other `{`, the brace is a literal.
    fn counts(&mut self, start: &'p str) -> Result<bool, Error> {
        let (min, rest) = split_digits(self.rest);
        let (max, rest) = rest.strip_prefix(',').map_or((min, rest), split_digits);
        let padded = |number: &str| number.len() > 1 && number.starts_with('0');
        let Some(rest) = rest.strip_prefix('}').filter(|_| !min.is_empty() && !padded(min) && !padded(max)) else {
            return Ok(false);
        };
        self.rest = rest;
        match (min.parse::<u32>(), if max.is_empty() { Ok(MAX_REPEAT) } else { max.parse() }) {
            (Ok(min), Ok(max)) if min <= max && max <= MAX_REPEAT => Ok(true),
            _ => Err(Error::new("invalid repeat count", self.since(start))),
        }
    }

    fn repeat(&mut self, start: &'p str) -> Result<Last<'p>, Error> {
        self.eat("?");
        match self.last {
            Last::Nothing => Err(Error::new("missing argument to repetition operator", self.since(start))),
            Last::Repeat(first) => Err(Error::new("invalid nested repetition operator", self.since(first))),
            Last::Operand => {
                self.out.push_str(self.since(start));
                Ok(Last::Repeat(start))
            }
        }
    }

    fn escape(&mut self, start: &'p str) -> Result<Last<'p>, Error> {
        for (letter, assertion) in [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)")] {
            if self.eat(letter) {
                return Ok(self.operand(assertion));
            }
        }
        if self.eat("Q") {
            let quoted = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
            return Ok(quoted.chars().fold(self.last, |_, c| self.literal(c)));
        }
        self.rest = start;
        if !self.named_class()? {
            let c = self.character()?;
            self.literal(c);
        }
        Ok(Last::Operand)
    }

    /// Translates `\d`, `\pL` and their kin, if one comes next.
    fn named_class(&mut self) -> Result<bool, Error> {
        let start = self.rest;
        for (name, members) in [
            (r"\d", "[0-9]"),
            (r"\D", "[^0-9]"),
            (r"\w", "[0-9A-Za-z_]"),
            (r"\W", "[^0-9A-Za-z_]"),
            (r"\s", r"[\t\n\f\r ]"),
            (r"\S", r"[^\t\n\f\r ]"),
        ] {
            if self.eat(name) {
                self.out.push_str(members);
                return Ok(true);
            }
        }
        let negated = self.eat(r"\P");
        if !negated && !self.eat(r"\p") {
            return Ok(false);
        }
        let letter = self.rest;
        let name = match self.next() {
            Some('{') => self.until("}").ok_or_else(|| Error::new("invalid character class range", start))?,
            _ => self.since(letter),
        };
        let (name, negated) = name.strip_prefix('^').map_or((name, negated), |name| (name, !negated));
        let class = format!("\\{}{{{name}}}", if negated { 'P' } else { 'p' });
        if name.contains(['=', ':']) || regex_syntax::parse(&class).is_err() {
            return Err(Error::new("invalid character class range", self.since(start)));
        }
        self.out.push_str(&class);
        Ok(true)
    }

    /// One character, written plainly or as an escape.
    fn character(&mut self) -> Result<char, Error> {
        let start = self.rest;
        let escaped = self.eat("\\");
        let digits = self.rest;
        let octal = |text: &str| text.starts_with(|c: char| c.is_digit(8));
        let code = |digits: &str, radix| u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
        let c = match self.next().ok_or_else(|| Error::new("trailing backslash at end of expression", ""))? {
            c if !escaped || (c.is_ascii() && !c.is_ascii_alphanumeric()) => Some(c),
            // A lone digit other than 0 would be a back reference.
            c @ '0'..='7' if c == '0' || octal(self.rest) => {
                while octal(self.rest) && self.since(digits).len() < 3 {
                    self.next();
                }
                code(self.since(digits), 8).and_then(char::from_u32)
            }
            'x' if self.eat("{") => self.until("}").and_then(|digits| code(digits, 16)).and_then(char::from_u32),
            'x' => {
                self.next().zip(self.next()).and_then(|(a, b)| char::from_u32(a.to_digit(16)? * 16 + b.to_digit(16)?))
            }
            'a' => Some('\x07'),
            'f' => Some('\x0c'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            'v' => Some('\x0b'),
            _ => None,
        };
        c.ok_or_else(|| Error::new("invalid escape sequence", self.since(start)))
    }

    fn class(&mut self, start: &'p str) -> Result<Last<'p>, Error> {
        self.eat("^");
        self.out.push_str(self.since(start));
        // A `]` in first place is a member.
        loop {
            if self.rest.is_empty() {
                return Err(Error::new("missing closing ]", start));
            }
            if !self.posix_class()? && !self.named_class()? {
                self.range()?;
            }
            if self.eat("]") {
                return Ok(self.operand("]"));
            }
        }
    }

    fn posix_class(&mut self) -> Result<bool, Error> {
        let start = self.rest;
        let Some((name, rest)) = start.strip_prefix("[:").and_then(|inner| inner.split_once(":]")) else {
            return Ok(false);
        };
        self.rest = rest;
        if !POSIX_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name)) {
            return Err(Error::new("invalid character class range", self.since(start)));
        }
        self.out.push_str(self.since(start));
        Ok(true)
    }

    fn range(&mut self) -> Result<(), Error> {
        let start = self.rest;
        let low = self.character()?;
        let ranged = self.rest.len() > 1 && !self.rest.starts_with("-]") && self.eat("-");
        let high = if ranged { self.character()? } else { low };
        if high < low {
            return Err(Error::new("invalid character class range", self.since(start)));
        }
        self.out.push_str(&format!("\\x{{{:x}}}-\\x{{{:x}}}", u32::from(low), u32::from(high)));
        Ok(())
    }
}
