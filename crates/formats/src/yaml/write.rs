//! Writes YAML that kubectl reads back as the same value.

use serde::{Serialize, Serializer};
use serde_json::Value;

const FIRST_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

pub fn text(value: &impl Serialize) -> Result<String, serde_saphyr::ser::Error> {
    let options = serde_saphyr::ser_options! { compact_list_indent: true, min_fold_chars: usize::MAX, folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(value, options)
}

/// For a file that people will edit: the type and the name come first.
pub fn manifest(object: &Value) -> Result<String, serde_saphyr::ser::Error> {
    text(&TypeFirst(object))
}

struct TypeFirst<'a>(&'a Value);

impl Serialize for TypeFirst<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut fields: Vec<_> = self.0.as_object().into_iter().flatten().collect();
        fields.sort_by_key(|(key, _)| !FIRST_FIELDS.contains(&key.as_str()));
        out.collect_map(fields)
    }
}
