package assets

import (
	"context"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
)

func (n *node) memoryComponent() sdk.Component {
	kubelet := func(ctx context.Context, host *sdk.Host) (sdk.Object, error) {
		config, _, err := n.kubeletFiles(ctx, host)
		return config, err
	}
	return (&engine.MemoryReserve{Kubelet: kubelet}).Component()
}
