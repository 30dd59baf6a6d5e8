package kubeadm

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

const (
	nodesGroup   = "system:nodes"
	joinersGroup = "system:bootstrappers:kubeadm:default-node-token"
	joiners      = keelson.Joiners(joinersGroup)
)

// bootstrapComponent keeps the objects that kubeadm's own commands look for, by
// the names that they look for. It makes no token: one would expire unused.
func (e *engine) bootstrapComponent() sdk.Component {
	return sdk.Component{
		Name:    "cluster-bootstrap",
		Scope:   sdk.ClusterScope,
		Objects: bootstrapRights(),
		Render: func(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
			published, err := e.publishedConfig(ctx, host)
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
		clusterBinding("kubeadm:apiserver-kubelet-client", "system:kubelet-api-admin", "User", "kube-apiserver-kubelet-client"),
		groupBinding("kubeadm:get-nodes", "kubeadm:get-nodes", joinersGroup),
		kubeobject.New(rbacAPI+"/v1", "ClusterRole", "", "kubeadm:get-nodes", sdk.Object{"rules": []sdk.Object{{
			"apiGroups": []string{""}, "resources": []string{"nodes"}, "verbs": []string{"get"},
		}}}),
	}, joiners.Rights()...)
}

// publishedConfig is what a node that joins reads.
func (e *engine) publishedConfig(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	at, err := readSite(ctx, host)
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
	version, err := e.runningVersion(ctx, host)
	if err != nil {
		return nil, err
	}
	clusterYAML, clusterErr := manifest.Marshal(e.clusterDocument(version, at))
	kubeletYAML, kubeletErr := manifest.Marshal(kubelet)
	discovery, discoveryErr := bootstrap.MarshalKubeconfig(sdk.Object{
		"server": "https://" + e.endpoint(at), "certificate-authority-data": base64.StdEncoding.EncodeToString(authority),
	}, nil)
	nodes := kubeobject.Subjects("Group", joinersGroup, nodesGroup)
	return slices.Concat(
		kubeobject.ReadableBy(kubeobject.ConfigMap(systemNamespace, "kubeadm-config", sdk.Object{"ClusterConfiguration": string(clusterYAML)}), "kubeadm:nodes-kubeadm-config", nodes),
		kubeobject.ReadableBy(kubeobject.ConfigMap(systemNamespace, "kubelet-config", sdk.Object{"kubelet": string(kubeletYAML)}), "kubeadm:kubelet-config", nodes),
		kubeobject.ReadableBy(kubeobject.ConfigMap("kube-public", "cluster-info", sdk.Object{"kubeconfig": string(discovery)}), "kubeadm:bootstrap-signer-clusterinfo", kubeobject.Subjects("User", "system:anonymous")),
	), errors.Join(clusterErr, kubeletErr, discoveryErr)
}
