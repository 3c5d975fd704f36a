//! Finds the `{{ }}` tokens in a policy's text.

use crate::SyntaxError;
use crate::ast::Span;

const MAX_NESTED_TOKENS: usize = 16;

/// The outermost tokens, braces included. A `{{` that follows a backslash or is never closed is plain text.
pub(crate) fn tokens(text: &str) -> Result<Vec<Span>, SyntaxError> {
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(skipped) = text.get(at..).and_then(|rest| rest.find("{{")) {
        let start = at + skipped;
        let end = token_end(text.as_bytes(), start, 1)?;
        found.extend(end.map(|end| Span { start, end }));
        at = end.unwrap_or(start + 1);
    }
    Ok(found)
}

/// A token holds anything but braces, `{…}` groups of one level, and other tokens.
fn token_end(text: &[u8], start: usize, depth: usize) -> Result<Option<usize>, SyntaxError> {
    if depth > MAX_NESTED_TOKENS {
        return Err(SyntaxError::new(format!("variables exceed the limit of {MAX_NESTED_TOKENS} levels"), start));
    }
    if text.split_at(start).0.ends_with(b"\\") {
        return Ok(None);
    }
    let (mut at, mut in_group) = (start + 2, false);
    loop {
        match text.get(at..).unwrap_or_default() {
            [b'{', b'{', ..] => match token_end(text, at, depth + 1)? {
                Some(end) => at = end - 1,
                None => return Ok(None),
            },
            [b'{', ..] if !in_group => in_group = true,
            [b'}', ..] if in_group => in_group = false,
            [b'}', b'}', ..] => return Ok(Some(at + 2)),
            [] | [b'{' | b'}', ..] => return Ok(None),
            _ => {}
        }
        at += 1;
    }
}
