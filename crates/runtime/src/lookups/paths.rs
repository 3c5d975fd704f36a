//! The API server's paths for a lookup. Any part may come from a request, so each is checked and escaped on its own.

use std::collections::BTreeMap;

use ephor_lookup::{Collection, Failure};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Writes;

pub(crate) const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
/// These pass a call on to a workload or a node, where the API server's checks and dry runs mean nothing.
const TUNNELS: [&str; 4] = ["proxy", "exec", "attach", "portforward"];

pub(super) fn object(collection: &Collection, name: &str) -> Result<String, Failure> {
    let (base, subresource) = base(collection)?;
    Ok(format!("{base}/{}{subresource}", segment("name", name)?))
}

pub(super) fn list(collection: &Collection, labels: &BTreeMap<String, String>) -> Result<String, Failure> {
    let (base, subresource) = base(collection)?;
    if !subresource.is_empty() {
        return Err(invalid("resource to list", &collection.resource));
    }
    let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
    let terms = labels.iter().map(|(key, value)| match format!("{key}={value}") {
        term if !key.is_empty() && is_plain(key) && is_plain(value) => Ok(term),
        term => Err(invalid("label", &term)),
    });
    let selector = terms.collect::<Result<Vec<_>, _>>()?.join(",");
    Ok(if selector.is_empty() {
        base
    } else {
        format!("{base}?labelSelector={}", utf8_percent_encode(&selector, ESCAPED))
    })
}

/// A subresource is created on the object that the body names.
pub(super) fn create(collection: &Collection, body: &str, writes: Writes) -> Result<String, Failure> {
    let path = match base(collection)? {
        (base, subresource) if subresource.is_empty() => base,
        _ => object(
            collection,
            ephor_json::Document::parse(body).unwrap_or_default().root().text_at(&["metadata", "name"]),
        )?,
    };
    Ok(if writes == Writes::DryRun { format!("{path}?dryRun=All") } else { path })
}

/// A path that a policy wrote whole. Its escapes are kept, and what no URL may hold is escaped.
pub(super) fn written(path: &str, writes: Writes) -> String {
    const ILLEGAL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`').add(b'#').add(b'^');
    let path = format!("/{}", utf8_percent_encode(path.trim_start_matches('/'), ILLEGAL));
    match writes {
        Writes::Real => path,
        Writes::DryRun => format!("{path}{}dryRun=All", if path.contains('?') { '&' } else { '?' }),
    }
}

pub(crate) fn is_api_version(text: &str) -> bool {
    text.splitn(2, '/').all(is_word)
}

/// The path of the collection, and `/<subresource>` or nothing.
fn base(Collection { api_version, resource, namespace }: &Collection) -> Result<(String, String), Failure> {
    if !is_api_version(api_version) {
        return Err(invalid("apiVersion", api_version));
    }
    let (plural, subresource) = resource.split_at(resource.find('/').unwrap_or(resource.len()));
    // In a plural's place, `watch` and `proxy` are verbs, and would turn the name into a resource.
    let reserved = ["watch", "proxy"].contains(&plural) || TUNNELS.contains(&subresource.trim_start_matches('/'));
    if reserved || !resource.splitn(2, '/').all(is_word) {
        return Err(invalid("resource", resource));
    }
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let base = match namespace.as_str() {
        "" => format!("/{root}/{api_version}/{plural}"),
        namespace => format!("/{root}/{api_version}/namespaces/{}/{plural}", segment("namespace", namespace)?),
    };
    Ok((base, subresource.into()))
}

fn is_word(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
}

/// Kubernetes' own rule for a name in a path.
fn segment<'a>(what: &str, text: &'a str) -> Result<impl std::fmt::Display + use<'a>, Failure> {
    if matches!(text, "" | "." | "..") || text.contains(['/', '%']) {
        return Err(invalid(what, text));
    }
    Ok(utf8_percent_encode(text, ESCAPED))
}

fn invalid(what: &str, text: &str) -> Failure {
    Failure::Other(format!("invalid {what} {text:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collection(api_version: &str, resource: &str, namespace: &str) -> Collection {
        Collection { api_version: api_version.into(), resource: resource.into(), namespace: namespace.into() }
    }

    #[test]
    fn no_part_leaves_its_place_in_the_path() {
        for (api_version, resource, namespace, name, expected) in [
            ("v1", "configmaps", "a", "b", Ok("/api/v1/namespaces/a/configmaps/b")),
            ("apps/v1", "deployments/scale", "a", "b", Ok("/apis/apps/v1/namespaces/a/deployments/b/scale")),
            ("v1", "nodes", "", "x:y?watch=1#", Ok("/api/v1/nodes/x%3Ay%3Fwatch%3D1%23")),
            ("v1", "configmaps", "a", "../../b/secrets/c", Err("name")),
            ("v1", "configmaps", "a", "..", Err("name")),
            ("v1", "configmaps", "a", "%2e%2e", Err("name")),
            ("v1", "configmaps", "a", "", Err("name")),
            ("v1", "configmaps", "a/../b", "c", Err("namespace")),
            ("v1", "../b", "a", "c", Err("resource")),
            ("v1", "pods/../..", "a", "c", Err("resource")),
            ("v1", "services/proxy", "a", "c", Err("resource")),
            ("v1", "watch", "", "secrets", Err("resource")),
            ("v1/namespaces/b", "secrets", "a", "c", Err("apiVersion")),
            ("../api", "secrets", "a", "c", Err("apiVersion")),
            ("", "secrets", "a", "c", Err("apiVersion")),
        ] {
            let found = object(&collection(api_version, resource, namespace), name).map_err(|error| error.to_string());
            let found = found.as_deref().map_err(|error| error.split(' ').nth(1).unwrap());
            assert_eq!(found, expected, "{api_version} {resource} {namespace} {name}");
        }
    }

    #[test]
    fn a_label_stays_one_term() {
        let select = |value: &str| list(&collection("v1", "pods", ""), &[("a/b".into(), value.into())].into()).ok();
        assert_eq!(select("c").as_deref(), Some("/api/v1/pods?labelSelector=a%2Fb%3Dc"));
        assert_eq!([select("c,d!=e"), select("c&watch=1")], [None, None]);
    }

    #[test]
    fn a_dry_run_creates_nothing() {
        let path = |resource, writes| {
            create(&collection("v1", resource, "a"), r#"{"metadata":{"name":"b"}}"#, writes).unwrap()
        };
        assert_eq!(path("pods", Writes::Real), "/api/v1/namespaces/a/pods");
        assert_eq!(path("pods/eviction", Writes::DryRun), "/api/v1/namespaces/a/pods/b/eviction?dryRun=All");
        assert_eq!(written("//a?b=c in (d)#", Writes::DryRun), "/a?b=c%20in%20(d)%23&dryRun=All");
    }
}
