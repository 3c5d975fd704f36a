//! The request that a resource in a file stands for.

use ephor_json::{Arena, Json};
use ephor_policy::{Operation, Origin, Request};
use serde::Serialize;

use super::World;

impl World {
    pub(crate) fn request<'a>(&self, arena: &'a Arena, object: Json<'a>, operation: Option<Operation>) -> Request<'a> {
        let plural = self.kinds.plural(object.text_at(&["apiVersion"]), object.text_at(&["kind"]));
        let operation =
            operation.or(self.operation).filter(|given| *given != Operation::Connect).unwrap_or(Operation::Create);
        let mut request = Request::simulate(arena, object, arena.alloc_str(&plural), operation, Origin::CommandLine);
        if let Some(requester) = &self.requester {
            let review = request.review.as_object().unwrap_or_default();
            request.review = Json::Object(review.with(arena, "userInfo", json(arena, &requester.user_info)));
        }
        request
    }
}

fn json<'a>(arena: &'a Arena, value: &impl Serialize) -> Json<'a> {
    serde_json::to_value(value).and_then(|value| Json::read(arena, &value)).unwrap_or_default()
}
