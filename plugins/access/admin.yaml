apiVersion: v1
kind: ServiceAccount
metadata: {name: keelson-admin, namespace: kube-system}
automountServiceAccountToken: false
---
# This kind of token does not depend on the clock, and ends when it is deleted.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: keelson-admin
  namespace: kube-system
  annotations: {kubernetes.io/service-account.name: keelson-admin}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: keelson-admin}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: keelson-admin, namespace: kube-system}
