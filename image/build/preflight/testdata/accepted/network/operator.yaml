apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: network-operator}
rules:
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [create]}
  - {apiGroups: [cilium.io], resources: [ciliumnetworkpolicies], verbs: [watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [create]}
