//! The names that a rule's queries see.
//!
//! A [`Scope`] is a `Copy` handle on a chain of bindings. Binding a name gives a new handle and leaves the old one as
//! it was, so a loop needs no clean-up. A context entry is loaded when it is first read, and sees the chain below it.

use std::cell::Cell;

use ephor_jmespath::{Env, Error, Query, Template};
use ephor_json::{Json, Object};
use ephor_lookup::trace::{Reading, Seen, Tracer};

use super::budget::Budget;
use super::context::{Context, Entry};
use super::images::Extractors;
use super::variables::{self, merge};
use crate::evaluate::{Halt, Scene};
use crate::{Needed, Policy};

/// What one binding costs, which bounds the memory of nested loops.
const STEPS_PER_BINDING: usize = 50;
/// Context entries that are loading at once, each for the one before.
const MAX_LOADING: usize = 64;

/// What a rule's text says about the variables that it gets.
#[derive(Debug, Default)]
pub(super) struct Traits {
    pub(super) rule: Box<str>,
    /// The index of the written rule that this is, or is a copy of. A cleanup policy has no list of rules.
    pub(super) position: Option<usize>,
    /// How many keys a copy for Pod controllers has around the written pattern.
    pub(super) wrapping: usize,
    /// Sets this rule's random values apart from those of others.
    pub(super) salt: u64,
    /// Roles cost a lookup, so `request` has them only if some query may read them.
    pub(super) reads_roles: bool,
    pub(super) extractors: Extractors,
}

/// One run of one rule.
pub(super) struct Run<'a> {
    pub(super) scene: Scene<'a>,
    pub(super) policy: &'a Policy,
    pub(super) traits: &'a Traits,
    pub(super) env: Env<'a>,
    pub(super) budget: Budget<'a>,
    /// A lookup failed or a limit was reached. An error that Kyverno would pass over must then be reported.
    pub(super) impaired: Cell<bool>,
    pub(super) loaded_bytes: Cell<usize>,
    pub(super) request: Cell<Option<Json<'a>>>,
    pub(super) images: Cell<Option<Json<'a>>>,
    loading: Cell<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Scope<'r, 'a> {
    pub(super) run: &'r Run<'a>,
    top: Option<&'a Binding<'a>>,
    /// The number of loops that this scope is in.
    depth: usize,
}

struct Binding<'a> {
    bound: Bound<'a>,
    below: Option<&'a Binding<'a>>,
}

enum Bound<'a> {
    Value(&'a str, Json<'a>),
    Element {
        depth: usize,
        index: usize,
        value: Json<'a>,
    },
    /// With its value, once it is loaded.
    Entry(&'a Entry, Cell<Option<Option<Json<'a>>>>),
}

impl<'a> Run<'a> {
    pub(super) fn new(scene: Scene<'a>, policy: &'a Policy, traits: &'a Traits) -> Self {
        let env = Env::new(scene.arena, scene.answers).with_registry(scene.request.settings.default_registry);
        Run {
            scene,
            policy,
            traits,
            env: env.with_salt(traits.salt),
            budget: Budget::new(scene.answers),
            impaired: Cell::new(false),
            loaded_bytes: Cell::new(0),
            request: Cell::new(None),
            images: Cell::new(None),
            loading: Cell::new(0),
        }
    }

    /// A run of the same rule with limits and random values of its own.
    pub(super) fn offshoot(&self, number: u64) -> Self {
        let run = Run::new(self.scene, self.policy, self.traits);
        Run { env: run.env.with_salt(number), ..run }
    }

    /// The built-in variables alone.
    pub(super) fn scope(&self) -> Scope<'_, 'a> {
        Scope { run: self, top: None, depth: 0 }
    }

    /// The one namespace that this policy may read, if it is confined to one.
    pub(super) fn confinement(&self) -> Option<&'a str> {
        self.policy.kind().is_namespaced().then_some(self.policy.identity().namespace.as_str())
    }
}

impl<'a> Scope<'_, 'a> {
    #[inline]
    pub(super) fn trace(self) -> Tracer<'a> {
        self.run.scene.trace()
    }

    /// The patterns of loops apply to elements, and are not wrapped.
    pub(super) fn wrapping(self) -> usize {
        if self.depth == 0 { self.run.traits.wrapping } else { 0 }
    }

    /// Sets a name such as `target`.
    #[must_use]
    pub(super) fn bind(self, name: &'a str, value: Json<'a>) -> Self {
        self.push(Bound::Value(name, value))
    }

    /// The same names in another run. What one of the two scopes loads, the other has too.
    pub(super) fn carried_to<'r>(self, run: &'r Run<'a>) -> Scope<'r, 'a> {
        Scope { run, top: self.top, depth: self.depth }
    }

    /// Enters a loop: sets `element`, `elementIndex`, and their twins that end in the loop's depth.
    #[must_use]
    pub(super) fn with_element(self, index: usize, value: Json<'a>) -> Self {
        Scope { depth: self.depth + 1, ..self.push(Bound::Element { depth: self.depth, index, value }) }
    }

    /// Declares context entries, and loads none.
    #[must_use]
    pub(super) fn with_context(self, context: &'a Context) -> Self {
        context.entries().iter().fold(self, |scope, entry| scope.push(Bound::Entry(entry, Cell::new(None))))
    }

    /// Declares context entries, and loads them all if deferred loading is off.
    pub(super) fn enter_context(self, context: &'a Context) -> Result<Self, Halt> {
        if !self.run.policy.options.eager_context {
            return Ok(self.with_context(context));
        }
        context.entries().iter().try_fold(self, |scope, entry| {
            let loaded = scope.load(entry).map_err(|error| scope.halt(error).within("failed to load context"))?;
            Ok(scope.push(Bound::Entry(entry, Cell::new(Some(loaded)))))
        })
    }

    fn push(self, bound: Bound<'a>) -> Self {
        self.run.budget.spend(STEPS_PER_BINDING);
        Scope { top: Some(self.run.scene.arena.alloc(Binding { bound, below: self.top })), ..self }
    }

    #[inline]
    pub(super) fn render(self, template: &'a Template) -> Result<Json<'a>, Halt> {
        template.render(&self.run.env, &self).map_err(|error| self.halt(error))
    }

    /// Runs a bare query. [`Scope::halt`] turns its error into a rule's.
    pub(super) fn query(self, query: &'a Query) -> Result<Json<'a>, Error> {
        query.evaluate(&self.run.env, &self)
    }

    pub(super) fn halt(self, error: Error) -> Halt {
        if let Error::Needed(lookup) = error {
            return Needed(lookup).into();
        }
        if let Error::Limit(_) = error {
            self.run.impaired.set(true);
        }
        Halt::Failed(error.in_context())
    }

    fn bindings(self) -> impl Iterator<Item = &'a Binding<'a>> {
        std::iter::successors(self.top, |binding| binding.below)
    }

    fn load(self, entry: &'a Entry) -> Result<Option<Json<'a>>, Error> {
        let loading = &self.run.loading;
        if loading.get() == MAX_LOADING {
            self.run.impaired.set(true);
            return Err(Error::Load(format!("context entries exceed the limit of {MAX_LOADING} levels")));
        }
        loading.update(|count| count + 1);
        let loaded = self.trace().aside(|| entry.load(self));
        self.trace().variable(|| match &loaded {
            Ok(Some(value)) => self.trace().reading(entry.root(), *value),
            other => {
                let value = other.as_ref().err().map_or(Seen::Missing, |error| Seen::Error(error.to_string()));
                Reading { expression: entry.root().into(), value, field: None }
            }
        });
        loading.update(|count| count - 1);
        loaded
    }

    /// A test may replace parts of what a loop binds.
    fn overridden(self, name: &str, value: Json<'a>) -> Json<'a> {
        let given = variables::given_to_rule(self.run).get(name);
        given.map_or(value, |given| merge(self.run.scene.arena, value, given))
    }
}

impl<'a> ephor_jmespath::Scope<'a> for Scope<'_, 'a> {
    fn get(&self, name: &str) -> Result<Option<Json<'a>>, Error> {
        for binding in self.bindings() {
            if !self.run.budget.spend(1) {
                return Err(ephor_jmespath::Limit::Steps.into());
            }
            match &binding.bound {
                Bound::Value(own, value) if *own == name => return Ok(Some(*value)),
                &Bound::Element { depth, index, value } => {
                    let Some(rest) = name.strip_prefix("element") else { continue };
                    let (value, level) = rest.strip_prefix("Index").map_or((value, rest), |l| (position(index), l));
                    if level.is_empty() || level.parse() == Ok(depth) {
                        return Ok(Some(self.overridden(name, value)));
                    }
                }
                Bound::Entry(entry, loaded) if entry.root() == name => {
                    if loaded.get().is_none() {
                        loaded.set(Some(Scope { top: binding.below, ..*self }.load(entry)?));
                    }
                    return Ok(loaded.get().flatten());
                }
                _ => {}
            }
        }
        variables::get(self.run, name)
    }

    /// A name that cannot be loaded is left out, since the query may not be about it.
    fn all(&self) -> Result<Json<'a>, Error> {
        let arena = self.run.scene.arena;
        let mut names = variables::names(self.run);
        for binding in self.bindings() {
            match &binding.bound {
                Bound::Value(name, _) => names.push(name),
                Bound::Element { depth, .. } => {
                    for name in ["element", "elementIndex"] {
                        names.extend([name, arena.alloc_str(&format!("{name}{depth}"))]);
                    }
                }
                Bound::Entry(entry, _) => names.push(entry.root()),
            }
        }
        self.run.budget.spend(names.len() * STEPS_PER_BINDING);
        let mut members = Vec::new();
        for name in names {
            match self.get(name) {
                Err(Error::Load(_)) if !self.run.impaired.get() => {}
                value => members.extend(value?.map(|value| (name, value))),
            }
        }
        Ok(Json::Object(Object::new(arena, members)))
    }
}

fn position(index: usize) -> Json<'static> {
    Json::Int(i64::try_from(index).unwrap_or(i64::MAX))
}
