package access

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"net"
	"net/url"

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
	file := secretFile{name: "access-debug-kubeconfig", path: d.Kubeconfig, content: d.kubeconfig}
	return file.component(debugName, sdk.EngineFiles)
}

func (d debugUser) kubeconfig(ctx context.Context, host *sdk.Host) ([]byte, sdk.Status, error) {
	return tokenKubeconfig(ctx, host, account, func(authority string) (sdk.Object, error) {
		server, err := d.server(ctx, host)
		return sdk.Object{"server": server, "certificate-authority-data": authority}, err
	})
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
	cluster, err := localCluster(ctx, host)
	if err != nil {
		return "", err
	}
	own, err := url.Parse(cluster.String("server"))
	if err != nil {
		return "", fmt.Errorf("the engine's kubeconfig names no server (%w): set plugins.access.debug.server", err)
	}
	return "https://" + net.JoinHostPort(node.Address.String(), cmp.Or(own.Port(), "443")), nil
}
