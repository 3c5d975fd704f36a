//! `&&`, `||`, `!` and `? :`.

use std::mem::discriminant;

use super::{Expr, FALSE, Op, TRUE, join, list};

const OPPOSITES: [(&str, &str); 4] = [("==", "!="), ("<", ">="), (">", "<="), ("all", "exists")];

pub(crate) fn and(operands: impl IntoIterator<Item = Expr>) -> Expr {
    chain(Op::And, operands)
}

pub(crate) fn or(operands: impl IntoIterator<Item = Expr>) -> Expr {
    chain(Op::Or, operands)
}

pub(crate) fn not(operand: Expr) -> Expr {
    let opposite = |word: &str| {
        OPPOSITES.into_iter().find_map(|(a, b)| if word == a { Some(b) } else { (word == b).then_some(a) })
    };
    let rest_negated = |children: Vec<Expr>| {
        children.into_iter().enumerate().map(|(index, child)| if index == 0 { child } else { not(child) }).collect()
    };
    match operand {
        Expr::Bool(value) => Expr::Bool(!value),
        Expr::Node(Op::Not, inner) => and(inner),
        Expr::Node(Op::And, operands) => or(operands.into_iter().map(not)),
        Expr::Node(Op::Or, operands) => and(operands.into_iter().map(not)),
        Expr::Node(Op::Choose, parts) => Expr::Node(Op::Choose, rest_negated(parts)),
        Expr::Node(Op::Compare(sign), sides) if let Some(sign) = opposite(sign) => Expr::Node(Op::Compare(sign), sides),
        Expr::Node(Op::Loop(word, variables), parts) if let Some(word) = opposite(word) => {
            Expr::Node(Op::Loop(word, variables), rest_negated(parts))
        }
        other => Expr::Node(Op::Not, vec![other]),
    }
}

/// Unlike `&&` and `||`, this never absorbs an error in `condition`.
pub(crate) fn choose(condition: Expr, yes: Expr, no: Expr) -> Expr {
    match (condition, yes, no) {
        (TRUE, chosen, _) | (FALSE, _, chosen) => chosen,
        (condition, TRUE, FALSE) => condition,
        (condition, FALSE, TRUE) => not(condition),
        (Expr::Node(Op::Not, inner), yes, no) => choose(and(inner), no, yes),
        (condition, yes, no) => Expr::Node(Op::Choose, vec![condition, yes, no]),
    }
}

fn chain(operator: Op, operands: impl IntoIterator<Item = Expr>) -> Expr {
    let is_and = operator == Op::And;
    let (neutral, decisive) = (Expr::Bool(is_and), Expr::Bool(!is_and));
    let mut kept: Vec<Expr> = Vec::new();
    for operand in operands.into_iter().flat_map(|operand| operand.operands(&operator)) {
        if operand == decisive {
            return decisive;
        }
        if operand == neutral || kept.contains(&operand) {
            continue;
        }
        let merge = |earlier: &Expr| {
            merged_loops(is_and, earlier, &operand).or_else(|| merged_choices(earlier, &operand).filter(|_| !is_and))
        };
        match kept.iter_mut().find_map(|earlier| Some((merge(earlier)?, earlier))) {
            Some((merged, earlier)) => *earlier = merged,
            None => kept.push(operand),
        }
    }
    Expr::of_operands(operator, kept, neutral)
}

/// `a.all(x, p) && b.all(y, p)` is `(a + b).all(x, p)`.
fn merged_loops(is_and: bool, left: &Expr, right: &Expr) -> Option<Expr> {
    let (Expr::Node(op @ Op::Loop(first, ours), _), Expr::Node(Op::Loop(second, theirs), _)) = (left, right) else {
        return None;
    };
    let ([range, body], [more, other]) = (left.children(), right.children()) else { return None };
    let (ours, theirs) = (ours.first()?, theirs.first()?);
    let are_alike = first == second
        && *first == (if is_and { "all" } else { "exists" })
        // Only lists can be joined, and the variable of a loop over a map is called `key`.
        && !ours.starts_with("key#")
        && !theirs.starts_with("key#")
        && body.print() == other.clone().substitute(theirs, &Expr::Name(ours.clone())).print();
    are_alike.then(|| Expr::Node(op.clone(), vec![join([range.clone(), more.clone()]), body.clone()]))
}

/// `x == 1 || x == 2` is `x in [1, 2]`.
fn merged_choices(left: &Expr, right: &Expr) -> Option<Expr> {
    fn choices(test: &Expr) -> Option<(&Expr, &[Expr])> {
        match (test, test.children()) {
            (Expr::Node(Op::Compare("=="), _), [subject, choice @ (Expr::Str(_) | Expr::Number(_))]) => {
                Some((subject, std::slice::from_ref(choice)))
            }
            (Expr::Node(Op::Compare("in"), _), [subject, all @ Expr::Node(Op::List, choices)]) => {
                all.is_constant().then_some((subject, choices))
            }
            _ => None,
        }
    }
    let ((subject, ours), (other, theirs)) = (choices(left)?, choices(right)?);
    let are_alike = subject == other && ours.first().map(discriminant) == theirs.first().map(discriminant);
    let all = ours.iter().chain(theirs.iter().filter(|choice| !ours.contains(choice))).cloned();
    are_alike.then(|| Expr::Node(Op::Compare("in"), vec![subject.clone(), list(all)]))
}
