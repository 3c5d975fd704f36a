//! Context entries: the variables that a rule looks up or computes.

use serde_json::Value;

use crate::cel::image::RegistryCredentials;
use crate::define::one_of;

object! {
    #[schemars(transform = one_of(&["configMap", "apiCall", "imageRegistry", "variable", "globalReference"]))]
    pub struct ContextEntry {
        /// The variable's name.
        name: String = required,
        /// Reads a ConfigMap.
        config_map: Option<ConfigMapReference>,
        /// Calls the API server or a service.
        api_call: Option<ContextApiCall>,
        /// Reads an image's manifest and configuration.
        image_registry: Option<ImageRegistry>,
        /// Computes a value.
        variable: Option<Variable>,
        /// Reads a GlobalContextEntry.
        global_reference: Option<GlobalReference>,
    }

    pub struct ConfigMapReference {
        name: String = required,
        namespace: String,
    }

    pub struct ContextApiCall {
        #[serde(flatten)]
        call: ApiCall = required,
        /// Transforms the reply.
        jmes_path: String,
        /// The value if the call fails.
        default: Value,
    }

    pub struct ApiCall {
        /// A path on the API server.
        url_path: String,
        /// A service to call instead.
        service: Option<ServiceCall>,
        method: Method = default,
        /// The fields of a POST's JSON body.
        data: Vec<RequestData>,
    }

    pub struct ServiceCall {
        url: String = required,
        /// Certificates to trust, as PEM.
        ca_bundle: String,
        /// HTTP headers to send.
        headers: Vec<Header>,
    }

    pub struct Header {
        key: String = required,
        value: String = required,
    }

    pub struct RequestData {
        key: String = required,
        value: Value = required,
    }

    pub struct ImageRegistry {
        /// The image.
        reference: String = required,
        /// Transforms the image's data.
        jmes_path: String,
        /// How to sign in to the registry.
        image_registry_credentials: Option<RegistryCredentials>,
    }

    pub struct Variable {
        /// Any JSON.
        value: Value,
        /// Transforms value, or searches the context.
        jmes_path: String,
        /// The value if the search finds nothing.
        default: Value,
    }

    pub struct GlobalReference {
        /// The entry's name.
        name: String = required,
        /// Transforms its data.
        jmes_path: String,
    }
}

choice! {
    pub enum Method {
        Get = "GET",
        Post = "POST",
    }
}
