package flannel

import (
	"context"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/cni"
)

// nodeAddress is expanded by the kubelet.
const nodeAddress = "$(NODE_ADDRESS)"

// site is what flannel's objects take from the running device.
type site struct {
	folders cni.Folders
	// api spares each reboot a crash and its back-off: flannel starts beside
	// kube-proxy, and exits if the API's Service does not work yet.
	api addon.DirectAPI
}

func (n network) observe(ctx context.Context, host *sdk.Host) (at site, err error) {
	if at.folders, err = cni.EngineFolders(ctx, host); err != nil {
		return at, err
	}
	at.api, err = addon.FindDirectAPI(ctx, host, n.cluster, nodeAddress)
	return at, err
}
