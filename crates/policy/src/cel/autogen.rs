//! Extends a policy on Pods to the controllers that make Pods, so that a bad Deployment is refused and not only its Pods.

use ephor_api::cel::{AutogenTarget, MatchResources, PodControllers, ResourceRule};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Problem, Severity};

struct Controller {
    group: &'static str,
    plural: &'static str,
    kind: &'static str,
}

/// A place where controllers keep their Pod template.
pub(super) struct Layout {
    pub(super) name: &'static str,
    template: &'static str,
    /// Sorted by group and plural.
    controllers: &'static [Controller],
}

static LAYOUTS: [Layout; 2] = [
    Layout {
        name: "cronjobs",
        template: "spec.jobTemplate.spec.template",
        controllers: &[Controller { group: "batch", plural: "cronjobs", kind: "CronJob" }],
    },
    Layout {
        name: "defaults",
        template: "spec.template",
        controllers: &[
            Controller { group: "apps", plural: "daemonsets", kind: "DaemonSet" },
            Controller { group: "apps", plural: "deployments", kind: "Deployment" },
            Controller { group: "apps", plural: "replicasets", kind: "ReplicaSet" },
            Controller { group: "apps", plural: "statefulsets", kind: "StatefulSet" },
            Controller { group: "batch", plural: "jobs", kind: "Job" },
        ],
    },
];

/// One copy of a policy, for the chosen controllers of one layout.
pub(super) struct Derived {
    pub(super) layout: &'static Layout,
    pub(super) targets: Vec<AutogenTarget>,
    pub(super) constraints: MatchResources,
}

/// The copies that a policy gets: none unless it matches Pods and nothing but their namespace narrows it.
pub(super) fn derive(
    constraints: Option<&MatchResources>,
    choice: Option<&PodControllers>,
    problems: &mut Vec<Problem>,
) -> Vec<Derived> {
    let chosen = choice.and_then(|choice| choice.controllers.as_ref());
    let known = |name: &str| LAYOUTS.iter().flat_map(|layout| layout.controllers).any(|known| known.plural == name);
    for (index, name) in chosen.into_iter().flatten().enumerate().filter(|(_, name)| !known(name)) {
        let field = format!("spec.autogen.podControllers.controllers[{index}]");
        problems.push(Problem::new(
            Severity::Warning,
            field,
            format!("{name:?} is no Pod controller, so it has no effect"),
        ));
    }
    let Some((constraints, rule)) = constraints.and_then(|all| Some((all, only_pod_rule(all)?))) else {
        return Vec::new();
    };
    let derive = |layout: &'static Layout| {
        let wanted = |controller: &&Controller| chosen.is_none_or(|names| names.iter().any(|n| n == controller.plural));
        let targets: Vec<AutogenTarget> = layout.controllers.iter().filter(wanted).map(Controller::target).collect();
        let rules = targets.chunk_by(|a, b| a.group == b.group).map(|group| ResourceRule {
            api_groups: group.iter().take(1).map(|target| target.group.clone()).collect(),
            api_versions: vec!["v1".into()],
            resources: group.iter().map(|target| target.resource.clone()).collect(),
            operations: rule.operations.clone(),
            ..ResourceRule::default()
        });
        let constraints = MatchResources {
            resource_rules: rules.collect(),
            namespace_selector: constraints.namespace_selector.clone(),
            ..MatchResources::default()
        };
        (!targets.is_empty()).then_some(Derived { layout, targets, constraints })
    };
    LAYOUTS.iter().filter_map(derive).collect()
}

fn only_pod_rule(constraints: &MatchResources) -> Option<&ResourceRule> {
    only_rule(constraints)
        .filter(|rule| rule.api_groups == [""] && rule.api_versions == ["v1"] && rule.resources == ["pods"])
}

/// Whether one resource rule is all that the constraints say.
pub(super) fn is_plain(constraints: &MatchResources) -> bool {
    only_rule(constraints).is_some() && !narrows(constraints.namespace_selector.as_ref())
}

/// The one resource rule, if nothing but a namespace selector narrows it.
fn only_rule(constraints: &MatchResources) -> Option<&ResourceRule> {
    let [rule] = constraints.resource_rules.as_slice() else { return None };
    let whole = rule.resource_names.is_empty() && constraints.exclude_resource_rules.is_empty();
    (whole && !narrows(constraints.object_selector.as_ref())).then_some(rule)
}

fn narrows(selector: Option<&LabelSelector>) -> bool {
    selector.is_some_and(|selector| {
        selector.match_labels.iter().flatten().count() + selector.match_expressions.iter().flatten().count() > 0
    })
}

impl Controller {
    fn target(&self) -> AutogenTarget {
        let Controller { group, plural, kind } = *self;
        AutogenTarget { group: group.into(), version: "v1".into(), resource: plural.into(), kind: kind.into() }
    }
}

impl Layout {
    /// [`Layout::rewrite`] on all the text of a spec.
    pub(super) fn rewrite_spec<S: Serialize + DeserializeOwned>(&self, spec: &S) -> Result<S, serde_json::Error> {
        serde_json::from_str(&self.rewrite(&serde_json::to_string(spec)?))
    }

    /// Moves a Pod's paths into the template.
    ///
    /// Kyverno replaces plain text, in messages and string literals too, and stored policies are written for exactly
    /// that: `object.?spec` stays as it is, and `object.metadata.name` moves.
    pub(super) fn rewrite(&self, text: &str) -> String {
        let paths = [("object", "spec"), ("oldObject", "spec"), ("object", "metadata"), ("oldObject", "metadata")];
        paths.into_iter().fold(text.to_owned(), |text, (root, field)| {
            let (pod, moved) = (format!("{root}.{field}"), format!("{root}.{}.{field}", self.template));
            let mut pieces = text.split(&pod);
            let first = pieces.next().unwrap_or_default().to_owned();
            pieces.fold(first, |done, rest| done + (if starts_with_namespace(rest) { &pod } else { &moved }) + rest)
        })
    }

    /// The same for a MutatingPolicy, where only whole words move, and of the metadata only labels and annotations.
    pub(super) fn rewrite_words(&self, text: &str) -> String {
        let paths = ["spec", "metadata.labels", "metadata.annotations"];
        let pairs = paths.into_iter().flat_map(|path| ["object", "oldObject", "Object"].map(|root| (root, path)));
        pairs.fold(text.to_owned(), |text, (root, path)| {
            let (pod, moved) = (format!("{root}.{path}"), format!("{root}.{}.{path}", self.template));
            let mut pieces = text.split(&pod);
            let first = pieces.next().unwrap_or_default().to_owned();
            pieces.fold(first, |done, rest| {
                let inside_word = done.ends_with(is_word) || rest.starts_with(is_word);
                done + (if inside_word { &pod } else { &moved }) + rest
            })
        })
    }

    /// Turns an ApplyConfiguration for a Pod into one for the template. As in Kyverno, only an `Object{…}` that opens
    /// the expression is nested, and braces in strings count.
    pub(super) fn nest(&self, expression: &str) -> String {
        let rewritten = self.rewrite_words(expression);
        let body = rewritten.trim().strip_prefix("Object").and_then(|rest| rest.trim_start().strip_prefix('{'));
        let mut depth = 1;
        let closes = |c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth == 0
        };
        let Some((fields, rest)) = body.and_then(|body| body.split_once(closes)) else { return rewritten };
        let (mut opening, mut closing, mut name) = (String::from("Object{"), String::from("}"), String::from("Object"));
        for field in self.template.split('.') {
            name.extend([".", field]);
            opening.extend([field, ": ", &name, "{"]);
            closing.push('}');
        }
        format!("{opening}{fields}{closing}{rest}")
    }
}

/// A template has no namespace of its own.
fn starts_with_namespace(rest: &str) -> bool {
    rest.strip_prefix(".namespace").is_some_and(|after| !after.starts_with(is_word))
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
