//! The macros that declare the types, so that every field follows the crate's rules on absence.

use serde::{Deserialize, Deserializer};

/// Declares a struct with public, camelCase fields. A field is optional, and left out when absent,
/// unless its type is followed by one of:
///
/// - `= required`;
/// - `= always`: optional, but written even when it is zero or empty;
/// - `= default`: the schema defaults it to the type's `Default`;
/// - `= true`: the schema defaults it to true.
macro_rules! object {
    ($($(#[$meta:meta])* pub struct $name:ident { $($fields:tt)* })*) => {
        $(object!(@next [$(#[$meta])* $name] [] $($fields)*);)*
    };
    (@next $head:tt [$($done:tt)*] $(#[$meta:meta])* $field:ident: $type:ty, $($rest:tt)*) => {
        object!(@next $head [$($done)* {
            $(#[$meta])*
            #[serde(default, deserialize_with = "crate::define::or_default")]
            #[serde(skip_serializing_if = "crate::define::is_absent")]
            $field: $type = Default::default()
        }] $($rest)*);
    };
    (@next $head:tt [$($done:tt)*] $(#[$meta:meta])* $field:ident: $type:ty = required, $($rest:tt)*) => {
        object!(@next $head [$($done)* { $(#[$meta])* $field: $type = Default::default() }] $($rest)*);
    };
    (@next $head:tt [$($done:tt)*] $(#[$meta:meta])* $field:ident: $type:ty = always, $($rest:tt)*) => {
        object!(@next $head [$($done)* {
            $(#[$meta])*
            #[serde(default, deserialize_with = "crate::define::or_default")]
            // Only keeps the default out of the schema; serde does not see it.
            #[schemars(skip_serializing_if = "crate::define::is_absent")]
            $field: $type = Default::default()
        }] $($rest)*);
    };
    (@next $head:tt [$($done:tt)*] $(#[$meta:meta])* $field:ident: $type:ty = default, $($rest:tt)*) => {
        object!(@next $head [$($done)* {
            $(#[$meta])*
            #[serde(default, deserialize_with = "crate::define::or_default")]
            $field: $type = Default::default()
        }] $($rest)*);
    };
    (@next $head:tt [$($done:tt)*] $(#[$meta:meta])* $field:ident: $type:ty = true, $($rest:tt)*) => {
        object!(@next $head [$($done)* {
            $(#[$meta])*
            #[serde(default = "crate::define::yes", deserialize_with = "crate::define::or_yes")]
            $field: $type = true
        }] $($rest)*);
    };
    (@next [$(#[$meta:meta])* $name:ident] [$({ $(#[$field_meta:meta])* $field:ident: $type:ty = $value:expr })*]) => {
        #[derive(Clone, Debug, PartialEq, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase", expecting = "an object")]
        $(#[$meta])*
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $value,)* }
            }
        }
    };
}

/// Declares an enum of fixed strings. The first is its `Default`.
macro_rules! choice {
    ($($(#[$meta:meta])* pub enum $name:ident {
        $first:ident = $first_text:literal, $($variant:ident = $text:literal,)*
    })*) => {$(
        #[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
        #[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
        $(#[$meta])*
        pub enum $name {
            #[default]
            #[serde(rename = $first_text)]
            $first,
            $(#[serde(rename = $text)] $variant,)*
        }

        impl $name {
            /// The value as a manifest spells it.
            pub fn as_str(self) -> &'static str {
                match self {
                    Self::$first => $first_text,
                    $(Self::$variant => $text,)*
                }
            }
        }
    )*};
}

/// Declares a wrapper for a field whose schema default is not its type's `Default`.
macro_rules! preset {
    ($name:ident($type:ty) = $value:expr) => {
        #[derive(Clone, Debug, Eq, PartialEq, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
        #[serde(transparent)]
        pub struct $name(pub $type);

        impl Default for $name {
            fn default() -> Self {
                Self($value)
            }
        }
    };
}

/// Declares kinds that share a group, a version and a body: `spec`, if it is required, and then the
/// optional fields. Each implements the traits that make it a `kube::Resource`.
macro_rules! kinds {
    ($group:literal / $version:literal, $body:tt, $($(#[$meta:meta])* $name:ident: $scope:ident $plural:literal,)*) => {
        $(kinds!(@one $group $version $(#[$meta])* $name $scope $plural $body);)*
    };
    (@one $group:literal $version:literal $(#[$meta:meta])* $name:ident $scope:ident $plural:literal {
        $(required { $(#[$spec_meta:meta])* $spec:ident: $spec_type:ty })?
        $(optional { $($(#[$field_meta:meta])* $field:ident($key:literal): $type:ty,)* })?
    }) => {
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
        #[serde(expecting = "an object")]
        $(#[$meta])*
        pub struct $name {
            #[serde(default, deserialize_with = "crate::define::or_default")]
            #[schemars(skip)]
            pub metadata: k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta,
            $($(#[$spec_meta])* pub $spec: $spec_type,)?
            $($(
                $(#[$field_meta])*
                #[serde(rename = $key, default, deserialize_with = "crate::define::or_default")]
                #[schemars(skip_serializing_if = "crate::define::is_absent")]
                pub $field: $type,
            )*)?
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use serde::ser::SerializeMap;
                let mut map = serializer.serialize_map(None)?;
                map.serialize_entry("apiVersion", <Self as k8s_openapi::Resource>::API_VERSION)?;
                map.serialize_entry("kind", <Self as k8s_openapi::Resource>::KIND)?;
                map.serialize_entry("metadata", &self.metadata)?;
                $(map.serialize_entry(stringify!($spec), &self.$spec)?;)?
                $($(if !crate::define::is_absent(&self.$field) {
                    map.serialize_entry($key, &self.$field)?;
                })*)?
                map.end()
            }
        }

        impl k8s_openapi::Resource for $name {
            const API_VERSION: &'static str = concat!($group, "/", $version);
            const GROUP: &'static str = $group;
            const KIND: &'static str = stringify!($name);
            const VERSION: &'static str = $version;
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = k8s_openapi::$scope;
        }

        impl k8s_openapi::Metadata for $name {
            type Ty = k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }
    };
}

pub(crate) fn is_absent<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

pub(crate) fn yes() -> bool {
    true
}

pub(crate) fn or_yes<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    Option::deserialize(input).map(|value| value.unwrap_or(true))
}

/// Makes a list one that the API server merges and deduplicates by its items' `name`.
pub(crate) fn keyed_by_name(schema: &mut schemars::Schema) {
    schema.insert("x-kubernetes-list-type".into(), "map".into());
    schema.insert("x-kubernetes-list-map-keys".into(), ["name"].into());
}

/// Makes an object one that server-side apply replaces whole.
pub(crate) fn atomic(schema: &mut schemars::Schema) {
    schema.insert("x-kubernetes-map-type".into(), "atomic".into());
}

/// Requires exactly one of `fields`.
pub(crate) fn one_of(fields: &'static [&str]) -> impl FnMut(&mut schemars::Schema) {
    move |schema| {
        schema.insert("oneOf".into(), fields.iter().map(|field| serde_json::json!({ "required": [field] })).collect());
    }
}
