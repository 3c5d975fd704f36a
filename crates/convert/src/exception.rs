//! A classic exception names rules, and a CEL one the policies that they have become.

use ephor_formats::glob;
use ephor_formats::workload::rule_name;
use ephor_json::Json;

use crate::cel::{self, FALSE, TRUE, and, name, text};
use crate::output::{Yaml, manifest, object_name};
use crate::policy::Translated;
use crate::query::{Draft, Scope};
use crate::rule::{Role, conditions, filters};
use crate::source::{items, only, strings};
use crate::{Refusal, Result, refuse};

/// One exception for each set of the policy's rules that it exempts alike.
pub(crate) fn translate(exception: Json<'_>, policy: Json<'_>, rules: &[Translated]) -> Result<Vec<String>> {
    let spec = exception.get("spec").unwrap_or_default();
    only(spec, "background conditions exceptions match")?;
    if spec.get("background") == Some(Json::Bool(false))
        && policy.at(&["spec", "background"]) != Some(Json::Bool(false))
    {
        return refuse("a CEL exception cannot be kept out of scans, as `background: false` asks");
    }
    let own = policy.text_at(&["metadata", "name"]);
    let namespace = if policy.text_at(&["kind"]) == "Policy" { policy.text_at(&["metadata", "namespace"]) } else { "" };
    let key = if namespace.is_empty() { own.to_owned() } else { format!("{namespace}/{own}") };
    let (ours, others): (Vec<Json<'_>>, Vec<_>) =
        items(spec, "exceptions").iter().partition(|entry| entry.text_at(&["policyName"]) == key);
    let globs: Vec<_> = ours.iter().flat_map(|entry| strings(*entry, "ruleNames")).collect();

    let mut groups: Vec<(String, Yaml, Vec<&Translated>)> = Vec::new();
    for (rule, source) in rules.iter().zip(items(policy.get("spec").unwrap_or_default(), "rules")) {
        let is_named = |prefix: &str| {
            let derived = rule_name(prefix, source.text_at(&["name"]));
            globs.iter().any(|glob| glob::matches(glob, &derived))
        };
        let named = rule.draft.reach.by_rule(is_named);
        if named == FALSE {
            continue;
        }
        let draft = Draft::new(&rule.draft.survey, rule.draft.reach.without_autogen(), namespace);
        let scope = Scope::new(&draft, &rule.operations);
        let test = conditions::of_exception(&scope, spec.get("conditions").unwrap_or_default())?;
        let parts = [
            // A reference has no namespace, so it also reaches other namespaces' policies of this name.
            (
                "namespace",
                if namespace.is_empty() {
                    TRUE
                } else {
                    cel::is_in(name("request").dot("namespace"), cel::list([text(namespace)]))
                },
            ),
            ("kinds", named),
            ("match", filters::block(&scope, spec.get("match").unwrap_or_default(), Role::Exception)?),
            ("conditions", and([test.defined, test.holds])),
        ];
        let mut all = Vec::new();
        for (label, expr) in parts.into_iter().filter(|part| part.1 != TRUE) {
            let needs_variables = || Refusal::new("its conditions need variables, which a CEL exception lacks");
            all.push((label.to_owned(), draft.standalone(&expr).ok_or_else(needs_variables)?));
        }
        let printed = all.iter().map(|part| part.1.print() + "\n").collect();
        match groups.iter_mut().find(|group| group.0 == printed) {
            Some(group) => group.2.push(rule),
            None => groups.push((printed, Yaml::named(&all), vec![rule])),
        }
    }
    let (is_alone, written) = (groups.len() == 1 && others.is_empty(), exception.text_at(&["metadata", "name"]));
    let (mut names, mut manifests) = (Vec::new(), Vec::new());
    for (_, conditions, policies) in groups {
        let name = if is_alone { written.into() } else { object_name(&[written, namespace, own], &names) };
        let reference =
            |rule: &&Translated| Yaml::map([("kind", Yaml::text(&rule.kind)), ("name", Yaml::text(&rule.name))]);
        let spec =
            [("policyRefs", Yaml::List(policies.iter().map(reference).collect())), ("matchConditions", conditions)];
        manifests.push(manifest("PolicyException", &name, exception, Yaml::map(spec))?);
        names.push(name);
    }
    Ok(manifests)
}
