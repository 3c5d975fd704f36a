//! Computes ahead of time what does not depend on any input.

use std::mem;

use ephor_json::Arena;
use ephor_lookup::Answers;

use crate::eval::Machine;
use crate::limits;
use crate::program::{Constant, Node, Op};
use crate::value::Value;

/// Replaces a node whose parts are all constants. One that fails or costs much stays, and does so when it runs.
pub(super) fn fold(node: &mut Node) {
    let is_constant = |node: &Node| matches!(node.op, Op::Constant(_));
    let folded = match &mut node.op {
        Op::List(items) if items.iter().all(|item| !item.optional && is_constant(&item.value)) => {
            let constants = mem::take(items).into_iter().filter_map(|item| match item.value.op {
                Op::Constant(constant) => Some(constant),
                _ => None,
            });
            Some(Constant::List(constants.collect()))
        }
        Op::Map(map) if map.type_name.is_none() && map.entries.is_empty() => Some(Constant::EmptyMap),
        Op::Call(callee, args) if !callee.group.is_volatile() && args.iter().all(is_constant) => compute(node),
        Op::Equal(pair) | Op::NotEqual(pair) if pair.iter().all(is_constant) => compute(node),
        _ => None,
    };
    if let Some(constant) = folded {
        node.op = Op::Constant(constant);
    }
}

fn compute(node: &Node) -> Option<Constant> {
    let (arena, answers) = (Arena::new(), Answers::new(jiff::Timestamp::UNIX_EPOCH, 0));
    let machine = Machine::for_constants(&arena, &answers);
    constant(machine.eval(node, None).ok()?, &mut limits::FOLDING.into())
}

fn constant(value: Value, room: &mut usize) -> Option<Constant> {
    *room = room.checked_sub(size_of::<Constant>() + value.byte_length())?;
    Some(match value {
        Value::Null => Constant::Null,
        Value::Bool(value) => Constant::Bool(value),
        Value::Int(value) => Constant::Int(value),
        Value::Uint(value) => Constant::Uint(value),
        Value::Double(value) => Constant::Double(value),
        Value::Str(text) => Constant::Str(text.into()),
        Value::Bytes(bytes) => Constant::Bytes(bytes.into()),
        Value::Duration(nanos) => Constant::Duration(nanos),
        Value::Timestamp(time) => Constant::Timestamp(time),
        Value::List(list) => Constant::List(list.iter().map(|item| constant(item, room)).collect::<Option<_>>()?),
        Value::Map(map) if map.len() == 0 => Constant::EmptyMap,
        _ => return None,
    })
}
