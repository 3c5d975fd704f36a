//! Walks a Pod and records its violations. Nothing is allocated before the first one, and then only in the arena.

use std::fmt::Display;

use bumpalo::collections::Vec;
use ephor_formats::go;
use ephor_formats::workload::pod_path;
use ephor_json::{Arena, Json};

use super::controls::Check;

const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];
/// From this version on, the checks of Linux settings leave Windows Pods alone.
const WINDOWS_MINOR: u32 = 25;

#[derive(Clone, Copy)]
pub(super) struct Pod<'a> {
    pub(super) spec: Json<'a>,
    pub(super) metadata: Json<'a>,
    /// What comes before `spec` in the object's own field paths.
    prefix: &'static str,
}

/// The Pod's spec or one container: what a `securityContext` belongs to.
#[derive(Clone, Copy)]
pub(super) struct Holder<'a> {
    pub(super) value: Json<'a>,
    /// A container's list and position.
    place: Option<(&'static str, usize)>,
}

pub(super) struct Violation<'a> {
    pub(super) check: &'static Check,
    /// The path in a Pod; empty if the check names no field.
    pub(super) field: &'a str,
    pub(super) offence: Offence<'a>,
    pub(super) container: Option<Json<'a>>,
    /// Whether an exclusion without images covers it.
    pub(super) pod_level: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Offence<'a> {
    Missing,
    Present,
    Value(&'a str),
    Values(&'a [&'a str]),
}

pub(super) struct Inspection<'a> {
    pub(super) pod: Pod<'a>,
    pub(super) minor: u32,
    arena: &'a Arena,
    check: &'static Check,
    /// What the running check has found.
    found: Vec<'a, Violation<'a>>,
}

impl<'a> Pod<'a> {
    /// The Pod, or the template of a controller.
    pub(super) fn within(object: Json<'a>) -> Option<Self> {
        let template = pod_path(object.text_at(&["kind"]))?;
        let (labelled, prefix) = match template {
            [] => (template, ""),
            // Kyverno reads the Job's annotations here. The Pods that follow are judged by their own.
            ["spec", "jobTemplate", ..] => (&["spec", "jobTemplate"][..], "spec.jobTemplate.spec.template."),
            _ => (template, "spec.template."),
        };
        let part = |path, key| object.at(path).and_then(|parent| parent.get(key)).unwrap_or_default();
        Some(Pod { spec: part(template, "spec"), metadata: part(labelled, "metadata"), prefix })
    }

    pub(super) fn itself(self) -> Holder<'a> {
        Holder { value: self.spec, place: None }
    }

    pub(super) fn containers(self) -> impl Iterator<Item = Holder<'a>> {
        CONTAINER_LISTS.into_iter().flat_map(move |list| {
            let containers = self.itself().items(&[list]).iter().enumerate();
            containers.map(move |(index, &value)| Holder { value, place: Some((list, index)) })
        })
    }

    pub(super) fn itself_and_containers(self) -> impl Iterator<Item = Holder<'a>> {
        std::iter::once(self.itself()).chain(self.containers())
    }
}

impl<'a> Holder<'a> {
    /// A null counts as absent.
    pub(super) fn at(self, path: &[&str]) -> Option<Json<'a>> {
        self.value.at(path).filter(|value| !value.is_null())
    }

    pub(super) fn items(self, path: &[&str]) -> &'a [Json<'a>] {
        self.at(path).and_then(Json::as_array).unwrap_or_default()
    }
}

impl<'a> Inspection<'a> {
    pub(super) fn run(
        pod: Pod<'a>,
        minor: u32,
        checks: impl Iterator<Item = &'static Check>,
        arena: &'a Arena,
    ) -> Vec<'a, Violation<'a>> {
        let windows = minor >= WINDOWS_MINOR && pod.spec.text_at(&["os", "name"]) == "windows";
        let mut violations = Vec::new_in(arena);
        for check in checks.filter(|check| !(windows && check.linux_only)) {
            let mut inspection = Inspection { pod, minor, arena, check, found: Vec::new_in(arena) };
            (check.inspect)(&mut inspection);
            violations.extend(inspection.found);
        }
        violations
    }

    pub(super) fn is_clean(&self) -> bool {
        self.found.is_empty()
    }

    /// Reports each holder whose value at `path` is set and not allowed.
    pub(super) fn restrict(
        &mut self,
        holders: impl IntoIterator<Item = Holder<'a>>,
        path: &[&str],
        allowed: impl Fn(Json<'a>) -> bool,
    ) {
        for holder in holders {
            if let Some(value) = holder.at(path).filter(|value| !allowed(*value)) {
                self.report(holder, dotted(path), self.value(value));
            }
        }
    }

    /// Reports each container that lacks a setting which the Pod could have made for all.
    pub(super) fn require_in_containers(&mut self, path: &[&str]) {
        let mut first = true;
        for container in self.pod.containers().filter(|container| container.at(path).is_none()) {
            self.report(container, dotted(path), Offence::Missing);
            // An exclusion without images covers one such container in Kyverno. Here it is always the same one, so
            // that several exclusions do not add up.
            if let (Some(("containers", _)), Some(violation)) = (container.place, self.found.last_mut()) {
                violation.pod_level = std::mem::take(&mut first);
            }
        }
    }

    /// `field` is relative to the holder.
    pub(super) fn report(&mut self, holder: Holder<'a>, field: impl Display, offence: Offence<'a>) {
        let field = match holder.place {
            Some((list, index)) => self.text(format_args!("spec.{list}[{index}].{field}")),
            None => self.text(format_args!("spec.{field}")),
        };
        self.push(field, offence, holder.place.map(|_| holder.value));
    }

    pub(super) fn report_annotation(&mut self, key: &str, value: Json<'a>) {
        self.push(self.text(format_args!("metadata.annotations[{key}]")), self.value(value), None);
    }

    pub(super) fn report_without_field(&mut self, container: Holder<'a>) {
        self.push("", Offence::Present, Some(container.value));
    }

    pub(super) fn value(&self, value: Json<'a>) -> Offence<'a> {
        match self.text(go::value(value)) {
            "" => Offence::Present,
            text => Offence::Value(text),
        }
    }

    /// The distinct values, sorted; `None` if there are none.
    pub(super) fn values(&self, values: impl Iterator<Item = Json<'a>>) -> Option<Offence<'a>> {
        let mut texts = Vec::new_in(self.arena);
        values.for_each(|value| texts.push(self.text(go::value(value))));
        texts.sort_unstable();
        texts.dedup();
        (!texts.is_empty()).then(|| Offence::Values(texts.into_bump_slice()))
    }

    fn push(&mut self, field: &'a str, offence: Offence<'a>, container: Option<Json<'a>>) {
        self.found.push(Violation { check: self.check, field, offence, container, pod_level: container.is_none() });
    }

    fn text(&self, text: impl Display) -> &'a str {
        bumpalo::format!(in self.arena, "{}", text).into_bump_str()
    }
}

impl Violation<'_> {
    /// Its field in the object.
    pub(super) fn place(&self, pod: Pod<'_>) -> Option<String> {
        let annotation = self.field.strip_prefix("metadata.annotations[").and_then(|key| key.strip_suffix(']'));
        let field = annotation.map_or_else(|| self.field.into(), |key| format!("metadata.annotations.{key}"));
        (!field.is_empty()).then(|| format!("{}{field}", pod.prefix))
    }

    /// An item of the message's field list.
    pub(super) fn describe(&self, pod: Pod<'_>) -> Option<String> {
        // Kyverno puts annotations under `spec.template` for every kind.
        let prefix = if self.field.starts_with("metadata") { "spec.template." } else { pod.prefix };
        let field = Some(self.field).filter(|field| !field.is_empty())?;
        let found = |values: &dyn Display| format!("{prefix}{field} is forbidden, forbidden values found: {values}");
        Some(match self.offence {
            Offence::Missing => format!("{prefix}{field}: Required value"),
            Offence::Present => format!("{prefix}{field}: Forbidden"),
            Offence::Value(value) => found(&value),
            Offence::Values(values) => found(&format_args!("[{}]", values.join(" "))),
        })
    }
}

pub(super) fn dotted(path: &[&str]) -> impl Display {
    std::fmt::from_fn(move |out| {
        let dots = std::iter::once("").chain(std::iter::repeat("."));
        dots.zip(path).try_for_each(|(dot, key)| write!(out, "{dot}{key}"))
    })
}
