use ephor_formats::yaml;

use super::*;

/// The settings with which a container meets `restricted`.
const SAFE: &str = "allowPrivilegeEscalation: false, runAsNonRoot: true, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}";

fn typed<T: serde::de::DeserializeOwned>(text: &str) -> T {
    yaml::first_document(text).unwrap().root().to_typed().unwrap()
}

fn compile(rule: &str) -> PodSecurity {
    PodSecurity::compile("r", &typed(&format!("{{{rule}}}"))).unwrap()
}

fn judge<'p>(rule: &'p PodSecurity, exceptions: &[&str], object: &str) -> Judgement<'p> {
    let exceptions: Vec<_> = exceptions.iter().map(|entries| Exclusions::compile(&typed::<Vec<_>>(entries))).collect();
    let object = yaml::first_document(&object.replace("SAFE", SAFE)).unwrap();
    rule.judge(object.root(), &exceptions, DefaultRegistry::DOCKER, &Arena::new(), Tracer::default())
}

/// `expected` is `pass`, `exempt`, or the violations in short.
#[track_caller]
fn check(rule: &str, exceptions: &[&str], spec: &str, expected: &str) {
    let outcome = match judge(&compile(rule), exceptions, &format!("{{kind: Pod, spec: {{{spec}}}}}")) {
        Judgement::Pass(_) => "pass".into(),
        Judgement::Exempt => "exempt".into(),
        Judgement::Error(error) => error.into(),
        Judgement::Fail { message, .. } => {
            let violations = message.split_once("\": ").unwrap().1;
            let wordy = [
                "Forbidden reason: ",
                ", field error list:",
                " is forbidden, forbidden values found",
                "spec.",
                "securityContext.",
            ];
            wordy.iter().fold(violations.to_owned(), |text, words| text.replace(words, ""))
        }
    };
    assert_eq!(outcome, expected, "{rule} on {spec}");
}

#[test]
fn baseline_controls() {
    for (spec, expected) in [
        ("containers: [{name: a}], hostPID: false, securityContext: null", "pass"),
        ("hostIPC: true, hostNetwork: true", "(host namespaces [hostNetwork: true, hostIPC: true])"),
        ("volumes: [{emptyDir: {}}, {hostPath: {path: /etc}}]", "(hostPath volumes [volumes[1].hostPath: /etc])"),
        ("containers: [{ports: [{hostPort: 0}, {hostPort: 80}]}]", "(hostPort [containers[0].ports[1].hostPort: 80])"),
        ("containers: [{lifecycle: {preStop: {httpGet: {host: db}}}}]", "(probe or lifecycle host [])"),
        ("containers: [{securityContext: {privileged: 'yes'}}]", "(privileged [containers[0].privileged: yes])"),
        (
            "ephemeralContainers: [{securityContext: {privileged: true}}], initContainers: [{securityContext: {privileged: true}}]",
            "(privileged [initContainers[0].privileged: true, ephemeralContainers[0].privileged: true])",
        ),
        ("containers: [{securityContext: {procMount: Unmasked}}]", "(procMount [containers[0].procMount: Unmasked])"),
        (
            "containers: [{securityContext: {capabilities: {add: [SYS_TIME, CHOWN, NET_RAW]}}}]",
            "(non-default capabilities [containers[0].capabilities.add: [NET_RAW SYS_TIME]])",
        ),
        (
            "securityContext: {appArmorProfile: {type: Unconfined}, seccompProfile: {type: Unconfined}}",
            "(forbidden AppArmor profile [appArmorProfile.type: Unconfined])(seccompProfile [seccompProfile.type: Unconfined])",
        ),
        (
            "securityContext: {seLinuxOptions: {type: container_t, role: r, level: s0}}",
            "(seLinuxOptions [seLinuxOptions.role: r])",
        ),
        ("securityContext: {sysctls: [{name: kernel.msgmax}]}", "(forbidden sysctls [sysctls[0].name: kernel.msgmax])"),
        ("securityContext: {windowsOptions: {hostProcess: true}}", "(hostProcess [windowsOptions.hostProcess: true])"),
    ] {
        check("level: baseline", &[], spec, expected);
    }
}

#[test]
fn restricted_controls() {
    for (spec, expected) in [
        ("containers: [{securityContext: {SAFE}}], volumes: [{secret: {}}]", "pass"),
        (
            "volumes: [{nfs: {}}, {name: v}]",
            "(restricted volume types [volumes[0].nfs: Forbidden, volumes[1].unknown: Forbidden])",
        ),
        ("containers: [{securityContext: {SAFE, runAsUser: 0}}]", "(runAsUser=0 [containers[0].runAsUser: 0])"),
        (
            "containers: [{name: a}]",
            "(allowPrivilegeEscalation != false [containers[0].allowPrivilegeEscalation: Required value])\
             (unrestricted capabilities [containers[0].capabilities.drop: Required value])\
             (runAsNonRoot != true [containers[0].runAsNonRoot: Required value])\
             (seccompProfile [containers[0].seccompProfile.type: Required value])",
        ),
        (
            "securityContext: {runAsNonRoot: true, seccompProfile: {type: Localhost}}, \
             containers: [{securityContext: {capabilities: {drop: [KILL], add: [CHOWN]}}}]",
            "(allowPrivilegeEscalation != false [containers[0].allowPrivilegeEscalation: nil])\
             (unrestricted capabilities [containers[0].capabilities.drop: [KILL], containers[0].capabilities.add: [CHOWN]])",
        ),
    ] {
        check("level: restricted", &[], spec, expected);
    }
}

#[test]
fn a_version_picks_what_is_allowed() {
    for (spec, last_refusing, expected) in [
        (
            "securityContext: {sysctls: [{name: net.ipv4.tcp_rmem}]}",
            31,
            "(forbidden sysctls [sysctls[0].name: net.ipv4.tcp_rmem])",
        ),
        (
            "securityContext: {seLinuxOptions: {type: container_engine_t}}",
            30,
            "(seLinuxOptions [seLinuxOptions.type: container_engine_t])",
        ),
        (
            "os: {name: windows}, containers: [{securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]",
            24,
            "(seccompProfile [containers[0].seccompProfile.type: Required value])",
        ),
    ] {
        check(&format!("level: restricted, version: v1.{last_refusing}"), &[], spec, expected);
        check(&format!("level: restricted, version: v1.{}", last_refusing + 1), &[], spec, "pass");
    }
    let problem = PodSecurity::compile("r", &typed("{version: '1.30'}")).unwrap_err();
    assert_eq!(problem, "Invalid value: \"1.30\": must be latest, or v1.19 or later");
}

#[test]
fn an_entry_covers_its_images_field_and_values_only() {
    let pod = "containers: [{image: 'agent:1', securityContext: {capabilities: {add: [BPF, NET_RAW]}}}, \
               {image: 'web:1', securityContext: {capabilities: {add: [BPF]}}}]";
    let first = "(non-default capabilities [containers[0].capabilities.add: [BPF NET_RAW]])";
    let second = "(non-default capabilities [containers[1].capabilities.add: [BPF]])";
    let both = "(non-default capabilities [containers[0].capabilities.add: [BPF NET_RAW], containers[1].capabilities.add: [BPF]])";
    for (entry, left) in [
        ("images: ['*']", None),
        ("images: ['agent:*']", Some(second)),
        ("images: []", Some(both)),
        (
            "images: ['*'], restrictedField: 'spec.containers[*].securityContext.capabilities.add', values: [BPF]",
            Some(first),
        ),
        (
            "images: ['*'], restrictedField: 'spec.initContainers[*].securityContext.capabilities.add', values: ['*']",
            Some(both),
        ),
    ] {
        let entries = format!("[{{controlName: Capabilities, {entry}}}]");
        check(&format!("level: baseline, exclude: {entries}"), &[], pod, left.unwrap_or("pass"));
        check("level: baseline", &[&entries], pod, left.unwrap_or("exempt"));
    }
    let with_images = "[{controlName: Seccomp, images: ['*']}]";
    let pod = "securityContext: {seccompProfile: {type: Unconfined}}, containers: [{image: web}]";
    check("level: baseline", &[with_images], pod, "(seccompProfile [seccompProfile.type: Unconfined])");
}

#[test]
fn two_exceptions_exempt_no_more_than_each_lists() {
    let adding = |value| {
        format!(
            "[{{controlName: Capabilities, images: ['*'], restrictedField: 'spec.containers[*].securityContext.capabilities.add', values: [{value}]}}]"
        )
    };
    check(
        "level: baseline",
        &[&adding("BPF"), &adding("NET_RAW")],
        "containers: [{securityContext: {capabilities: {add: [BPF, NET_RAW]}}}]",
        "(non-default capabilities [containers[0].capabilities.add: [BPF NET_RAW]])",
    );
    let (non_root, windows) = ("[{controlName: Running as Non-root}]", "os: {name: windows}, containers");
    for (containers, expected) in [
        ("[{name: a}]", "exempt"),
        ("[{name: a}, {name: b}]", "(runAsNonRoot != true [containers[1].runAsNonRoot: Required value])"),
        ("[{securityContext: {runAsNonRoot: false}}]", "(runAsNonRoot != true [containers[0].runAsNonRoot: false])"),
    ] {
        check("level: restricted", &[non_root, non_root], &format!("{windows}: {containers}"), expected);
    }
}

#[test]
fn a_failure_names_the_controllers_fields_and_fills_the_report() {
    let rule = compile("level: baseline, version: latest");
    let job = "{kind: CronJob, spec: {jobTemplate: {metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/a: unconfined}}, \
               spec: {template: {spec: {containers: [{name: a, image: web, securityContext: {privileged: true}}]}}}}}}";
    let message = "Validation rule 'r' failed. It violates PodSecurity \"baseline:latest\": \
        (Forbidden reason: forbidden AppArmor profile, field error list: [spec.template.metadata.annotations\
        [container.apparmor.security.beta.kubernetes.io/a] is forbidden, forbidden values found: unconfined])\
        (Forbidden reason: privileged, field error list: [spec.jobTemplate.spec.template.spec.containers[0]\
        .securityContext.privileged is forbidden, forbidden values found: true])";
    let controls = r#"[{"ID":"appArmorProfile","Name":"AppArmor","Images":null},{"ID":"privileged","Name":"Privileged Containers","Images":["docker.io/web:latest"]}]"#;
    let properties = [
        ("standard", "baseline"),
        ("version", "latest"),
        ("controls", "appArmorProfile,privileged"),
        ("controlsJSON", controls),
    ];
    let properties = properties.map(|(key, value)| (key, value.to_owned())).into();
    assert_eq!(judge(&rule, &[], job), Judgement::Fail { message: message.into(), properties });
    assert_eq!(judge(&rule, &[], "{kind: Deployment}"), Judgement::Pass("Validation rule 'r' passed."));
    assert!(matches!(judge(&rule, &[], "{kind: Service}"), Judgement::Error(_)));
}

#[test]
fn a_passing_pod_takes_no_memory() {
    let pod = yaml::first_document(&format!("{{kind: Pod, spec: {{containers: [{{securityContext: {{{SAFE}}}}}]}}}}"))
        .unwrap();
    let (rule, arena) = (compile("level: restricted"), Arena::new());
    assert!(matches!(
        rule.judge(pod.root(), [], DefaultRegistry::DOCKER, &arena, Tracer::default()),
        Judgement::Pass(_)
    ));
    assert_eq!(arena.allocated_bytes(), 0);
}
