//! YAML with its keys in the order in which people write them.

use ephor_formats::workload::AUTOGEN_ANNOTATION;
use ephor_json::{Document, Json};
use serde::{Serialize, Serializer};
use serde_saphyr::{FlowSeq, LitStr};

use crate::cel::Expr;
use crate::source::members;
use crate::{Refusal, Result};

/// What is true of the classic form alone.
const STALE_ANNOTATIONS: [&str; 4] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "kyverno.io/kyverno-version",
    AUTOGEN_ANNOTATION,
    "policies.kyverno.io/minversion",
];

pub(crate) enum Yaml {
    Text(String),
    Bool(bool),
    Code(String),
    Words(Vec<String>),
    Copied(Document),
    List(Vec<Yaml>),
    Map(Vec<(String, Yaml)>),
}

impl Yaml {
    /// Empty lists and maps are left out.
    pub(crate) fn map<'a>(members: impl IntoIterator<Item = (&'a str, Yaml)>) -> Yaml {
        let is_empty = |value: &Yaml| match value {
            Yaml::Text(text) => text.is_empty(),
            Yaml::List(items) => items.is_empty(),
            Yaml::Map(members) => members.is_empty(),
            Yaml::Copied(document) => document.root().is_null(),
            _ => false,
        };
        Yaml::Map(members.into_iter().filter(|member| !is_empty(&member.1)).map(|(key, it)| (key.into(), it)).collect())
    }

    pub(crate) fn text(text: &str) -> Yaml {
        Yaml::Text(text.into())
    }

    pub(crate) fn code(expr: &Expr) -> Yaml {
        Yaml::Code(expr.clone().homogeneous().print())
    }

    pub(crate) fn words(words: impl IntoIterator<Item = impl Into<String>>) -> Yaml {
        Yaml::Words(words.into_iter().map(Into::into).collect())
    }

    pub(crate) fn copied(value: Option<Json<'_>>) -> Yaml {
        Yaml::Copied(value.unwrap_or_default().into())
    }

    /// Variables, or match conditions.
    pub(crate) fn named(all: &[(String, Expr)]) -> Yaml {
        let one =
            |(name, expr): &(String, Expr)| Yaml::map([("name", Yaml::text(name)), ("expression", Yaml::code(expr))]);
        Yaml::List(all.iter().map(one).collect())
    }
}

impl Serialize for Yaml {
    fn serialize<S: Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
        match self {
            Yaml::Bool(value) => value.serialize(out),
            // As a block, CEL needs no quotes around its own.
            Yaml::Code(code) if code.starts_with(['!', '[', '{', '\'']) || code.contains([':', '#', '\n']) => {
                LitStr(code).serialize(out)
            }
            Yaml::Text(text) | Yaml::Code(text) => text.serialize(out),
            Yaml::Words(words) => FlowSeq(words).serialize(out),
            Yaml::Copied(document) => document.serialize(out),
            Yaml::List(items) => out.collect_seq(items),
            Yaml::Map(members) => out.collect_map(members.iter().map(|(key, value)| (key, value))),
        }
    }
}

/// A whole object, with the namespace, labels and annotations of the one that it replaces.
pub(crate) fn manifest(kind: &str, name: &str, original: Json<'_>, spec: Yaml) -> Result<String> {
    let metadata = original.get("metadata").unwrap_or_default();
    let copied = |field| {
        let kept = members(metadata, field).iter().filter(|member| !STALE_ANNOTATIONS.contains(&member.0));
        (field, Yaml::map(kept.map(|(key, value)| (key, Yaml::copied(Some(value))))))
    };
    let namespace = if original.text_at(&["kind"]) == "ClusterPolicy" { "" } else { metadata.text_at(&["namespace"]) };
    let metadata =
        [("name", Yaml::text(name)), ("namespace", Yaml::text(namespace)), copied("labels"), copied("annotations")];
    let whole = Yaml::map([
        ("apiVersion", Yaml::text("policies.kyverno.io/v1")),
        ("kind", Yaml::text(kind)),
        ("metadata", Yaml::map(metadata)),
        ("spec", spec),
    ]);
    let options = serde_saphyr::ser_options! { compact_list_indent: true, min_fold_chars: 100, folded_wrap_chars: 100 };
    serde_saphyr::to_string_with_options(&whole, options).map_err(|error| Refusal::new(error.to_string()))
}

/// Words joined to a name that Kubernetes accepts, also as a label's value.
pub(crate) fn object_name(words: &[&str], taken: &[String]) -> String {
    let joined = words.join("-").to_ascii_lowercase();
    let parts: Vec<_> = joined.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty()).collect();
    let numbered = |number: usize| {
        let suffix = if number == 1 { String::new() } else { format!("-{number}") };
        let stem: String = parts.join("-").chars().take(63 - suffix.len()).collect();
        format!("{}{suffix}", stem.trim_end_matches('-'))
    };
    (1..).map(numbered).find(|name| !taken.contains(name)).unwrap_or_default()
}
