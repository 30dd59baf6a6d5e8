package access

import (
	"context"
	_ "embed"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

//go:embed admin.yaml
var adminManifest string

const (
	adminName    = "access-admin-user"
	adminAccount = "keelson-admin"
)

// adminComponents keep a service account and its kubeconfig. The engine's own
// credential is a certificate, which nothing could revoke once it has leaked.
func adminComponents(path string) []sdk.Component {
	user := sdk.Component{Name: adminName, Scope: sdk.ClusterScope, Objects: []sdk.Object{}}
	if path != "" {
		user.Objects = manifest.MustParse("admin.yaml", []byte(adminManifest))
	}
	file := secretFile{name: "access-kubeconfig", path: path, content: adminKubeconfig}
	return []sdk.Component{user, file.component(adminName, sdk.EngineFiles)}
}

func adminKubeconfig(ctx context.Context, host *sdk.Host) ([]byte, sdk.Status, error) {
	return tokenKubeconfig(ctx, host, adminAccount, func(string) (sdk.Object, error) { return localCluster(ctx, host) })
}
