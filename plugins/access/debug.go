package access

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/base64"
	"errors"
	"net"
	"net/url"

	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
)

//go:embed debug.yaml
var debugManifest string

const (
	debugName = "access-debug-user"
	account   = "keelson-debug"
)

func tokenSecret() sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "Secret", Namespace: "kube-system", Name: account}
}

func (d debugUser) component() sdk.Component {
	component := sdk.Component{Name: debugName, Scope: sdk.ClusterScope, Objects: []sdk.Object{}}
	if d.Kubeconfig == "" {
		return component
	}
	component.Objects = manifest.MustParse("debug.yaml", []byte(debugManifest))
	if len(d.APIGroups) > 0 {
		role := addon.Find(component.Objects, "ClusterRole", account)
		role["rules"] = append(role.Objects("rules"),
			sdk.Object{"apiGroups": d.APIGroups, "resources": []string{"*"}, "verbs": []string{"get", "list", "watch"}})
	}
	return component
}

func (d debugUser) kubeconfigComponent(endpoint string) sdk.Component {
	if d.Server == "" && endpoint != "" {
		d.Server = "https://" + endpoint
	}
	return secretFile{name: "access-debug-kubeconfig", path: d.Kubeconfig, content: d.kubeconfig}.component(debugName, sdk.EngineFiles)
}

func (d debugUser) kubeconfig(ctx context.Context, host *sdk.Host) ([]byte, sdk.Status, error) {
	secret, err := host.Kube.Get(ctx, tokenSecret())
	if sdk.IgnoreNotFound(err) != nil {
		return nil, sdk.Status{}, err
	}
	token, err := base64.StdEncoding.DecodeString(secret.String("data", "token"))
	authority := secret.String("data", "ca.crt")
	if err != nil || len(token) == 0 || authority == "" {
		return nil, sdk.Waiting("the controller manager to put a token in %s", tokenSecret()), nil
	}
	server, err := d.server(ctx, host)
	if err != nil {
		return nil, sdk.Status{}, err
	}
	content, err := manifest.Marshal(sdk.Object{
		"apiVersion": "v1", "kind": "Config", "current-context": account,
		"clusters": []sdk.Object{{"name": "keelson", "cluster": sdk.Object{"server": server, "certificate-authority-data": authority}}},
		"users":    []sdk.Object{{"name": account, "user": sdk.Object{"token": string(token)}}},
		"contexts": []sdk.Object{{"name": account, "context": sdk.Object{"cluster": "keelson", "user": account}}},
	})
	return content, sdk.Status{Ready: err == nil}, err
}

// server defaults to this node's address, with the port that the engine uses.
func (d debugUser) server(ctx context.Context, host *sdk.Host) (string, error) {
	if d.Server != "" {
		return d.Server, nil
	}
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return "", err
	}
	text, err := adminKubeconfig(ctx, host)
	if err != nil {
		return "", err
	}
	var admin sdk.Object
	_ = yaml.Unmarshal(text, &admin) // its error could quote a key
	for _, cluster := range admin.Objects("clusters") {
		if own, err := url.Parse(cluster.String("cluster", "server")); err == nil {
			return "https://" + net.JoinHostPort(node.Address.String(), cmp.Or(own.Port(), "443")), nil
		}
	}
	return "", errors.New("the engine's kubeconfig names no server: set debug.server under [plugins.access]")
}
