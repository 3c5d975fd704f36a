//! Whether the ConfigMaps that controllers and policies read exist.

use anyhow::Result;
use ephor_json::Json;
use ephor_policy::Mode;
use ephor_runtime::watch::Source;
use k8s_openapi::api::core::v1::ConfigMap;

use super::report::{Findings, Severity};
use super::survey::Survey;
use super::tree::{spec_values, title};

const MISSING: &str = "missing-configmap";

pub(super) fn check(survey: &Survey, found: &mut Findings) -> Result<()> {
    let is_missing = |namespace: &str, name: &str| {
        anyhow::Ok(survey.reader.get(&Source::of::<ConfigMap>().within(namespace).metadata_only(), name)?.is_none())
    };
    for (variable, settings) in
        [("INIT_CONFIG", "resource filters and webhook selectors"), ("METRICS_CONFIG", "metrics")]
    {
        for controller in survey.install()?.controllers() {
            let namespace = controller.namespace();
            if let Some(name) = controller.variable(variable).filter(|name| !name.is_empty())
                && is_missing(namespace, name)?
            {
                let problem = format!("it does not exist, so the settings for {settings} are not the chart's");
                found.add(
                    (Severity::Warning, MISSING),
                    &format!("ConfigMap {namespace}/{name}"),
                    problem,
                    "restore it with `helm upgrade`",
                );
            }
        }
    }
    for (object, policy) in survey.policies()?.filter(|(_, policy)| policy.mode() != Mode::Paused) {
        let home = Some(policy.identity().namespace.as_str()).filter(|it| !it.is_empty()).unwrap_or("default");
        for (field, value) in spec_values(object) {
            for (namespace, name) in references(&field, value) {
                let namespace = if namespace.is_empty() { home } else { namespace };
                if is_missing(namespace, name)? {
                    let problem = format!("{field} reads the ConfigMap {namespace}/{name}, which does not exist");
                    let mend =
                        format!("correct the name, or `kubectl create configmap -n {namespace} {name}` with its data");
                    // A rule may allow for that, with a default.
                    found.add((Severity::Warning, MISSING), &title(object), problem, mend);
                }
            }
        }
    }
    Ok(())
}

/// The namespace and the name of each ConfigMap that a classic context entry or a CEL call names without a variable.
fn references<'a>(field: &str, value: Json<'a>) -> Vec<(&'a str, &'a str)> {
    if field.rsplit_once('[').is_some_and(|(list, rest)| list.ends_with(".context") && rest.ends_with("].configMap")) {
        let (namespace, name) = (value.text_at(&["namespace"]), value.text_at(&["name"]));
        let is_literal = !name.is_empty() && !namespace.contains("{{") && !name.contains("{{");
        return Vec::from_iter(is_literal.then_some((namespace, name)));
    }
    let calls = value.as_str().into_iter().flat_map(|expression| expression.split("resource.Get(").skip(1));
    calls.filter_map(read_call).collect()
}

fn read_call(rest: &str) -> Option<(&str, &str)> {
    let arguments: Option<Vec<&str>> = rest.split_once(')')?.0.split(',').map(literal).collect();
    match *arguments? {
        ["v1", "configmaps", namespace, name] => Some((namespace, name)),
        ["v1", "configmaps", name] => Some(("", name)),
        _ => None,
    }
}

fn literal(argument: &str) -> Option<&str> {
    const QUOTES: [char; 2] = ['"', '\''];
    argument.trim().strip_prefix(QUOTES)?.strip_suffix(QUOTES).filter(|text| !text.contains(QUOTES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_call_with_literal_names_is_a_reference() {
        let expression = r#"resource.Get("v1", "configmaps", 'ops', 'a').data.x + resource.Get('v1', 'secrets', 'ops', 'b')
            + resource.Get('v1', 'configmaps', object.metadata.namespace, 'c') + resource.Get('v1', 'configmaps', 'ops', 'd' + 'e')"#;
        assert_eq!(references("spec.variables[0].expression", Json::Str(expression)), [("ops", "a")]);
    }
}
