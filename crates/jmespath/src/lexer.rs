//! Splits a query into tokens, and fills its holes.
//!
//! A hole is a nested `{{ }}`. Where each token starts and ends is decided on the written text alone, and a hole's
//! value then goes inside one token. So no value can close a quote, add an operator or name a function.

use ephor_formats::go;
use ephor_json::{Arena, Json};

use crate::SyntaxError;
use crate::ast::{Comparison, Span};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Token<'q> {
    Name(&'q str),
    QuotedName(&'q str),
    Number(&'q str),
    RawString(&'q str),
    Literal(Json<'q>),
    Compare(Comparison),
    Star,
    Dot,
    Filter,
    Flatten,
    OpenParen,
    CloseParen,
    OpenBracket,
    CloseBracket,
    OpenBrace,
    CloseBrace,
    Or,
    Pipe,
    And,
    Reference,
    Not,
    Comma,
    Colon,
    Current,
    LoneEquals,
    End,
}

/// Each symbol's text and go-jmespath's name for it. A longer one comes before its prefix.
const SYMBOLS: [(&str, Token, &str); 25] = [
    (".", Token::Dot, "tDot"),
    ("[?", Token::Filter, "tFilter"),
    ("[]", Token::Flatten, "tFlatten"),
    ("[", Token::OpenBracket, "tLbracket"),
    ("]", Token::CloseBracket, "tRbracket"),
    ("(", Token::OpenParen, "tLparen"),
    (")", Token::CloseParen, "tRparen"),
    (",", Token::Comma, "tComma"),
    ("||", Token::Or, "tOr"),
    ("|", Token::Pipe, "tPipe"),
    ("@", Token::Current, "tCurrent"),
    ("*", Token::Star, "tStar"),
    ("{", Token::OpenBrace, "tLbrace"),
    ("}", Token::CloseBrace, "tRbrace"),
    (":", Token::Colon, "tColon"),
    ("&&", Token::And, "tAnd"),
    ("&", Token::Reference, "tExpref"),
    ("==", Token::Compare(Comparison::Equal), ""),
    ("!=", Token::Compare(Comparison::NotEqual), ""),
    ("<=", Token::Compare(Comparison::LessOrEqual), ""),
    ("<", Token::Compare(Comparison::Less), ""),
    (">=", Token::Compare(Comparison::GreaterOrEqual), ""),
    (">", Token::Compare(Comparison::Greater), ""),
    ("!", Token::Not, "tNot"),
    ("=", Token::LoneEquals, "tUnknown"),
];

impl Token<'_> {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Token::Name(_) => "tUnquotedIdentifier",
            Token::QuotedName(_) => "tQuotedIdentifier",
            Token::Number(_) => "tNumber",
            Token::RawString(_) => "tStringLiteral",
            Token::Literal(_) => "tJSONLiteral",
            Token::Compare(comparison) => comparison.token_name(),
            _ => SYMBOLS.iter().find(|symbol| symbol.1 == self).map_or("tEOF", |symbol| symbol.2),
        }
    }
}

/// A nested token's place, and its value as text. Without a value a stand-in is used, so that the rest can be checked.
#[derive(Clone, Copy)]
pub(crate) struct Hole<'q> {
    pub(crate) span: Span,
    pub(crate) value: Option<&'q str>,
}

pub(crate) fn tokenize<'q>(
    arena: &'q Arena,
    source: &'q str,
    holes: &[Hole<'q>],
) -> Result<Vec<(Token<'q>, Span)>, SyntaxError> {
    let mut lexer = Lexer { arena, source, holes, at: 0, start: 0, tokens: Vec::with_capacity(32) };
    while let Some(first) = lexer.rest().chars().next() {
        lexer.start = lexer.at;
        match first {
            ' ' | '\t' | '\n' | '\r' => lexer.at += 1,
            '\'' | '"' | '`' => lexer.quoted(first)?,
            '-' | '_' | '0'..='9' | 'a'..='z' | 'A'..='Z' => lexer.word()?,
            '{' if lexer.hole_here().is_some() => lexer.word()?,
            _ => {
                let symbol = SYMBOLS.iter().find(|symbol| lexer.rest().starts_with(symbol.0));
                let (text, token, _) = symbol.ok_or_else(|| lexer.unknown(first))?;
                lexer.at += text.len();
                lexer.push(*token);
            }
        }
    }
    Ok(lexer.tokens)
}

struct Lexer<'h, 'q> {
    arena: &'q Arena,
    source: &'q str,
    /// Those that are not yet passed.
    holes: &'h [Hole<'q>],
    at: usize,
    /// Where the current token starts.
    start: usize,
    tokens: Vec<(Token<'q>, Span)>,
}

/// The inside of one token: written text, each piece followed by a hole's value, and then the rest.
struct Inside<'q> {
    filled: Vec<(&'q str, Option<&'q str>)>,
    tail: &'q str,
}

impl<'q> Lexer<'_, 'q> {
    fn rest(&self) -> &'q str {
        self.source.get(self.at..).unwrap_or_default()
    }

    fn hole_here(&self) -> Option<Hole<'q>> {
        self.holes.first().copied().filter(|hole| hole.span.start == self.at)
    }

    fn push(&mut self, token: Token<'q>) {
        self.tokens.push((token, Span { start: self.start, end: self.at }));
    }

    fn error(&self, message: impl Into<String>) -> SyntaxError {
        SyntaxError::new(message, self.start)
    }

    fn unknown(&self, c: char) -> SyntaxError {
        match u32::from(c) {
            code @ 0x80.. => self.error(format!("Unknown char: '\\u{code:04x}'")),
            _ => self.error(format!("Unknown char: {c:?}")),
        }
    }

    /// Reads on over holes, and over the bytes that `belongs` accepts.
    fn read(&mut self, mut belongs: impl FnMut(u8) -> bool) -> Inside<'q> {
        let (mut filled, mut start) = (Vec::new(), self.at);
        loop {
            let stop = self.holes.first().map_or(self.source.len(), |hole| hole.span.start);
            let ahead = self.source.as_bytes().get(self.at..stop).unwrap_or_default();
            self.at += ahead.iter().take_while(|&&byte| belongs(byte)).count();
            let written = Span { start, end: self.at }.of(self.source);
            let Some(hole) = self.hole_here() else { return Inside { filled, tail: written } };
            filled.push((written, hole.value));
            self.holes = self.holes.get(1..).unwrap_or_default();
            (start, self.at) = (hole.span.end, hole.span.end);
        }
    }

    fn join(&self, inside: &Inside<'q>, written: impl Fn(&str) -> String, stand_in: &'static str) -> &'q str {
        let mut text = String::new();
        for (before, value) in &inside.filled {
            text += &written(before);
            text += value.unwrap_or(stand_in);
        }
        self.arena.alloc_str(&(text + &written(inside.tail)))
    }

    /// A name or a number. One with a hole may also come out as a dotted path.
    fn word(&mut self) -> Result<(), SyntaxError> {
        let numeric = self.rest().starts_with(|c: char| c == '-' || c.is_ascii_digit());
        let mut first = self.hole_here().is_none();
        let inside = self.read(|byte| {
            std::mem::take(&mut first)
                || byte.is_ascii_digit()
                || (!numeric && (byte == b'_' || byte.is_ascii_alphabetic()))
        });
        if inside.filled.is_empty() {
            self.push(if numeric { Token::Number(inside.tail) } else { Token::Name(inside.tail) });
            return Ok(());
        }
        let after = self.rest().trim_start();
        if after.starts_with('(') {
            return Err(self.error("a variable cannot name a function"));
        }
        let index =
            matches!(self.tokens.last(), Some((Token::OpenBracket | Token::Colon, _))) && after.starts_with([']', ':']);
        let word = self.join(&inside, str::to_owned, if numeric || index { "1" } else { "_" });
        if word.parse::<i64>().is_ok() {
            self.push(Token::Number(word));
            return Ok(());
        }
        if word.len() > crate::parser::MAX_QUERY_BYTES || !word.split('.').all(is_name) {
            return Err(self.error("a variable outside quotes must give a whole number, a name or a dotted path"));
        }
        for name in word.split('.') {
            self.push(Token::Name(name));
            self.push(Token::Dot);
        }
        self.tokens.pop();
        Ok(())
    }

    fn quoted(&mut self, quote: char) -> Result<(), SyntaxError> {
        self.at += 1;
        let mut escaped = false;
        let inside = self.read(|byte| {
            let belongs = escaped || char::from(byte) != quote;
            // In a raw string a backslash escapes a quote, but not another backslash.
            escaped = byte == b'\\' && (quote == '\'' || !escaped);
            belongs
        });
        if self.rest().is_empty() {
            return Err(SyntaxError::new(format!("Unclosed delimiter: {quote}"), self.at));
        }
        self.at += 1;
        let plain = inside.filled.is_empty() && !inside.tail.contains('\\');
        let token = match quote {
            '\'' if plain => Token::RawString(inside.tail),
            '\'' => Token::RawString(self.join(&inside, |written| written.replace("\\'", "'"), "_")),
            '"' if plain => Token::QuotedName(inside.tail),
            '"' => Token::QuotedName(self.json(&inside, "\"")?.as_str().unwrap_or_default()),
            _ => Token::Literal(self.json(&inside, "")?),
        };
        self.push(token);
        Ok(())
    }

    /// Parses JSON in which a hole inside a string is text, and any other hole is one whole value.
    fn json(&self, inside: &Inside<'q>, quote: &str) -> Result<Json<'q>, SyntaxError> {
        let parse = |text| Json::parse(self.arena, text).map_err(|error| self.error(format!("invalid JSON: {error}")));
        let (mut text, mut in_string) = (String::from(quote), !quote.is_empty());
        for (before, value) in &inside.filled {
            let mut escaped = false;
            for byte in before.bytes() {
                in_string ^= byte == b'"' && !escaped;
                escaped = byte == b'\\' && !escaped;
            }
            text += &before.replace("\\`", "`");
            let value = value.unwrap_or("1");
            if in_string {
                let quoted = go::json(Json::Str(value)).to_string();
                text += quoted.get(1..quoted.len() - 1).unwrap_or_default();
            } else {
                let whole = parse(value)?;
                if inside.filled.len() == 1 && before.is_empty() && inside.tail.is_empty() {
                    return Ok(whole);
                }
                text += value;
            }
        }
        parse(self.arena.alloc_str(&(text + &inside.tail.replace("\\`", "`") + quote)))
    }
}

/// Whether a key can be written without quotes.
pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.bytes().all(|byte| byte == b'_' || byte.is_ascii_alphanumeric())
}
