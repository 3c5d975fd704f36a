//! How the Kubernetes API spells its versions and paths.

/// `apps/v1`, or `v1` for the core group.
pub fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.into() } else { format!("{group}/{version}") }
}

pub fn group_and_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// The path of a list, or of one object.
#[derive(Debug, PartialEq, Eq)]
pub struct ResourcePath<'a> {
    pub api_version: String,
    pub namespace: &'a str,
    pub plural: &'a str,
    pub name: Option<&'a str>,
}

impl<'a> ResourcePath<'a> {
    /// `None` for any other path, such as that of a subresource.
    pub fn parse(path: &'a str) -> Option<Self> {
        let segments: Vec<&str> = path.trim_end_matches('/').split('/').skip(1).collect();
        let (api_version, rest) = match segments.as_slice() {
            ["api", version, rest @ ..] => (api_version("", version), rest),
            ["apis", group, version, rest @ ..] => (api_version(group, version), rest),
            _ => return None,
        };
        let (namespace, plural, name) = match *rest {
            [plural] => ("", plural, None),
            [plural, name] => ("", plural, Some(name)),
            ["namespaces", namespace, plural] => (namespace, plural, None),
            ["namespaces", namespace, plural, name] => (namespace, plural, Some(name)),
            _ => return None,
        };
        Some(ResourcePath { api_version, namespace, plural, name })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_names_a_list_or_an_object() {
        for (path, expected) in [
            ("/api/v1/namespaces/shop", Some(("v1", "", "namespaces", Some("shop")))),
            ("/apis/apps/v1/namespaces/shop/deployments/", Some(("apps/v1", "shop", "deployments", None))),
            ("/api/v1/namespaces/shop/pods/web/log", None),
            ("/version", None),
        ] {
            let found = ResourcePath::parse(path);
            assert_eq!(found.as_ref().map(|it| (&*it.api_version, it.namespace, it.plural, it.name)), expected);
        }
    }
}
