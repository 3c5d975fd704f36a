//! The filters of a request, and the results that they select.

use std::sync::Arc;

use super::Refusal;
use crate::App;
use crate::index::{Filter, Hit, Selection, Severity, Status, Subject, View};
use crate::server::Call;

pub(super) struct Question<'a> {
    pub(super) app: &'a App,
    pub(super) call: &'a Call,
    pub(super) filter: Filter,
}

impl<'a> Question<'a> {
    pub(super) fn read(app: &'a App, call: &'a Call) -> Result<Self, Refusal> {
        let query = &call.query;
        let all = |name| query.all(name).map(String::from).collect();
        let pair = |text: &str| text.split_once(':').map(|(key, value)| (key.trim().into(), value.trim().into()));
        let severity = |text: &str| Severity::parse(if text == "unknown" { "" } else { text });
        let id = if query.one("resource_id").is_empty() { "id" } else { "resource_id" };
        let filter = Filter {
            namespaces: all("namespaces"),
            namespaced: (query.one("namespaced") == "true").then_some(true),
            kinds: all("kinds"),
            apis: all("apis"),
            sources: all("sources"),
            categories: all("categories"),
            policies: all("policies"),
            rules: all("rules"),
            resources: all("resources"),
            statuses: parsed(call, "status", "pass, fail, warn, error or skip", Status::parse)?,
            severities: parsed(call, "severities", "info, low, medium, high, critical or unknown", severity)?,
            labels: parsed(call, "labels", "key:value", pair)?,
            exclude: parsed(call, "exclude", "source:kind", pair)?,
            resource_id: parsed(call, id, "a result's resourceId", |text| text.parse().ok())?.first().copied(),
            search: query.one("search").into(),
            ..Filter::default()
        };
        // As in Policy Reporter, what is asked for by name is not excluded.
        let exclude = if filter.kinds.is_empty() && filter.resource_id.is_none() { filter.exclude } else { Vec::new() };
        Ok(Question { app, call, filter: Filter { exclude, ..filter } })
    }

    /// A list of namespaces does not apply to the cluster's results.
    pub(super) fn scoped(mut self, namespaced: bool) -> Self {
        self.filter.namespaced = Some(namespaced);
        self.filter.namespaces.retain(|_| namespaced);
        self
    }

    pub(super) fn of_source(mut self, source: &str) -> Self {
        self.filter.sources = vec![source.into()];
        self
    }

    pub(super) fn of_resource(mut self, id: &str) -> Result<(Self, Arc<Subject>), Refusal> {
        self.filter.resource_id = id.parse().ok();
        let subject = self.filter.resource_id.and_then(|id| self.view(|view| view.subject(id).cloned()));
        Ok((self, subject.ok_or(Refusal::NoResource)?))
    }

    pub(super) fn view<T>(&self, read: impl FnOnce(View<'_>) -> T) -> T {
        read(self.app.index.read().view(&self.call.scope))
    }

    pub(super) fn select<T>(&self, read: impl FnOnce(&Selection<'_>) -> T) -> T {
        self.view(|view| read(&view.select(&self.filter)))
    }

    /// Searches as Policy Reporter does, anywhere in a name. The lock is released first, since that takes time.
    pub(super) fn hits(&self) -> Vec<Hit> {
        let filter = Filter { search: String::new(), ..self.filter.clone() };
        let mut hits: Vec<_> = self.view(|view| view.select(&filter).hits().cloned().collect());
        let search = self.filter.search.to_lowercase();
        let is_found = |hit: &Hit| {
            let (facet, resource) = (hit.facet(), hit.resource());
            [facet.severity.as_str(), facet.status.as_str(), &facet.kind]
                .iter()
                .any(|it| it.eq_ignore_ascii_case(&search))
                || [&*resource.namespace, &resource.name, &facet.policy, &facet.rule]
                    .iter()
                    .any(|it| it.to_lowercase().contains(&search))
        };
        hits.retain(|hit| search.is_empty() || is_found(hit));
        hits
    }
}

pub(super) fn parsed<T>(
    call: &Call,
    name: &'static str,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Vec<T>, Refusal> {
    let one = |text| parse(text).ok_or_else(|| Refusal::Parameter(name, format!("{text:?} is not {expected}")));
    call.query.all(name).map(one).collect()
}
