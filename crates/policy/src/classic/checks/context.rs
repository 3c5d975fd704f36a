//! The checks on context entries.

use ephor_api::classic::{ContextEntry, Variable};
use ephor_jmespath::Query;
use ephor_jmespath::image::{DefaultRegistry, Image};

use super::variables::has_variables;
use super::{Findings, count, indexed};

const RESERVED: [&str; 6] =
    ["images", "request", "serviceAccountName", "serviceAccountNamespace", "element", "elementIndex"];

/// `field` is the path of what holds the entries.
pub(super) fn check(found: &mut Findings, field: &str, entries: &[ContextEntry]) {
    for (field, entry) in indexed(format_args!("{field}.context"), entries) {
        let name = &entry.name;
        if name.is_empty() {
            found.refuse(format_args!("{field}.name"), "a name is required for context entries");
        }
        if let Some(reserved) = name.split('.').next().filter(|root| RESERVED.contains(root)) {
            let cause = format!("entry name {name} is invalid as it conflicts with a pre-defined variable {reserved}");
            found.refuse(format_args!("{field}.name"), cause);
        }
        source(found, &field, entry);
    }
}

fn source(found: &mut Findings, field: &str, entry: &ContextEntry) {
    let ContextEntry { config_map, api_call, image_registry, variable, global_reference, .. } = entry;
    let set = [
        config_map.is_some(),
        api_call.is_some(),
        image_registry.is_some(),
        variable.is_some(),
        global_reference.is_some(),
    ];
    if count(set) != 1 {
        let sources = "configMap or apiCall or imageRegistry or variable or globalReference";
        return found.refuse(field, format!("exactly one of {sources} is required for context entries"));
    }
    let mut needs = |source: &str, key: &str, value: &str| {
        if value.is_empty() {
            found.refuse(
                format_args!("{field}.{source}.{key}"),
                format!("a {key} is required for {source} context entry"),
            );
        }
    };
    if let Some(reference) = config_map {
        needs("configMap", "name", &reference.name);
        needs("configMap", "namespace", &reference.namespace);
    } else if let Some(reference) = global_reference {
        needs("globalReference", "name", &reference.name);
        query(found, &format!("{field}.globalReference"), &reference.jmes_path);
    } else if let Some(api_call) = api_call {
        if !api_call.call.url_path.is_empty() && api_call.call.service.is_some() {
            found.refuse(format_args!("{field}.apiCall"), "a URLPath cannot be used for service API calls");
        }
        query(found, &format!("{field}.apiCall"), &api_call.jmes_path);
    } else if let Some(registry) = image_registry {
        if !has_variables(&registry.reference)
            && let Err(error) = Image::parse(&registry.reference, DefaultRegistry::DOCKER)
        {
            found.refuse(format_args!("{field}.imageRegistry.reference"), error.to_string());
        }
        query(found, &format!("{field}.imageRegistry"), &registry.jmes_path);
    } else if let Some(Variable { value, jmes_path, default }) = variable {
        let field = format!("{field}.variable");
        if jmes_path.is_empty() && value.is_null() {
            found.refuse(&field, "a variable must define a value or a jmesPath expression");
        } else if jmes_path.is_empty() && !default.is_null() {
            found.refuse(&field, "a variable must define a default value only when a jmesPath expression is defined");
        }
        query(found, &field, jmes_path);
    }
}

/// `field` is the path of what holds the `jmesPath`.
pub(super) fn query(found: &mut Findings, field: &str, text: &str) {
    if !text.is_empty()
        && !has_variables(text)
        && let Err(error) = Query::parse(text)
    {
        found.refuse(format_args!("{field}.jmesPath"), format!("failed to parse JMESPath {text}: {error}"));
    }
}
