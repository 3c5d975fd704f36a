//! The field of a filter or of `matchConstraints` that a request does not meet, and what a trace says of it.

use ephor_json::Json;
use ephor_lookup::trace::{Reading, Seen};

use super::requester::Requester;
use super::{labels, namespace};
use crate::evaluate::Scene;

#[derive(Clone, Copy)]
pub(super) struct Objection {
    pub(super) field: &'static str,
    pub(super) about: About,
}

#[derive(Clone, Copy)]
pub(super) enum About {
    /// A field of the resource.
    Field(&'static str),
    Operation,
    Requester,
    NamespaceLabels,
}

impl Objection {
    #[inline]
    pub(super) fn to(field: &'static str, about: About) -> Option<Self> {
        Some(Objection { field, about })
    }

    /// Notes it for the entry that is written at `entry`.
    #[inline]
    pub(super) fn trace(self, entry: impl std::fmt::Display, scene: Scene<'_>) {
        scene.trace().tested(format_args!("{entry}{}", self.field), false, || self.about.read(scene));
    }
}

impl About {
    #[cold]
    pub(super) fn read(self, scene: Scene<'_>) {
        let (trace, request) = (scene.trace(), scene.request);
        let (name, value) = match self {
            About::Field(field) => return trace.read_field(field),
            About::NamespaceLabels if request.resource.is_namespace() => return trace.read_field("metadata.labels"),
            About::NamespaceLabels if request.namespace.is_empty() => return trace.read_field("metadata.namespace"),
            About::NamespaceLabels => ("the namespace's metadata.labels", labels(namespace(scene).unwrap_or_default())),
            About::Operation => ("the operation", Json::Str(request.operation.as_str())),
            About::Requester => ("the requester", Requester::of(request).map_or(Json::Null, |it| it.user_info)),
        };
        let value = if value.is_null() { Seen::Missing } else { value.into() };
        trace.read(|| Reading { expression: name.into(), value, field: None });
    }
}
