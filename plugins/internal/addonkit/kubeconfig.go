package addonkit

import (
	"context"

	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// Kubeconfig is a kubeconfig with one cluster and one user. It may contain credentials.
type Kubeconfig struct {
	// Cluster and User are the fields of the two entries, such as "server" and "token".
	Cluster, User sdk.Object
}

// EngineKubeconfig reads the first cluster and user of the engine's own kubeconfig, and returns its path too.
// An entry that is missing or cannot be parsed is nil.
func EngineKubeconfig(ctx context.Context, host *sdk.Host) (config Kubeconfig, path string, _ error) {
	path, err := host.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputKubeconfig)
	if err != nil {
		return Kubeconfig{}, "", err
	}
	text, err := host.ReadFile(ctx, path)
	if err != nil {
		return Kubeconfig{}, "", err
	}
	var file sdk.Object
	_ = yaml.Unmarshal(text, &file) // its error could quote a private key
	if clusters := file.Objects("clusters"); len(clusters) > 0 {
		config.Cluster = clusters[0].Object("cluster")
	}
	if users := file.Objects("users"); len(users) > 0 {
		config.User = users[0].Object("user")
	}
	return config, path, nil
}

// Marshal returns the file, with these names for its entries. The context is named after the user.
func (k Kubeconfig) Marshal(cluster, user string) ([]byte, error) {
	return manifest.Marshal(sdk.Object{
		"apiVersion": "v1", "kind": "Config", "current-context": user,
		"clusters": []sdk.Object{{"name": cluster, "cluster": k.Cluster}},
		"users":    []sdk.Object{{"name": user, "user": k.User}},
		"contexts": []sdk.Object{{"name": user, "context": sdk.Object{"cluster": cluster, "user": user}}},
	})
}
