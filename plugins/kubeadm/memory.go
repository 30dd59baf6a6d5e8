package kubeadm

import (
	"context"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
)

func (e *engine) memoryComponent() sdk.Component {
	reserve := &keelson.MemoryReserve{Kubelet: func(ctx context.Context, host *sdk.Host) (sdk.Object, error) {
		config, _, err := sharedKubeletConfig(ctx, host)
		return config, err
	}}
	if !e.isWorker() {
		reserve.StaticPods, reserve.Busy = true, upgradeUnderWay
	}
	return reserve.Component()
}
