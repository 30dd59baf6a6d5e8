apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keelson-baseline}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers]}
  variables:
    - name: grants
      expression: >-
        !has(namespaceObject.metadata.annotations) ? [] : namespaceObject.metadata.annotations
        .filter(key, key.startsWith('$GRANT_PREFIX'))
        .map(key, '^(' + namespaceObject.metadata.annotations[key] + ')$')
    - name: names
      expression: >-
        object.metadata.?ownerReferences.orValue([]).map(owner, owner.kind + '/' + owner.name) +
        ['Pod/' + object.metadata.?name.orValue(''), 'ServiceAccount/' + object.spec.?serviceAccountName.orValue('')]
    # Anyone can give a pod such a name, so it counts only from those who could run the pod elsewhere,
    # as controllers can.
    - name: isGranted
      expression: >-
        variables.grants.exists(grant, variables.names.exists(name, name.matches(grant))) &&
        authorizer.group('').resource('pods').namespace('$EXEMPT').check('create').allowed()
    - name: isOperators
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':') &&
        variables.grants.exists(grant, ('ServiceAccount/' + request.userInfo.username.split(':')[3]).matches(grant))
    - name: containers
      expression: >-
        object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])
    - name: contexts
      expression: (variables.containers + [object.spec]).map(holder, holder.?securityContext.orValue({}))
    - name: excesses
      expression: >-
        (object.spec.?hostNetwork.orValue(false) || object.spec.?hostPID.orValue(false) ||
        object.spec.?hostIPC.orValue(false) ? ['host namespaces'] : []) +
        (object.spec.?volumes.orValue([]).exists(v, has(v.hostPath)) ? ['hostPath volumes'] : []) +
        (variables.containers.exists(c, c.?ports.orValue([]).exists(p, p.?hostPort.orValue(0) != 0))
        ? ['hostPort'] : []) +
        (variables.containers.exists(c,
        [c.?livenessProbe, c.?readinessProbe, c.?startupProbe, c.?lifecycle.?postStart, c.?lifecycle.?preStop]
        .exists(h, h.?httpGet.?host.orValue('') != '' || h.?tcpSocket.?host.orValue('') != ''))
        ? ['probe or lifecycle host'] : []) +
        (variables.contexts.exists(s, s.?privileged.orValue(false) || s.?windowsOptions.?hostProcess.orValue(false))
        ? ['privileged'] : []) +
        (variables.contexts.exists(s, s.?capabilities.?add.orValue([]).exists(name, !(name in $CAPABILITIES)))
        ? ['non-default capabilities'] : []) +
        (variables.contexts.exists(s, s.?sysctls.orValue([]).exists(sysctl, !(sysctl.name in $SYSCTLS)))
        ? ['forbidden sysctls'] : []) +
        (variables.contexts.exists(s, s.?procMount.orValue('') == 'Unmasked') && object.spec.?hostUsers.orValue(true)
        ? ['procMount'] : []) +
        (variables.contexts.exists(s, s.?seccompProfile.?type.orValue('') == 'Unconfined') ? ['seccompProfile'] : []) +
        (variables.contexts.exists(s, s.?appArmorProfile.?type.orValue('') == 'Unconfined') ||
        object.metadata.?annotations.orValue({}).exists(key,
        key.startsWith('$APPARMOR_PREFIX') && object.metadata.annotations[key] == 'unconfined')
        ? ['forbidden AppArmor profile'] : []) +
        (variables.contexts.exists(s,
        s.?seLinuxOptions.?user.orValue('') != '' || s.?seLinuxOptions.?role.orValue('') != '' ||
        !(s.?seLinuxOptions.?type.orValue('') in [''] + $SELINUX_TYPES)) ? ['seLinuxOptions'] : [])
  validations:
    - expression: size(variables.excesses) == 0 || variables.isOperators || variables.isGranted
      reason: Forbidden
      message: violates PodSecurity "baseline"
      messageExpression: >-
        'violates PodSecurity "baseline": ' + variables.excesses.join(', ') +
        '; only the pods of add-ons may exceed it here, until the label $SHARED_LABEL is taken off the namespace'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keelson-baseline}
spec:
  policyName: keelson-baseline
  validationActions: [Deny]
  matchResources:
    namespaceSelector: {matchLabels: {$SHARED_LABEL: shared}}
