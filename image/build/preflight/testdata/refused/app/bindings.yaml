{apiVersion: v1, kind: ServiceAccount, metadata: {name: server}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: twice}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: twice, namespace: kube-system}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: placed, namespace: kube-system}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: server}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects:
  - kind: ServiceAccount
    name: server
    namespace: shop # want: lands in default; set namespace = "shop" in the folder's component.toml
  - {kind: ServiceAccount, name: server, namespace: default}
  - {kind: ServiceAccount, name: twice, namespace: kube-system}
  - {kind: ServiceAccount, name: placed, namespace: shop}
  - {kind: ServiceAccount, name: made-by-an-operator, namespace: shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: server}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: server}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: server, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: server}] # want: no add-on has the ServiceAccount kube-system/server
