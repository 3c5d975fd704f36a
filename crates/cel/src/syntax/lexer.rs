//! Splits source text into tokens and decodes literals.

use std::str::Chars;

use super::{Literal, Parsed, Span, issue};

/// Longer symbols come first.
const SYMBOLS: [&str; 24] = [
    "==", "!=", "<=", ">=", "&&", "||", "<", ">", "(", ")", "[", "]", "{", "}", ".", ",", "?", ":", "+", "-", "*", "/",
    "%", "!",
];

pub(super) struct Token<'s> {
    pub(super) class: Class,
    pub(super) text: &'s str,
    pub(super) span: Span,
}

#[derive(PartialEq)]
pub(super) enum Class {
    /// Punctuation, an operator, or `in`.
    Symbol,
    Name,
    /// A field name in backquotes.
    QuotedName,
    /// Left as text, because its range depends on a sign before it.
    Number,
    Literal(Literal),
}

pub(super) fn tokens(source: &str) -> Parsed<Vec<Token<'_>>> {
    let (mut tokens, mut rest) = (Vec::new(), source);
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\r', '\n', '\x0c']);
        if rest.starts_with("//") {
            rest = rest.trim_start_matches(|c| c != '\n');
            continue;
        }
        if rest.is_empty() {
            return Ok(tokens);
        }
        let start = (source.len() - rest.len()) as u32;
        let Some((class, after)) = token(rest) else {
            let length = if opening_quote(rest).is_some() { 40 } else { 1 };
            let shown: String = rest.chars().take_while(|&c| c != '\n').take(length).collect();
            return issue(start, format_args!("Syntax error: token recognition error at: '{shown}'"));
        };
        let text = rest.get(..rest.len() - after.len()).unwrap_or_default();
        tokens.push(Token { class, text, span: Span { start, end: start + text.len() as u32 } });
        rest = after;
    }
}

/// The first token of a text, and what follows it.
fn token(text: &str) -> Option<(Class, &str)> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if let Some((prefix, quoted)) = opening_quote(text) {
        return quoted_text(quoted, prefix.contains(['r', 'R']), prefix.contains(['b', 'B']));
    }
    if digits(text.strip_prefix('.').unwrap_or(text)).is_some() {
        return Some((Class::Number, after_number(text)));
    }
    if let Some(quoted) = text.strip_prefix('`') {
        let after = quoted.trim_start_matches(|c| is_word(c) || ".-/ ".contains(c));
        return Some((Class::QuotedName, after.strip_prefix('`').filter(|_| after.len() < quoted.len())?));
    }
    let after = text.trim_start_matches(is_word);
    let class = match text.get(..text.len() - after.len())? {
        "" => return Some((Class::Symbol, SYMBOLS.iter().find_map(|symbol| text.strip_prefix(symbol))?)),
        "in" => Class::Symbol,
        "null" => Class::Literal(Literal::Null),
        "true" => Class::Literal(Literal::Bool(true)),
        "false" => Class::Literal(Literal::Bool(false)),
        _ => Class::Name,
    };
    Some((class, after))
}

/// What follows one or more digits.
fn digits(text: &str) -> Option<&str> {
    Some(text.trim_start_matches(|c: char| c.is_ascii_digit())).filter(|after| after.len() < text.len())
}

fn after_number(text: &str) -> &str {
    let whole = match text.strip_prefix("0x").filter(|hex| hex.starts_with(|c: char| c.is_ascii_hexdigit())) {
        Some(hex) => hex.trim_start_matches(|c: char| c.is_ascii_hexdigit()),
        None => {
            let whole = digits(text).unwrap_or(text);
            let fraction = whole.strip_prefix('.').and_then(digits);
            let exponent = fraction.unwrap_or(whole).strip_prefix(['e', 'E']);
            match exponent.and_then(|rest| digits(rest.strip_prefix(['+', '-']).unwrap_or(rest))).or(fraction) {
                Some(after) => return after,
                None => whole,
            }
        }
    };
    whole.strip_prefix(['u', 'U']).unwrap_or(whole)
}

/// Splits a string or bytes literal before its first quote.
fn opening_quote(text: &str) -> Option<(&str, &str)> {
    let rest = text.strip_prefix(['b', 'B']).unwrap_or(text);
    let rest = rest.strip_prefix(['r', 'R']).unwrap_or(rest);
    text.split_at_checked(text.len() - rest.len()).filter(|_| rest.starts_with(['"', '\'']))
}

fn quoted_text(text: &str, raw: bool, bytes: bool) -> Option<(Class, &str)> {
    let (quote, rest) =
        ["\"\"\"", "'''", "\"", "'"].into_iter().find_map(|quote| Some((quote, text.strip_prefix(quote)?)))?;
    let (mut chars, mut decoded) = (rest.chars(), Vec::new());
    while !chars.as_str().starts_with(quote) {
        let character = match chars.next()? {
            '\n' | '\r' if quote.len() == 1 => return None,
            '\r' if chars.as_str().starts_with('\n') => continue,
            '\r' => '\n',
            '\\' if !raw && bytes => {
                let is_byte = !chars.as_str().starts_with(['u', 'U']);
                decoded.push(u8::try_from(escape(&mut chars)?).ok().filter(|_| is_byte)?);
                continue;
            }
            '\\' if !raw => escape(&mut chars)?,
            plain => plain,
        };
        decoded.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
    let literal = match bytes {
        true => Literal::Bytes(decoded.into()),
        false => Literal::Str(String::from_utf8(decoded).ok()?.into()),
    };
    Some((Class::Literal(literal), chars.as_str().strip_prefix(quote)?))
}

fn escape(chars: &mut Chars) -> Option<char> {
    let (first, count, radix) = match chars.next()? {
        'a' => return Some('\x07'),
        'b' => return Some('\x08'),
        'f' => return Some('\x0c'),
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        'v' => return Some('\x0b'),
        same @ ('\\' | '\'' | '"' | '`' | '?') => return Some(same),
        'x' | 'X' => (0, 2, 16),
        'u' => (0, 4, 16),
        'U' => (0, 8, 16),
        digit @ '0'..='3' => (digit.to_digit(8)?, 2, 8),
        _ => return None,
    };
    char::from_u32((0..count).try_fold(first, |code, _| Some(code * radix + chars.next()?.to_digit(radix)?))?)
}
