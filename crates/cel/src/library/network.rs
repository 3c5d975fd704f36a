//! IP addresses and CIDR ranges.

use std::net::IpAddr;

use ephor_formats::go::quoted;
use ipnet::IpNet;

use super::{Function, function};
use crate::eval::{Fallible, Fault, Machine};
use crate::value::Opaque::{Cidr, Ip};
use crate::value::Value::{self, Bool, Int, Opaque, Str};

pub(super) const FUNCTIONS: &[Function] = &[
    function!("isIP(string) bool", |_, [Str(text)]| Ok(Bool(parse_address(text).is_ok()))),
    function!("ip(string) net.IP", |m, [text @ Str(_)]| m.opaque(Ip(address(m, text)?))),
    function!("ip.isCanonical(string) bool", |m, [Str(text)]| Ok(Bool(address(m, Str(text))?.to_string() == text))),
    function!("net.IP:family() int", |_, [Opaque(Ip(ip))]| Ok(Int(if ip.is_ipv4() { 4 } else { 6 }))),
    function!("net.IP:isUnspecified() bool", |_, [Opaque(Ip(ip))]| Ok(Bool(ip.is_unspecified()))),
    function!("net.IP:isLoopback() bool", |_, [Opaque(Ip(ip))]| Ok(Bool(ip.is_loopback()))),
    function!("net.IP:isLinkLocalUnicast() bool", |_, [Opaque(Ip(ip))]| Ok(Bool(is_link_local(ip)))),
    function!("net.IP:isLinkLocalMulticast() bool", |_, [Opaque(Ip(ip))]| Ok(Bool(match ip {
        IpAddr::V4(ip) => matches!(ip.octets(), [224, 0, 0, _]),
        IpAddr::V6(ip) => matches!(ip.octets(), [0xff, scope, ..] if scope & 0xf == 2),
    }))),
    function!("net.IP:isGlobalUnicast() bool", |_, [Opaque(Ip(ip))]| {
        let broadcast = matches!(ip, IpAddr::V4(ip) if ip.is_broadcast());
        Ok(Bool(!(broadcast || ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() || is_link_local(ip))))
    }),
    function!("isCIDR(string) bool", |_, [Str(text)]| Ok(Bool(parse_network(text).is_ok()))),
    function!("cidr(string) net.CIDR", |m, [text @ Str(_)]| m.opaque(Cidr(network(m, text)?))),
    function!("net.CIDR:containsIP(net.IP) bool; net.CIDR:containsIP(string) bool", |m, [Opaque(Cidr(net)), ip]| {
        Ok(Bool(net.contains(&address(m, ip)?)))
    }),
    function!("net.CIDR:containsCIDR(net.CIDR) bool; net.CIDR:containsCIDR(string) bool", |m,
                                                                                           [
        Opaque(Cidr(net)),
        other,
    ]| {
        Ok(Bool(net.contains(&network(m, other)?)))
    }),
    function!("net.CIDR:ip() net.IP", |m, [Opaque(Cidr(net))]| m.opaque(Ip(net.addr()))),
    function!("net.CIDR:masked() net.CIDR", |m, [Opaque(Cidr(net))]| m.opaque(Cidr(net.trunc()))),
    function!("net.CIDR:prefixLength() int", |_, [Opaque(Cidr(net))]| Ok(Int(net.prefix_len().into()))),
];

enum Flaw {
    Syntax,
    Zone,
    Mapped,
}

fn is_link_local(ip: &IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

fn parse_address(text: &str) -> Result<IpAddr, Flaw> {
    let (bare, zone) = text.split_once('%').unwrap_or((text, ""));
    match bare.parse() {
        Ok(IpAddr::V6(_)) if !zone.is_empty() => Err(Flaw::Zone),
        Ok(IpAddr::V6(ip)) if ip.to_ipv4_mapped().is_some() => Err(Flaw::Mapped),
        Ok(ip) if bare == text => Ok(ip),
        _ => Err(Flaw::Syntax),
    }
}

fn parse_network(text: &str) -> Result<IpNet, &'static str> {
    let (ip, length) = text.rsplit_once('/').ok_or("no '/'")?;
    let ip = parse_address(ip).map_err(|flaw| match flaw {
        Flaw::Syntax => "unable to parse IP",
        Flaw::Zone => "IPv6 zones cannot be present in a prefix",
        Flaw::Mapped => "an IPv4-mapped IPv6 address is not allowed",
    })?;
    let plain = length == "0" || !length.starts_with(['0', '+']);
    IpNet::new(ip, length.parse().ok().filter(|_| plain).ok_or("bad bits after slash")?)
        .map_err(|_| "prefix length out of range")
}

fn address<'a>(machine: &Machine<'a>, value: Value) -> Fallible<'a, IpAddr> {
    match value {
        Opaque(Ip(ip)) => Ok(*ip),
        Str(text) => parse_address(text).map_err(|flaw| {
            let text = quoted(text);
            machine.fault(match flaw {
                Flaw::Zone => format!("IP address {text} with zone value is not allowed"),
                Flaw::Mapped => format!("IPv4-mapped IPv6 address {text} is not allowed"),
                Flaw::Syntax => format!(
                    "IP Address {text} parse error during conversion from string: ParseAddr({text}): unable to parse IP"
                ),
            })
        }),
        _ => Err(Fault::MISMATCH),
    }
}

fn network<'a>(machine: &Machine<'a>, value: Value) -> Fallible<'a, IpNet> {
    let failed = "network address parse error during conversion from string";
    match value {
        Opaque(Cidr(net)) => Ok(*net),
        Str(text) => parse_network(text).map_err(|cause| {
            machine.fault(format_args!("{failed}: {failed}: netip.ParsePrefix({}): {cause}", quoted(text)))
        }),
        _ => Err(Fault::MISMATCH),
    }
}
