//! Who makes the request, and to an engine with which settings.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use ephor_formats::account;
use ephor_lookup::{Lookup, Method};
use ephor_runtime::lookups::HeldRoles;
use ephor_runtime::settings::Settings;

use super::installed::{self, items, list};
use crate::input::resources::Key;
use crate::input::values::{Requester, User};
use crate::input::{Source, Syntax};
use crate::world::World;

#[derive(Args)]
#[command(next_help_heading = "The request")]
pub(crate) struct Standing {
    /// Who makes the request: a user, or system:serviceaccount:<namespace>:<name>
    #[arg(long = "as", value_name = "USER", conflicts_with = "userinfo")]
    user: Option<String>,
    /// A group of that user
    #[arg(long = "as-group", value_name = "GROUP", requires = "user")]
    groups: Vec<String>,
    /// The engine's ConfigMap, in place of the cluster's or the default one
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

impl Standing {
    /// `usual` gives the requester if no flag names one.
    pub(crate) fn set_up(
        &self,
        world: &mut World,
        usual: impl FnOnce(&World) -> Option<User>,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let is_live = world.live.cluster.is_some();
        if is_live {
            installed::engine(world, warnings);
        }
        if let Some(path) = &self.settings {
            let map = Source::read(path)?.only_document(Syntax::Resource)?;
            let key = Key::of(map.json());
            ensure!(key.kind == "ConfigMap", map.error("kind", "must be ConfigMap"));
            (world.engine.settings, world.engine.origin) = (Settings::read(map.json()), path.display().to_string());
            if !key.namespace.is_empty() {
                world.engine.namespace = key.namespace.into();
            }
        }
        if world.requester.is_some() {
            return Ok(());
        }
        let Some(user_info) = self.user.as_ref().map(|name| Self::user(name, &self.groups)).or_else(|| usual(world))
        else {
            return Ok(());
        };
        let HeldRoles { roles, cluster_roles } =
            if is_live { roles(world, &user_info, warnings) } else { HeldRoles::default() };
        world.requester = Some(Requester { roles, cluster_roles, user_info, ..Requester::default() });
        Ok(())
    }

    /// With the groups that the API server adds.
    pub(crate) fn user(name: &str, groups: &[String]) -> User {
        let groups = [groups, &account::implied_groups(name)].concat();
        User { username: name.into(), groups, ..User::default() }
    }

    /// Whom the cluster takes this command for. The review is answered, and not stored.
    pub(crate) fn own_user(world: &World) -> Option<User> {
        let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews".into();
        let body = Some(r#"{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}"#.into());
        let review = world.live.answer(&Lookup::Api { method: Method::Post, path, body }).ok()?;
        review.root().at(&["status", "userInfo"])?.to_typed().ok()
    }
}

fn roles(world: &World, user: &User, warnings: &mut Vec<String>) -> HeldRoles {
    let lists = ["rolebindings", "clusterrolebindings"]
        .map(|it| list(world, "rbac.authorization.k8s.io/v1", it, &[], warnings));
    let bindings: Vec<_> = lists.iter().flatten().flat_map(|list| items(list)).copied().collect();
    HeldRoles::given_by(&bindings, &user.username, &user.groups.iter().map(String::as_str).collect::<Vec<_>>())
}
