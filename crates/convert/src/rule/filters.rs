//! `match` and `exclude`, as far as resource rules do not say it.
//!
//! Labels are tested by a condition, because an `objectSelector` also selects an object by the labels that it had.

use ephor_formats::account;
use ephor_formats::glob;
use ephor_json::{Json, Object};

use crate::cel::{self, Expr, FALSE, TRUE, and, choose, name, not, or, text};
use crate::query::{Scope, Value};
use crate::source::{given, items, members, strings};
use crate::{Result, refuse};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Match,
    Exclude,
    Exception,
}

/// Whether the rule matches, and whether it does not exclude.
pub(super) fn of_rule(scope: &Scope, rule: Json<'_>) -> Result<(Expr, Expr)> {
    let [included, excluded] = ["match", "exclude"].map(|field| rule.get(field).unwrap_or_default());
    Ok((block(scope, included, Role::Match)?, not(block(scope, excluded, Role::Exclude)?)))
}

/// The filters that count, and whether all must hold.
pub(super) fn written(block: Json<'_>) -> (Vec<Json<'_>>, bool) {
    match (items(block, "any"), items(block, "all")) {
        ([], []) => (vec![block], false),
        ([], all) => (all.into(), true),
        (any, _) => (any.into(), false),
    }
}

pub(crate) fn block(scope: &Scope, block: Json<'_>, role: Role) -> Result<Expr> {
    let (filters, needs_all) = written(block);
    let narrowed = filters.iter().map(|&filter| narrowing(scope, filter, role)).collect::<Result<Vec<_>>>()?;
    // The resource rules are made from these filters' kinds and operations.
    if role == Role::Match
        && !scope.is_past
        && (filters.len() == 1 || !needs_all && narrowed.iter().all(|it| *it == TRUE))
    {
        return Ok(and(narrowed));
    }
    let mut tests = Vec::new();
    for (filter, narrowed) in filters.iter().zip(narrowed) {
        let resources = filter.get("resources").unwrap_or_default();
        let (kinds, operations) = (strings(resources, "kinds"), strings(resources, "operations"));
        let is_only = role == Role::Match && filters.len() == 1;
        let is_kind = kinds.iter().filter(|_| !is_only).map(|kind| scope.draft.reach.is_kind(kind));
        let is_kind = if kinds.is_empty() || is_only { TRUE } else { or(is_kind.collect::<Result<Vec<_>>>()?) };
        let is_operation = if operations.is_empty() { TRUE } else { scope.is_operation(&operations) };
        tests.push(and([is_kind, is_operation, narrowed]));
    }
    Ok(if needs_all { and(tests) } else { or(tests) })
}

/// All of a filter but its kinds and operations.
fn narrowing(scope: &Scope, filter: Json<'_>, role: Role) -> Result<Expr> {
    if given(filter, "roles").or(given(filter, "clusterRoles")).is_some() {
        return refuse("a CEL policy cannot see the requester's `roles` and `clusterRoles`");
    }
    let (resources, subjects) = (given(filter, "resources"), items(filter, "subjects"));
    let Some(resources) = resources.or((!subjects.is_empty()).then_some(Json::Null)) else { return Ok(FALSE) };
    let metadata = scope.subject().member(text("metadata"));
    let own_name = metadata.member(text("name"));
    let is_namespace = scope.draft.reach.is_kind("Namespace")?;
    let named = |globs: &[&str]| {
        let generated = metadata.member(text("generateName")).optional;
        let optional = own_name.optional.clone().zip(generated).map(|(name, prefix)| name.method("or", [prefix]));
        matches_any(&Value { optional, ..own_name.clone() }, globs)
    };
    let namespaces = strings(resources, "namespaces");
    let mut tests = vec![
        named(&Vec::from_iter(given(resources, "name").and_then(Json::as_str))),
        named(&strings(resources, "names")),
        match is_namespace {
            _ if namespaces.is_empty() => TRUE,
            TRUE => matches_any(&own_name, &namespaces),
            // A request for a Namespace counts as being in it.
            _ => matches_any(&scope.namespace(), &namespaces),
        },
        pairs(&metadata.member(text("annotations")), members(resources, "annotations"))?,
        selector(&metadata.member(text("labels")), resources.get("selector").unwrap_or_default())?,
    ];
    if let Some(wanted) = resources.get("namespaceSelector") {
        let namespace =
            Value::sure(name("namespaceObject"), scope.survey().collection("v1", "namespaces", false).field);
        // It is null for an object without a namespace.
        let metadata = namespace.member(text("metadata"));
        let metadata = Value { has: cel::call("has", [metadata.get.clone()]), ..metadata };
        let test = selector(&metadata.member(text("labels")), wanted)?;
        if role != Role::Match || !scope.draft.reach.has_namespace_selector() {
            tests.push(choose(is_namespace, Expr::Bool(role == Role::Exception), test));
        }
    }
    if !subjects.is_empty() {
        tests.push(or(subjects.iter().map(|&subject| requester(scope, subject)).collect::<Result<Vec<_>>>()?));
    }
    Ok(and(tests))
}

/// True if there are no globs. A missing value is the empty string.
fn matches_any(value: &Value, globs: &[&str]) -> Expr {
    globs.iter().for_each(|glob| value.field.sample_glob(glob));
    if globs.is_empty() { TRUE } else { or(globs.iter().map(|glob| cel::matches_glob(value.or(text("")), glob))) }
}

fn requester(scope: &Scope, subject: Json<'_>) -> Result<Expr> {
    let own = subject.text_at(&["name"]);
    Ok(match subject.text_at(&["kind"]) {
        "User" => matches_any(&scope.username(), &[own]),
        "Group" => scope.groups().as_list().any_item(|group| Ok(matches_any(group, &[own])))?,
        "ServiceAccount" => matches_any(&scope.username(), &[&account::username(subject.text_at(&["namespace"]), own)]),
        _ => FALSE,
    })
}

/// Each pair of globs must match some member of a map.
fn pairs(map: &Value, wanted: Object<'_>) -> Result<Expr> {
    let test = |(key, glob): (&str, Json<'_>)| {
        let matches = |value: &Value| Ok(matches_any(value, &[glob.as_str().unwrap_or_default()]));
        if !glob::has_wildcards(key) {
            return map.member(text(key)).test(false, matches);
        }
        let (variable, is_key, value) = map.members_like(key);
        Ok(cel::exists(map.or(cel::EMPTY_MAP), &variable, and([is_key, matches(&value)?])))
    };
    Ok(and(wanted.iter().map(test).collect::<Result<Vec<_>>>()?))
}

fn selector(labels: &Value, wanted: Json<'_>) -> Result<Expr> {
    let mut tests = vec![pairs(labels, members(wanted, "matchLabels"))?];
    for &term in items(wanted, "matchExpressions") {
        let (label, values) = (labels.member(text(term.text_at(&["key"]))), strings(term, "values"));
        values.iter().for_each(|value| label.field.sample(*value));
        let is_in = || {
            label.test(false, |label| Ok(cel::is_in(label.get.clone(), cel::list(values.iter().map(|it| text(it))))))
        };
        tests.push(match term.text_at(&["operator"]) {
            "In" => is_in()?,
            "NotIn" => not(is_in()?),
            "Exists" => label.has.clone(),
            "DoesNotExist" => not(label.has.clone()),
            _ => FALSE,
        });
    }
    Ok(and(tests))
}
