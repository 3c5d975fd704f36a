//! Mutate rules with `targets`, which change existing objects when their trigger matches.

use ephor_api::classic as api;
use ephor_formats::glob;
use ephor_jmespath::Template;
use ephor_json::Json;
use serde_json::Value;

use super::conditions::Conditions;
use super::context::Context;
use super::mutate::Mutation;
use super::rule::ClassicRule;
use super::scope::{Run, Scope};
use super::search::{Labels, Shelf, text};
use super::template;
use crate::evaluate::Halt;
use crate::stored::MAX_TARGETS;
use crate::{Needed, Origin, Outcome, RuleResult, Target};

#[derive(Debug)]
pub(super) struct Targets {
    entries: Vec<Entry>,
    mutation: Mutation,
    /// The rule's own context may read `target`, so it is loaded for each. Otherwise they share its values.
    reloads_context: bool,
}

#[derive(Debug)]
struct Entry {
    /// `apiVersion`, `kind`, `namespace`, `name` and `selector`.
    address: Template,
    context: Context,
    preconditions: Conditions,
}

impl Targets {
    pub(super) fn compile(rule: &api::Rule, sources: &[api::Target], mutation: Mutation) -> Self {
        let compile = |source: &api::Target| {
            let address = api::Target { context: Vec::new(), preconditions: Value::Null, ..source.clone() };
            Entry {
                address: template(&serde_json::to_value(address).unwrap_or_default()),
                context: Context::compile(&source.context),
                preconditions: Conditions::compile(&source.preconditions),
            }
        };
        let reloads_context = serde_json::to_string(&rule.context).is_ok_and(|text| text.contains("target"));
        Targets { entries: sources.iter().map(compile).collect(), mutation, reloads_context }
    }

    /// Adds one error for all the entries that could not be looked up, and then one result for each target.
    pub(super) fn run<'p: 'a, 'a>(
        &'p self,
        rule: &'p ClassicRule,
        scope: Scope<'_, 'a>,
        results: &mut Vec<RuleResult<'p>>,
    ) -> Result<(), Needed> {
        let (mut found, mut errors, trace) = (Vec::new(), Vec::new(), scope.trace());
        trace.settle("targets");
        for (index, entry) in self.entries.iter().enumerate() {
            match Halt::split(entry.find(scope))? {
                Ok(targets) => found.extend(targets.into_iter().map(|target| (index, entry, target))),
                Err(cause) => errors.push(format!("failed to find targets[{index}]: {cause}")),
            }
            if found.len() > MAX_TARGETS {
                results.push(rule.result(Outcome::Error, format!("the targets exceed the limit of {MAX_TARGETS}")));
                return Ok(());
            }
        }
        if !errors.is_empty() {
            results.push(rule.result(Outcome::Error, errors.join("; ")));
            trace.conclude(results.len());
        }
        for (number, (index, entry, (object, target))) in (1..).zip(found) {
            let run = scope.run.offshoot(number);
            let bound = match self.reloads_context {
                true => run.scope().bind("target", object).with_context(&rule.context),
                false => scope.carried_to(&run).bind("target", object),
            };
            let result = self.change(rule, (index, entry), bound.with_context(&entry.context), object)?;
            let result = if run.budget.is_spent() { rule.out_of_steps() } else { result };
            results.push(RuleResult { target: Some(Box::new(target)), ..result });
            trace.conclude(results.len());
        }
        Ok(())
    }

    fn change<'p: 'a, 'a>(
        &'p self,
        rule: &'p ClassicRule,
        (index, entry): (usize, &'p Entry),
        scope: Scope<'_, 'a>,
        object: Json<'a>,
    ) -> Result<RuleResult<'p>, Needed> {
        let target = scope.trace().enter(format_args!("targets[{index}]"));
        if let Some(unmet) = rule.unmet(&entry.preconditions, scope)? {
            return Ok(unmet);
        }
        drop(target);
        let (outcome, message, patched) = self.mutation.run(scope, object)?;
        Ok(RuleResult { objects: patched.into_iter().map(Into::into).collect(), ..rule.result(outcome, message) })
    }
}

impl Entry {
    fn find<'a>(&'a self, scope: Scope<'_, 'a>) -> Result<Vec<(Json<'a>, Target)>, Halt> {
        let (address, run) = (scope.render(&self.address)?, scope.run);
        let (name, labels) = (text(address, &["name"])?, Labels::read(address.get("selector"))?);
        let namespace = run.confinement().map_or_else(|| text(address, &["namespace"]), Ok)?;
        let kind = match (text(address, &["apiVersion"])?, text(address, &["kind"])?) {
            (_, "") => return Err(Halt::Failed("kind can not be empty".into())),
            ("", kind) => kind.into(),
            (api_version, kind) => format!("{api_version}/{kind}"),
        };
        let mut found = Vec::new();
        for shelf in Shelf::named(run, &kind)? {
            for parent in select(run, &shelf, namespace, name, &labels)? {
                found.push((shelf.through_subresource(parent)?, Target::of(parent, shelf.subresource)));
            }
        }
        Ok(found)
    }
}

/// The name and the namespace are globs, and an empty one stands for any.
fn select<'a>(
    run: &Run<'a>,
    shelf: &Shelf<'_, 'a>,
    namespace: &str,
    name: &str,
    labels: &Labels,
) -> Result<Vec<Json<'a>>, Halt> {
    let is_exact = |text: &str| !text.is_empty() && !glob::has_wildcards(text);
    if is_exact(name) && is_exact(namespace) && shelf.namespaced {
        return match shelf.get(namespace, name)? {
            Json::Null => Err(Halt::Failed(format!("{} not found", shelf.describe(name)))),
            object => Ok(vec![object]),
        };
    }
    // The command line files even cluster-scoped objects under a namespace.
    let mut objects = if is_exact(name) && !shelf.namespaced && run.scene.request.origin != Origin::CommandLine {
        Vec::from_iter(Some(shelf.get("", name)?).filter(|&object| !object.is_null() && labels.select(object)))
    } else {
        shelf.list(if is_exact(namespace) { namespace } else { "" }, labels)?
    };
    let fits = |pattern: &str, text| pattern.is_empty() || run.budget.glob(pattern, text);
    objects.retain(|object| {
        fits(name, object.text_at(&["metadata", "name"])) && fits(namespace, object.text_at(&["metadata", "namespace"]))
    });
    Ok(objects)
}
