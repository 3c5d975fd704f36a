//! A JSON patch whose operations depend on the object.

use ephor_formats::pointer;

use crate::cel::{self, EMPTY_LIST, Expr, FALSE, Op, TRUE, and, choose, name, text};

#[derive(Clone, PartialEq)]
pub(super) enum Step {
    Operation { op: &'static str, path: Expr, value: Option<Expr> },
    When(Expr, Vec<Step>),
    Each(Box<Each>),
}

#[derive(Clone, PartialEq)]
pub(super) struct Each {
    pub(super) list: Expr,
    pub(super) index: String,
    pub(super) item: String,
    pub(super) keep: Expr,
    pub(super) backwards: bool,
    pub(super) steps: Vec<Step>,
}

impl Step {
    pub(super) fn add(path: Expr, value: Expr) -> Step {
        Step::Operation { op: "add", path, value: Some(value) }
    }

    pub(super) fn remove(path: Expr) -> Step {
        Step::Operation { op: "remove", path, value: None }
    }

    pub(super) fn when(condition: Expr, steps: Vec<Step>) -> Vec<Step> {
        match condition {
            _ if steps.is_empty() => steps,
            TRUE => steps,
            FALSE => Vec::new(),
            _ => vec![Step::When(condition, steps)],
        }
    }

    /// Whether it adds an empty map or list, for later steps to fill.
    pub(super) fn is_preparation(&self) -> bool {
        let is_empty = |value: &Expr| *value == EMPTY_LIST || *value == cel::EMPTY_MAP;
        matches!(self, Step::When(_, steps) if matches!(steps.as_slice(), [Step::Operation { value: Some(value), .. }] if is_empty(value)))
    }
}

impl Each {
    /// A patch is worked out on the object as it was, so a step that a merge would make only once must leave the loop.
    pub(super) fn into_steps(self, is_once: impl Fn(&Step) -> bool) -> Vec<Step> {
        let is_invariant = |step: &Step| {
            let code = expression(vec![step.clone()]);
            is_once(step) && !code.mentions(&self.index) && !code.mentions(&self.item)
        };
        let (once, steps): (Vec<_>, Vec<_>) = self.steps.iter().cloned().partition(is_invariant);
        let mut all = Step::when(cel::exists(self.list.clone(), &self.item, self.keep.clone()), once);
        if !steps.is_empty() && self.keep != FALSE && self.list != EMPTY_LIST {
            all.push(Step::Each(Box::new(Each { steps, ..self })));
        }
        all
    }
}

/// A path with one more key.
pub(super) fn below(path: &Expr, key: &Expr) -> Expr {
    cel::join([path.clone(), text("/")].into_iter().chain(key.clone().operands(&Op::Plus).into_iter().map(escaped)))
}

/// A path with one more position.
pub(super) fn at_index(path: &Expr, index: &str) -> Expr {
    cel::join([path.clone(), text("/"), cel::call("string", [name(index)])])
}

fn escaped(key: Expr) -> Expr {
    match key {
        Expr::Str(known) => Expr::Str(pointer::escape(&known)),
        computed => name("jsonpatch").method("escapeKey", [computed]),
    }
}

pub(super) fn expression(steps: Vec<Step>) -> Expr {
    let one = |step| match step {
        Step::Operation { op, path, value } => {
            let fields = ["op", "path", "value"].into_iter().take(2 + usize::from(value.is_some())).map(Into::into);
            let values = [text(op), path].into_iter().chain(value);
            cel::list([Expr::Node(Op::Record("JSONPatch".into(), fields.collect()), values.collect())])
        }
        Step::When(outer, steps) => match <[Step; 1]>::try_from(steps) {
            Ok([Step::When(inner, steps)]) => choose(and([outer, inner]), expression(steps), EMPTY_LIST),
            Ok(only) => choose(outer, expression(only.into()), EMPTY_LIST),
            Err(steps) => choose(outer, expression(steps), EMPTY_LIST),
        },
        Step::Each(each) => {
            let Each { list, index, item, keep, backwards, steps } = *each;
            let arguments = Some(keep).filter(|keep| *keep != TRUE).into_iter().chain([expression(steps)]);
            let lists = cel::each(list, "transformList", &[&index, &item], arguments.collect());
            if backwards { lists.method("reverse", []) } else { lists }.method("flatten", [])
        }
    };
    cel::join(steps.into_iter().map(one))
}
