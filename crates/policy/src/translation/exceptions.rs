//! CEL exceptions in a native policy: a full one becomes a condition, and the lists of the others become variables.

use ephor_api::cel::{PolicyExceptionSpec, Variable};
use serde_json::Value;

use super::{Draft, decline, list};
use crate::ActivePolicy;

type Listed = fn(&PolicyExceptionSpec) -> &[String];

const LISTS: [(&str, Listed); 2] =
    [("allowedImages", |spec| &spec.images), ("allowedValues", |spec| &spec.allowed_values)];

pub(super) fn fold_in(mut draft: Draft, active: &ActivePolicy) -> Result<Draft, String> {
    let specs = active.exceptions().map(|exception| &exception.spec);
    let (full, partial): (Vec<_>, Vec<_>) =
        specs.partition(|spec| LISTS.iter().all(|(_, listed)| listed(spec).is_empty()));
    let own_conditions = draft.conditions.len();
    for spec in &full {
        let name = spec.match_conditions.first().map_or("exception", |condition| &condition.name);
        draft.add_condition(name, format!("!{}", applies(spec)));
    }
    draft.conditions.rotate_left(own_conditions);

    // Joined lists would give the images of one exception the values of another.
    let is_shared = |(_, listed): &(&str, Listed)| partial.is_sorted_by(|a, b| listed(a) == listed(b));
    decline(!LISTS.iter().any(is_shared), "PolicyExceptions with different images and values are not applicable")?;
    for (name, listed) in LISTS {
        let (read, variable) = (format!("exceptions.{name}"), format!("variables.{name}"));
        let first_reader = draft.variables.iter().position(|it| it.expression.contains(&read));
        if first_reader.is_none() && !draft.rest.to_string().contains(&read) {
            continue;
        }
        decline(draft.variables.iter().any(|it| it.name == name), &format!("the variable {name} is taken"))?;
        draft.variables.iter_mut().for_each(|it| it.expression = it.expression.replace(&read, &variable));
        replace(&mut draft.rest, &read, &variable);
        let term = |spec: &&PolicyExceptionSpec| match spec.match_conditions.as_slice() {
            [] => list(listed(spec)),
            _ => format!("({} ? {} : [])", applies(spec), list(listed(spec))),
        };
        let expression = partial.iter().map(term).reduce(|all, next| format!("{all} + {next}"));
        let defined = Variable { name: name.into(), expression: expression.unwrap_or_else(|| list(&[])) };
        draft.variables.insert(first_reader.unwrap_or(draft.variables.len()), defined);
    }
    Ok(draft)
}

/// True if all its conditions are, in parentheses.
fn applies(spec: &PolicyExceptionSpec) -> String {
    let enclosed = |expression: &str| {
        // A comment would swallow the parenthesis.
        format!("({expression}{})", if expression.contains("//") { "\n" } else { "" })
    };
    let terms: Vec<String> = spec.match_conditions.iter().map(|condition| enclosed(&condition.expression)).collect();
    match terms.as_slice() {
        [] => "(true)".into(),
        [only] => only.clone(),
        several => format!("({})", several.join(" && ")),
    }
}

fn replace(value: &mut Value, from: &str, to: &str) {
    match value {
        Value::String(text) => *text = text.replace(from, to),
        Value::Array(items) => items.iter_mut().for_each(|item| replace(item, from, to)),
        Value::Object(members) => {
            members.iter_mut().filter(|(key, _)| *key != "message").for_each(|(_, member)| replace(member, from, to));
        }
        _ => {}
    }
}
