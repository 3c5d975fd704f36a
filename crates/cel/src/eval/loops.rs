//! Comprehensions.

use super::nodes::{Local, Scope, Verdict};
use super::{Fallible, Fault, Machine, Outcome, fail};
use crate::program::{Loop, LoopKind};
use crate::value::{List, Value};

type Entry<'a> = (Value<'a>, Value<'a>);

/// The first name's value and the second's, in one round of a loop.
#[inline]
pub(super) fn round<'a>(range: Value<'a>, index: usize, pairs: bool) -> Option<Entry<'a>> {
    match range {
        Value::List(list) => list.get(index).map(|item| (if pairs { Value::Int(index as i64) } else { item }, item)),
        Value::Map(map) => map.entry(index),
        _ => None,
    }
}

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(super) fn comprehension(&self, spec: &'a Loop, scope: Scope<'_, 'a>) -> Outcome<'a> {
        let range = self.eval(&spec.range, scope)?;
        if !matches!(range, Value::List(_) | Value::Map(_)) {
            return self.not_iterable(range);
        }
        match spec.kind {
            LoopKind::All | LoopKind::Exists => self.quantify(spec, range, scope),
            LoopKind::ExistsOne => self.exists_one(spec, range, scope),
            LoopKind::Filter | LoopKind::List => self.collect_list(spec, range, scope),
            LoopKind::Map | LoopKind::MapEntries | LoopKind::SortBy => self.collect_entries(spec, range, scope),
        }
    }

    fn not_iterable(&self, range: Value) -> Outcome<'a> {
        let name = match range {
            Value::Null => "types.Null",
            Value::Bool(_) => "types.Bool",
            Value::Int(_) => "types.Int",
            Value::Double(_) => "types.Double",
            Value::Str(_) => "types.String",
            Value::Optional(_) => "*types.Optional",
            _ => range.type_name(),
        };
        fail!(self, "got '{name}', expected iterable type")
    }

    /// The body's value for one entry, unless the filter rejects it.
    #[inline]
    pub(super) fn body(&self, spec: &'a Loop, entry: &Entry<'a>, scope: Scope<'_, 'a>) -> Option<Outcome<'a>> {
        let first = Local::new(entry.0, scope);
        let second = Local::new(entry.1, Some(&first));
        let scope = Some(if spec.pairs { &second } else { &first });
        match spec.filter.as_ref().map(|filter| self.condition(filter, scope)) {
            None | Some(Ok(true)) => Some(self.eval(&spec.body, scope)),
            Some(Ok(false)) => None,
            Some(Err(fault)) => Some(Err(fault)),
        }
    }

    fn quantify(&self, spec: &'a Loop, range: Value<'a>, scope: Scope<'_, 'a>) -> Outcome<'a> {
        let (mut verdict, mut index) = (Verdict::decided_by(spec.kind == LoopKind::Exists), 0);
        while let Some(entry) = round(range, index, spec.pairs) {
            if let Some(outcome) = self.body(spec, &entry, scope).filter(|outcome| verdict.ends_with(outcome)) {
                return outcome;
            }
            index += 1;
        }
        verdict.undecided()
    }

    /// Hands the first name's value and the body's to `take`, for each round. The first error ends the loop.
    #[inline]
    fn each(
        &self,
        spec: &'a Loop,
        range: Value<'a>,
        scope: Scope<'_, 'a>,
        mut take: impl FnMut(Value<'a>, Value<'a>) -> Fallible<'a, ()>,
    ) -> Fallible<'a, ()> {
        let mut index = 0;
        while let Some(entry) = round(range, index, spec.pairs) {
            if let Some(outcome) = self.body(spec, &entry, scope) {
                take(entry.0, outcome?)?;
            }
            index += 1;
        }
        Ok(())
    }

    fn exists_one(&self, spec: &'a Loop, range: Value<'a>, scope: Scope<'_, 'a>) -> Outcome<'a> {
        let mut count = 0;
        self.each(spec, range, scope, |_, result| {
            let Value::Bool(matched) = result else { return Err(Fault::NO_OVERLOAD) };
            count += usize::from(matched);
            Ok(())
        })?;
        Ok(Value::Bool(count == 1))
    }

    fn collect_list(&self, spec: &'a Loop, range: Value<'a>, scope: Scope<'_, 'a>) -> Outcome<'a> {
        let mut items = self.vector(0)?;
        self.each(spec, range, scope, |item, result| match (spec.kind, result) {
            (LoopKind::List, _) => self.push(&mut items, result),
            (_, Value::Bool(true)) => self.push(&mut items, item),
            (_, Value::Bool(false)) => Ok(()),
            _ => Err(Fault::NO_OVERLOAD),
        })?;
        Ok(Value::List(List::Built(items.into_bump_slice())))
    }

    fn collect_entries(&self, spec: &'a Loop, range: Value<'a>, scope: Scope<'_, 'a>) -> Outcome<'a> {
        let mut entries = self.vector(0)?;
        self.each(spec, range, scope, |first, result| match (spec.kind, result) {
            (LoopKind::Map, _) => self.push(&mut entries, (first, result)),
            (LoopKind::SortBy, _) => self.push(&mut entries, (result, first)),
            (_, Value::Map(map)) => map.iter().try_for_each(|entry| self.push(&mut entries, entry)),
            _ => Err(Fault::NO_OVERLOAD),
        })?;
        match spec.kind {
            LoopKind::SortBy => self.sorted_by_key(&mut entries),
            _ => self.map_without_repeats(&entries),
        }
    }

    fn map_without_repeats(&self, entries: &[Entry<'a>]) -> Outcome<'a> {
        let mut numbered = self.vector(entries.len())?;
        numbered.extend(entries.iter().zip(0..).map(|(entry, index)| (entry.0, Value::Int(index))));
        // A key that comes again has kept a later number than its own.
        if let Value::Map(last) = self.map(None, numbered.into_bump_slice_mut())?
            && let Some((entry, _)) = entries
                .iter()
                .zip(0..)
                .find(|(entry, index)| !matches!(last.get(entry.0), Some(Value::Int(n)) if n == *index))
        {
            return fail!(self, "insert failed: key {} already exists", self.text_of(entry.0)?);
        }
        let mut kept = self.vector(entries.len())?;
        kept.extend_from_slice(entries);
        self.map(None, kept.into_bump_slice_mut())
    }
}
