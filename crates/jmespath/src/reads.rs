//! Finds what a query reads from its root.

use crate::ast::{Kind, Node, Span};

type Path<'q> = Vec<&'q str>;

pub(crate) fn collect<'q>(root: &Node<'q>, holes: &[Span], found: &mut Vec<Path<'q>>) {
    Tracer { holes, found }.consume(root, Some(&Vec::new()));
}

struct Tracer<'t, 'q> {
    holes: &'t [Span],
    found: &'t mut Vec<Path<'q>>,
}

impl<'q> Tracer<'_, 'q> {
    fn consume(&mut self, node: &Node<'q>, current: Option<&Path<'q>>) {
        let path = self.trace(node, current);
        self.found.extend(path);
    }

    /// The path that a node's value has, if it is a plain one. What is read on the way to any other value is recorded.
    fn trace(&mut self, node: &Node<'q>, current: Option<&Path<'q>>) -> Option<Path<'q>> {
        let path = current?;
        match node.kind {
            Kind::Current | Kind::Identity => return Some(path.clone()),
            Kind::Field(_) if node.span.holds_any(self.holes) => self.found.push(path.clone()),
            Kind::Field(name) => return Some([path.as_slice(), &[name]].concat()),
            Kind::Subexpression([left, right]) | Kind::Pipe([left, right]) => {
                let left = self.trace(left, current)?;
                let before = self.found.len();
                let right = self.trace(right, Some(&left));
                if right.is_none() && self.found.len() == before && !left.is_empty() {
                    self.found.push(left);
                }
                return right;
            }
            Kind::Indexed([source, _])
            | Kind::Projection([source, _])
            | Kind::ValueProjection([source, _])
            | Kind::Filter([source, ..]) => self.consume(source, current),
            Kind::Reference(_) => {}
            other => other.children().iter().for_each(|child| self.consume(child, current)),
        }
        None
    }
}
