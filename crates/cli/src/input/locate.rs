//! Finds a field's line and column. Values carry no positions, so this parses again, and only errors pay for it.

use serde_saphyr::granit_parser::{Event, Parser, Span};

/// A map or list that has begun and not ended.
struct Open {
    path: String,
    is_list: bool,
    /// The keys, values and items seen so far.
    nodes: usize,
}

/// The line and column, from 1, of the key or item that is nearest to `field`.
pub(super) fn locate(text: &str, field: &str) -> (usize, usize) {
    let (mut open, mut path) = (Vec::<Open>::new(), String::new());
    let mut best: Option<(usize, (usize, usize))> = None;
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if matches!(event, Event::MappingEnd | Event::SequenceEnd) {
            open.pop();
        }
        if !event.is_node() {
            continue;
        }
        if let Some(parent) = open.last_mut() {
            if parent.is_list {
                path = format!("{}[{}]", parent.path, parent.nodes);
            } else if parent.nodes.is_multiple_of(2) {
                let dot = if parent.path.is_empty() { "" } else { "." };
                path = format!("{}{dot}{}", parent.path, event.scalar().map_or("", |(key, _)| key));
            }
            parent.nodes += 1;
        }
        let rest = field.strip_prefix(&path);
        let leads_there = path.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        if leads_there && best.is_none_or(|(length, _)| path.len() > length) {
            best = Some((path.len(), (span.start.line(), span.start.col() + 1)));
        }
        if matches!(event, Event::MappingStart(..) | Event::SequenceStart(..)) {
            open.push(Open { path: path.clone(), is_list: matches!(event, Event::SequenceStart(..)), nodes: 0 });
        }
    }
    best.map_or((1, 1), |(_, place)| place)
}

/// The byte at which a document's value starts, and whether a comment follows that.
pub(super) fn body(text: &str) -> (usize, bool) {
    let mut events = Parser::new_from_str(text).map_while(Result::ok);
    let start = events.find(|(event, _)| event.is_node()).and_then(|(_, span)| span.start.byte_offset()).unwrap_or(0);
    let is_inside = |span: Span| span.start.byte_offset().is_some_and(|offset| offset > start);
    let mut all = Parser::new_from_str(text).map_while(Result::ok);
    (start, all.any(|(event, span)| matches!(event, Event::Comment(..)) && is_inside(span)))
}
