//! What a query runs in: memory, the outside world, and a budget.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Display, Write};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use ephor_formats::re2::{self, Regex};
use ephor_json::{Arena, Json, MAX_DEPTH};
use ephor_lookup::Answers;

use crate::error::Stop;
use crate::image::DefaultRegistry;
use crate::{Error, Limit};

pub(crate) const MAX_STEPS: usize = 50_000_000;
pub(crate) const MAX_BYTES: usize = 128 << 20;
/// The summed heights of the queries that are running at once, each loading a variable for the one before.
pub(crate) const MAX_NESTING: usize = 512;
/// Reading this many bytes of text counts as one step.
const BYTES_PER_STEP: usize = 16;
const STEPS_PER_REGEX: usize = 10_000;
const KEPT_REGEXES: usize = 8;

/// The names at the root of a query, such as `request`, `element` and context entries.
///
/// A name is asked for only when a query reads it, and again on every read. To load one, a scope may run other queries
/// in the same [`Env`]. It fails with [`Error::Needed`], [`Error::Limit`] or [`Error::Load`]; any other error is
/// turned into the last.
pub trait Scope<'a> {
    /// `None` is a missing key.
    fn get(&self, name: &str) -> Result<Option<Json<'a>>, Error>;

    /// The root as one object, for a query such as `keys(@)`.
    fn all(&self) -> Result<Json<'a>, Error>;
}

impl<'a> Scope<'a> for Json<'a> {
    fn get(&self, name: &str) -> Result<Option<Json<'a>>, Error> {
        Ok(Json::get(*self, name))
    }

    fn all(&self) -> Result<Json<'a>, Error> {
        Ok(*self)
    }
}

/// One run of one rule. All its queries share the budget, so make a new one for each run.
pub struct Env<'a> {
    pub(crate) arena: &'a Arena,
    pub(crate) answers: &'a Answers,
    pub(crate) registry: DefaultRegistry<'a>,
    steps: Cell<usize>,
    bytes: Cell<usize>,
    nesting: Cell<usize>,
    seed: Cell<u64>,
    /// The latest patterns that were not known before the run.
    regexes: RefCell<Vec<(String, Rc<Regex>)>>,
}

impl<'a> Env<'a> {
    pub fn new(arena: &'a Arena, answers: &'a Answers) -> Self {
        Env {
            arena,
            answers,
            registry: DefaultRegistry::DOCKER,
            steps: Cell::new(answers.steps_up_to(MAX_STEPS)),
            bytes: Cell::new(MAX_BYTES),
            nesting: Cell::new(MAX_NESTING),
            seed: Cell::new(answers.seed()),
            regexes: RefCell::default(),
        }
    }

    /// Sets the registry that `image_normalize` assumes.
    #[must_use]
    pub fn with_registry(self, registry: DefaultRegistry<'a>) -> Self {
        Env { registry, ..self }
    }

    /// Gives this run random values of its own. Without a salt, such as the policy's and rule's names, all runs of one
    /// request draw the same ones.
    #[must_use]
    pub fn with_salt(self, salt: u64) -> Self {
        // Most runs draw nothing, so the proper mixing is left to those that do.
        self.seed.update(|seed| (seed ^ salt).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        self
    }

    /// The next seed.
    pub(crate) fn draw(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.seed.get(), self.answers.seed()).hash(&mut hasher);
        self.seed.set(hasher.finish());
        self.seed.get()
    }

    #[inline]
    pub(crate) fn step(&self, count: usize) -> Result<(), Limit> {
        spend(&self.steps, count, Limit::Steps).inspect_err(|_| self.answers.note_out_of_steps())
    }

    /// Pays for reading text.
    #[inline]
    pub(crate) fn scan(&self, bytes: usize) -> Result<(), Limit> {
        self.step(bytes / BYTES_PER_STEP)
    }

    #[inline]
    pub(crate) fn produce(&self, bytes: usize) -> Result<(), Limit> {
        spend(&self.bytes, bytes, Limit::Bytes)
    }

    /// Pays for what other code puts in the arena.
    pub(crate) fn allocating<T>(&self, run: impl FnOnce() -> T) -> Result<T, Limit> {
        let used = || self.arena.allocated_bytes().saturating_sub(self.arena.chunk_capacity());
        let (before, result) = (used(), run());
        self.produce(used().saturating_sub(before)).map(|()| result)
    }

    pub(crate) fn nested<T>(&self, height: usize, run: impl FnOnce() -> T) -> Result<T, Limit> {
        let before = self.nesting.get();
        spend(&self.nesting, height, Limit::Nesting)?;
        let result = run();
        self.nesting.set(before);
        Ok(result)
    }

    pub(crate) fn text(&self, value: impl Display) -> Result<Json<'a>, Limit> {
        let mut text = self.text_builder();
        text.show(value)?;
        Ok(text.finish())
    }

    pub(crate) fn text_builder(&self) -> TextBuilder<'_, 'a> {
        TextBuilder { env: self, text: bumpalo::collections::String::new_in(self.arena) }
    }

    /// Collects a list, paying for each item before it is stored.
    pub(crate) fn list(
        &self,
        items: impl IntoIterator<Item = Result<Json<'a>, Stop<'a>>>,
    ) -> Result<Json<'a>, Stop<'a>> {
        let mut list = bumpalo::collections::Vec::new_in(self.arena);
        for item in items {
            self.produce(size_of::<Json>())?;
            list.push(item?);
        }
        Ok(Json::Array(list.into_bump_slice()))
    }

    pub(crate) fn object(&self, members: impl Iterator<Item = (&'a str, Json<'a>)> + Clone) -> Result<Json<'a>, Limit> {
        for (key, _) in members.clone() {
            self.scan(key.len())?;
            self.produce(size_of::<(&str, Json)>())?;
        }
        Ok(Json::object(self.arena, members))
    }

    /// Checks that a built value is safe to walk. Sharing lets a few bytes stand for a huge or deep tree.
    pub(crate) fn measure(&self, value: Json) -> Result<(), Limit> {
        let room = Cell::new(MAX_BYTES);
        let measured = measure(value, &room, MAX_DEPTH);
        self.step((MAX_BYTES - room.get()) / size_of::<Json>()).and(measured)
    }

    pub(crate) fn regex(&self, pattern: &str) -> Result<Result<Rc<Regex>, re2::Error>, Limit> {
        let mut kept = self.regexes.borrow_mut();
        if let Some((_, regex)) = kept.iter().find(|known| known.0 == pattern) {
            return Ok(Ok(regex.clone()));
        }
        self.pay_for_pattern(pattern)?;
        Ok(re2::compile(pattern).map(Rc::new).inspect(|regex| {
            kept.truncate(KEPT_REGEXES - 1);
            kept.insert(0, (pattern.into(), regex.clone()));
        }))
    }

    /// Counted repeats and Unicode classes are what make a short pattern slow to compile.
    pub(crate) fn pay_for_pattern(&self, pattern: &str) -> Result<(), Limit> {
        let costly = pattern.matches('{').count() + pattern.matches(r"\p").count() + pattern.matches(r"\P").count();
        self.step(STEPS_PER_REGEX * (1 + costly.min(100)) + 100 * pattern.len())
    }
}

#[inline]
fn spend(left: &Cell<usize>, amount: usize, limit: Limit) -> Result<(), Limit> {
    left.set(left.get().checked_sub(amount).ok_or(limit)?);
    Ok(())
}

fn measure(value: Json, room: &Cell<usize>, levels: usize) -> Result<(), Limit> {
    spend(room, size_of::<Json>() + value.as_str().map_or(0, str::len), Limit::Bytes)?;
    match value {
        Json::Array(_) | Json::Object(_) if levels == 0 => Err(Limit::Depth),
        Json::Array(items) => items.iter().try_for_each(|&item| measure(item, room, levels - 1)),
        Json::Object(object) => object.iter().try_for_each(|(key, member)| {
            spend(room, key.len(), Limit::Bytes)?;
            measure(member, room, levels - 1)
        }),
        _ => Ok(()),
    }
}

/// A string in the arena that is paid for as it grows.
pub(crate) struct TextBuilder<'e, 'a> {
    env: &'e Env<'a>,
    text: bumpalo::collections::String<'a>,
}

impl<'a> TextBuilder<'_, 'a> {
    pub(crate) fn push(&mut self, text: &str) -> Result<(), Limit> {
        self.env.produce(text.len())?;
        self.text.push_str(text);
        Ok(())
    }

    pub(crate) fn show(&mut self, value: impl Display) -> Result<(), Limit> {
        write!(self, "{value}").map_err(|_| Limit::Bytes)
    }

    pub(crate) fn finish(self) -> Json<'a> {
        Json::Str(self.text.into_bump_str())
    }
}

impl Write for TextBuilder<'_, '_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text).map_err(|_| fmt::Error)
    }
}
