//! A message may quote the object, and a Secret's data belongs in no event or report.

use std::borrow::Cow;

use ephor_json::Json;
use ephor_policy::Request;

use crate::certificates::decode;

/// Shorter values occur in ordinary words.
const SHORTEST: usize = 4;

/// The text, unless it holds a value of the Secret that the request is about, encoded or plain.
pub(crate) fn without_secret_data<'t>(request: &Request<'_>, text: &'t str) -> Cow<'t, str> {
    if request.resource.plural != "secrets" || !request.resource.group.is_empty() {
        return text.into();
    }
    let data = [request.object, request.old_object].into_iter().filter_map(|secret| secret.get("data")?.as_object());
    let quotes = |value: &str| value.len() >= SHORTEST && text.contains(value);
    let mut values = data.flat_map(|data| data.iter()).filter_map(|(_, value)| Json::as_str(value));
    match values.any(|value| quotes(value) || quotes(String::from_utf8_lossy(&decode(value)).trim())) {
        true => Cow::Owned("(withheld, as it quotes the Secret's data)".into()),
        false => text.into(),
    }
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
}
