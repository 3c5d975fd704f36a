//! `validate.podSecurity`: the Pod Security Standards, less what the rule and its exceptions exclude.

mod controls;
mod exclusion;
mod inspection;

use std::fmt::Write;

use ephor_api::classic::{self as api, PodSecurityLevel};
use ephor_jmespath::image::{DefaultRegistry, Image};
use ephor_json::{Arena, Json};
use ephor_lookup::trace::Tracer;
use serde::Serialize;

use controls::CHECKS;
pub(crate) use exclusion::Exclusions;
use inspection::{Inspection, Pod, Violation};

/// The CRD accepts no earlier version.
const OLDEST_MINOR: u32 = 19;

#[derive(Debug)]
pub(crate) struct PodSecurity {
    level: &'static str,
    /// As it was written, which may be empty.
    version: Box<str>,
    minor: u32,
    exclusions: Exclusions,
    rule: Box<str>,
    passed: Box<str>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Judgement<'p> {
    Pass(&'p str),
    /// There are violations, and the exceptions cover each.
    Exempt,
    Fail {
        message: String,
        properties: Vec<(&'static str, String)>,
    },
    Error(&'static str),
}

/// An item of the `controlsJSON` property.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct FailedControl {
    #[serde(rename = "ID")]
    id: &'static str,
    name: &'static str,
    images: Option<Vec<String>>,
}

impl PodSecurity {
    /// The error is about `version`.
    pub(crate) fn compile(rule: &str, spec: &api::PodSecurity) -> Result<Self, String> {
        let minor = match spec.version.as_str() {
            "" | "latest" => Some(u32::MAX),
            version => version.strip_prefix("v1.").and_then(|minor| minor.parse().ok()),
        };
        let minor = minor.filter(|minor| *minor >= OLDEST_MINOR).ok_or_else(|| {
            format!("Invalid value: {:?}: must be latest, or v1.{OLDEST_MINOR} or later", spec.version)
        })?;
        Ok(PodSecurity {
            level: spec.level.map_or("", PodSecurityLevel::as_str),
            version: spec.version.as_str().into(),
            minor,
            exclusions: Exclusions::compile(&spec.exclude),
            rule: rule.into(),
            passed: format!("Validation rule '{rule}' passed.").into(),
        })
    }

    /// Judges a Pod or a Pod controller. Each violation stands unless one entry covers it by itself.
    pub(crate) fn judge<'e>(
        &self,
        object: Json<'_>,
        exceptions: impl IntoIterator<Item = &'e Exclusions>,
        registry: DefaultRegistry<'_>,
        arena: &Arena,
        trace: Tracer<'_>,
    ) -> Judgement<'_> {
        let Some(pod) = Pod::within(object) else {
            return Judgement::Error("Error while getting new resource: could not find correct resource type");
        };
        // As in Kyverno, `privileged` is as strict as `restricted`.
        let baseline = self.level == PodSecurityLevel::Baseline.as_str();
        let checks = CHECKS.iter().filter(|check| check.baseline || !baseline);
        let mut violations = Inspection::run(pod, self.minor, checks, arena);
        violations.retain(|violation| !self.exclusions.cover(violation));
        if violations.is_empty() {
            return Judgement::Pass(&self.passed);
        }
        for exception in exceptions {
            violations.retain(|violation| !exception.cover(violation));
        }
        if violations.is_empty() {
            return Judgement::Exempt;
        }
        trace.tested("level", false, || {
            violations.iter().filter_map(|it| it.place(pod)).for_each(|it| trace.read_field(&it))
        });
        let by_check: Vec<_> = violations.chunk_by(|a, b| a.check.id == b.check.id).collect();
        Judgement::Fail { message: self.message(pod, &by_check), properties: self.properties(&by_check, registry) }
    }

    fn message(&self, pod: Pod<'_>, by_check: &[&[Violation<'_>]]) -> String {
        let PodSecurity { rule, level, version, .. } = self;
        let mut message = format!("Validation rule '{rule}' failed. It violates PodSecurity \"{level}:{version}\": ");
        for violations in by_check {
            let Some(Violation { check, .. }) = violations.first() else { continue };
            let fields: Vec<_> = violations.iter().filter_map(|violation| violation.describe(pod)).collect();
            let several = violations.windows(2).any(|pair| matches!(pair, [a, b] if a.offence != b.offence));
            let plural = if check.counts_values && several { "s" } else { "" };
            let (reason, fields) = (check.reason, fields.join(", "));
            let _never_fails = write!(message, "(Forbidden reason: {reason}{plural}, field error list: [{fields}])");
        }
        message
    }

    fn properties(&self, by_check: &[&[Violation<'_>]], registry: DefaultRegistry<'_>) -> Vec<(&'static str, String)> {
        let failed = |violations: &&[Violation<'_>]| {
            let check = violations.first()?.check;
            let images = Some(images(violations, registry)).filter(|images| check.names_images && !images.is_empty());
            Some(FailedControl { id: check.id, name: check.control.map_or("", |control| control.as_str()), images })
        };
        let controls: Vec<_> = by_check.iter().filter_map(failed).collect();
        vec![
            ("standard", self.level.into()),
            ("version", (*self.version).into()),
            ("controls", controls.iter().map(|control| control.id).collect::<Vec<_>>().join(",")),
            ("controlsJSON", serde_json::to_string(&controls).unwrap_or_default()),
        ]
    }
}

/// The image of each offending container, or its name if it has no valid image.
fn images(violations: &[Violation<'_>], registry: DefaultRegistry<'_>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    let containers = violations.iter().filter_map(|violation| violation.container);
    let containers = containers.filter(|container| seen.insert(container.text_at(&["name"])));
    let image = |container: Json<'_>| match Image::parse(container.text_at(&["image"]), registry) {
        Ok(image) => image.to_string(),
        Err(_) => container.text_at(&["name"]).into(),
    };
    containers.map(image).collect()
}

#[cfg(test)]
mod tests;
