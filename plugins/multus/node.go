package multus

import (
	"context"
	"path"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/cni"
)

const (
	// Multus writes one of these, by the primary network's CNI version.
	generatedConf = "00-multus.conf"
	generatedList = "00-multus.conflist"

	// The runtime loads only the first config, and this one sorts between
	// Multus's own and the primary network's. Having no plugins, it keeps the
	// network "not ready" whenever Multus's is absent, with or without Keelson.
	// Multus ignores it by its prefix.
	barrierFile = "00-multus.conflist.awaited.conflist"
	barrier     = `{"cniVersion": "1.0.0", "name": "waiting-for-multus", "plugins": []}` + "\n"
)

func nodeComponent() sdk.Component {
	return sdk.Component{
		Name:   nodeName,
		Roles:  addon.WorkloadRoles(),
		Needs:  []string{sdk.EngineFiles, sdk.Runtime},
		Before: []string{sdk.Kubelet},
		Apply:  writeBarrier,
		Check:  checkBarrier,
		Remove: addonkit.Cleanup(removeFromNode),
	}
}

func writeBarrier(ctx context.Context, host *sdk.Host) error {
	folders, err := cni.EngineFolders(ctx, host)
	if err != nil {
		return err
	}
	if err := host.WriteFile(path.Join(folders.Config, barrierFile), []byte(barrier), 0o644); err != nil {
		return err
	}
	running, err := host.Runtime.Running(ctx, "")
	if err != nil || len(running) > 0 {
		return err
	}
	// What a power cut left behind may wrap another primary network than this boot's.
	return addonkit.RemoveFiles(host, path.Join(folders.Config, generatedConf), path.Join(folders.Config, generatedList))
}

func checkBarrier(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	folders, err := cni.EngineFolders(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	return host.CheckFile(ctx, path.Join(folders.Config, barrierFile), []byte(barrier))
}

// removeFromNode runs once Multus's pods are gone, and hands the primary network back.
func removeFromNode(ctx context.Context, host *sdk.Host) error {
	folders, err := cni.EngineFolders(ctx, host)
	if err != nil {
		return err
	}
	return addonkit.RemoveFiles(host,
		path.Join(folders.Config, generatedConf), path.Join(folders.Config, generatedList),
		path.Join(folders.Config, barrierFile), path.Join(folders.Config, thinKubeconfig),
		path.Join(folders.Bin, thin.binary()), path.Join(folders.Bin, thick.binary()), path.Join(folders.Bin, "passthru"))
}
