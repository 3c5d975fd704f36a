//! GlobalContextEntry.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, Time};

use super::ApiCall;
use crate::define::one_of;

kinds! {
    "kyverno.io" / "v2beta1",
    {
        required {
            /// Where the data comes from.
            spec: GlobalContextEntrySpec
        }
        optional {
            /// Whether the data is there, and how fresh it is.
            status("status"): Option<GlobalContextEntryStatus>,
        }
    },
    /// Data that is kept in memory for any cluster-wide policy to read.
    GlobalContextEntry: ClusterResourceScope "globalcontextentries",
}

object! {
    #[schemars(transform = one_of(&["kubernetesResource", "apiCall"]))]
    pub struct GlobalContextEntrySpec {
        /// Objects to watch.
        kubernetes_resource: Option<KubernetesResource>,
        /// A call to repeat.
        api_call: Option<RepeatedApiCall>,
        /// Named views of the data, computed when it changes.
        projections: Vec<Projection>,
    }

    pub struct KubernetesResource {
        /// The API group. Absent means the core group.
        group: String,
        version: String = required,
        /// The plural name, such as deployments.
        resource: String = required,
        /// Absent means all namespaces.
        namespace: String,
    }

    pub struct RepeatedApiCall {
        #[serde(flatten)]
        call: ApiCall = required,
        /// The time between calls, such as 30s or 1h.
        #[schemars(extend("format" = "duration"))]
        refresh_interval: RefreshInterval = default,
        /// How often a failed call is tried.
        #[schemars(extend("minimum" = 1))]
        retry_limit: RetryLimit = default,
    }

    pub struct Projection {
        name: String = required,
        /// Transforms the data.
        jmes_path: String = required,
    }

    pub struct GlobalContextEntryStatus {
        /// Whether the entry is ready, and why.
        conditions: Vec<meta::Condition>,
        /// When the data was last fetched.
        last_refresh_time: Option<Time>,
        /// Deprecated: use conditions.
        ready: Option<bool>,
    }
}

preset!(RefreshInterval(String) = "10m".into());
preset!(RetryLimit(usize) = 3);
