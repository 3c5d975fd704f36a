//! `match` and `exclude` of classic policies, cleanup policies and their exceptions.

use std::fmt;

use ephor_api::classic as api;
use ephor_formats::{Glob, glob};
use ephor_json::{Footprint, Json};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use smallvec::SmallVec;

use super::objection::{About, Objection};
use super::requester::{Requester, UserFilter};
use super::selector::Selector;
use super::{IndexKey, KindPattern, labels, namespace_labels};
use crate::evaluate::{Halt, Scene};
use crate::{Operation, Origin, ResourceType};

#[derive(Debug)]
pub(crate) struct Filters {
    included: Block,
    excluded: Block,
}

/// Without filters it never holds.
#[derive(Debug, Default)]
struct Block {
    filters: Vec<Filter>,
    needs_all: bool,
    /// Written without `any` or `all`.
    bare: bool,
}

/// Where a filter stands, which decides the cases that its fields leave open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Match,
    Exclude,
    Exception,
    /// The `match` of a cleanup policy.
    Cleanup,
}

#[derive(Debug)]
struct Filter {
    role: Role,
    kinds: SmallVec<[KindPattern; 1]>,
    operations: Vec<Operation>,
    name: Option<Glob>,
    names: Vec<Glob>,
    namespaces: Vec<Glob>,
    annotations: Pairs,
    objects: Option<GlobSelector>,
    namespace_labels: Option<GlobSelector>,
    users: UserFilter,
    describes_resources: bool,
    /// It has kinds and perhaps operations, and nothing else, as most have.
    by_type_alone: bool,
}

/// Each pair must match some member of a map.
#[derive(Debug)]
struct Pairs(Vec<(Glob, Glob)>);

/// A label selector whose `matchLabels` may have wildcards. An invalid one never holds.
#[derive(Debug)]
pub(crate) struct GlobSelector {
    wild: Pairs,
    plain: Option<Selector>,
}

impl Filters {
    pub(crate) fn compile(included: &api::MatchResources, excluded: Option<&api::MatchResources>) -> Self {
        let block = |source: &api::MatchResources, role| {
            let (filters, needs_all) = Self::written(source);
            let bare = source.any.is_empty() && source.all.is_empty();
            Block { filters: filters.iter().map(|filter| Filter::compile(filter, role)).collect(), needs_all, bare }
        };
        let excluded = excluded.map(|source| block(source, Role::Exclude)).unwrap_or_default();
        Filters { included: block(included, Role::Match), excluded }
    }

    pub(crate) fn of_exception(source: &api::ResourceFilters) -> Self {
        Filters { included: Block::of_lists(source, Role::Exception), excluded: Block::default() }
    }

    /// No request leads to a cleanup, so `operations` do not count. An exclusion spares what an exception would.
    pub(crate) fn of_cleanup(included: &api::ResourceFilters, excluded: Option<&api::ResourceFilters>) -> Self {
        let block = |source, role| {
            let mut block = Block::of_lists(source, role);
            block.filters.iter_mut().for_each(|filter| filter.operations.clear());
            block
        };
        let excluded = excluded.map(|source| block(source, Role::Exception)).unwrap_or_default();
        Filters { included: block(included, Role::Cleanup), excluded }
    }

    /// The filters of a block that count, and whether all of them must hold.
    pub(crate) fn written(source: &api::MatchResources) -> (Vec<api::ResourceFilter>, bool) {
        let api::MatchResources { any, all, resources, roles, cluster_roles, subjects } = source.clone();
        match (any.is_empty(), all.is_empty()) {
            (false, _) => (any, false),
            (true, false) => (all, true),
            (true, true) => (vec![api::ResourceFilter { resources, roles, cluster_roles, subjects }], false),
        }
    }

    pub(crate) fn matches(&self, scene: Scene<'_>) -> Result<bool, Halt> {
        Ok(self.included.holds("match", scene)?
            && (self.excluded.filters.is_empty() || !self.excluded.holds("exclude", scene)?))
    }

    pub(crate) fn may_match(&self, operation: Operation, resource: ResourceType<'_>) -> bool {
        let covers = |filter: &Filter| filter.objection_to_type(operation, resource, "").is_none();
        let mut filters = self.included.filters.iter();
        if self.included.needs_all { filters.all(covers) } else { filters.any(covers) }
    }

    pub(super) fn mark(&self, footprint: &mut Footprint) {
        for filter in self.included.filters.iter().chain(&self.excluded.filters) {
            footprint.add(filter);
            footprint.add(filter.operations.as_slice());
        }
    }

    pub(super) fn needs_all(&self) -> bool {
        self.included.needs_all
    }

    pub(crate) fn index_keys(&self) -> Vec<IndexKey<'_>> {
        let Block { filters, needs_all, .. } = &self.included;
        let open = |filter: &Filter| filter.kinds.is_empty();
        if if *needs_all { filters.iter().all(open) } else { filters.iter().any(open) } {
            return vec![IndexKey::Any];
        }
        let kinds = filters.iter().flat_map(|filter| &filter.kinds).map(|pattern| &pattern.kind);
        kinds.map(|kind| if kind.is_literal() { IndexKey::Kind(kind.as_str()) } else { IndexKey::Any }).collect()
    }
}

impl Block {
    fn of_lists(source: &api::ResourceFilters, role: Role) -> Self {
        let needs_all = source.any.is_empty();
        let filters = if needs_all { &source.all } else { &source.any };
        Block { filters: filters.iter().map(|filter| Filter::compile(filter, role)).collect(), needs_all, bare: false }
    }

    /// `field` is `match` or `exclude`.
    fn holds(&self, field: &str, scene: Scene<'_>) -> Result<bool, Halt> {
        let trace = scene.trace();
        let _block = trace.enter(field);
        for (index, filter) in self.filters.iter().enumerate() {
            let entry = |end| {
                let list = if self.needs_all { "all" } else { "any" };
                fmt::from_fn(move |out| if self.bare { Ok(()) } else { write!(out, "{list}[{index}]{end}") })
            };
            let objection = filter.objection(scene)?;
            match objection {
                Some(objection) => objection.trace(entry("."), scene),
                None => trace.tested(entry(""), true, || {}),
            }
            if objection.is_none() != self.needs_all {
                trace.keep(!self.needs_all);
                return Ok(!self.needs_all);
            }
        }
        Ok(self.needs_all && !self.filters.is_empty())
    }
}

impl Filter {
    fn compile(source: &api::ResourceFilter, role: Role) -> Self {
        let resources = &source.resources;
        let globs = |list: &[String]| list.iter().map(|text| Glob::new(text)).collect();
        let (kinds, operations) = (resources.kinds.clone(), resources.operations.clone());
        let by_type = api::ResourceDescription { kinds, operations, ..Default::default() };
        Filter {
            role,
            by_type_alone: !by_type.kinds.is_empty()
                && *source == api::ResourceFilter { resources: by_type, ..Default::default() },
            kinds: resources.kinds.iter().map(|kind| KindPattern::parse(kind)).collect(),
            operations: resources.operations.iter().filter_map(|verb| Operation::parse(verb.as_str())).collect(),
            name: (!resources.name.is_empty()).then(|| Glob::new(&resources.name)),
            names: globs(&resources.names),
            namespaces: globs(&resources.namespaces),
            annotations: Pairs::new(&resources.annotations),
            objects: resources.selector.as_ref().map(GlobSelector::compile),
            namespace_labels: resources.namespace_selector.as_ref().map(GlobSelector::compile),
            users: UserFilter::compile(source),
            describes_resources: *resources != api::ResourceDescription::default(),
        }
    }

    fn objection_to_type(&self, verb: Operation, resource: ResourceType<'_>, subresource: &str) -> Option<Objection> {
        if !self.kinds.is_empty() && !self.kinds.iter().any(|kind| kind.matches(resource, subresource)) {
            Objection::to("resources.kinds", About::Field("kind"))
        } else if !self.operations.is_empty() && !self.operations.contains(&verb) {
            Objection::to("resources.operations", About::Operation)
        } else {
            None
        }
    }

    /// `None` if the filter holds. What needs a lookup is tested last.
    fn objection(&self, scene: Scene<'_>) -> Result<Option<Objection>, Halt> {
        let request = scene.request;
        let to_type = self.objection_to_type(request.operation, request.resource, request.subresource);
        if self.by_type_alone {
            return Ok(to_type);
        }
        let object = request.subject();
        if let found @ Some(_) = to_type.or_else(|| self.objection_to_object(object)) {
            return Ok(found);
        }
        let user_fits = match (!self.users.is_empty()).then(|| Requester::of(request)) {
            None => self.describes_resources,
            Some(None) => self.describes_resources && self.role == Role::Match,
            Some(Some(requester)) => self.users.holds(requester, scene)?,
        };
        if !user_fits {
            return Ok(Objection::to(self.users.field(), About::Requester));
        }
        let namespace_fits = match &self.namespace_labels {
            None => true,
            // Kyverno ignores the selector here, and so deletes every Namespace.
            Some(selector) if is_namespace(object) && self.role == Role::Cleanup => selector.matches(labels(object)),
            Some(_) if is_namespace(object) => self.role == Role::Exception,
            Some(selector) => selector.matches_namespace(scene)?,
        };
        Ok(Objection::to("resources.namespaceSelector", About::NamespaceLabels).filter(|_| !namespace_fits))
    }

    fn objection_to_object(&self, object: Json<'_>) -> Option<Objection> {
        let field = |name| object.text_at(&["metadata", name]);
        let name = || Some(field("name")).filter(|name| !name.is_empty()).unwrap_or_else(|| field("generateName"));
        let namespace = || field(if is_namespace(object) { "name" } else { "namespace" });
        let annotations = || object.at(&["metadata", "annotations"]).unwrap_or_default();
        let (own, theirs) = if self.name.as_ref().is_some_and(|glob| !glob.matches(name())) {
            ("resources.name", "metadata.name")
        } else if !self.names.is_empty() && !self.names.iter().any(|glob| glob.matches(name())) {
            ("resources.names", "metadata.name")
        } else if !self.namespaces.is_empty() && !self.namespaces.iter().any(|glob| glob.matches(namespace())) {
            ("resources.namespaces", if is_namespace(object) { "metadata.name" } else { "metadata.namespace" })
        } else if !self.annotations.0.is_empty() && !self.annotations.matches(annotations()) {
            ("resources.annotations", "metadata.annotations")
        } else if self.objects.as_ref().is_some_and(|selector| !selector.matches(labels(object))) {
            ("resources.selector", "metadata.labels")
        } else {
            return None;
        };
        Objection::to(own, About::Field(theirs))
    }
}

fn is_namespace(object: Json<'_>) -> bool {
    object.text_at(&["kind"]) == "Namespace"
}

impl Pairs {
    fn new<'s>(pairs: impl IntoIterator<Item = (&'s String, &'s String)>) -> Self {
        Pairs(pairs.into_iter().map(|(key, value)| (Glob::new(key), Glob::new(value))).collect())
    }

    fn matches(&self, map: Json<'_>) -> bool {
        self.0.iter().all(|(key, value)| {
            let mut members = map.as_object().unwrap_or_default().iter();
            members.any(|member| key.matches(member.0) && member.1.as_str().is_some_and(|text| value.matches(text)))
        })
    }
}

impl GlobSelector {
    pub(crate) fn compile(source: &LabelSelector) -> Self {
        let mut plain = source.clone();
        let is_wild = |key: &String, value: &String| glob::has_wildcards(key) || glob::has_wildcards(value);
        plain.match_labels.iter_mut().for_each(|labels| labels.retain(|key, value| !is_wild(key, value)));
        let wild = source.match_labels.iter().flatten().filter(|(key, value)| is_wild(key, value));
        GlobSelector { wild: Pairs::new(wild), plain: Selector::compile(&plain).ok() }
    }

    pub(crate) fn matches(&self, labels: Json<'_>) -> bool {
        self.plain.as_ref().is_some_and(|selector| selector.matches(labels)) && self.wild.matches(labels)
    }

    /// A cluster-scoped object has no namespace labels, and neither has a file's namespace that nobody described.
    pub(crate) fn matches_namespace(&self, scene: Scene<'_>) -> Result<bool, Halt> {
        let request = scene.request;
        Ok(self.matches(match request.origin {
            _ if request.namespace.is_empty() || request.resource.is_namespace() => Json::Null,
            Origin::CommandLine => labels(super::namespace(scene)?),
            _ => namespace_labels(scene)?,
        }))
    }
}
