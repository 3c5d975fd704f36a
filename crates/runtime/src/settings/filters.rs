//! The resources and the requesters that no policy sees.

use ephor_formats::Glob;
use ephor_policy::Request;

/// One `[kind,namespace,name]` of `resourceFilters`.
#[derive(Debug, PartialEq)]
pub struct ResourceFilter {
    pub group: Glob,
    pub version: Glob,
    pub kind: Glob,
    pub subresource: Glob,
    pub namespace: Glob,
    pub name: Glob,
}

/// Patterns of names to exclude. One that starts with `!` forces inclusion.
#[derive(Debug, Default, PartialEq)]
pub struct NameList {
    pub excluded: Vec<Glob>,
    pub included: Vec<Glob>,
}

impl ResourceFilter {
    pub(super) fn parse_all(text: &str) -> Vec<Self> {
        text.split('[').skip(1).filter_map(|rest| rest.split_once(']')).map(|(inside, _)| Self::parse(inside)).collect()
    }

    /// As in Kyverno, fields are not trimmed, and a missing one is empty rather than a wildcard.
    fn parse(inside: &str) -> Self {
        let mut fields = inside.split(',');
        let mut field = || fields.next().unwrap_or_default();
        let [group, version, kind, subresource] = kind_parts(field()).map(Glob::new);
        ResourceFilter { group, version, kind, subresource, namespace: Glob::new(field()), name: Glob::new(field()) }
    }

    pub fn matches(&self, request: &Request<'_>) -> bool {
        let resource = request.resource;
        // The namespace rules most filters out.
        ((self.namespace.matches(request.namespace) && self.name.matches(request.name))
            || (resource.is_namespace() && self.namespace.matches(request.name)))
            && self.kind.matches(resource.kind)
            && self.subresource.matches(request.subresource)
            && self.group.matches(resource.group)
            && self.version.matches(resource.version)
    }
}

/// Group, version, kind and subresource, from `[[group/]version/]Kind[/subresource]`.
fn kind_parts(text: &str) -> [&str; 4] {
    let is_version = |part: &str| {
        part == "*" || part.strip_prefix('v').is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
    };
    match *text.split('/').collect::<Vec<_>>() {
        ["*", subresource] if !subresource.contains(char::is_uppercase) => ["*", "*", "*", subresource],
        [version, kind] if is_version(version) => ["*", version, kind, ""],
        [kind, subresource] => ["*", "*", kind, subresource],
        [group, version, kind] if is_version(version) && kind.contains(char::is_uppercase) => {
            [group, version, kind, ""]
        }
        [version, kind, subresource] if is_version(version) => ["*", version, kind, subresource],
        [group, version, kind] => [group, version, kind, ""],
        [group, version, kind, subresource] => [group, version, kind, subresource],
        _ => ["*", "*", text, ""],
    }
}

impl NameList {
    pub(super) fn parse(text: &str) -> Self {
        let mut list = NameList::default();
        for word in super::words(text) {
            match word.strip_prefix('!') {
                Some(pattern) => list.included.push(Glob::new(pattern.trim())),
                None => list.excluded.push(Glob::new(word)),
            }
        }
        list
    }

    pub fn is_empty(&self) -> bool {
        self.excluded.is_empty() && self.included.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use ephor_json::{Arena, Json};
    use ephor_policy::{Operation, Origin};

    use super::*;

    #[test]
    fn filters_cover_what_they_name() {
        let pod = ("v1", "Pod", "pods", "", "shop", "web");
        let status = ("v1", "Pod", "pods", "status", "shop", "web");
        let deployment = ("apps/v1", "Deployment", "deployments", "", "shop", "web");
        let namespace = ("v1", "Namespace", "namespaces", "", "", "shop");
        for (filters, covered) in [
            ("[Pod,*,*]", [true, false, false, false]),
            ("[Pod/?*,*,*]", [false, true, false, false]),
            ("note [Secret,*,*]\n[*/*,shop,*] end", [true, true, true, true]),
            ("[*,sh?p,w*]", [true, false, true, true]),
            ("[*/status,*,*]", [false, true, false, false]),
            ("[v1/Pod,*,*][v2/Deployment,*,*]", [true, false, false, false]),
            ("[apps/*/Deployment,*,web][v1/Pod/status,*,*]", [false, true, true, false]),
            ("[*/v1/Deployment,*,*]", [false, false, true, false]),
            ("[Pod,shop][Deployment, shop, web][Pod,*,*", [false; 4]),
        ] {
            let filters_list = ResourceFilter::parse_all(filters);
            let found =
                [pod, status, deployment, namespace].map(|(version, kind, plural, subresource, namespace, name)| {
                    let arena = Arena::new();
                    let object = Json::object(&arena, [("apiVersion", Json::Str(version)), ("kind", Json::Str(kind))]);
                    let request = Request::simulate(&arena, object, plural, Operation::Create, Origin::Admission);
                    filters_list
                        .iter()
                        .any(|filter| filter.matches(&Request { subresource, namespace, name, ..request }))
                });
            assert_eq!(found, covered, "{filters}");
        }
    }
}
