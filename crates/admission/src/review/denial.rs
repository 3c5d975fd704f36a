//! The denial of classic policies: YAML as Go's library writes it, since scripts compare it to the line break.

use std::collections::BTreeMap;
use std::fmt::Write;

use ephor_policy::{Request, Response};

/// A line is broken at the first blank past this column.
const WIDTH: usize = 80;
const INDENT: &str = "\n    ";

/// Lists every result that denies; `None` if there is none.
pub(super) fn text(request: &Request<'_>, responses: &[Response<'_>]) -> Option<String> {
    let mut policies = BTreeMap::<&str, BTreeMap<&str, &str>>::new();
    for response in responses {
        for result in response.results.iter().filter(|result| result.denies()) {
            policies.entry(&response.policy.identity().name).or_default().insert(result.rule, &result.message);
        }
    }
    if policies.is_empty() {
        return None;
    }
    let field = |path: &[&str]| request.subject().text_at(path);
    let (kind, namespace, name) = (field(&["kind"]), field(&["metadata", "namespace"]), field(&["metadata", "name"]));
    let mut text = format!("\n\nresource {kind}/{namespace}/{name} was blocked due to the following policies \n\n");
    for (policy, rules) in policies {
        text.extend([&one_line(policy), ":\n"]);
        text.extend(rules.into_iter().map(|(rule, message)| member(rule, message)));
    }
    Some(text)
}

fn member(rule: &str, message: &str) -> String {
    let mut line = format!("  {}: ", one_line(rule));
    if message.contains('\n')
        && message.chars().all(is_printable)
        && !message.contains(" \n")
        && !message.ends_with(' ')
    {
        let indentation = if message.starts_with([' ', '\n']) { "2" } else { "" };
        let ending = match message.strip_suffix('\n') {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with('\n') => "+",
            Some(_) => "",
        };
        line.extend(["|", indentation, ending]);
        line.extend(message.lines().flat_map(|part| [if part.is_empty() { "\n" } else { INDENT }, part]));
    } else {
        fold(&mut line, &one_line(message));
    }
    line + "\n"
}

/// Appends a scalar, and breaks it at blanks.
fn fold(line: &mut String, scalar: &str) {
    let letters: Vec<char> = scalar.chars().collect();
    let (escapes, quotes) = (scalar.starts_with('"'), usize::from(scalar.starts_with(['"', '\''])));
    let (mut column, mut after_blank) = (line.chars().count(), false);
    for (index, &letter) in letters.iter().enumerate() {
        let before_blank = letters.get(index + 1) == Some(&' ');
        let inside = index > quotes && index + 1 + quotes < letters.len();
        if letter == ' ' && column > WIDTH && inside && !after_blank && (escapes || !before_blank) {
            line.extend([INDENT, if before_blank { "\\" } else { "" }]);
            column = INDENT.len() - 1 + usize::from(before_blank);
        } else {
            line.push(letter);
            column += 1;
        }
        after_blank = letter == ' ';
    }
}

fn one_line(text: &str) -> String {
    const WORDS: [&str; 11] = ["", "~", "null", "true", "false", "y", "n", "yes", "no", "on", "off"];
    let is_typed = WORDS.iter().any(|word| word.eq_ignore_ascii_case(text)) || text.parse::<f64>().is_ok();
    if is_typed || text.contains(|letter| letter == '\n' || !is_printable(letter)) {
        return double_quoted(text);
    }
    let is_syntax = text.starts_with(|letter| " #,[]{}&*!|>'\"%@`".contains(letter))
        || ["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start))
        || matches!(text, "-" | "?")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #");
    if is_syntax { format!("'{}'", text.replace('\'', "''")) } else { text.into() }
}

fn double_quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for letter in text.chars() {
        // Writing to a string cannot fail.
        let _ = match (letter, u32::from(letter)) {
            ('"' | '\\' | '\n' | '\r' | '\t', _) => write!(quoted, "{}", letter.escape_default()),
            _ if is_printable(letter) => quoted.write_char(letter),
            (_, code @ ..=0xFF) => write!(quoted, "\\x{code:02X}"),
            (_, code @ ..=0xFFFF) => write!(quoted, "\\u{code:04X}"),
            (_, code) => write!(quoted, "\\U{code:08X}"),
        };
    }
    quoted + "\""
}

fn is_printable(letter: char) -> bool {
    matches!(letter, '\n' | ' '..='~' | '\u{A0}'..='\u{FFFD}')
        && !matches!(letter, '\u{2028}' | '\u{2029}' | '\u{FEFF}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_quoted_and_folded_as_go_does_and_reads_back() {
        let (long, line) = ("123456789 ".repeat(9) + "end", "123456789 ".repeat(7) + "123456789");
        for (message, written) in [
            ("no labels".into(), "no labels".into()),
            ("error: it's wrong".into(), "'error: it''s wrong'".into()),
            (String::new(), r#""""#.into()),
            ("true".into(), r#""true""#.into()),
            ("one\n\ntwo\n".into(), "|\n    one\n\n    two".into()),
            (" one\ntwo".into(), "|2-\n     one\n    two".into()),
            ("one \n\"two\"\u{1}".into(), r#""one \n\"two\"\x01""#.into()),
            (long.clone(), format!("{line}\n    123456789 end")),
            (format!("{long}:"), format!("'{line}\n    123456789 end:'")),
            (format!("{line}  end\t"), format!("\"{line}\n    \\ end\\t\"")),
        ] {
            let (message, written): (String, String) = (message, written);
            let member = member("r", &message);
            assert_eq!(member, format!("  r: {written}\n"));
            let read = ephor_formats::yaml::first_document(&format!("p:\n{member}")).unwrap();
            assert_eq!(read.root().at(&["p", "r"]).unwrap().as_str(), Some(&*message));
        }
    }
}
