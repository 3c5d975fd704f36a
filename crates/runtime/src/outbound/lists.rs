//! `--httpBlocklist` and `--httpAllowlist`.

use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use url::Url;

use super::OutboundError;
use crate::settings::words;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Blocked {
    names: Vec<String>,
    ranges: Vec<IpNet>,
}

#[derive(Clone, Debug, Default)]
pub struct Allowed(Vec<Url>);

impl Blocked {
    pub const DEFAULT: &str = "169.254.169.254,169.254.169.253,metadata.google.internal,127.0.0.0/8,::1/128";

    /// A registry on this host is usual, and allowed unless the list was changed from its default.
    pub(crate) fn for_registries(&self) -> Self {
        let mut list = self.clone();
        if Self::DEFAULT.parse().as_ref() == Ok(self) {
            list.ranges.retain(|range| !range.addr().is_loopback());
        }
        list
    }

    /// The default list keeps policies from the node's metadata service, where the process finds its cloud identity.
    pub(crate) fn for_own_identity(&self) -> Self {
        if Self::DEFAULT.parse().as_ref() == Ok(self) { Self::default() } else { self.clone() }
    }

    pub(super) fn check_name(&self, url: &Url) -> Result<(), OutboundError> {
        let host = url.host_str().unwrap_or_default();
        if self.names.contains(&normal_name(host)) {
            return Err(OutboundError::BlockedName { url: url.to_string(), host: host.into() });
        }
        Ok(())
    }

    /// The range that an address is in, however it is spelt. Dialling the unspecified address reaches this host.
    pub(super) fn range_of(&self, address: IpAddr) -> Option<IpNet> {
        let reached = match address.to_canonical() {
            IpAddr::V4(address) if address.is_unspecified() => std::net::Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(address) if address.is_unspecified() => std::net::Ipv6Addr::LOCALHOST.into(),
            address => address,
        };
        self.ranges.iter().copied().find(|range| range.contains(&address) || range.contains(&reached))
    }
}

impl FromStr for Blocked {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mut blocked = Blocked::default();
        for entry in words(list) {
            if entry.contains('/') {
                blocked.ranges.push(entry.parse().map_err(|_| format!("{entry:?} is no CIDR range"))?);
            } else {
                // An address is blocked under any name that resolves to it, too.
                blocked.ranges.extend(entry.parse::<IpAddr>().map(IpNet::from));
                blocked.names.push(normal_name(entry));
            }
        }
        Ok(blocked)
    }
}

fn normal_name(host: &str) -> String {
    host.trim_end_matches('.').to_ascii_lowercase()
}

impl Allowed {
    pub(super) fn check(&self, url: &Url) -> Result<(), OutboundError> {
        // Some servers decode these before they resolve `..`, which would lead out of the prefix.
        let hides_separator = ["%2f", "%5c"].iter().any(|code| url.path().to_ascii_lowercase().contains(code));
        let climbs = hides_separator && url.path().to_ascii_lowercase().replace("%2e", ".").contains("..");
        let covers = |prefix: &Url| {
            let rest = url.path().strip_prefix(prefix.path().trim_end_matches('/'));
            prefix.origin() == url.origin()
                && !climbs
                && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        if self.0.is_empty() || self.0.iter().any(covers) {
            Ok(())
        } else {
            Err(OutboundError::NotAllowed(url.to_string()))
        }
    }
}

impl FromStr for Allowed {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let prefix = |entry| super::web_address(entry).map_err(|error| error.to_string());
        words(list).map(prefix).collect::<Result<_, _>>().map(Allowed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_blocked_address_is_blocked() {
        let blocked: Blocked = "192.0.2.7, 127.0.0.0/8,::1/128,Internal.Example".parse().unwrap();
        for (address, is_blocked) in [
            ("192.0.2.7", true),
            ("::ffff:192.0.2.7", true),
            ("127.9.9.9", true),
            ("0.0.0.0", true),
            ("::", true),
            ("192.0.2.8", false),
        ] {
            assert_eq!(blocked.range_of(address.parse().unwrap()).is_some(), is_blocked, "{address}");
        }
        for (url, is_blocked) in
            [("http://INTERNAL.example./a", true), ("http://0xc0000207/", true), ("http://example/", false)]
        {
            assert_eq!(blocked.check_name(&url.parse().unwrap()).is_err(), is_blocked, "{url}");
        }
    }

    #[test]
    fn a_prefix_covers_whole_segments_of_one_origin() {
        let allowed: Allowed = "https://a.example/v1/,http://b.example".parse().unwrap();
        for (url, is_allowed) in [
            ("https://a.example:443/v1", true),
            ("https://a.example/v1/x%2Fy?q", true),
            ("http://b.example/any", true),
            ("https://a.example/v10", false),
            ("https://a.example/v1/../admin", false),
            ("https://a.example/v1/..%2Fadmin", false),
            ("http://a.example/v1", false),
            ("http://b.example:81/", false),
            ("http://b.example@c.example/", false),
        ] {
            assert_eq!(allowed.check(&url.parse().unwrap()).is_ok(), is_allowed, "{url}");
        }
    }
}
