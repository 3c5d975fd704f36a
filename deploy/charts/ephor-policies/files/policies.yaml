# The controls of the Pod Security Standards, as of Kubernetes 1.34. Policies and rules have the names that Kyverno's
# users know, since their exceptions refer to them. A rule may use the variables of templates/_policies.tpl.

disallow-capabilities:
  level: baseline
  rules:
    adding-capabilities:
      message: A container may add only the capabilities that runtimes grant by default, without NET_RAW.
      expression: >-
        variables.containers.all(c, c.?securityContext.?capabilities.?add.orValue([]).all(name, name in [
        'AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD', 'NET_BIND_SERVICE',
        'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT']))

disallow-host-namespaces:
  level: baseline
  rules:
    host-namespaces:
      message: A Pod may not set hostNetwork, hostPID or hostIPC.
      expression: >-
        [object.spec.?hostNetwork, object.spec.?hostPID, object.spec.?hostIPC].all(shared, shared.orValue(false) == false)

disallow-host-path:
  level: baseline
  rules:
    host-path:
      message: A Pod may not have a hostPath volume.
      expression: object.spec.?volumes.orValue([]).all(volume, !has(volume.hostPath))

disallow-host-ports:
  level: baseline
  rules:
    host-ports-none:
      message: A container may not set a hostPort.
      expression: variables.containers.all(c, c.?ports.orValue([]).all(port, port.?hostPort.orValue(0) == 0))
    host-probes:
      message: A probe or a lifecycle hook may not name a host.
      expression: >-
        variables.containers.all(c,
        [c.?livenessProbe, c.?readinessProbe, c.?startupProbe, c.?lifecycle.?postStart, c.?lifecycle.?preStop].all(handler,
        handler.?httpGet.?host.orValue('') == '' && handler.?tcpSocket.?host.orValue('') == ''))

disallow-host-process:
  level: baseline
  rules:
    host-process-containers:
      message: A Pod or a container may not set securityContext.windowsOptions.hostProcess.
      expression: variables.holders.all(it, it.?securityContext.?windowsOptions.?hostProcess.orValue(false) == false)

disallow-privileged-containers:
  level: baseline
  rules:
    privileged-containers:
      message: A container may not set securityContext.privileged.
      expression: variables.containers.all(c, c.?securityContext.?privileged.orValue(false) == false)

disallow-proc-mount:
  level: baseline
  rules:
    check-proc-mount:
      message: A container's securityContext.procMount may only be Default.
      expression: variables.containers.all(c, c.?securityContext.?procMount.orValue('Default') == 'Default')

disallow-selinux:
  level: baseline
  rules:
    selinux-type:
      message: An SELinux type may only be container_t, container_init_t, container_kvm_t or container_engine_t.
      expression: >-
        variables.holders.all(it, it.?securityContext.?seLinuxOptions.?type.orValue('') in
        ['', 'container_t', 'container_init_t', 'container_kvm_t', 'container_engine_t'])
    selinux-user-role:
      message: A Pod or a container may not set an SELinux user or role.
      expression: >-
        variables.holders.all(it, it.?securityContext.?seLinuxOptions.?user.orValue('') == ''
        && it.?securityContext.?seLinuxOptions.?role.orValue('') == '')

restrict-apparmor-profiles:
  level: baseline
  rules:
    app-armor:
      message: An AppArmor profile may only be the runtime's default or one on the node.
      expression: >-
        variables.holders.all(it,
        it.?securityContext.?appArmorProfile.?type.orValue('RuntimeDefault') in ['RuntimeDefault', 'Localhost'])
        && (!has(object.metadata) || object.metadata.?annotations.orValue({}).all(key, profile,
        !key.startsWith('container.apparmor.security.beta.kubernetes.io/')
        || profile in ['', 'runtime/default'] || profile.startsWith('localhost/')))

restrict-seccomp:
  level: baseline
  rules:
    check-seccomp:
      message: A seccomp profile may only be RuntimeDefault or Localhost.
      expression: >-
        variables.holders.all(it,
        it.?securityContext.?seccompProfile.?type.orValue('RuntimeDefault') in ['RuntimeDefault', 'Localhost'])

restrict-sysctls:
  level: baseline
  rules:
    check-sysctls:
      message: A Pod may set only the sysctls that cannot affect other Pods.
      expression: >-
        object.spec.?securityContext.?sysctls.orValue([]).all(sysctl, sysctl.name in [
        'kernel.shm_rmid_forced', 'net.ipv4.ip_local_port_range', 'net.ipv4.ip_local_reserved_ports',
        'net.ipv4.ip_unprivileged_port_start', 'net.ipv4.ping_group_range', 'net.ipv4.tcp_fin_timeout',
        'net.ipv4.tcp_keepalive_intvl', 'net.ipv4.tcp_keepalive_probes', 'net.ipv4.tcp_keepalive_time',
        'net.ipv4.tcp_rmem', 'net.ipv4.tcp_syncookies', 'net.ipv4.tcp_wmem'])

disallow-capabilities-strict:
  level: restricted
  rules:
    require-drop-all:
      message: Each container must have ALL in securityContext.capabilities.drop.
      expression: variables.windows || variables.containers.all(c, 'ALL' in c.?securityContext.?capabilities.?drop.orValue([]))
    adding-capabilities-strict:
      message: A container may add no capability but NET_BIND_SERVICE.
      expression: >-
        variables.windows || variables.containers.all(c,
        c.?securityContext.?capabilities.?add.orValue([]).all(name, name == 'NET_BIND_SERVICE'))

disallow-privilege-escalation:
  level: restricted
  rules:
    privilege-escalation:
      message: Each container must set securityContext.allowPrivilegeEscalation to false.
      expression: variables.windows || variables.containers.all(c, c.?securityContext.?allowPrivilegeEscalation.orValue(true) == false)

require-run-as-non-root-user:
  level: restricted
  rules:
    run-as-non-root-user:
      message: A Pod or a container may not set securityContext.runAsUser to 0.
      expression: variables.holders.all(it, it.?securityContext.?runAsUser.orValue(1) != 0)

require-run-as-nonroot:
  level: restricted
  rules:
    run-as-non-root:
      message: The Pod or each container must set securityContext.runAsNonRoot to true, and none may set it to false.
      expression: >-
        object.spec.?securityContext.?runAsNonRoot.orValue(true) == true && variables.containers.all(c,
        c.?securityContext.?runAsNonRoot.or(object.spec.?securityContext.?runAsNonRoot).orValue(false) == true)

restrict-seccomp-strict:
  level: restricted
  rules:
    check-seccomp-strict:
      message: The Pod or each container must set securityContext.seccompProfile, to RuntimeDefault or Localhost only.
      expression: >-
        variables.windows
        || object.spec.?securityContext.?seccompProfile.?type.orValue('RuntimeDefault') in ['RuntimeDefault', 'Localhost']
        && variables.containers.all(c,
        c.?securityContext.?seccompProfile.?type.or(object.spec.?securityContext.?seccompProfile.?type).orValue('')
        in ['RuntimeDefault', 'Localhost'])

restrict-volume-types:
  level: restricted
  rules:
    restricted-volumes:
      message: >-
        A volume may only be configMap, csi, downwardAPI, emptyDir, ephemeral, image, persistentVolumeClaim, projected
        or secret.
      expression: >-
        object.spec.?volumes.orValue([]).all(volume, volume.all(field, field in [
        'name', 'configMap', 'csi', 'downwardAPI', 'emptyDir', 'ephemeral', 'image', 'persistentVolumeClaim',
        'projected', 'secret']))

require-non-root-groups:
  level: other
  rules:
    check-runasgroup:
      message: The Pod or each container must set securityContext.runAsGroup, and none may set it to 0.
      expression: >-
        object.spec.?securityContext.?runAsGroup.orValue(1) != 0 && variables.containers.all(c,
        c.?securityContext.?runAsGroup.or(object.spec.?securityContext.?runAsGroup).orValue(0) != 0)
    check-supplementalgroups:
      message: A Pod may not have 0 in securityContext.supplementalGroups.
      expression: "!(0 in object.spec.?securityContext.?supplementalGroups.orValue([]))"
    check-fsgroup:
      message: A Pod may not set securityContext.fsGroup to 0.
      expression: object.spec.?securityContext.?fsGroup.orValue(1) != 0
