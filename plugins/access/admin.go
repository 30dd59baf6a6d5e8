package access

import (
	"context"
	_ "embed"
	"errors"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/wellknown"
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
	// Needs would block the file for as long as the user is not installed.
	kubeconfig := file.component(sdk.KubernetesAPI, sdk.EngineFiles)
	kubeconfig.After = []string{adminName}
	kubeconfig.Apply = func(ctx context.Context, host *sdk.Host) error {
		missing, err := deferredObjects(ctx, host, user.Objects)
		for _, object := range missing {
			if err := host.Kube.Apply(ctx, object); err != nil {
				return err
			}
		}
		return errors.Join(err, file.apply(ctx, host))
	}
	kubeconfig.Check = func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
		missing, err := deferredObjects(ctx, host, user.Objects)
		if err != nil {
			return sdk.Status{}, err
		} else if len(missing) > 0 {
			return sdk.Drifted("%s is missing", missing[0].Ref()), nil
		}
		return file.check(ctx, host)
	}
	return []sdk.Component{user, kubeconfig}
}

// deferredObjects returns the account's objects that the host does not apply during a trial or an upgrade.
// This component applies them anyway: a required pod may need the kubeconfig to pass the trial, and they do no
// harm to an older release.
func deferredObjects(ctx context.Context, host *sdk.Host, objects []sdk.Object) (missing []sdk.Object, _ error) {
	onTrial, err := sdk.OnTrial(ctx, host.Facts)
	if err != nil {
		return nil, err
	}
	uninstalled, err := host.Facts.Output(ctx, adminName, wellknown.OutputUninstalled)
	if !onTrial && uninstalled != "true" {
		return nil, sdk.IgnoreNotFound(err)
	}
	for _, object := range objects {
		if _, err := host.Kube.Get(ctx, object.Ref()); errors.Is(err, sdk.ErrNotFound) {
			missing = append(missing, object)
		} else if err != nil {
			return nil, err
		}
	}
	return missing, nil
}

func adminKubeconfig(ctx context.Context, host *sdk.Host) ([]byte, sdk.Status, error) {
	return tokenKubeconfig(ctx, host, adminAccount, func(string) (sdk.Object, error) { return localCluster(ctx, host) })
}
