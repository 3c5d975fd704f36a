//! A message may quote the object, and a Secret's data belongs in no event or report.

use std::borrow::Cow;

use ephor_json::Json;
use ephor_lookup::Answers;
use ephor_policy::{Outcome, Request, Response, SkipReason};

use crate::certificates::decode;

/// Shorter values occur in ordinary words.
const SHORTEST: usize = 4;
/// A longer text is taken to quote the Secret, since searching it for each value would have no bound.
const LONGEST_SEARCHED: usize = 4096;
const WITHHELD: &str = "(withheld, as it quotes the Secret's data)";

/// The text, unless it holds a value of the Secret that the request is about, encoded or plain.
pub fn without_secret_data<'t>(request: &Request<'_>, text: &'t str) -> Cow<'t, str> {
    if request.resource.plural != "secrets" || !request.resource.group.is_empty() {
        return text.into();
    }
    let mut values = [request.object, request.old_object].into_iter().flat_map(spellings);
    if values.any(|value| may_quote(text, &value)) { Cow::Owned(WITHHELD.into()) } else { text.into() }
}

/// Masks the values of the Secrets that policies have looked up. The requester is not to see those either: it may have
/// no right to them, and a controller copies a denial into its own events.
pub(crate) fn mask_secrets_read(answers: &Answers, response: &mut Response<'_>) {
    let mut values = None;
    for result in &mut response.results {
        let can_quote = matches!(result.outcome, Outcome::Fail | Outcome::Error | Outcome::Skip(SkipReason::DryRun));
        if !can_quote && result.properties.is_empty() {
            continue;
        }
        let values: &Vec<String> = values.get_or_insert_with(|| {
            let documents = answers.iter().filter_map(|(_, answer)| answer.as_ref().ok());
            documents.flat_map(|document| secrets_in(document.root())).flat_map(spellings).collect()
        });
        if let Some(masked) = masked(&result.message, values).filter(|_| can_quote) {
            result.message = masked.into();
        }
        for (_, text) in &mut result.properties {
            *text = masked(text, values).unwrap_or_else(|| std::mem::take(text));
        }
    }
}

fn masked(text: &str, values: &[String]) -> Option<String> {
    let mut quoted: Vec<&String> = values.iter().filter(|value| may_quote(text, value)).collect();
    // One value may be a part of another.
    quoted.sort_unstable_by_key(|value| std::cmp::Reverse(value.len()));
    (!quoted.is_empty()).then(|| match text.len() {
        ..=LONGEST_SEARCHED => quoted.into_iter().fold(text.to_owned(), |text, value| text.replace(value, "***")),
        _ => WITHHELD.into(),
    })
}

fn may_quote(text: &str, value: &str) -> bool {
    text.len() > LONGEST_SEARCHED || text.contains(value)
}

/// Whether the answer to a lookup is a Secret, or has one.
pub fn holds_secret(answer: Json<'_>) -> bool {
    !secrets_in(answer).is_empty()
}

/// An answer is an object, a list from the API server, whose items have no kind, or a GlobalContextEntry's array.
fn secrets_in(answer: Json<'_>) -> Vec<Json<'_>> {
    let is_secret = |object: &Json<'_>| object.text_at(&["kind"]) == "Secret";
    match answer.get("items").unwrap_or(answer).as_array() {
        Some(items) if answer.text_at(&["kind"]) == "SecretList" => items.to_vec(),
        // The items of a list are of one kind.
        Some(items) => items.iter().copied().take_while(is_secret).collect(),
        None => Vec::from_iter(Some(answer).filter(is_secret)),
    }
}

/// Each value as it is stored, and line by line as it reads, since a message may escape or fold the line breaks.
fn spellings(secret: Json<'_>) -> impl Iterator<Item = String> {
    let data = secret.get("data").and_then(Json::as_object).into_iter().flat_map(|data| data.iter());
    let all = data.filter_map(|(_, value)| Json::as_str(value)).flat_map(|stored| {
        let plain = String::from_utf8_lossy(&decode(stored)).into_owned();
        plain.lines().map(str::trim).chain([stored]).map(String::from).collect::<Vec<_>>()
    });
    all.filter(|spelling| spelling.len() >= SHORTEST)
}

#[cfg(test)]
mod tests {
    use ephor_json::Arena;
    use ephor_policy::{Operation, Origin};

    use super::*;

    #[test]
    fn a_message_that_quotes_a_secret_is_withheld() {
        let arena = Arena::new();
        let object =
            Json::parse(&arena, r#"{"apiVersion": "v1", "data": {"key": "c2VzYW1lCg==", "short": "YQ=="}}"#).unwrap();
        for (plural, text, kept) in [
            ("secrets", "a key is weak", true),
            ("secrets", "sesame is weak", false),
            ("secrets", "c2VzYW1lCg== is weak", false),
            ("configmaps", "c2VzYW1lCg== is weak", true),
        ] {
            let request = Request::simulate(&arena, object, plural, Operation::Create, Origin::Scan);
            assert_eq!(without_secret_data(&request, text) == text, kept, "{text}");
        }
    }

    #[test]
    fn a_secret_that_was_looked_up_is_masked_in_each_shape_of_answer() {
        // Its value is the lines "open" and "opensesame".
        let data = r#""data": {"key": "b3BlbgpvcGVuc2VzYW1lCg=="}"#;
        let text = r#"b3BlbgpvcGVuc2VzYW1lCg== is "open\nopensesame""#;
        for (answer, is_secret) in [
            (format!(r#"{{"kind": "Secret", {data}}}"#), true),
            (format!(r#"{{"kind": "SecretList", "items": [{{{data}}}]}}"#), true),
            (format!(r#"[{{"kind": "Secret", {data}}}]"#), true),
            (format!(r#"{{"kind": "ConfigMap", {data}}}"#), false),
        ] {
            let arena = Arena::new();
            let secrets = secrets_in(Json::parse(&arena, &answer).unwrap());
            let values: Vec<_> = secrets.into_iter().flat_map(spellings).collect();
            assert_eq!(masked(text, &values).as_deref(), is_secret.then_some(r#"*** is "***\n***""#), "{answer}");
            assert_eq!(masked(&"a".repeat(5000), &values).as_deref(), is_secret.then_some(WITHHELD));
        }
    }
}
