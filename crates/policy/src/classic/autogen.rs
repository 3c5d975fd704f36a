//! Extends rules on Pods to the controllers that make Pods, so that a bad Deployment is refused and not only its Pods.

use ephor_api::classic::{self as api, AutogenStatus, MatchResources, ResourceDescription, Rule};
use ephor_formats::api::api_version;
use ephor_formats::workload::{self, CRON_JOB, USUAL, WORKLOADS, Workload, rule_name};
use serde_json::{Value, json};

use crate::matcher::KindPattern;

const LAYOUTS: [Layout; 2] = [Layout(&USUAL), Layout(&CRON_JOB)];

struct Layout(&'static workload::Layout);

pub(super) fn is_derived(rule: &Rule) -> bool {
    rule.name.starts_with(USUAL.rule_prefix)
}

/// How many keys a copy has around the patterns of the written rule.
pub(super) fn wrapping(copy: &Rule) -> usize {
    let layout = LAYOUTS.iter().rfind(|layout| copy.name.starts_with(layout.0.rule_prefix));
    layout.map_or(0, |layout| layout.0.template.len())
}

/// A rule's copy for some controllers.
pub(super) struct Derived {
    /// The position of the written rule.
    pub(super) source: usize,
    pub(super) rule: Rule,
    /// The `match` that the status shows. It keeps the filters on other kinds, to which the copy is never applied.
    shown_match: MatchResources,
}

/// The rules for controllers. `choice` is the value of [`workload::AUTOGEN_ANNOTATION`].
pub(super) fn derive(rules: &[Rule], choice: Option<&str>) -> Result<Vec<Derived>, serde_json::Error> {
    let mut derived = Vec::new();
    if choice == Some("none") || !is_possible(rules) {
        return Ok(derived);
    }
    for (index, rule) in rules.iter().enumerate().filter(|(_, rule)| is_source(rule)) {
        for layout in &LAYOUTS {
            let is_chosen = |kind| choice.is_none_or(|list| list.split(',').any(|name| name == "all" || name == kind));
            let chosen = WORKLOADS.iter().filter(|it| it.layout == *layout.0 && is_chosen(it.kind));
            let kinds: Vec<String> = chosen.map(|it| format!("{}/{}", api_version(it.group, "v1"), it.kind)).collect();
            if !kinds.is_empty() {
                let mut rule = layout.copy(rule, &kinds)?;
                let shown_match = rule.r#match.clone();
                rule.r#match.any.retain_mut(|filter| narrow(&mut filter.resources, &kinds));
                derived.push(Derived { source: index, rule, shown_match });
            }
        }
    }
    Ok(derived)
}

/// `status.autogen` as JSON text. As in Kyverno, each `match` and `exclude` has `resources`, even if it is empty.
pub(super) fn status(derived: Vec<Derived>) -> Result<String, serde_json::Error> {
    let rules = derived.into_iter().map(|copy| Rule { r#match: copy.shown_match, ..copy.rule }).collect();
    let mut status = serde_json::to_value(AutogenStatus { rules })?;
    for rule in status.get_mut("rules").and_then(Value::as_array_mut).into_iter().flatten() {
        for key in ["match", "exclude"] {
            if let Some(Value::Object(block)) = rule.get_mut(key) {
                block.entry("resources").or_insert_with(|| json!({}));
            }
        }
    }
    Ok(status.to_string())
}

/// One rule that cannot be carried over to a template turns autogen off for the whole policy.
pub(super) fn is_possible(rules: &[Rule]) -> bool {
    let has_json_patch = |mutation: &api::Mutation| {
        !mutation.patches_json6902.is_empty() || mutation.foreach.iter().any(|entry| !entry.patches_json6902.is_empty())
    };
    let narrows = |filter: &ResourceDescription| {
        !(filter.name.is_empty() && filter.names.is_empty() && filter.annotations.is_empty())
            || filter.selector.is_some()
            || filter.kinds.len() > 1 && names_pods(filter)
    };
    let filters =
        || rules.iter().flat_map(|rule| [Some(&rule.r#match), rule.exclude.as_ref()]).flatten().flat_map(descriptions);
    !rules.iter().any(|rule| rule.generate.is_some() || rule.mutate.as_ref().is_some_and(has_json_patch))
        && !filters().any(narrows)
        && filters().flat_map(|filter| &filter.kinds).any(|kind| kind == "Pod" || Workload::of(kind).is_some())
}

fn is_source(rule: &Rule) -> bool {
    let excluded = || rule.exclude.iter().flat_map(descriptions);
    descriptions(&rule.r#match).any(names_pods)
        && (excluded().all(|filter| filter.kinds.is_empty()) || excluded().any(names_pods))
        && !is_derived(rule)
        && rule.validate.as_ref().is_none_or(|validation| validation.manifests.is_none())
}

fn descriptions(block: &MatchResources) -> impl Iterator<Item = &ResourceDescription> {
    block.any.iter().chain(&block.all).map(|filter| &filter.resources).chain([&block.resources])
}

fn names_pods(filter: &ResourceDescription) -> bool {
    filter.kinds.iter().any(|kind| KindPattern::parse(kind).kind.as_str() == "Pod")
}

/// Leaves a filter those of the controllers that it names. False if there are none.
fn narrow(filter: &mut ResourceDescription, controllers: &[String]) -> bool {
    let patterns: Vec<_> = filter.kinds.iter().map(|kind| KindPattern::parse(kind)).collect();
    let is_named = |controller: &&String| {
        patterns.iter().any(|pattern| pattern.kind.matches(bare(controller)) && pattern.subresource.matches(""))
    };
    filter.kinds = controllers.iter().filter(is_named).cloned().collect();
    !filter.kinds.is_empty()
}

fn bare(controller: &str) -> &str {
    controller.rsplit('/').next().unwrap_or_default()
}

impl Layout {
    fn copy(&self, source: &Rule, kinds: &[String]) -> Result<Rule, serde_json::Error> {
        let mut rule = source.clone();
        rule.name = rule_name(self.0.rule_prefix, &source.name);
        rule.image_extractors.clear();
        for block in [Some(&mut rule.r#match), rule.exclude.as_mut()].into_iter().flatten() {
            let listed = block.any.iter_mut().chain(&mut block.all).map(|filter| &mut filter.resources);
            // Kyverno puts the CronJob in every filter of a list, even one that does not name Pods.
            let listed = listed.filter(|filter| *self.0 == CRON_JOB || names_pods(filter));
            for filter in listed.chain(Some(&mut block.resources).filter(|filter| !filter.kinds.is_empty())) {
                filter.kinds = kinds.to_vec();
            }
        }
        if let Some(validation) = &mut rule.validate {
            self.wrap(&mut validation.pattern);
            validation.any_pattern.as_array_mut().into_iter().flatten().for_each(|pattern| self.wrap(pattern));
            validation.message = self.move_references(&validation.message);
        }
        if let Some(mutation) = &mut rule.mutate {
            self.wrap(&mut mutation.patch_strategic_merge);
            mutation.targets.clear();
            for entry in &mut mutation.foreach {
                self.wrap(&mut entry.patch_strategic_merge);
                (entry.order, entry.foreach) = (None, Value::Null);
            }
        }
        let is_cel = rule.validate.as_ref().is_some_and(|validation| validation.cel.is_some());
        let text = self.rewrite(serde_json::to_string(&rule)?, if is_cel { "" } else { "request." });
        // The policy was read within our own limit on nesting, which is above serde's.
        let mut reader = serde_json::Deserializer::from_str(&text);
        reader.disable_recursion_limit();
        serde::Deserialize::deserialize(&mut reader)
    }

    fn wrap(&self, pattern: &mut Value) {
        if !pattern.is_null() {
            *pattern = self.0.template.iter().rfold(pattern.take(), |inner, key| json!({ *key: inner }));
        }
    }

    /// Kyverno replaces plain text, and stored policies are written for exactly that: `request.object.metadata.name`
    /// moves into the template, and `request.object."spec"` stays where it is.
    fn rewrite(&self, text: String, start: &str) -> String {
        let paths = [("object", "spec"), ("oldObject", "spec"), ("object", "metadata"), ("oldObject", "metadata")];
        paths.into_iter().fold(text, |text, (root, field)| {
            text.replace(
                &format!("{start}{root}.{field}"),
                &format!("{start}{root}.{}.{field}", self.0.template.join(".")),
            )
        })
    }

    /// Points each `$( )` of a message at the same leaf of the wrapped pattern.
    fn move_references(&self, message: &str) -> String {
        let template = self.0.template.join("/");
        let moved = |word: &str| {
            let mut steps: Vec<&str> = word.split('/').collect();
            let mut roots = steps.iter().zip(1..).filter(|_| word.contains("$("));
            let at = roots.find_map(|(step, after)| match *step {
                "pattern" => Some(after),
                "anyPattern" => Some(after + 1),
                _ => None,
            });
            if let Some(at) = at.filter(|at| *at < steps.len()) {
                steps.insert(at, &template);
            }
            steps.join("/")
        };
        message.split(' ').map(moved).collect::<Vec<_>>().join(" ")
    }
}
