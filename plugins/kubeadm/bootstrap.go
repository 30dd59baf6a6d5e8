package kubeadm

import (
	"context"
	"errors"
	"slices"

	"keelson.dev/keelson/plugins/internal/jointoken"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

const (
	nodesGroup   = "system:nodes"
	joinersGroup = "system:bootstrappers:kubeadm:default-node-token"
	joiners      = jointoken.Group(joinersGroup)
)

// bootstrapComponent keeps the objects that kubeadm's own commands look for, by
// the names that they look for. It makes no token: one would expire unused.
func (d *driver) bootstrapComponent() sdk.Component {
	return sdk.Component{
		Name:    "cluster-bootstrap",
		Scope:   sdk.ClusterScope,
		Objects: bootstrapRights(),
		Render: func(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
			published, err := d.publishedConfig(ctx, host)
			return append(bootstrapRights(), published...), err
		},
	}
}

func bootstrapRights() []sdk.Object {
	const signing = "system:certificates.k8s.io:certificatesigningrequests:"
	return append([]sdk.Object{
		groupBinding("kubeadm:cluster-admins", "cluster-admin", "kubeadm:cluster-admins"),
		groupBinding("kubeadm:kubelet-bootstrap", "system:node-bootstrapper", joinersGroup),
		groupBinding("kubeadm:node-autoapprove-bootstrap", signing+"nodeclient", joinersGroup),
		groupBinding("kubeadm:node-autoapprove-certificate-rotation", signing+"selfnodeclient", nodesGroup),
		// Without it the kubelets refuse logs and exec: a current kubeadm puts this user in no group.
		kubeobject.ClusterRoleBinding("kubeadm:apiserver-kubelet-client",
			"system:kubelet-api-admin", "User", "kube-apiserver-kubelet-client"),
		groupBinding("kubeadm:get-nodes", "kubeadm:get-nodes", joinersGroup),
		kubeobject.New(kubeobject.RBACGroup+"/v1", "ClusterRole", "", "kubeadm:get-nodes", sdk.Object{"rules": []sdk.Object{{
			"apiGroups": []string{""}, "resources": []string{"nodes"}, "verbs": []string{"get"},
		}}}),
	}, joiners.Rights()...)
}

// publishedConfig is what a node that joins reads.
func (d *driver) publishedConfig(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	at, err := readNodeInfo(ctx, host)
	if err != nil {
		return nil, err
	}
	kubelet, _, err := sharedKubeletConfig(ctx, host)
	if err != nil {
		return nil, err
	}
	authority, err := host.ReadFile(ctx, pkiDir+"/"+clusterCA().public)
	if err != nil {
		return nil, err
	}
	version, err := d.runningVersion(ctx, host)
	if err != nil {
		return nil, err
	}
	clusterYAML, clusterErr := manifest.Marshal(d.clusterDocument(version, at))
	kubeletYAML, kubeletErr := manifest.Marshal(kubelet)
	cluster := bootstrap.Kubeconfig{Server: "https://" + d.endpoint(at), Authority: authority}.Cluster()
	discovery, discoveryErr := bootstrap.MarshalKubeconfig(cluster, nil)
	nodes := kubeobject.Subjects("Group", joinersGroup, nodesGroup)
	publish := func(namespace, name, key string, content []byte, role string, readers []sdk.Object) []sdk.Object {
		return kubeobject.ReadableBy(kubeobject.ConfigMap(namespace, name, sdk.Object{key: string(content)}), role, readers)
	}
	anyone := kubeobject.Subjects("User", "system:anonymous")
	return slices.Concat(
		publish(systemNamespace, "kubeadm-config", "ClusterConfiguration", clusterYAML,
			"kubeadm:nodes-kubeadm-config", nodes),
		publish(systemNamespace, "kubelet-config", "kubelet", kubeletYAML, "kubeadm:kubelet-config", nodes),
		publish(publicNamespace, "cluster-info", "kubeconfig", discovery, "kubeadm:bootstrap-signer-clusterinfo", anyone),
	), errors.Join(clusterErr, kubeletErr, discoveryErr)
}

func groupBinding(name, clusterRole, group string) sdk.Object {
	return kubeobject.ClusterRoleBinding(name, clusterRole, "Group", group)
}
