//! How the API server names a ServiceAccount that makes a request.

const PREFIX: &str = "system:serviceaccount:";

pub fn username(namespace: &str, name: &str) -> String {
    format!("{PREFIX}{namespace}:{name}")
}

/// The namespace and the name, if the user is a ServiceAccount.
pub fn parse(username: &str) -> Option<(&str, &str)> {
    username.strip_prefix(PREFIX)?.split_once(':')
}

/// The groups that the API server puts a user in, which a binding may name in the user's place.
pub fn implied_groups(username: &str) -> Vec<String> {
    let of_account = |(home, _)| ["system:serviceaccounts".into(), format!("system:serviceaccounts:{home}")];
    parse(username).into_iter().flat_map(of_account).chain(["system:authenticated".into()]).collect()
}
