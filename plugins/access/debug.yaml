apiVersion: v1
kind: ServiceAccount
metadata: {name: keelson-debug, namespace: kube-system}
automountServiceAccountToken: false
---
# This kind of token does not depend on the clock, and ends when it is deleted.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: keelson-debug
  namespace: kube-system
  annotations: {kubernetes.io/service-account.name: keelson-debug}
---
# Not the "view" role, which any add-on may widen.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: keelson-debug}
rules:
  # No wildcard here: even a "get" of nodes/proxy or pods/exec runs commands.
  - apiGroups: [""]
    verbs: [get, list, watch]
    resources:
      - configmaps
      - endpoints
      - events
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - pods/log
      - replicationcontrollers
      - resourcequotas
      - serviceaccounts
      - services
  - apiGroups:
      - admissionregistration.k8s.io
      - apiextensions.k8s.io
      - apiregistration.k8s.io
      - apps
      - autoscaling
      - batch
      - coordination.k8s.io
      - discovery.k8s.io
      - events.k8s.io
      - metrics.k8s.io
      - networking.k8s.io
      - node.k8s.io
      - policy
      - rbac.authorization.k8s.io
      - scheduling.k8s.io
      - storage.k8s.io
    verbs: [get, list, watch]
    resources: ["*"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: keelson-debug}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: keelson-debug}
subjects:
  - {kind: ServiceAccount, name: keelson-debug, namespace: kube-system}
