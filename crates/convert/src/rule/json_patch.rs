//! `patchesJson6902`, which unlike CEL's JSON patch creates missing parents and passes over what it cannot remove.

use ephor_formats::pointer;
use ephor_formats::yaml;

use super::merge::Turn;
use super::steps::Step;
use crate::cel::{self, EMPTY_LIST, EMPTY_MAP, Expr, Op, TRUE, not, text};
use crate::data::Kind;
use crate::query::{Marked, Scope, Value, document};
use crate::{Refusal, Result, refuse};

pub(super) fn translate(scope: &Scope, turns: &[Turn], written: &str) -> Result<Vec<Step>> {
    let marked = scope.marked(written)?;
    let parsed = yaml::first_document(&marked.yaml());
    let parsed =
        parsed.map_err(|cause| Refusal::new(format!("patchesJson6902 is no YAML until it is filled in: {cause}")))?;
    let Some(operations) = parsed.root().as_array() else {
        return refuse("patchesJson6902 is no list until it is filled in");
    };
    let (mut steps, mut made) = (Vec::new(), Vec::new());
    for operation in operations {
        let (op, pointer) = (operation.text_at(&["op"]), operation.text_at(&["path"]));
        let (mut old, mut path) = (scope.pod(), text(""));
        for segment in pointer.split('/').skip(1) {
            let is_position = segment == "-" || segment.parse::<i64>().is_ok() || position(&marked, segment).is_some();
            if op == "add"
                && !made.iter().any(|own| is_within(&path, own))
                && !steps.contains(&prepare(&old, &path, is_position))
            {
                steps.extend(Some(prepare(&old, &path, is_position)).filter(|_| old.has != TRUE));
            }
            path = cel::join([path, text("/"), marked.text(segment)?.get]);
            old = descend(&old, &marked, segment, turns)?;
        }
        let value = || {
            Ok::<_, Refusal>(
                document(operation.get("value").unwrap_or_default(), &|own| marked.literal(own))?.or(Expr::Null),
            )
        };
        let is_there = if made.contains(&path) { TRUE } else { old.has };
        match op {
            "remove" => steps.extend(Step::when(is_there, vec![Step::remove(path)])),
            "replace" if is_there == TRUE => steps.push(Step::Operation { op: "replace", path, value: Some(value()?) }),
            "add" | "replace" => {
                // CEL's `replace` would add a missing key. The classic one is an error then, as `remove` is.
                steps.extend((op == "replace").then(|| Step::remove(path.clone())));
                steps.push(Step::add(path.clone(), value()?));
                made.push(path);
            }
            _ => return refuse(format!("the operation `{op}` has no translation")),
        }
    }
    Ok(steps)
}

fn prepare(parent: &Value, path: &Expr, is_list: bool) -> Step {
    Step::When(not(parent.has.clone()), vec![Step::add(path.clone(), if is_list { EMPTY_LIST } else { EMPTY_MAP })])
}

/// Whether an earlier operation has written this path, or one above it.
fn is_within(path: &Expr, written: &Expr) -> bool {
    let flat = |path: &Expr| {
        let piece = |piece: Expr| piece.as_str().map_or_else(|| piece.print(), Into::into);
        path.clone().operands(&Op::Plus).into_iter().map(piece).collect::<String>() + "/"
    };
    flat(path).starts_with(&flat(written))
}

/// The loop variable that a whole segment stands for.
fn position(marked: &Marked, segment: &str) -> Option<Expr> {
    marked.value(segment).ok().filter(|value| value.kind() == Kind::Number).map(|value| value.get)
}

fn descend(parent: &Value, marked: &Marked, segment: &str, turns: &[Turn]) -> Result<Value> {
    if let Some(index) = position(marked, segment) {
        let lists = [parent.get.clone(), parent.or(EMPTY_LIST)];
        return match turns.iter().find(|turn| cel::name(&turn.index) == index && lists.contains(&turn.list)) {
            Some(turn) => Ok(turn.element.clone()),
            None => refuse("a position in the patch's path is not that of the loop's element"),
        };
    }
    Ok(match segment.parse() {
        Ok(index) => parent.index(index),
        Err(_) if segment == "-" => Value { field: parent.field.item(), ..Value::null() },
        Err(_) => parent.member(marked.text(&pointer::unescape(segment))?.get),
    })
}
