//! Macros over lists and maps. Loops over the result of another loop become one.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::{EMPTY_LIST, EMPTY_MAP, Expr, FALSE, Op, TRUE, and, name, not, or};

/// A variable that no other has. The printer drops the number, unless that would hide an outer variable.
pub(crate) fn fresh(hint: &str) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("{hint}#{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

pub(crate) fn each(range: Expr, word: &'static str, variables: &[&str], arguments: Vec<Expr>) -> Expr {
    let variables = variables.iter().map(|variable| (*variable).to_owned()).collect();
    Expr::Node(Op::Loop(word, variables), [range].into_iter().chain(arguments).collect())
}

pub(crate) fn all(range: Expr, variable: &str, body: Expr) -> Expr {
    not(exists(range, variable, not(body)))
}

pub(crate) fn exists(range: Expr, variable: &str, body: Expr) -> Expr {
    if body == FALSE || range == EMPTY_LIST || range == EMPTY_MAP {
        return FALSE;
    }
    if let Some((inner, own, keep, value)) = as_map(&range) {
        return exists(inner.clone(), own, and([keep, body.substitute(variable, &value)]));
    }
    if let (Expr::Node(Op::Method("flatten"), _), [lists]) = (&range, range.children())
        && let Some((inner, own, keep, value)) = as_map(lists)
    {
        return exists(inner.clone(), own, and([keep, exists(value, variable, body)]));
    }
    let item = name(variable);
    let sought = match (&body, body.children()) {
        (Expr::Node(Op::Compare("=="), _), [left, right]) if *left == item => Some(right),
        (Expr::Node(Op::Compare("=="), _), [left, right]) if *right == item => Some(left),
        _ => None,
    };
    match sought.filter(|sought| !sought.mentions(variable)) {
        Some(sought) => Expr::Node(Op::Compare("in"), vec![sought.clone(), range]),
        None if body == TRUE => range.is_filled(),
        None => each(range, "exists", &[variable], vec![body]),
    }
}

pub(crate) fn is_in(item: Expr, range: Expr) -> Expr {
    match range {
        Expr::Node(Op::List, choices) => or(choices.into_iter().map(|choice| item.clone().equals(choice))),
        range => {
            let variable = fresh("item");
            exists(range, &variable, name(&variable).equals(item))
        }
    }
}

/// The `value` of each item for which `keep` holds.
pub(crate) fn map(range: Expr, variable: &str, keep: Expr, value: Expr) -> Expr {
    let is_item = value == name(variable) && !variable.starts_with("key#");
    match keep {
        _ if keep == FALSE || range == EMPTY_LIST || range == EMPTY_MAP => EMPTY_LIST,
        TRUE if is_item => range,
        keep if is_item => each(range, "filter", &[variable], vec![keep]),
        TRUE => each(range, "map", &[variable], vec![value]),
        keep => each(range, "map", &[variable], vec![keep, value]),
    }
}

/// The arguments of the call of [`map`] that gave this.
fn as_map(expr: &Expr) -> Option<(&Expr, &str, Expr, Expr)> {
    let Expr::Node(Op::Loop(word, variables), parts) = expr else { return None };
    let variable = variables.first()?;
    match (*word, parts.as_slice()) {
        ("filter", [range, keep]) => Some((range, variable, keep.clone(), name(variable))),
        ("map", [range, value]) => Some((range, variable, TRUE, value.clone())),
        ("map", [range, keep, value]) => Some((range, variable, keep.clone(), value.clone())),
        _ => None,
    }
}
