//! The declared fields of the types that are plain maps at run time.

use crate::types::Type;

pub(super) const REQUEST: &str = "kubernetes.AdmissionRequest";
pub(super) const NAMESPACE: &str = "kubernetes.Namespace";
pub(super) const EXCEPTION: &str = "libs.Exception";

/// A record's name, the type of some of its fields, and their names.
const FIELDS: &[(&str, &str, &[&str])] = &[
    (REQUEST, "kubernetes.GroupVersionKind", &["kind", "requestKind"]),
    (REQUEST, "kubernetes.GroupVersionResource", &["resource", "requestResource"]),
    (REQUEST, "string", &["subResource", "requestSubResource", "name", "namespace", "operation"]),
    (REQUEST, "kubernetes.UserInfo", &["userInfo"]),
    (REQUEST, "bool", &["dryRun"]),
    (REQUEST, "dyn", &["options", "object", "oldObject"]),
    ("kubernetes.GroupVersionKind", "string", &["group", "version", "kind"]),
    ("kubernetes.GroupVersionResource", "string", &["group", "version", "resource"]),
    ("kubernetes.UserInfo", "string", &["username", "uid"]),
    ("kubernetes.UserInfo", "list(string)", &["groups"]),
    ("kubernetes.UserInfo", "map(string, list(string))", &["extra"]),
    (NAMESPACE, "kubernetes.NamespaceMetadata", &["metadata"]),
    (NAMESPACE, "kubernetes.NamespaceSpec", &["spec"]),
    (NAMESPACE, "kubernetes.NamespaceStatus", &["status"]),
    ("kubernetes.NamespaceMetadata", "string", &["name", "generateName", "namespace", "UID", "resourceVersion"]),
    ("kubernetes.NamespaceMetadata", "map(string, string)", &["labels", "annotations"]),
    ("kubernetes.NamespaceMetadata", "timestamp", &["creationTimestamp", "deletionTimestamp"]),
    ("kubernetes.NamespaceMetadata", "int", &["deletionGracePeriodSeconds", "generation"]),
    ("kubernetes.NamespaceMetadata", "list(string)", &["finalizers"]),
    ("kubernetes.NamespaceSpec", "list(string)", &["finalizers"]),
    ("kubernetes.NamespaceStatus", "list(kubernetes.NamespaceCondition)", &["conditions"]),
    ("kubernetes.NamespaceStatus", "string", &["phase"]),
    ("kubernetes.NamespaceCondition", "string", &["status", "type", "message", "reason"]),
    ("kubernetes.NamespaceCondition", "timestamp", &["lastTransitionTime"]),
    (EXCEPTION, "list(string)", &["allowedImages", "allowedValues"]),
    ("user.ServiceAccount", "string", &["Name", "Namespace"]),
    ("jwt.Token", "bool", &["Valid"]),
    ("jwt.Token", "map(string, dyn)", &["Claims"]),
    ("mcp.MCPRequest", "string", &["Method"]),
    ("mcp.MCPRequest", "dyn", &["ID", "Paginated", "ToolCall", "PromptGet", "Initialize", "CreateMessage"]),
    ("mcp.MCPRequest", "dyn", &["ResourceRead", "ResourceSubscribe", "ResourceUnsubscribe"]),
    ("mcp.MCPRequest", "dyn", &["Elicitation", "Complete", "SetLogLevel"]),
    ("JSONPatch", "string", &["op", "path", "from"]),
    ("JSONPatch", "dyn", &["value"]),
];

pub(super) fn is_record(name: &str) -> bool {
    FIELDS.iter().any(|row| row.0 == name)
}

pub(super) fn field_type(record: &str, field: &str) -> Option<Type> {
    FIELDS.iter().find(|row| row.0 == record && row.2.contains(&field)).map(|row| Type::parse(row.1))
}
