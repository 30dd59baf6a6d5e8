# Written by Keelson. The first rule that matches counts. No rule records a body,
# and none matches what a cluster does at rest.
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  - level: None
    userGroups: ["system:unauthenticated"]
  # Ways into a container, whoever takes them. They are logged as they begin, since they may never end.
  - level: Metadata
    omitStages: [ResponseStarted, ResponseComplete, Panic]
    resources: [{group: "", resources: [pods/exec, pods/attach, pods/portforward]}]
  - level: None
    users: ["system:apiserver", "system:kube-controller-manager", "system:kube-scheduler", "system:kube-proxy",
      "system:k3s-controller", "system:k3s-supervisor"]
  - level: None
    userGroups: ["system:nodes"]
  - level: None
    resources:
      - {group: "", resources: [events]}
      - {group: events.k8s.io}
      - {group: coordination.k8s.io}
      - {group: authentication.k8s.io}
      - {group: authorization.k8s.io}
  # Keelson's own reads.
  - level: None
    userGroups: ["system:masters"]
    verbs: [get, list, watch]
  # The accounts behind the kubeconfigs that people use. A Secret is logged before
  # the answer, since a refusal may quote the content.
  - level: Metadata
    users:
      - system:serviceaccount:kube-system:keelson-operator
      - system:serviceaccount:kube-system:keelson-admin
      - system:serviceaccount:kube-system:keelson-debug
    omitStages: [ResponseStarted, ResponseComplete, Panic]
    resources: [{group: "", resources: [secrets]}]
  - level: Metadata
    users:
      - system:serviceaccount:kube-system:keelson-operator
      - system:serviceaccount:kube-system:keelson-admin
      - system:serviceaccount:kube-system:keelson-debug
    omitStages: [RequestReceived]
    verbs: [create, update, patch, delete, deletecollection]
  # Controllers read and update for ever, and renew their tokens.
  - level: None
    userGroups: ["system:serviceaccounts"]
    verbs: [get, list, watch, update, patch]
  - level: None
    userGroups: ["system:serviceaccounts"]
    resources: [{group: "", resources: [serviceaccounts/token]}]
  - level: Metadata
    omitStages: [ResponseStarted, ResponseComplete, Panic]
    resources: [{group: "", resources: [secrets]}]
  - level: Metadata
    omitStages: [RequestReceived]
    verbs: [create, update, patch, delete, deletecollection]
