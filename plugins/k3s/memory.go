package k3s

import (
	"context"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
)

func (d *driver) memoryComponent() sdk.Component {
	kubelet := func(ctx context.Context, host *sdk.Host) (sdk.Object, error) {
		contributed, err := sdk.Contributed[sdk.EngineSettings](ctx, host, sdk.EngineFiles)
		if err != nil {
			return nil, err
		}
		return d.kubeletSettings(ctx, host, contributed)
	}
	return (&engine.MemoryReserve{Kubelet: kubelet, OutsidePods: !d.isWorker()}).Component()
}
