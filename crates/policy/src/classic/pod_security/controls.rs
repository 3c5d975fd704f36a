//! The checks of the Pod Security Standards, as of Kubernetes 1.34, in the order of Kyverno's messages.
//!
//! Each lists what it allows, so a value of the wrong type is a violation.

use ephor_api::classic::PodSecurityControl::{self as Control, *};
use ephor_json::Json;

use super::inspection::{Holder, Inspection, Offence, dotted};

pub(super) struct Check {
    pub(super) id: &'static str,
    /// `None` if it cannot be excluded.
    pub(super) control: Option<Control>,
    pub(super) reason: &'static str,
    pub(super) inspect: fn(&mut Inspection<'_>),
    pub(super) baseline: bool,
    pub(super) linux_only: bool,
    /// Whether a report lists the offending images.
    pub(super) names_images: bool,
    /// Whether the reason takes an `s` for several values.
    pub(super) counts_values: bool,
}

const fn baseline(id: &'static str, control: Control, reason: &'static str, inspect: fn(&mut Inspection<'_>)) -> Check {
    let control = Some(control);
    Check { id, control, reason, inspect, baseline: true, linux_only: false, names_images: true, counts_values: false }
}

const fn restricted(
    id: &'static str,
    control: Control,
    reason: &'static str,
    inspect: fn(&mut Inspection<'_>),
) -> Check {
    Check { baseline: false, ..baseline(id, control, reason, inspect) }
}

const fn linux_only(check: Check) -> Check {
    Check { linux_only: true, ..check }
}

const fn without_images(check: Check) -> Check {
    Check { names_images: false, ..check }
}

#[rustfmt::skip]
pub(super) static CHECKS: [Check; 18] = [
    linux_only(restricted("allowPrivilegeEscalation", PrivilegeEscalation, "allowPrivilegeEscalation != false", escalation)),
    Check { counts_values: true, ..baseline("appArmorProfile", AppArmor, "forbidden AppArmor profile", app_armor) },
    baseline("capabilities_baseline", Capabilities, "non-default capabilities", default_capabilities),
    linux_only(restricted("capabilities_restricted", Capabilities, "unrestricted capabilities", no_capabilities)),
    baseline("hostNamespaces", HostNamespaces, "host namespaces", host_namespaces),
    baseline("hostPathVolumes", HostPathVolumes, "hostPath volumes", host_paths),
    without_images(baseline("hostPorts", HostPorts, "hostPort", host_ports)),
    Check { control: None, ..without_images(baseline("hostProbesAndHostLifecycle", HostPorts, "probe or lifecycle host", probe_hosts)) },
    baseline("privileged", PrivilegedContainers, "privileged", privileged),
    baseline("procMount", ProcMountType, "procMount", proc_mount),
    restricted("restrictedVolumes", VolumeTypes, "restricted volume types", volume_types),
    restricted("runAsNonRoot", RunningAsNonRoot, "runAsNonRoot != true", non_root),
    restricted("runAsUser", RunningAsNonRootUser, "runAsUser=0", non_root_user),
    without_images(baseline("seLinuxOptions", SeLinux, "seLinuxOptions", se_linux)),
    baseline("seccompProfile_baseline", Seccomp, "seccompProfile", confined_seccomp),
    linux_only(restricted("seccompProfile_restricted", Seccomp, "seccompProfile", required_seccomp)),
    baseline("sysctls", Sysctls, "forbidden sysctls", sysctls),
    baseline("windowsHostProcess", HostProcess, "hostProcess", host_process),
];

const CONTEXT: &str = "securityContext";
const SECCOMP_TYPE: [&str; 3] = [CONTEXT, "seccompProfile", "type"];
const APP_ARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

#[rustfmt::skip]
const DEFAULT_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP",
    "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
];

#[rustfmt::skip]
const SAFE_VOLUMES: [&str; 9] = [
    "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim", "projected", "secret",
];

#[rustfmt::skip]
const OTHER_VOLUMES: [&str; 21] = [
    "hostPath", "gcePersistentDisk", "awsElasticBlockStore", "gitRepo", "nfs", "iscsi", "glusterfs", "rbd",
    "flexVolume", "cinder", "cephfs", "flocker", "fc", "azureFile", "vsphereVolume", "quobyte", "azureDisk",
    "photonPersistentDisk", "portworxVolume", "scaleIO", "storageos",
];

/// Each with the minor version that first allows it.
const SE_LINUX_TYPES: [(&str, u32); 5] =
    [("", 0), ("container_t", 0), ("container_init_t", 0), ("container_kvm_t", 0), ("container_engine_t", 31)];

const SAFE_SYSCTLS: [(&str, u32); 12] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
];

const HANDLERS: [&[&str]; 5] = [
    &["livenessProbe"],
    &["readinessProbe"],
    &["startupProbe"],
    &["lifecycle", "postStart"],
    &["lifecycle", "preStop"],
];

fn escalation(it: &mut Inspection<'_>) {
    const PATH: [&str; 2] = [CONTEXT, "allowPrivilegeEscalation"];
    for container in it.pod.containers() {
        match container.at(&PATH) {
            Some(_) => it.restrict([container], &PATH, is_false),
            None if container.at(&[CONTEXT]).is_some() => it.report(container, dotted(&PATH), Offence::Value("nil")),
            None => it.report(container, dotted(&PATH), Offence::Missing),
        }
    }
}

fn app_armor(it: &mut Inspection<'_>) {
    it.restrict(it.pod.itself_and_containers(), &[CONTEXT, "appArmorProfile", "type"], is_confined);
    let allowed = |profile: &str| matches!(profile, "" | "runtime/default") || profile.starts_with("localhost/");
    for (key, value) in it.pod.metadata.get("annotations").and_then(Json::as_object).unwrap_or_default().iter() {
        if key.starts_with(APP_ARMOR_ANNOTATION) && !value.is_null() && !value.as_str().is_some_and(allowed) {
            it.report_annotation(key, value);
        }
    }
}

fn default_capabilities(it: &mut Inspection<'_>) {
    added_capabilities(it, &DEFAULT_CAPABILITIES);
}

fn no_capabilities(it: &mut Inspection<'_>) {
    const PATH: [&str; 3] = [CONTEXT, "capabilities", "drop"];
    for container in it.pod.containers() {
        let dropped = container.items(&PATH);
        if !dropped.contains(&Json::Str("ALL")) {
            it.report(container, dotted(&PATH), it.values(dropped.iter().copied()).unwrap_or(Offence::Missing));
        }
    }
    added_capabilities(it, &["NET_BIND_SERVICE"]);
}

fn added_capabilities(it: &mut Inspection<'_>, allowed: &[&str]) {
    const PATH: [&str; 3] = [CONTEXT, "capabilities", "add"];
    for container in it.pod.containers() {
        let added = container.items(&PATH).iter().copied();
        if let Some(offence) = it.values(added.filter(|capability| !is_among(*capability, allowed))) {
            it.report(container, dotted(&PATH), offence);
        }
    }
}

fn host_namespaces(it: &mut Inspection<'_>) {
    for key in ["hostNetwork", "hostPID", "hostIPC"] {
        it.restrict([it.pod.itself()], &[key], is_false);
    }
}

fn host_paths(it: &mut Inspection<'_>) {
    let pod = it.pod.itself();
    for (index, volume) in pod.items(&["volumes"]).iter().enumerate().filter(|(_, volume)| has(**volume, "hostPath")) {
        let path = Json::Str(volume.text_at(&["hostPath", "path"]));
        it.report(pod, format_args!("volumes[{index}].hostPath"), it.value(path));
    }
}

fn host_ports(it: &mut Inspection<'_>) {
    for container in it.pod.containers() {
        for (index, port) in container.items(&["ports"]).iter().enumerate() {
            if let Some(port) = port.get("hostPort").filter(|port| !port.is_null() && !is_zero(*port)) {
                it.report(container, format_args!("ports[{index}].hostPort"), it.value(port));
            }
        }
    }
}

fn probe_hosts(it: &mut Inspection<'_>) {
    let has_host =
        |handler: Json<'_>| ["httpGet", "tcpSocket"].iter().any(|way| !handler.text_at(&[way, "host"]).is_empty());
    let offends = |container: &Holder<'_>| HANDLERS.iter().filter_map(|path| container.at(path)).any(has_host);
    it.pod.containers().filter(offends).for_each(|container| it.report_without_field(container));
}

fn privileged(it: &mut Inspection<'_>) {
    it.restrict(it.pod.containers(), &[CONTEXT, "privileged"], is_false);
}

fn proc_mount(it: &mut Inspection<'_>) {
    it.restrict(it.pod.containers(), &[CONTEXT, "procMount"], |mount| mount == Json::Str("Default"));
}

fn volume_types(it: &mut Inspection<'_>) {
    let pod = it.pod.itself();
    for (index, &volume) in pod.items(&["volumes"]).iter().enumerate() {
        if !SAFE_VOLUMES.iter().any(|source| has(volume, source)) {
            let source = OTHER_VOLUMES.into_iter().find(|source| has(volume, source)).unwrap_or("unknown");
            it.report(pod, format_args!("volumes[{index}].{source}"), Offence::Present);
        }
    }
}

fn non_root(it: &mut Inspection<'_>) {
    const PATH: [&str; 2] = [CONTEXT, "runAsNonRoot"];
    it.restrict(it.pod.itself_and_containers(), &PATH, |value| value == Json::Bool(true));
    if it.pod.itself().at(&PATH) != Some(Json::Bool(true)) {
        it.require_in_containers(&PATH);
    }
}

fn non_root_user(it: &mut Inspection<'_>) {
    let is_user = |user: Json<'_>| matches!(user, Json::Int(_) | Json::Float(_)) && !is_zero(user);
    it.restrict(it.pod.itself_and_containers(), &[CONTEXT, "runAsUser"], is_user);
}

fn se_linux(it: &mut Inspection<'_>) {
    let minor = it.minor;
    for holder in it.pod.itself_and_containers().filter(|holder| holder.at(&[CONTEXT, "seLinuxOptions"]).is_some()) {
        it.restrict([holder], &[CONTEXT, "seLinuxOptions", "type"], |name| is_allowed_at(name, &SE_LINUX_TYPES, minor));
        for key in ["user", "role"] {
            it.restrict([holder], &[CONTEXT, "seLinuxOptions", key], |name| name == Json::Str(""));
        }
    }
}

fn confined_seccomp(it: &mut Inspection<'_>) {
    it.restrict(it.pod.itself_and_containers(), &SECCOMP_TYPE, is_confined);
}

fn required_seccomp(it: &mut Inspection<'_>) {
    confined_seccomp(it);
    if it.is_clean() && it.pod.itself().at(&SECCOMP_TYPE).is_none() {
        it.require_in_containers(&SECCOMP_TYPE);
    }
}

fn sysctls(it: &mut Inspection<'_>) {
    let pod = it.pod.itself();
    for (index, sysctl) in pod.items(&[CONTEXT, "sysctls"]).iter().enumerate() {
        let name = Json::Str(sysctl.text_at(&["name"]));
        if !is_allowed_at(name, &SAFE_SYSCTLS, it.minor) {
            it.report(pod, format_args!("{CONTEXT}.sysctls[{index}].name"), it.value(name));
        }
    }
}

fn host_process(it: &mut Inspection<'_>) {
    it.restrict(it.pod.itself_and_containers(), &[CONTEXT, "windowsOptions", "hostProcess"], is_false);
}

fn has(value: Json<'_>, key: &str) -> bool {
    value.get(key).is_some_and(|member| !member.is_null())
}

fn is_false(value: Json<'_>) -> bool {
    value == Json::Bool(false)
}

fn is_zero(value: Json<'_>) -> bool {
    value == Json::Int(0) || value == Json::Float(0.0)
}

fn is_confined(profile: Json<'_>) -> bool {
    is_among(profile, &["RuntimeDefault", "Localhost"])
}

fn is_among(value: Json<'_>, names: &[&str]) -> bool {
    value.as_str().is_some_and(|name| names.contains(&name))
}

fn is_allowed_at(value: Json<'_>, names: &[(&str, u32)], minor: u32) -> bool {
    names.iter().any(|&(name, since)| value == Json::Str(name) && minor >= since)
}
