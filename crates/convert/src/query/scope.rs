//! What the names in a query mean, and the variables of the policy that is being written.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Parts, Value};
use crate::cel::{self, Expr, Op, name};
use crate::data::{Kind, Survey};
use crate::rule::Reach;
use crate::{Result, refuse};

/// The call by which a lookup raises an error if the object is not there.
pub(super) const PRESENT: &str = "optional.ofNonZeroValue";

/// One CEL policy in the making.
pub(crate) struct Draft {
    pub(crate) survey: Rc<Survey>,
    pub(crate) reach: Reach,
    /// The namespace of a Policy.
    pub(crate) namespace: String,
    variables: RefCell<Vec<(String, Expr)>>,
}

#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) draft: Rc<Draft>,
    /// Those that the request may have.
    pub(crate) operations: Vec<&'static str>,
    /// The old object is being judged as if it were created.
    pub(crate) is_past: bool,
    /// Which mutation this is. A variable keeps its first value, so each needs its own view of the object.
    pub(crate) stage: usize,
    /// How many loops it is inside.
    pub(crate) depth: usize,
    /// A context entry that cannot be translated matters only if it is read.
    bindings: Vec<(String, Result<Value>)>,
}

impl Draft {
    pub(crate) fn new(survey: &Rc<Survey>, reach: Reach, namespace: &str) -> Rc<Self> {
        Rc::new(Draft { survey: Rc::clone(survey), reach, namespace: namespace.into(), variables: RefCell::default() })
    }

    /// Names an expression, unless it has a name already.
    pub(crate) fn define(&self, hint: &str, expr: Expr) -> Expr {
        let mut variables = self.variables.borrow_mut();
        let hint: String = hint.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let hint = if cel::is_identifier(&hint) { hint } else { format!("_{hint}") };
        let (mut chosen, printed) = (hint.clone(), expr.print());
        for number in 2.. {
            match variables.iter().find(|known| known.0 == chosen) {
                Some(known) if known.1.print() == printed => break,
                Some(_) => chosen = format!("{hint}{number}"),
                None => {
                    variables.push((chosen.clone(), expr));
                    break;
                }
            }
        }
        reference(&chosen)
    }

    /// Names each joined list that a loop runs over, such as all the containers of a Pod.
    pub(crate) fn share_lists(&self, expr: Expr) -> Expr {
        expr.rewrite(&|part| match part {
            Expr::Node(Op::Loop(word, variables), mut parts) => {
                let is_local = |part: &Expr| matches!(part, Expr::Name(own) if own.contains('#'));
                if let Some(range @ Expr::Node(Op::Plus, _)) = parts.first_mut()
                    && range.count(&is_local) == 0
                {
                    let item = variables.last().and_then(|variable| variable.split('#').next()).unwrap_or("item");
                    *range = self.define(&format!("{item}s"), range.clone());
                }
                Expr::Node(Op::Loop(word, variables), parts)
            }
            other => other,
        })
    }

    /// The variables that these expressions need, in order.
    pub(crate) fn variables<'e>(&self, users: impl Iterator<Item = &'e Expr>) -> Vec<(String, Expr)> {
        let (mut users, mut needed): (Vec<_>, Vec<_>) = (users.cloned().collect(), Vec::new());
        for (own, expr) in self.variables.borrow().iter().rev() {
            if users.iter().any(|user| uses(user, own)) {
                users.push(expr.clone());
                needed.insert(0, (own.clone(), expr.clone()));
            }
        }
        needed
    }

    /// Whether it fetches an object that may not be there.
    pub(crate) fn may_miss(&self, expr: &Expr) -> bool {
        expr.mentions(PRESENT) || self.variables([expr].into_iter()).iter().any(|known| known.1.mentions(PRESENT))
    }

    /// The expression for a place that has no variables, if it can do without.
    pub(crate) fn standalone(&self, expr: &Expr) -> Option<Expr> {
        let subject = self.variables.borrow().iter().find(|known| known.0 == "subject").map(|known| known.1.clone());
        let inline = |part: Expr| subject.clone().filter(|_| part == reference("subject")).unwrap_or(part);
        Some(expr.clone().rewrite(&inline)).filter(|expr| !expr.mentions("variables"))
    }

    /// The expression as the API server can evaluate it, which a policy's match condition must be.
    pub(crate) fn portable(&self, expr: &Expr) -> Option<Expr> {
        let foreign = ["namespaceObject", "json", "base64", "parseServiceAccount"];
        self.standalone(expr).filter(|expr| !foreign.iter().any(|word| expr.mentions(word)))
    }
}

fn reference(variable: &str) -> Expr {
    name("variables").dot(variable)
}

fn uses(user: &Expr, variable: &str) -> bool {
    let (whole, written) = (reference(variable), format!("variables.{variable}"));
    user.count(&|part| *part == whole || matches!(part, Expr::Written(source) if source.contains(&written))) > 0
}

impl Scope {
    pub(crate) fn new(draft: &Rc<Draft>, operations: &[&'static str]) -> Self {
        let (draft, operations) = (Rc::clone(draft), operations.into());
        Scope { draft, operations, is_past: false, stage: 0, depth: 0, bindings: Vec::new() }
    }

    pub(crate) fn survey(&self) -> &Survey {
        &self.draft.survey
    }

    pub(super) fn bind(&mut self, name: &str, value: Result<Value>) {
        self.bindings.push((name.into(), value));
    }

    /// The scope of a loop's body. Validations have no index.
    pub(crate) fn enter(&self, element: &Value, index: Option<&str>) -> Scope {
        let mut inner = Scope { depth: self.depth + 1, ..self.clone() };
        let index = match index {
            Some(index) => Ok(Value::of(Kind::Number, name(index))),
            None => refuse("`elementIndex` has a translation only in mutations"),
        };
        for suffix in [String::new(), self.depth.to_string()] {
            inner.bind(&format!("element{suffix}"), Ok(element.clone()));
            inner.bind(&format!("elementIndex{suffix}"), index.clone());
        }
        inner
    }

    /// Inside a loop an expression cannot be a variable, and stays as it is.
    pub(super) fn define(&self, hint: &str, expr: Expr) -> Expr {
        match self.depth {
            0 if self.is_past => self.draft.define(&format!("{hint}Before"), expr),
            0 => self.draft.define(hint, expr),
            _ => expr,
        }
    }

    pub(super) fn variable(&self, wanted: &str) -> Result<Value> {
        match (self.bindings.iter().rfind(|binding| binding.0 == wanted), wanted) {
            (Some((_, value)), _) => value.clone(),
            (_, "request") => Ok(Value { parts: Parts::Request, ..Value::of(Kind::Map, name("request")) }),
            (_, "images") => self.images(),
            (_, "serviceAccountName") => Ok(self.service_account("Name")),
            (_, "serviceAccountNamespace") => Ok(self.service_account("Namespace")),
            // Authors write `|| ""` for an empty string, and get a name that nothing has.
            (_, "") => Ok(Value::null()),
            _ => refuse(format!("the variable `{wanted}` is not defined, or has no counterpart in CEL")),
        }
    }
}
