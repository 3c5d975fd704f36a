//! `matchConstraints`: two selectors and two lists of resource rules.

use ephor_api::cel::{self as api, MatchResources};
use ephor_json::Footprint;
use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::objection::{About, Objection};
use super::resource_rule::ResourceRule;
use super::selector::Selector;
use super::{IndexKey, labels, namespace_labels};
use crate::evaluate::{Halt, Scene};
use crate::{Operation, Origin, Problem, ResourceType, Severity};

#[derive(Debug)]
pub(crate) struct Constraints {
    /// Empty matches everything.
    rules: Vec<ResourceRule>,
    excluded: Vec<ResourceRule>,
    namespaces: Result<Selector, String>,
    objects: Result<Selector, String>,
    or_untyped: bool,
}

impl Constraints {
    pub(crate) fn compile(source: &MatchResources, field: &str, problems: &mut Vec<Problem>) -> Self {
        let mut rules = |name: &str, list: &[api::ResourceRule]| -> Vec<ResourceRule> {
            let compile = |(index, rule)| {
                let field = format!("{field}.{name}[{index}]");
                let rule = ResourceRule::compile(rule, &field, problems);
                problems.extend(rule.empty_list().map(|list| {
                    Problem::new(
                        Severity::Warning,
                        format!("{field}.{list}"),
                        "it is empty, so the rule matches nothing",
                    )
                }));
                rule
            };
            list.iter().enumerate().map(compile).collect()
        };
        let (included, excluded) = (
            rules("resourceRules", &source.resource_rules),
            rules("excludeResourceRules", &source.exclude_resource_rules),
        );
        let mut selector = |name: &str, selector: Option<&LabelSelector>| {
            selector.map_or_else(|| Ok(Selector::default()), Selector::compile).inspect_err(|cause| {
                problems.push(Problem::new(
                    Severity::Refusal,
                    format!("{field}.{name}"),
                    format!("Invalid value: {cause}"),
                ));
            })
        };
        Constraints {
            rules: included,
            excluded,
            namespaces: selector("namespaceSelector", source.namespace_selector.as_ref()),
            objects: selector("objectSelector", source.object_selector.as_ref()),
            or_untyped: false,
        }
    }

    pub(super) fn mark(&self, footprint: &mut Footprint) {
        footprint.add(self.rules.as_slice());
        footprint.add(self.excluded.as_slice());
    }

    /// Matches no resource, since its one rule lists none.
    pub(crate) fn nothing() -> Self {
        let source = MatchResources { resource_rules: vec![api::ResourceRule::default()], ..MatchResources::default() };
        Self::compile(&source, "", &mut Vec::new())
    }

    /// Also matches whatever JSON the command line is given that is no Kubernetes object.
    pub(crate) fn or_untyped(self) -> Self {
        Constraints { or_untyped: true, ..self }
    }

    /// Ephemeral containers are added through a subresource, which a rule on `pods` alone would never see.
    pub(crate) fn include_ephemeral_containers(&mut self) {
        self.rules.iter_mut().chain(&mut self.excluded).for_each(ResourceRule::include_ephemeral_containers);
    }

    pub(crate) fn matches(&self, scene: Scene<'_>) -> Result<bool, Halt> {
        let request = scene.request;
        let untyped = || request.resource.version.is_empty() || request.resource.kind.is_empty();
        if self.or_untyped && request.origin == Origin::CommandLine && untyped() {
            return Ok(true);
        }
        let trace = scene.trace();
        let _constraints = trace.enter("matchConstraints");
        let includes = |(index, rule): (usize, &ResourceRule)| {
            rule.objection(request).inspect(|it| it.trace(format_args!("resourceRules[{index}]."), scene)).is_none()
        };
        if !self.rules.is_empty() && !self.rules.iter().enumerate().any(includes) {
            return Ok(false);
        }
        trace.keep(true);
        if let Some(index) = self.excluded.iter().position(|rule| rule.objection(request).is_none()) {
            trace.tested(format_args!("excludeResourceRules[{index}]"), true, || {});
            return Ok(false);
        }
        let invalid = |cause: &String| Halt::Failed(cause.clone());
        let (objects, namespaces) =
            (self.objects.as_ref().map_err(invalid)?, self.namespaces.as_ref().map_err(invalid)?);
        let selected = |object: ephor_json::Json<'_>| !object.is_null() && objects.matches(labels(object));
        if !(objects.is_empty() || selected(request.object) || selected(request.old_object)) {
            Objection { field: "objectSelector", about: About::Field("metadata.labels") }.trace("", scene);
            return Ok(false);
        }
        let selected = match namespaces {
            selector if selector.is_empty() => true,
            selector if request.resource.is_namespace() => selector.matches(labels(request.subject())),
            _ if request.namespace.is_empty() => true,
            selector => selector.matches(namespace_labels(scene)?),
        };
        if !selected {
            Objection { field: "namespaceSelector", about: About::NamespaceLabels }.trace("", scene);
        }
        Ok(selected)
    }

    pub(crate) fn may_match(&self, operation: Operation, resource: ResourceType<'_>) -> bool {
        self.rules.iter().any(|rule| rule.covers(operation, resource, ""))
    }

    pub(crate) fn index_keys(&self) -> Vec<IndexKey<'_>> {
        if self.rules.is_empty() || self.or_untyped {
            vec![IndexKey::Any]
        } else {
            self.rules.iter().flat_map(ResourceRule::index_keys).collect()
        }
    }

    pub(crate) fn webhook_rules(&self) -> impl Iterator<Item = RuleWithOperations> {
        self.rules.iter().filter_map(ResourceRule::for_webhook)
    }

    pub(crate) fn has_valid_selectors(&self) -> bool {
        self.namespaces.is_ok() && self.objects.is_ok()
    }
}
