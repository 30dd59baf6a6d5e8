package factoryreset

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

const (
	// deviceDataFile contains all that plugins have ever declared, since data outlasts a plugin's config.
	deviceDataFile = sdk.StateDir + "/device-data.json"
	// listVolumesWithin keeps an API that is down from blocking a reset.
	listVolumesWithin = 5 * time.Second
)

// KubeletData is what the kubelet keeps in its folder, and under a board's table for it.
func KubeletData(dir string, settings sdk.Object) sdk.DeviceData {
	// The kubelet names a pod's folder NAMESPACE_NAME_UID.
	logs := path.Join(cmp.Or(settings.String("podLogsDir"), "/var/log/pods"), "*_*_*")
	return sdk.DeviceData{Paths: []string{dir, dir + "/plugins", logs, "/var/log/containers/*"}}
}

func unite(a, b sdk.DeviceData) sdk.DeviceData {
	return sdk.DeviceData{Paths: sortedSet(a.Paths, b.Paths), Logs: sortedSet(a.Logs, b.Logs)}
}

// knownData returns what is saved, and that with what is declared now.
func knownData(ctx context.Context, host *sdk.Host) (recorded, all sdk.DeviceData, err error) {
	recorded, _ = store.ReadWithBackup[sdk.DeviceData](ctx, host, deviceDataFile) // a lost file must not block a reset
	declared, err := sdk.Contributed[sdk.DeviceData](ctx, host, sdk.FactoryReset)
	return recorded, unite(recorded, declared), err
}

// PlanRememberData saves the paths that plugins declare, for a factory reset after their config is gone.
func PlanRememberData(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	recorded, all, err := knownData(ctx, host)
	if err != nil || slices.Equal(recorded.Paths, all.Paths) && slices.Equal(recorded.Logs, all.Logs) {
		return plan.Done(), err
	}
	write := func() error { return store.WriteWithBackup(host, deviceDataFile, all) }
	return plan.Fix(write, "%s lacks data that a plugin has declared", deviceDataFile), nil
}

// provisionedData finds the folders in which a provisioner such as local-path makes
// volumes. It names them after their claims' UIDs, which tells them from a user's own.
func provisionedData(ctx context.Context, host *sdk.Host) (data sdk.DeviceData) {
	ctx, cancel := context.WithTimeout(ctx, listVolumesWithin)
	defer cancel()
	volumes, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "PersistentVolume"})
	if err != nil {
		host.Log.Warn("cannot look for volumes in folders that no plugin declares", "cause", err)
	}
	for _, volume := range volumes {
		name := volume.Ref().Name
		dir := cmp.Or(volume.String("spec", "hostPath", "path"), volume.String("spec", "local", "path"))
		if path.IsAbs(dir) && strings.HasPrefix(name, "pvc-") && strings.HasPrefix(path.Base(dir), name) {
			data.Paths = append(data.Paths, path.Join(path.Dir(path.Clean(dir)), "pvc-*"))
		}
	}
	return data
}
