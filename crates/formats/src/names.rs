//! The names that Kubernetes accepts for objects and labels.

const LABEL_LENGTH: usize = 63;
const SUBDOMAIN_LENGTH: usize = 253;

/// A label key: a name, optionally after a DNS subdomain and a slash.
pub fn is_qualified_name(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || text.len() <= LABEL_LENGTH && is_word(text, u8::is_ascii_alphanumeric, b"-_.")
}

pub fn is_dns_subdomain(text: &str) -> bool {
    let lower_alphanumeric = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    text.len() <= SUBDOMAIN_LENGTH && text.split('.').all(|label| is_word(label, lower_alphanumeric, b"-"))
}

/// Letters, with `punctuation` anywhere but at the ends.
fn is_word(text: &str, letter: impl Fn(&u8) -> bool, punctuation: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(&letter)
        && bytes.last().is_some_and(&letter)
        && bytes.iter().all(|byte| letter(byte) || punctuation.contains(byte))
}

/// The group, version, kind and subresource in a classic policy's `apps/v1/Deployment` or `Pod/exec`. With too many
/// parts, all four are empty.
pub fn kind_parts(text: &str) -> [&str; 4] {
    let mut parts: Vec<&str> = text.split('/').collect();
    let last = parts.pop().unwrap_or_default();
    parts.extend(last.split('.'));
    match *parts.as_slice() {
        [kind] => ["*", "*", kind, ""],
        ["*", subresource] if !subresource.contains(char::is_uppercase) => ["*", "*", "*", subresource],
        [version, kind] if is_version(version) => ["*", version, kind, ""],
        [kind, subresource] => ["*", "*", kind, subresource],
        // So `*/v1/Pod` is the subresource `Pod` of a kind `v1`, as it is for Kyverno.
        [version, kind, subresource] if is_version(version) => ["*", version, kind, subresource],
        [group, version, kind] => [group, version, kind, ""],
        [group, version, kind, subresource] => [group, version, kind, subresource],
        _ => [""; 4],
    }
}

fn is_version(text: &str) -> bool {
    let digit = |c: char| c.is_ascii_digit();
    let stage = |rest: &str| {
        ["alpha", "beta"]
            .into_iter()
            .any(|stage| rest.strip_prefix(stage).and_then(|n| n.strip_prefix(digit)) == Some(""))
    };
    let rest = text.strip_prefix('v').and_then(|rest| rest.strip_prefix(digit));
    text == "*" || rest.is_some_and(|rest| rest.is_empty() || stage(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_keys() {
        for key in ["a", "App_1.x", "app.kubernetes.io/name", &"a".repeat(63)] {
            assert!(is_qualified_name(key), "{key}");
        }
        for key in ["", "-a", "a b", "a/", "/a", "a/b/c", "Upper.io/a", "a..io/b", &"a".repeat(64)] {
            assert!(!is_qualified_name(key), "{key}");
        }
    }
}
