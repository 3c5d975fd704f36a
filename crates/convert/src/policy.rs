//! Splits a policy into its rules, and carries its settings over to each.

use std::rc::Rc;

use ephor_json::Json;

use crate::data::Survey;
use crate::output::{Yaml, manifest, object_name};
use crate::query::Draft;
use crate::rule::{self, Action};
use crate::source::{given, items, only};
use crate::{Refusal, Result, refuse};

pub(crate) struct Translated {
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) yaml: String,
    pub(crate) draft: Rc<Draft>,
    pub(crate) operations: Vec<&'static str>,
}

pub(crate) fn translate(policy: Json<'_>, survey: &Rc<Survey>) -> Result<Vec<Translated>> {
    let spec = policy.get("spec").unwrap_or_default();
    let rules = items(spec, "rules");
    let at = |field: String| move |cause| Refusal { field, ..cause };
    only(spec, SPEC_FIELDS).map_err(at("spec".into()))?;
    if spec.text_at(&["applyRules"]) == "One" && rules.len() > 1 {
        return refuse("CEL policies cannot stop one another").map_err(at("spec.applyRules".into()));
    }
    let (own, mut names, mut translated) = (policy.text_at(&["metadata", "name"]), Vec::new(), Vec::new());
    for (index, &rule) in rules.iter().enumerate() {
        let name = if rules.len() == 1 { own.into() } else { object_name(&[own, rule.text_at(&["name"])], &names) };
        names.push(name.clone());
        translated.push(one(policy, rule, name, survey).map_err(at(format!("spec.rules[{index}]")))?);
    }
    Ok(translated)
}

const SPEC_FIELDS: &str = "admission applyRules background emitWarning failurePolicy generateExisting \
    generateExistingOnPolicyUpdate mutateExistingOnPolicyUpdate rules schemaValidation useServerSideApply \
    validationFailureAction webhookConfiguration webhookTimeoutSeconds";

fn one(policy: Json<'_>, source: Json<'_>, name: String, survey: &Rc<Survey>) -> Result<Translated> {
    let spec = policy.get("spec").unwrap_or_default();
    let rule = rule::translate(policy, source, survey)?;
    let is = |owner: Json<'_>, field, value| owner.get(field) == Some(Json::Bool(value));
    let switch = |is_set: bool, value| Yaml::map(is_set.then_some(("enabled", Yaml::Bool(value))));
    let webhook = spec.get("webhookConfiguration").unwrap_or_default();
    let failure_policy = given(webhook, "failurePolicy").or(given(spec, "failurePolicy"));
    let timeout = given(webhook, "timeoutSeconds").or(given(spec, "webhookTimeoutSeconds"));

    let mut evaluation = vec![("admission", switch(is(spec, "admission", false), false))];
    let mut settings = Vec::new();
    let (kind, body) = match rule.action {
        Action::Validate => {
            let mut actions = vec![if rule::enforces(spec, source) { "Deny" } else { "Audit" }];
            actions.extend((is(spec, "emitWarning", true) && actions == ["Audit"]).then_some("Warn"));
            settings
                .extend([("validationActions", Yaml::words(actions)), ("failurePolicy", Yaml::copied(failure_policy))]);
            evaluation.push(("background", switch(is(spec, "background", false), false)));
            ("ValidatingPolicy", "validations")
        }
        Action::Mutate => {
            if is(spec, "emitWarning", true) {
                survey.note("a MutatingPolicy cannot warn the requester of a change, as emitWarning does");
            }
            survey.note(
                "a MutatingPolicy skips what the background controller writes; to mutate that too, set \
                 spec.evaluation.skipBackgroundRequests to false, which Kyverno 1.17 does not accept",
            );
            settings.push(("failurePolicy", Yaml::copied(failure_policy)));
            ("MutatingPolicy", "mutations")
        }
        Action::Generate => {
            let own = source.get("generate").unwrap_or_default();
            let existing = own.get("generateExisting").or(spec.get("generateExisting")) == Some(Json::Bool(true));
            evaluation.extend([
                ("generateExisting", switch(existing, true)),
                ("synchronize", switch(is(own, "synchronize", true), true)),
                // The classic form keeps copies, and whatever it does not synchronize.
                ("orphanDownstreamOnPolicyDelete", {
                    let keeps = given(own, "clone").is_some() || !is(own, "synchronize", true);
                    switch(keeps || is(own, "orphanDownstreamOnPolicyDelete", true), true)
                }),
            ]);
            evaluation.extend(
                is(source, "skipBackgroundRequests", false).then_some(("skipBackgroundRequests", Yaml::Bool(false))),
            );
            settings.extend(is(spec, "useServerSideApply", true).then_some(("useServerSideApply", Yaml::Bool(true))));
            ("GeneratingPolicy", "generate")
        }
    };
    settings.extend([
        ("evaluation", Yaml::map(evaluation)),
        ("webhookConfiguration", Yaml::map([("timeoutSeconds", Yaml::copied(timeout))])),
        ("matchConstraints", rule.constraints),
        ("matchConditions", Yaml::named(&rule.conditions)),
        ("variables", Yaml::named(&rule.variables)),
        (body, Yaml::List(rule.entries)),
    ]);
    let kind = if policy.text_at(&["kind"]) == "Policy" { format!("Namespaced{kind}") } else { kind.into() };
    let yaml = manifest(&kind, &name, policy, Yaml::map(settings))?;
    Ok(Translated { kind, name, yaml, draft: rule.draft, operations: rule.operations })
}
