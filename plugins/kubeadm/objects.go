package kubeadm

import (
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

const rbacAPI = "rbac.authorization.k8s.io"

func groupBinding(name, clusterRole, group string) sdk.Object {
	return clusterBinding(name, clusterRole, "Group", group)
}

func clusterBinding(name, clusterRole, kind, subject string) sdk.Object {
	return kubeobject.New(rbacAPI+"/v1", "ClusterRoleBinding", "", name, sdk.Object{
		"roleRef":  sdk.Object{"apiGroup": rbacAPI, "kind": "ClusterRole", "name": clusterRole},
		"subjects": kubeobject.Subjects(kind, subject),
	})
}
