//! Finds the existing objects that a MutatingPolicy changes when its trigger matches.

use std::collections::{BTreeMap, BTreeSet};

use ephor_api::cel::{MatchResources, TargetMatchResources};
use ephor_cel::{Evaluation, Expect, Program};
use ephor_formats::api::api_version;
use ephor_formats::api::group_and_version;
use ephor_json::Json;
use ephor_lookup::{Collection, Lookup};

use super::compiler::Compiler;
use super::conditions::Conditions;
use super::parts::{CONSTRAINTS, MOST_NAMED_RESOURCES, Parts, for_any_operation, named_resources};
use crate::evaluate::{Halt, Scene};
use crate::matcher::Constraints;
use crate::stored::{MAX_TARGETS, ask, check_segments, is_namespaced, objects_in};
use crate::{Operation, Problem, Request, Severity, Target};

pub(super) const TARGET_CONSTRAINTS: &str = "spec.targetMatchConstraints";

#[derive(Debug)]
pub(super) struct Targets {
    trigger_conditions: Conditions,
    /// That of a namespaced policy.
    namespace: String,
    expression: Option<Program>,
    /// What the resource rules name. With an expression, they only say which subresource is written.
    places: BTreeSet<Place>,
    filter: Constraints,
    /// The part of the object selector that a list can apply.
    labels: BTreeMap<String, String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    api_version: String,
    plural: String,
    subresource: String,
}

impl Targets {
    pub(super) fn compile(
        compiler: &mut Compiler,
        trigger: Parts<'_>,
        named: Option<&TargetMatchResources>,
        namespace: String,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let (field, source) = match named {
            Some(named) => (TARGET_CONSTRAINTS, Some(&named.resources)),
            None => (CONSTRAINTS, trigger.constraints),
        };
        let source = source.map(for_any_operation).unwrap_or_default();
        let expression = named.filter(|named| !named.expression.is_empty());
        Targets {
            trigger_conditions: compiler.conditions(trigger.conditions_field, trigger.conditions),
            namespace,
            expression: expression
                .and_then(|named| compiler.program(|| format!("{field}.expression"), &named.expression, Expect::Map)),
            places: places(&source, field, compiler, problems),
            filter: Constraints::compile(&source, field, problems),
            labels: source.object_selector.and_then(|selector| selector.match_labels).unwrap_or_default(),
        }
    }

    pub(super) fn is_triggered<'a>(&'a self, evaluation: &mut Evaluation<'a>) -> Result<bool, Halt> {
        self.trigger_conditions.hold(evaluation)
    }

    /// `evaluation` is that of the trigger. If its conditions do not hold, there is no target.
    pub(super) fn find<'a>(
        &'a self,
        evaluation: &mut Evaluation<'a>,
        scene: Scene<'a>,
    ) -> Result<Vec<(Json<'a>, Target)>, Halt> {
        if !self.is_triggered(evaluation)? {
            return Ok(Vec::new());
        }
        let found = match &self.expression {
            Some(expression) => self.computed(expression, evaluation, scene),
            None if scene.request.focus.itself => Ok(vec![(scene.request.subject(), "")]),
            None => self.listed(scene),
        };
        let found = found.map_err(|halt| halt.within("failed to find the targets"))?;
        if found.len() > MAX_TARGETS {
            return Err(Halt::Failed(format!("{} targets are more than the limit of {MAX_TARGETS}", found.len())));
        }
        Ok(found.into_iter().map(|(object, subresource)| (object, Target::of(object, subresource))).collect())
    }

    fn computed<'a>(
        &'a self,
        expression: &'a Program,
        evaluation: &mut Evaluation<'a>,
        scene: Scene<'a>,
    ) -> Result<Vec<(Json<'a>, &'a str)>, Halt> {
        evaluation.inputs_mut().object = scene.request.subject();
        let value = evaluation.json(expression)?;
        let objects = if value.is_null() { Vec::new() } else { objects_in(scene.arena, value) };
        objects.iter().try_for_each(|&object| self.check_address(object, scene))?;
        let subresource = self.places.iter().map(|place| place.subresource.as_str()).find(|name| !name.is_empty());
        Ok(objects.into_iter().map(|object| (object, subresource.unwrap_or_default())).collect())
    }

    /// An expression can make an object up, so what the object says of its place proves nothing.
    fn check_address(&self, object: Json<'_>, scene: Scene<'_>) -> Result<(), Halt> {
        let (own, other) = (&self.namespace, object.text_at(&["metadata", "namespace"]));
        let (api_version, kind) = (object.text_at(&["apiVersion"]), object.text_at(&["kind"]));
        if !self.may_reach(object) {
            return Err(Halt::Failed(format!("a policy in namespace {own:?} cannot change an object in {other:?}")));
        }
        if !own.is_empty() && !is_namespaced(scene, api_version, kind)? {
            return Err(Halt::Failed(format!("a policy in namespace {own:?} cannot change a cluster-scoped {kind}")));
        }
        check_segments(object)
    }

    fn listed<'a>(&'a self, scene: Scene<'a>) -> Result<Vec<(Json<'a>, &'a str)>, Halt> {
        let mut found = Vec::new();
        for place @ Place { api_version, plural, subresource } in &self.places {
            let (api_version, resource, namespace) = (api_version.clone(), plural.clone(), self.namespace.clone());
            let collection = Collection { api_version, resource, namespace };
            let list = match ask(scene.answers, Lookup::List { collection, labels: self.labels.clone() }) {
                // A rule with several groups and resources names pairs that do not exist.
                Err(Halt::Failed(_)) if Halt::split(place.is_served(scene))? == Ok(false) => continue,
                list => list?,
            };
            for object in objects_in(scene.arena, list).into_iter().filter(|&object| self.may_reach(object)) {
                let request = Request::simulate(scene.arena, object, plural, Operation::Update, scene.request.origin);
                if self.filter.matches(Scene { request: &Request { subresource, ..request }, ..scene })? {
                    found.push((object, subresource.as_str()));
                }
            }
        }
        Ok(found)
    }

    fn may_reach(&self, object: Json<'_>) -> bool {
        self.namespace.is_empty() || object.text_at(&["metadata", "namespace"]) == self.namespace
    }
}

impl Place {
    fn is_served(&self, scene: Scene<'_>) -> Result<bool, Halt> {
        let (group, version) = group_and_version(&self.api_version);
        let [group, version, kind, subresource] = [group, version, "*", ""].map(String::from);
        let types = ask(scene.answers, Lookup::ResourceTypes { group, version, kind, subresource })?;
        Ok(types.as_array().unwrap_or_default().iter().any(|found| found.text_at(&["resource"]) == self.plural))
    }
}

fn places(
    source: &MatchResources,
    field: &str,
    compiler: &mut Compiler,
    problems: &mut Vec<Problem>,
) -> BTreeSet<Place> {
    let field = format!("{field}.resourceRules");
    let named: Vec<_> = named_resources(source).take(MOST_NAMED_RESOURCES + 1).collect();
    if named.len() > MOST_NAMED_RESOURCES {
        let cause =
            format!("Too many: the limit is {MOST_NAMED_RESOURCES} combinations of group, version and resource");
        compiler.fault(Problem::new(Severity::Fault, &field, cause));
    }
    let is_exact = |names: &[&String; 3]| names.iter().all(|name| !name.contains('*'));
    if !named.iter().all(is_exact) {
        let cause = "a wildcard names nothing to list, so it finds no existing object";
        problems.push(Problem::new(Severity::Warning, field, cause));
    }
    let place = |[group, version, resource]: [&String; 3]| {
        let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        Place { api_version: api_version(group, version), plural: plural.into(), subresource: subresource.into() }
    };
    named.into_iter().filter(is_exact).map(place).collect()
}
