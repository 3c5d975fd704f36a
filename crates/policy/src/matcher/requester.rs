//! Who makes a request, and the fields of a filter that ask.

use ephor_api::classic as api;
use ephor_formats::Glob;
use ephor_formats::account;
use ephor_json::Json;
use ephor_lookup::{Lookup, Miss};

use crate::evaluate::{Halt, Scene};
use crate::{Needed, Request};

#[derive(Clone, Copy)]
pub(crate) struct Requester<'a> {
    pub(crate) user_info: Json<'a>,
    /// `None` until they are looked up.
    roles: Option<Json<'a>>,
}

#[derive(Debug)]
pub(super) struct UserFilter {
    roles: Vec<String>,
    cluster_roles: Vec<String>,
    subjects: Vec<Subject>,
}

#[derive(Debug)]
enum Subject {
    User(Glob),
    Group(Glob),
    Unknown,
}

impl<'a> Requester<'a> {
    /// `None` if nothing is known of one, as in a scan.
    pub(crate) fn of(request: &Request<'a>) -> Option<Self> {
        let roles = Some(request.given.requester).filter(|given| !given.is_null());
        let user_info = roles.unwrap_or(request.review).get("userInfo").unwrap_or_default();
        let requester = Requester { user_info, roles };
        let has_roles =
            roles.is_some_and(|roles| names(roles, "roles").chain(names(roles, "clusterRoles")).count() > 0);
        (!requester.username().is_empty() || names(user_info, "groups").count() > 0 || has_roles).then_some(requester)
    }

    pub(crate) fn username(self) -> &'a str {
        self.user_info.text_at(&["username"])
    }

    /// An object with the lists `roles` and `clusterRoles`.
    pub(crate) fn roles(self, scene: Scene<'a>) -> Result<Json<'a>, Halt> {
        if let Some(roles) = self.roles {
            return Ok(roles);
        }
        let groups = names(self.user_info, "groups").map(String::from).collect();
        scene.answers.get(Lookup::Roles { username: self.username().into(), groups }).map_err(|miss| match miss {
            Miss::Needed(lookup) => Needed(lookup).into(),
            Miss::Failed(failure) => Halt::Failed(format!("failed to get the requester's roles: {failure}")),
        })
    }
}

fn names<'a>(object: Json<'a>, list: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    object.get(list).and_then(Json::as_array).unwrap_or_default().iter().filter_map(|name| name.as_str())
}

impl UserFilter {
    pub(super) fn compile(filter: &api::ResourceFilter) -> Self {
        let subject = |api::Subject { kind, name, namespace, .. }: &api::Subject| match kind.as_str() {
            "User" => Subject::User(Glob::new(name)),
            "Group" => Subject::Group(Glob::new(name)),
            "ServiceAccount" => Subject::User(Glob::new(&account::username(namespace, name))),
            _ => Subject::Unknown,
        };
        let subjects = filter.subjects.iter().map(subject).collect();
        UserFilter { roles: filter.roles.clone(), cluster_roles: filter.cluster_roles.clone(), subjects }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.roles.is_empty() && self.cluster_roles.is_empty() && self.subjects.is_empty()
    }

    /// The first of its fields that is written.
    pub(super) fn field(&self) -> &'static str {
        let lengths = [
            ("subjects", self.subjects.len()),
            ("roles", self.roles.len()),
            ("clusterRoles", self.cluster_roles.len()),
        ];
        lengths.into_iter().find(|(_, length)| *length > 0).map_or("resources", |(field, _)| field)
    }

    pub(super) fn holds<'a>(&self, requester: Requester<'a>, scene: Scene<'a>) -> Result<bool, Halt> {
        let is_requester = |subject: &Subject| match subject {
            Subject::User(glob) => glob.matches(requester.username()),
            Subject::Group(glob) => names(requester.user_info, "groups").any(|group| glob.matches(group)),
            Subject::Unknown => false,
        };
        if !self.subjects.is_empty() && !self.subjects.iter().any(is_requester) {
            return Ok(false);
        }
        for (wanted, list) in [(&self.roles, "roles"), (&self.cluster_roles, "clusterRoles")] {
            if !wanted.is_empty() && !names(requester.roles(scene)?, list).any(|role| wanted.iter().any(|w| w == role))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
