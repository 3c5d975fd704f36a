//! The JSON patch between two values, which is how an admission reply carries a mutation.

use std::fmt::Write;

use ephor_formats::pointer;
use ephor_json::{Arena, Json};

/// The RFC 6902 operations, as a JSON list, that turn `before` into `after`. The list is empty if they are the same.
pub fn diff<'a>(arena: &'a Arena, before: Json<'a>, after: Json<'a>) -> Json<'a> {
    let mut walk = Walk { arena, pointer: String::new(), operations: Vec::new() };
    walk.values(before, after);
    Json::array(arena, walk.operations)
}

/// Whether two values are the same once written, as `1` and `1.0` are.
pub(crate) fn same(a: Json<'_>, b: Json<'_>) -> bool {
    match (a, b) {
        (Json::Int(int), Json::Float(float)) | (Json::Float(float), Json::Int(int)) => {
            int as f64 == float && float as i64 == int
        }
        (Json::Array(a), Json::Array(b)) => {
            std::ptr::eq(a, b) || a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| same(a, b))
        }
        (Json::Object(a), Json::Object(b)) => {
            std::ptr::eq(a.members(), b.members())
                || a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.0 == b.0 && same(a.1, b.1))
        }
        _ => a == b,
    }
}

struct Walk<'a> {
    arena: &'a Arena,
    pointer: String,
    operations: Vec<Json<'a>>,
}

impl<'a> Walk<'a> {
    fn values(&mut self, before: Json<'a>, after: Json<'a>) {
        match (before, after) {
            (Json::Object(before), Json::Object(after)) => {
                for (key, _) in before.iter().filter(|member| after.get(member.0).is_none()) {
                    self.member(key, |walk| walk.emit("remove", None));
                }
                for (key, new) in after.iter() {
                    match before.get(key) {
                        Some(old) if same(old, new) => {}
                        Some(old) => self.member(key, |walk| walk.values(old, new)),
                        None => self.member(key, |walk| walk.emit("add", Some(new))),
                    }
                }
            }
            (Json::Array(before), Json::Array(after)) => self.lists(before, after),
            _ if same(before, after) => {}
            _ => self.emit("replace", Some(after)),
        }
    }

    /// Leaves out the common tail, so that a new first item is one operation.
    fn lists(&mut self, before: &[Json<'a>], after: &[Json<'a>]) {
        let tail = before.iter().rev().zip(after.iter().rev()).take_while(|(old, new)| same(**old, **new)).count();
        let (before, after) = (before.split_at(before.len() - tail).0, after.split_at(after.len() - tail).0);
        for (index, &new) in after.iter().enumerate() {
            match before.get(index) {
                Some(&old) => self.item(index, |walk| walk.values(old, new)),
                None => self.item(index, |walk| walk.emit("add", Some(new))),
            }
        }
        for index in (after.len()..before.len()).rev() {
            self.item(index, |walk| walk.emit("remove", None));
        }
    }

    fn member(&mut self, key: &str, visit: impl FnOnce(&mut Self)) {
        self.item(pointer::escape(key), visit);
    }

    fn item(&mut self, segment: impl std::fmt::Display, visit: impl FnOnce(&mut Self)) {
        let length = self.pointer.len();
        // Writing to a string cannot fail.
        let _ = write!(self.pointer, "/{segment}");
        visit(self);
        self.pointer.truncate(length);
    }

    fn emit(&mut self, op: &'static str, value: Option<Json<'a>>) {
        let members = [("op", Json::Str(op)), ("path", Json::Str(self.arena.alloc_str(&self.pointer)))];
        self.operations.push(Json::object(self.arena, members.into_iter().chain(value.map(|value| ("value", value)))));
    }
}
