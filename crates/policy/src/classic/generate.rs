//! Generate rules: work out the objects that a trigger calls for, from data or as copies.

use ephor_api::classic as api;
use ephor_jmespath::Template;
use ephor_json::{Json, Object};

use super::foreach::Loop;
use super::rule::ClassicRule;
use super::scope::{Run, Scope};
use super::search::{Labels, Shelf, text};
use super::template;
use crate::evaluate::Halt;
use crate::generated::{MAX_OBJECTS, detached, place};
use crate::{Desired, MissingSource, Needed, Origin, Outcome, RuleResult, Source};

#[derive(Debug)]
pub(super) struct Generation(Vec<Entry>);

#[derive(Debug)]
struct Entry {
    each: Option<Loop>,
    /// Where the object goes, and its `data`, `clone` or `cloneList`.
    pattern: Template,
}

/// What the entries have given so far. One that fails does not stop the others.
#[derive(Default)]
struct Harvest {
    objects: Vec<Desired>,
    missing: Vec<MissingSource>,
    errors: Vec<String>,
}

impl Generation {
    pub(super) fn compile(source: &api::Generation) -> Self {
        let pattern = |pattern: &api::GeneratePattern| template(&serde_json::to_value(pattern).unwrap_or_default());
        let looped = |entry: &api::ForEachGeneration| Entry {
            each: Some(Loop::compile(&entry.list, &entry.context, entry.preconditions.as_ref())),
            pattern: pattern(&entry.pattern),
        };
        Generation(match source.foreach.as_slice() {
            [] => vec![Entry { each: None, pattern: pattern(&source.pattern) }],
            entries => entries.iter().map(looped).collect(),
        })
    }

    pub(super) fn run<'p: 'a, 'a>(
        &'p self,
        rule: &'p ClassicRule,
        scope: Scope<'_, 'a>,
    ) -> Result<RuleResult<'p>, Needed> {
        let mut harvest = Harvest::default();
        for (index, entry) in self.0.iter().enumerate() {
            let _entry = entry.each.as_ref().map(|_| scope.trace().enter(format_args!("foreach[{index}]")));
            let done = Halt::split(entry.run(scope, &mut harvest))?;
            harvest.errors.extend(done.err());
        }
        if self.0.iter().any(|entry| entry.each.is_some()) {
            scope.trace().settle("foreach");
        }
        let Harvest { objects, missing, mut errors } = harvest;
        errors.extend(missing.iter().map(MissingSource::to_string));
        // Kyverno's command line passes a rule that matches, and pipelines lack its sources and values. The message
        // still says what was not generated.
        let failed = !errors.is_empty() && scope.run.scene.request.origin != Origin::CommandLine;
        let result = rule.result(if failed { Outcome::Error } else { Outcome::Pass }, errors.join("; "));
        Ok(RuleResult { objects, missing_sources: missing, ..result })
    }
}

impl Entry {
    fn run<'a>(&'a self, scope: Scope<'_, 'a>, harvest: &mut Harvest) -> Result<(), Halt> {
        let Some(each) = &self.each else { return self.make(scope, harvest) };
        let unlisted = |error| scope.halt(error).within(format_args!("failed to evaluate list {}", each.list.text));
        for (index, element) in each.elements(scope).map_err(unlisted)? {
            let done = match each.enter(scope, index, element) {
                Ok(entered) => entered.map_or(Ok(()), |scope| self.make(scope, harvest)),
                Err(halt) => Err(halt.within("failed to evaluate preconditions")),
            };
            harvest.errors.extend(Halt::split(done)?.err().map(|cause| format!("element {index}: {cause}")));
        }
        Ok(())
    }

    fn make<'a>(&'a self, scope: Scope<'_, 'a>, harvest: &mut Harvest) -> Result<(), Halt> {
        let pattern = scope.render(&self.pattern).map_err(|halt| halt.within("variable substitution failed"))?;
        let (run, namespace) = (scope.run, text(pattern, &["namespace"])?);
        if pattern.at(&["cloneList", "kinds"]).is_some() {
            return harvest.copy_all(run, pattern, namespace);
        }
        let required = |path: &[&str]| match text(pattern, path)? {
            "" => Err(Halt::Failed(format!("{} can not be empty", path.join(".")))),
            text => Ok(text),
        };
        let (api_version, kind, name) = (required(&["apiVersion"])?, required(&["kind"])?, required(&["name"])?);
        if pattern.at(&["clone", "name"]).is_some() {
            let from = (text(pattern, &["clone", "namespace"])?, required(&["clone", "name"])?);
            return harvest.copy_one(run, &Shelf::of_kind(run, api_version, kind)?, from, (namespace, name));
        }
        let arena = run.scene.arena;
        let data = match pattern.get("data").unwrap_or_default() {
            Json::Null => Object::EMPTY,
            Json::Object(data) => data,
            _ => return Err(Halt::Failed("data must resolve to an object".into())),
        };
        // With a UID it would pass for a copy.
        let metadata = data.get("metadata").and_then(Json::as_object).unwrap_or_default().without(arena, "uid");
        let identity = [
            ("apiVersion", Json::Str(api_version)),
            ("kind", Json::Str(kind)),
            ("metadata", Json::Object(metadata.with(arena, "name", Json::Str(name)))),
        ];
        harvest.add(run, Json::object(arena, data.iter().chain(identity)), namespace, None)
    }
}

/// A namespace and a name.
type Key<'a> = (&'a str, &'a str);

impl Harvest {
    fn copy_one<'a>(&mut self, run: &Run<'a>, shelf: &Shelf<'_, 'a>, from: Key<'a>, to: Key<'a>) -> Result<(), Halt> {
        if from == to {
            return Ok(());
        }
        match shelf.get(from.0, from.1).map_err(|halt| halt.within("failed to get the source"))? {
            Json::Null => {
                self.missing.push(MissingSource { collection: shelf.collection(from.0)?, name: from.1.into() })
            }
            source => self.copy(run, source, to)?,
        }
        Ok(())
    }

    fn copy_all<'a>(&mut self, run: &Run<'a>, pattern: Json<'a>, namespace: &'a str) -> Result<(), Halt> {
        let from = text(pattern, &["cloneList", "namespace"])?;
        let labels = Labels::read(pattern.at(&["cloneList", "selector"]))?;
        for kind in pattern.at(&["cloneList", "kinds"]).and_then(Json::as_array).unwrap_or_default() {
            let kind = kind.as_str().ok_or_else(|| Halt::Failed("cloneList.kinds must resolve to strings".into()))?;
            // A cluster-scoped object keeps its name, so it could only be copied onto itself.
            for shelf in Shelf::named(run, kind)?.iter().filter(|shelf| shelf.namespaced) {
                let sources = shelf.list(from, &labels).map_err(|halt| halt.within("failed to list the sources"))?;
                for source in sources.into_iter().filter(|it| it.text_at(&["metadata", "namespace"]) != namespace) {
                    self.copy(run, source, (namespace, source.text_at(&["metadata", "name"])))?;
                }
            }
        }
        Ok(())
    }

    fn copy<'a>(&mut self, run: &Run<'a>, source: Json<'a>, (namespace, name): Key<'a>) -> Result<(), Halt> {
        let arena = run.scene.arena;
        let metadata = source.get("metadata").and_then(Json::as_object).unwrap_or_default();
        let metadata = Json::Object(detached(arena, metadata, namespace).with(arena, "name", Json::Str(name)));
        let copy = Json::Object(source.as_object().unwrap_or_default().with(arena, "metadata", metadata));
        self.add(run, copy, namespace, Some(Source::of(source)))
    }

    fn add<'a>(
        &mut self,
        run: &Run<'a>,
        object: Json<'a>,
        namespace: &'a str,
        source: Option<Box<Source>>,
    ) -> Result<(), Halt> {
        if self.objects.len() == MAX_OBJECTS {
            return Err(Halt::Failed(format!("the objects exceed the limit of {MAX_OBJECTS}")));
        }
        let object = place(object, namespace, run.policy.identity(), run.scene)?;
        // Each byte is paid for, so that a loop cannot multiply a large object without bound.
        if run.budget.spend(super::context::size(object)) {
            self.objects.push(Desired { object: object.into(), source });
        }
        Ok(())
    }
}
