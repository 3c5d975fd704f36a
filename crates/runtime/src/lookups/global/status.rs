//! An entry's status and events, written only when its outcome differs from what the status says.

use std::convert::Infallible;
use std::time::Duration;

use ephor_api::classic::GlobalContextEntry;
use ephor_json::Json;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::{GlobalContext, Outcome, Stored};
use crate::events::{Event, Events, Reason, Reference};
use crate::settings::LiveSettings;
use crate::watch::Source;
use crate::{Causes, Process};

/// Long enough for the watch to show the last write.
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_MESSAGE: usize = 1024;

impl GlobalContext {
    pub(in crate::lookups) async fn keep_status(&self, process: &Process, settings: LiveSettings) -> Infallible {
        let events = Events::start(process, settings, "globalcontext-controller");
        let api = Source::of::<GlobalContextEntry>().api(process.client());
        let (mut entries, mut news) = (self.entries.clone(), self.news.subscribe());
        loop {
            let mut is_done = true;
            let writes: Vec<_> = entries.read(|all| all.iter().filter_map(|(name, it)| write(name, it)).collect());
            for Write { regarding, status, problem } in writes {
                let patch = Patch::Merge(json!({"metadata": {"uid": regarding.uid}, "status": status}));
                if let Err(error) = api.patch_status(&regarding.name, &PatchParams::default(), &patch).await {
                    tracing::warn!(entry = regarding.name, error = %Causes(&error), "failed to write the status");
                    is_done = false;
                } else if let Some(note) = problem {
                    events.emit(Event { regarding, related: None, reason: Reason::Error, action: "Retrying", note });
                }
            }
            tokio::time::sleep(PAUSE).await;
            if is_done {
                tokio::select! { () = entries.changed() => {}, _ = news.changed() => {} }
            }
        }
    }
}

struct Write {
    regarding: Reference,
    status: Value,
    problem: Option<String>,
}

fn write(name: &str, Stored { entry, status: stored }: &Stored) -> Option<Write> {
    let outcome = entry.outcome.borrow().clone()?;
    let problem = outcome.problem().map(|cause| cause.chars().take(LONGEST_MESSAGE).collect::<String>());
    let (holds, reason) = if problem.is_none() { ("True", "Succeeded") } else { ("False", "Failed") };
    let last = stored.root().get("conditions").and_then(Json::as_array).and_then(<[_]>::first).copied();
    let last = json!(last.unwrap_or_default());
    let since = last.get("lastTransitionTime").filter(|_| last.get("status") == Some(&json!(holds)));
    let condition = json!({
        "type": "Ready", "status": holds, "reason": reason, "message": problem.as_deref().unwrap_or("Ready"),
        "observedGeneration": entry.generation,
        "lastTransitionTime": since.cloned().unwrap_or_else(|| json!(Time(Timestamp::now()))),
    });
    let recorded = json!(stored.root().get("lastRefreshTime").unwrap_or_default());
    let refreshed = match &outcome {
        Outcome::Loaded(views) => json!(views.fetched.map(Time)),
        _ => recorded.clone(),
    };
    (condition != last || refreshed != recorded).then(|| Write {
        regarding: Reference {
            api_version: "kyverno.io/v2beta1".into(),
            kind: "GlobalContextEntry".into(),
            name: name.into(),
            uid: entry.uid.clone(),
            ..Reference::default()
        },
        status: json!({"conditions": [condition], "lastRefreshTime": refreshed}),
        problem,
    })
}
