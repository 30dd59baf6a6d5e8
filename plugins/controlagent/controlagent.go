// Package controlagent installs the OSUpgrade API and the agent that carries
// it out, which is package [keelson.dev/keelson/plugins/controlagent/agent].
package controlagent

import (
	"context"
	_ "embed"
	"errors"
	"io/fs"

	"keelson.dev/keelson/plugins/controlagent/osupgrade"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/wellknown"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

var (
	//go:embed objects/osupgrade.yaml
	definitionYAML []byte
	//go:embed objects/agent.yaml
	agentYAML []byte
)

const (
	name = "control-agent"
	// rootsCopy is where the agent, whose image has none, finds the certificate authorities that the device trusts.
	rootsCopy = socket.Dir + "/roots.pem"
)

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[struct{}]{
		Name:       name,
		Summary:    "Upgrades the cluster's nodes one at a time, as an OSUpgrade asks",
		Stateless:  true,
		Components: describe,
	}
}

func describe(*sdk.Setup, struct{}) ([]sdk.Component, error) {
	objects := append(manifest.MustParse("osupgrade.yaml", definitionYAML), manifest.MustParse("agent.yaml", agentYAML)...)
	manifest.Containers(addon.Find(objects, "DaemonSet", "keelson-agent"))[0]["image"] = wellknown.AgentImage
	return []sdk.Component{{
		// Before the kubelet, which would otherwise start the last release's image of this name.
		Name:   name + "-node",
		Before: []string{sdk.Kubelet},
		Images: []string{wellknown.AgentImage},
		Contributions: []sdk.Contribution{
			sdk.Contribute(sdk.NodeMetadata, sdk.Object{"labels": sdk.Object{osupgrade.AgentLabel: "true"}}),
		},
		Apply: copyRoots,
		Check: checkRoots,
	}, {
		// Without its label, the DaemonSet would count as ready with no pod on this node.
		Name:    name,
		Scope:   sdk.ClusterScope,
		Needs:   []string{name + "-node", sdk.PodNetwork},
		After:   []string{sdk.NodeMetadata},
		Objects: objects,
	}}, nil
}

// roots reads the device's certificate authorities, if it has any.
func roots(ctx context.Context, host *sdk.Host) ([]byte, error) {
	for _, bundle := range []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"} {
		if text, err := host.ReadFile(ctx, bundle); !errors.Is(err, fs.ErrNotExist) {
			return text, err
		}
	}
	return nil, nil
}

func copyRoots(ctx context.Context, host *sdk.Host) error {
	text, err := roots(ctx, host)
	if err != nil {
		return err
	}
	return host.WriteFile(rootsCopy, text, 0o644)
}

func checkRoots(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	text, err := roots(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	return host.CheckFile(ctx, rootsCopy, text)
}
