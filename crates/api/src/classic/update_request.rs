//! UpdateRequest: the durable queue of background work.

use k8s_openapi::api::authentication::v1::UserInfo;
use serde_json::{Map, Value};

use super::ResourceSpec;

kinds! {
    "kyverno.io" / "v2",
    {
        optional {
            /// The work to do.
            spec("spec"): UpdateRequestSpec,
            /// How far it has come.
            status("status"): Option<UpdateRequestStatus>,
        }
    },
    /// Work that waits for the background controller: objects to generate or change.
    UpdateRequest: NamespaceResourceScope "updaterequests",
}

object! {
    pub struct UpdateRequestSpec {
        /// The type of work.
        request_type: Option<RequestType>,
        /// The policy's name.
        policy: String = required,
        /// The rule's name.
        rule: String = required,
        /// The trigger.
        resource: ResourceSpec = required,
        /// The rules and triggers of a generate request.
        rule_context: Vec<RuleContext>,
        /// The request that caused the work.
        context: RequestContext = required,
        /// Whether generated objects are to be deleted.
        delete_downstream: bool = required,
        /// Whether the rule keeps generated objects in step.
        synchronize: bool,
    }

    pub struct RuleContext {
        /// The rule's name.
        rule: String = required,
        /// The object that set it off.
        trigger: ResourceSpec = required,
        /// Whether generated objects are to be deleted.
        delete_downstream: bool = required,
        /// Whether the rule keeps generated objects in step.
        synchronize: bool,
        /// Whether the request only rebuilds what the controller knows of generated objects.
        cache_restore: bool,
    }

    pub struct RequestContext {
        /// What was asked.
        admission_request_info: AdmissionRequestInfo,
        /// Who asked.
        user_info: Requester,
    }

    pub struct AdmissionRequestInfo {
        /// The request, as the API server sent it.
        admission_request: Option<AdmissionRequest>,
        operation: String,
    }

    pub struct AdmissionRequest {
        uid: String,
        kind: Option<GroupVersionKind>,
        resource: Option<GroupVersionResource>,
        sub_resource: String,
        request_kind: Option<GroupVersionKind>,
        request_resource: Option<GroupVersionResource>,
        request_sub_resource: String,
        namespace: String,
        name: String,
        operation: String,
        user_info: UserInfo,
        object: Map<String, Value>,
        old_object: Map<String, Value>,
        options: Map<String, Value>,
        dry_run: Option<bool>,
    }

    pub struct GroupVersionKind {
        group: String = required,
        version: String = required,
        kind: String = required,
    }

    pub struct GroupVersionResource {
        group: String = required,
        version: String = required,
        resource: String = required,
    }

    pub struct Requester {
        /// The name and groups.
        user_info: UserInfo,
        /// Roles, as namespace:name.
        #[schemars(extend("nullable" = true))]
        roles: Vec<String>,
        /// ClusterRoles.
        #[schemars(extend("nullable" = true))]
        cluster_roles: Vec<String>,
        synchronize: Option<bool>,
    }

    pub struct UpdateRequestStatus {
        /// Pending, Failed, Completed or Skip.
        state: String = required,
        /// Why it failed.
        message: String,
        /// How often it was tried again.
        retry_count: usize,
        /// The objects that were created.
        generated_resources: Vec<ResourceSpec>,
    }
}

choice! {
    pub enum RequestType {
        Mutate = "mutate",
        Generate = "generate",
        CelGenerate = "cel-generate",
        CelMutate = "cel-mutate",
    }
}
