//! What evaluation reads of a program.

use ephor_json::Footprint;

use crate::program::{Constant, Node, Op};
use crate::{Program, Variables};

impl Program {
    /// Adds the nodes in about the order in which they run.
    pub fn mark(&self, footprint: &mut Footprint) {
        footprint.add(self);
        self.root.mark(footprint);
    }
}

impl Variables {
    /// Adds every variable, whether or not an expression reads it.
    pub fn mark(&self, footprint: &mut Footprint) {
        footprint.add(&*self.0);
        self.0.iter().flat_map(|variable| &variable.program).for_each(|program| program.mark(footprint));
    }
}

impl Node {
    fn mark(&self, footprint: &mut Footprint) {
        footprint.add(self);
        match &self.op {
            Op::Constant(Constant::List(items)) => footprint.add(&**items),
            Op::Select(operand, chain) => {
                operand.mark(footprint);
                footprint.add(&**chain);
            }
            Op::Index(pair, _)
            | Op::Equal(pair)
            | Op::NotEqual(pair)
            | Op::Otherwise(pair, _)
            | Op::AndThen(pair)
            | Op::Bind(pair) => mark_all(&**pair, footprint),
            Op::All(operands) | Op::Any(operands) | Op::Call(_, operands) => mark_all(&**operands, footprint),
            Op::Conditional(parts) => mark_all(&**parts, footprint),
            Op::Loop(it) => mark_all([&it.range].into_iter().chain(&it.filter).chain([&it.body]), footprint),
            Op::List(elements) => mark_all(elements.iter().map(|element| &element.value), footprint),
            _ => {}
        }
    }
}

fn mark_all<'n>(nodes: impl IntoIterator<Item = &'n Node>, footprint: &mut Footprint) {
    nodes.into_iter().for_each(|node| node.mark(footprint));
}
