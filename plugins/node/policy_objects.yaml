apiVersion: v1
kind: ServiceAccount
metadata: {namespace: kube-system, name: keelson-network-policy}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "keelson:network-policy"}
rules:
  - {apiGroups: [""], resources: [pods, namespaces], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "keelson:network-policy"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "keelson:network-policy"}
subjects:
  - {kind: ServiceAccount, namespace: kube-system, name: keelson-network-policy}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  namespace: kube-system
  name: keelson-network-policy
  labels: {k8s-app: keelson-network-policy}
spec:
  selector:
    matchLabels: {k8s-app: keelson-network-policy}
  template:
    metadata:
      labels: {k8s-app: keelson-network-policy}
    spec:
      serviceAccountName: keelson-network-policy
      priorityClassName: system-node-critical
      hostNetwork: true
      dnsPolicy: Default
      # A node takes this label only while there is a policy, so that no other pays for the pod.
      nodeSelector: {keelson.dev/network-policy: enforced}
      tolerations: [{operator: Exists}]
      containers:
        - name: kube-network-policies
          imagePullPolicy: IfNotPresent
          args: ["--hostname-override=$(NODE_NAME)", --fail-open=false, "--metrics-bind-address=127.0.0.1:9080"]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}
          resources:
            requests: {cpu: 50m, memory: 50Mi}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [NET_ADMIN]}
          # containerd tells it of a pod's address there, before the pod's containers start.
          volumeMounts: [{name: nri, mountPath: /var/run/nri}]
      volumes:
        - {name: nri, hostPath: {path: /var/run/nri, type: DirectoryOrCreate}}
---
# Only new policies of people are refused. Refusing those of an add-on or its operator would keep it from ever being ready.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keelson-network-policy}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: Node}
  matchConstraints:
    resourceRules:
      - {apiGroups: [networking.k8s.io], apiVersions: ["*"], resources: [networkpolicies], operations: [CREATE]}
    objectSelector:
      matchExpressions:
        - {key: keelson.dev/managed, operator: DoesNotExist}
        - {key: keelson.dev/allow-unenforced, operator: NotIn, values: ["true"]}
  matchConditions:
    # People also come by the accounts behind the kubeconfigs that Keelson hands out.
    - name: by-a-person
      expression: >-
        !request.userInfo.username.startsWith('system:serviceaccount:') || request.userInfo.username in
        ['system:serviceaccount:kube-system:keelson-operator', 'system:serviceaccount:kube-system:keelson-admin']
  validations:
    - expression: "false"
      message: a node cannot enforce NetworkPolicy; keelson status there says why
      messageExpression: >-
        'node ' + params.metadata.name + ' cannot enforce NetworkPolicy: '
        + params.metadata.annotations['keelson.dev/network-policy-cause']
        + '. To store this one all the same, label it keelson.dev/allow-unenforced=true'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keelson-network-policy}
spec:
  policyName: keelson-network-policy
  validationActions: [Deny]
  paramRef:
    selector:
      matchLabels: {keelson.dev/network-policy: unsupported}
    parameterNotFoundAction: Allow
