//! The kinds and operations that a rule is about, autogen included.
//!
//! The autogen of CEL policies leaves out ReplicationControllers, and does not move JSON patches. So controllers are
//! listed, and a variable finds the Pod in each.

use ephor_formats::glob;
use ephor_formats::workload::AUTOGEN_ANNOTATION;
use ephor_formats::workload::{CRON_JOB, Layout, USUAL, WORKLOADS, Workload};
use ephor_json::Json;

use super::{Action, filters};
use crate::cel::{self, Expr, FALSE, choose, name, not, text};
use crate::data::{Field, Subject, Survey};
use crate::output::Yaml;
use crate::source::{given, items, strings};
use crate::{Result, refuse};

const OPERATIONS: [&str; 4] = ["CREATE", "UPDATE", "DELETE", "CONNECT"];
#[derive(Clone)]
pub(crate) struct Reach {
    entries: Vec<Entry>,
    /// The one that all filters share, if `matchConstraints` can hold it.
    namespace_selector: Option<ephor_json::Document>,
}

#[derive(Clone)]
struct Entry {
    /// Group, version, kind and subresource, each a name or `*`.
    pattern: [String; 4],
    subject: Subject,
    operations: Vec<&'static str>,
    /// Where its Pod is, if autogen added it.
    template: &'static [&'static str],
}

impl Reach {
    pub(super) fn of_rule(survey: &Survey, policy: Json<'_>, rule: Json<'_>, action: Action) -> Result<Self> {
        let (filters, needs_all) = filters::written(rule.get("match").unwrap_or_default());
        let mut described: Vec<_> = filters.iter().map(|filter| filter.get("resources").unwrap_or_default()).collect();
        if needs_all {
            described = described.iter().copied().find(|own| given(*own, "kinds").is_some()).into_iter().collect();
        }
        let mut entries = Vec::new();
        for resources in described {
            let kinds = Some(strings(resources, "kinds")).filter(|kinds| !kinds.is_empty()).unwrap_or(vec!["*"]);
            for kind in kinds {
                entries.push(Entry::new(survey, kind_pattern(kind)?, &strings(resources, "operations"), action));
            }
        }
        let controllers = controllers(policy, rule);
        if !controllers.is_empty() && entries.iter().any(|entry| entry.pattern[2] == "Pod") {
            if entries.iter().any(|entry| entry.pattern[2] != "Pod" || !entry.pattern[3].is_empty()) {
                return refuse("autogen applies, but the rule names more than Pods; split it, or turn autogen off");
            }
            let operations: Vec<_> = entries.iter().flat_map(|entry| entry.operations.clone()).collect();
            for Workload { group, kind, layout: Layout { template, .. } } in controllers {
                entries.push(Entry { template, ..Entry::new(survey, [group, "v1", kind, ""], &operations, action) });
            }
        }
        let mut reach = Reach { entries, namespace_selector: None };
        if let ([only], true) = (filters.as_slice(), reach.is_namespaced()) {
            let selector = only.at(&["resources", "namespaceSelector"]);
            reach.namespace_selector = selector.filter(|it| !glob::has_wildcards(&it.to_string())).map(Into::into);
        }
        Ok(reach)
    }

    /// For exceptions, whose paths autogen does not move.
    pub(crate) fn without_autogen(&self) -> Reach {
        let entries = self.entries.iter().map(|entry| Entry { template: &[], ..entry.clone() }).collect();
        Reach { entries, namespace_selector: None }
    }

    pub(crate) fn has_autogen(&self) -> bool {
        self.entries.iter().any(|entry| !entry.template.is_empty())
    }

    pub(super) fn has_namespace_selector(&self) -> bool {
        self.namespace_selector.is_some()
    }

    pub(crate) fn is_namespaced(&self) -> bool {
        self.entries.iter().all(|entry| entry.subject.known.namespaced && entry.pattern[2] != "*")
    }

    pub(crate) fn kinds(&self) -> Vec<&str> {
        distinct(self.entries.iter().map(|entry| entry.pattern[2].as_str()))
    }

    pub(super) fn operations(&self) -> Vec<&'static str> {
        let is_used = |operation: &&str| self.entries.iter().any(|entry| entry.operations.contains(operation));
        OPERATIONS.into_iter().filter(is_used).collect()
    }

    pub(crate) fn field(&self) -> Field {
        Field::union(self.entries.iter().map(|entry| entry.subject.field.clone()))
    }

    pub(crate) fn pod_field(&self) -> Field {
        Field::union(self.entries.iter().map(|entry| entry.subject.field.path(entry.template)))
    }

    /// Chooses by the place of the Pod in an object of this kind.
    pub(crate) fn by_layout(&self, kind: Expr, for_layout: impl Fn(&[&str]) -> Expr) -> Expr {
        let layouts = [("Pod", &[][..]), ("CronJob", CRON_JOB.template), ("", USUAL.template)];
        let used =
            layouts.into_iter().rev().filter(|layout| self.entries.iter().any(|entry| entry.template == layout.1));
        let add = |rest: Option<Expr>, (own, template)| {
            let value = for_layout(template);
            Some(rest.map_or(value.clone(), |rest| choose(kind.clone().equals(text(own)), value, rest)))
        };
        used.fold(None, add).unwrap_or(FALSE)
    }

    /// Whether the request falls under a rule or autogen rule whose name, by its prefix, passes a test.
    pub(crate) fn by_rule(&self, is_named: impl Fn(&str) -> bool) -> Expr {
        let prefix = |entry: &Entry| match entry.template {
            [] => "",
            _ if entry.template == CRON_JOB.template => CRON_JOB.rule_prefix,
            _ => USUAL.rule_prefix,
        };
        let (yes, no): (Vec<_>, Vec<_>) = self.entries.iter().partition(|entry| is_named(prefix(entry)));
        let among = |entries: Vec<&Entry>| {
            cel::is_in(request_kind("kind"), cel::list(entries.iter().map(|it| text(&it.pattern[2]))))
        };
        if no.len() < yes.len() { not(among(no)) } else { among(yes) }
    }

    /// Whether the request is of this kind. What the entries leave no doubt about is not tested.
    pub(super) fn is_kind(&self, written: &str) -> Result<Expr> {
        let wanted = kind_pattern(written)?;
        if self.has_autogen() && wanted[2] == "Pod" {
            return Ok(cel::TRUE);
        }
        let mut tests = Vec::new();
        for (index, (part, wanted)) in ["group", "version", "kind", ""].into_iter().zip(wanted).enumerate() {
            let own = distinct(self.entries.iter().filter_map(|entry| entry.pattern.get(index).map(String::as_str)));
            tests.push(match part {
                _ if wanted == "*" || own == [wanted] => cel::TRUE,
                _ if !own.contains(&wanted) && !own.contains(&"*") => FALSE,
                _ if self.entries.iter().any(|entry| !entry.pattern[3].is_empty()) => {
                    return refuse("filters that tell subresources apart have no translation; split the rule");
                }
                _ => request_kind(part).equals(text(wanted)),
            });
        }
        Ok(cel::and(tests))
    }

    pub(super) fn constraints(&self, operations: &[&str]) -> Yaml {
        let mut rules: Vec<(&str, &str, Vec<&str>, Vec<String>)> = Vec::new();
        for entry in &self.entries {
            let own: Vec<_> = entry.operations.iter().copied().filter(|own| operations.contains(own)).collect();
            let [group, version, ..] = &entry.pattern;
            match rules.iter_mut().find(|rule| (rule.0, rule.1, &rule.2) == (group, version, &own)) {
                Some(rule) => rule.3.extend(entry.resources()),
                None if own.is_empty() => {}
                None => rules.push((group, version, own, entry.resources())),
            }
        }
        let rules = rules.into_iter().map(|(group, version, operations, resources)| {
            Yaml::map([
                ("apiGroups", Yaml::words([group])),
                ("apiVersions", Yaml::words([version])),
                ("operations", Yaml::words(operations)),
                ("resources", Yaml::words(distinct(resources.iter().map(String::as_str)))),
            ])
        });
        let selector = Yaml::copied(self.namespace_selector.as_ref().map(|selector| selector.root()));
        Yaml::map([("namespaceSelector", selector), ("resourceRules", Yaml::List(rules.collect()))])
    }
}

impl Entry {
    fn new(survey: &Survey, pattern: [&str; 4], written: &[&str], action: Action) -> Self {
        let subject = survey.subject(pattern);
        let applies = |operation: &&str| match *operation {
            "CONNECT" if pattern[3] != "*" => {
                subject.is_connection() && (written.is_empty() || written.contains(operation))
            }
            _ if subject.is_connection() => false,
            "DELETE" if action == Action::Mutate || action == Action::Generate && written.is_empty() => false,
            _ => written.is_empty() || written.contains(operation),
        };
        let operations = OPERATIONS.into_iter().filter(applies).collect();
        Entry { pattern: pattern.map(Into::into), subject, operations, template: &[] }
    }

    /// Whatever names Pods covers their ephemeral containers too.
    fn resources(&self) -> Vec<String> {
        let plural = if self.pattern[2] == "*" { "*" } else { &self.subject.known.plural };
        match (plural, self.pattern[3].as_str()) {
            ("pods" | "*", "") if ["", "*"].contains(&self.pattern[0].as_str()) => {
                vec![plural.into(), "pods/ephemeralcontainers".into()]
            }
            (_, "") => vec![plural.into()],
            (_, subresource) => vec![format!("{plural}/{subresource}")],
        }
    }
}

fn request_kind(part: &str) -> Expr {
    name("request").dot("kind").dot(part)
}

fn distinct<'a>(all: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    all.fold(Vec::new(), |mut seen, own| {
        if !seen.contains(&own) {
            seen.push(own);
        }
        seen
    })
}

fn kind_pattern(written: &str) -> Result<[&str; 4]> {
    let pattern = ephor_formats::names::kind_parts(written);
    match pattern {
        _ if pattern[2].is_empty() || pattern.iter().any(|part| *part != "*" && glob::has_wildcards(part)) => {
            refuse(format!("the kind `{written}` has no counterpart in resource rules"))
        }
        ["*", "*" | "v1", "Pod", subresource] => Ok(["", "v1", "Pod", subresource]),
        _ => Ok(pattern),
    }
}

/// The controllers that autogen extends a rule on Pods to.
fn controllers(policy: Json<'_>, rule: Json<'_>) -> Vec<&'static Workload> {
    let rules = items(policy.get("spec").unwrap_or_default(), "rules");
    let described = |rule, block| {
        filters::written(Json::get(rule, block).unwrap_or_default()).0.into_iter().filter_map(|it| it.get("resources"))
    };
    let names_pods = |resources: Json<'_>| {
        strings(resources, "kinds").iter().any(|kind| kind_pattern(kind).is_ok_and(|it| it[2] == "Pod"))
    };
    let all = || rules.iter().flat_map(|&rule| described(rule, "match").chain(described(rule, "exclude")));
    let narrows = |resources: Json<'_>| {
        ["name", "names", "annotations"].iter().any(|field| given(resources, field).is_some())
            || resources.get("selector").is_some()
            || items(resources, "kinds").len() > 1 && names_pods(resources)
    };
    let has_json_patch = |&rule: &Json<'_>| {
        let mutate = rule.get("mutate").unwrap_or_default();
        items(mutate, "foreach").iter().chain([&mutate]).any(|entry| given(*entry, "patchesJson6902").is_some())
    };
    let is_bare = |kind: &str| kind == "Pod" || Workload::of(kind).is_some();
    let is_possible = !rules.iter().any(|rule| rule.get("generate").is_some() || has_json_patch(rule))
        && !all().any(narrows)
        && all().flat_map(|resources| strings(resources, "kinds")).any(is_bare)
        && (described(rule, "exclude").all(|it| given(it, "kinds").is_none())
            || described(rule, "exclude").any(names_pods));
    let choice = policy.at(&["metadata", "annotations", AUTOGEN_ANNOTATION]).and_then(Json::as_str);
    let is_chosen = |kind| choice.is_none_or(|list| list.split(',').any(|own| own == "all" || own == kind));
    WORKLOADS.iter().filter(|controller| is_possible && is_chosen(controller.kind)).collect()
}
