//! The reference of values, from each chart's values.yaml and its comments.

use anyhow::{Context, Result};
use serde_json::Value;

use super::{code, table};

const HEADER: [&str; 3] = ["Value", "Default", "Meaning"];

/// The anchors of values that several keys share, with the place of that key in a path.
const SHARED: [(&str, usize); 2] = [("&controller", 0), ("&target", 1)];

/// A chart that takes the values of another.
pub(super) struct Chart {
    pub(super) values: String,
    pub(super) unsupported: Vec<Value>,
}

pub(super) fn page(engine: &Chart, policies: &str, viewer: &Chart) -> Result<String> {
    Ok(format!(
        "# Values of the charts

## ephor

`*` stands for each of `admissionController`, `backgroundController`, `cleanupController` and `reportsController`.

{}
### Values that are refused

These values of Kyverno's chart are accepted only at their defaults, or when empty or false.

{}
## ephor-policies

{}
## ephor-ui

`*` stands for each type of [target](../notifications.md).

{}
### Values of Policy Reporter that are refused

These are accepted only at their defaults, or when empty or false. `*` stands for `ui` and `plugin.kyverno`.

{}",
        table(HEADER, rows(&engine.values)?),
        refused(engine),
        table(HEADER, rows(policies)?),
        table(HEADER, rows(&viewer.values)?),
        refused(viewer),
    ))
}

fn refused(chart: &Chart) -> String {
    let rows = chart.unsupported.iter().filter_map(|group| {
        let names: Vec<_> = group.get("values")?.as_object()?.keys().map(|name| code(name)).collect();
        Some([names.join(", "), group.get("advice")?.as_str()?.into()])
    });
    table(["Value", "Why, or what to do"], rows)
}

/// One row for each key that has a comment or a value of its own.
fn rows(file: &str) -> Result<Vec<[String; 3]>> {
    let values: Value = serde_saphyr::from_str(file)?;
    // The keys above a line, each with its indentation and with what follows its colon.
    let (mut above, mut comment, mut rows) = (Vec::<(usize, &str, &str)>::new(), Vec::new(), Vec::new());
    for line in file.lines() {
        let (text, depth) = (line.trim_start(), line.len() - line.trim_start().len());
        if let Some(words) = text.strip_prefix('#') {
            comment.push(words.trim());
            continue;
        }
        let meaning = std::mem::take(&mut comment).join(" ");
        let Some((key, rest)) = text.split_once(':') else { continue };
        above.retain(|(outer, ..)| *outer < depth);
        above.push((depth, key, rest.trim()));
        if key == "<<" || above.iter().any(|(_, key, _)| key.starts_with('-')) {
            continue;
        }
        let mut path: Vec<_> = above.iter().map(|(_, key, _)| *key).filter(|key| *key != "<<").collect();
        let default = path.iter().try_fold(&values, |value, key| value.get(key));
        let default = default.with_context(|| format!("failed to find {} among the values", path.join(".")))?;
        let shared = SHARED.iter().find(|(anchor, _)| above.iter().any(|(.., rest)| rest == anchor));
        if let Some(key) = shared.and_then(|(_, place)| path.get_mut(*place)) {
            *key = "*";
        }
        let opens_map = default.is_object() && (rest.is_empty() || rest.trim().starts_with('&'));
        if !opens_map || !meaning.is_empty() {
            let default = if opens_map || default.is_null() { String::new() } else { default.to_string() };
            rows.push([code(&path.join(".")), code(&default), meaning]);
        }
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_has_the_path_the_default_and_the_comment_above() {
        let file = "# Lost.\n\na:\n  <<: &controller\n    # One\n    # two.\n    b: 1\n  c:\n    - d: x\n      e: z\n# Map.\nf:\n  g: ~\n";
        let expected = [
            ["`*.b`", "`1`", "One two."],
            ["`a.c`", r#"`[{"d":"x","e":"z"}]`"#, ""],
            ["`f`", "", "Map."],
            ["`f.g`", "", ""],
        ];
        assert_eq!(rows(file).unwrap(), expected);
    }
}
