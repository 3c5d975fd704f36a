//! The entries of a rule's `podSecurity.exclude`, or of an exception's `podSecurity`.

use ephor_api::classic::{PodSecurityControl, PodSecurityExclusion};
use ephor_formats::Glob;

use super::inspection::{Offence, Violation};

#[derive(Debug, Default)]
pub(crate) struct Exclusions(Box<[Exclusion]>);

#[derive(Debug)]
struct Exclusion {
    control: PodSecurityControl,
    images: Box<[Glob]>,
    field: Box<str>,
    values: Box<[Glob]>,
}

impl Exclusions {
    pub(crate) fn compile(entries: &[PodSecurityExclusion]) -> Self {
        let globs = |patterns: &[String]| patterns.iter().map(|pattern| Glob::new(pattern)).collect();
        let compile = |entry: &PodSecurityExclusion| Exclusion {
            control: entry.control_name,
            images: globs(&entry.images),
            field: entry.restricted_field.as_str().into(),
            values: globs(&entry.values),
        };
        Exclusions(entries.iter().map(compile).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn cover(&self, violation: &Violation<'_>) -> bool {
        self.0.iter().any(|exclusion| exclusion.covers(violation))
    }
}

impl Exclusion {
    fn covers(&self, violation: &Violation<'_>) -> bool {
        let listed = |globs: &[Glob], text: &str| globs.iter().any(|glob| glob.matches(text));
        let place = || match &*self.images {
            [] => violation.pod_level,
            images => violation.container.is_some_and(|container| listed(images, container.text_at(&["image"]))),
        };
        let values = || match violation.offence {
            Offence::Missing | Offence::Present => true,
            Offence::Value(value) => listed(&self.values, value),
            Offence::Values(values) => values.iter().all(|value| listed(&self.values, value)),
        };
        violation.check.control == Some(self.control)
            && place()
            && (self.field.is_empty() || starred(violation.field).eq(self.field.bytes()))
            && (self.values.is_empty() || values())
    }
}

/// A field path with a `*` for each run of digits.
fn starred(field: &str) -> impl Iterator<Item = u8> {
    let runs = field.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    runs.filter_map(<[u8]>::first).map(|&byte| if byte.is_ascii_digit() { b'*' } else { byte })
}
