//! Writes YAML that kubectl reads back as the same value.

use anyhow::Result;
use serde::Serialize;

pub(crate) fn text(value: &impl Serialize) -> Result<String> {
    let options = serde_saphyr::ser_options! { compact_list_indent: true, min_fold_chars: usize::MAX, folded_wrap_chars: usize::MAX };
    Ok(serde_saphyr::to_string_with_options(value, options)?)
}
