package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"

	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

const kubeletService = "kubelet"

// assignments is a checkpoint of which container has which CPUs or memory. The
// kubelet exits if it disagrees with the config or the hardware.
type assignments struct{ file, policyField, defaultPolicy string }

func assignmentCheckpoints() []assignments {
	return []assignments{
		{"cpu_manager_state", "cpuManagerPolicy", "none"},
		{"memory_manager_state", "memoryManagerPolicy", "None"},
	}
}

// otherCheckpoints outlast a reboot for good reason, and go only if damaged.
func otherCheckpoints() []string {
	return []string{
		"device-plugins/kubelet_internal_checkpoint", "dra_manager_state", "allocated_pods_state",
		"actuated_pods_state", "pod_status_manager_state", "graceful_node_shutdown_state",
	}
}

func checkpointsComponent() sdk.Component {
	return sdk.Component{
		Name:   "kubelet-checkpoints",
		Needs:  []string{sdk.EngineFiles},
		Before: []string{sdk.Kubelet},
		Apply:  applyCheckpoints,
		Check:  checkCheckpoints,
	}
}

func applyCheckpoints(ctx context.Context, host *sdk.Host) error {
	dir, err := host.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputKubeletDir)
	if err != nil {
		return err
	}
	err = beforeFirstStart(ctx, host, kubeletService, "checkpoints", func() error {
		var errs []error
		for _, checkpoint := range assignmentCheckpoints() {
			errs = append(errs, quarantine(host, path.Join(dir, checkpoint.file), "no container of the last boot is left"))
		}
		return errors.Join(errs...)
	})
	if err != nil {
		return err
	}
	refused, err := refusedCheckpoints(ctx, host, dir)
	if err != nil || len(refused) == 0 {
		return err
	}
	// The init system keeps restarting it. The engine starts it again afterwards.
	if err := host.Services.Stop(ctx, kubeletService); err != nil && !errors.Is(err, sdk.ErrNotFound) {
		return err
	}
	if refused, err = refusedCheckpoints(ctx, host, dir); err != nil {
		return err
	}
	for _, file := range refused {
		if err := quarantine(host, file, "the kubelet would refuse it"); err != nil {
			return err
		}
	}
	return nil
}

func checkCheckpoints(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	dir, err := host.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputKubeletDir)
	if err != nil {
		return sdk.Status{}, err
	}
	refused, err := refusedCheckpoints(ctx, host, dir)
	if len(refused) > 0 {
		return sdk.Drifted("the kubelet would refuse its checkpoint %s", refused[0]), nil
	}
	return sdk.Ready(), err
}

// refusedCheckpoints lists those made under another policy than the configured
// one and, unless a running kubelet is about to rewrite them, the damaged ones.
func refusedCheckpoints(ctx context.Context, host *sdk.Host, dir string) ([]string, error) {
	running, err := isRunning(ctx, host, kubeletService)
	if err != nil {
		return nil, err
	}
	var config sdk.Object
	if data, err := host.ReadFile(ctx, path.Join(dir, "config.yaml")); err == nil {
		_ = yaml.Unmarshal(data, &config) // the engine repairs its own file
	}
	var refused []string
	names := otherCheckpoints()
	for _, checkpoint := range assignmentCheckpoints() {
		names = append(names, checkpoint.file)
		state, _ := readCheckpoint(host, path.Join(dir, checkpoint.file))
		policy := cmp.Or(config.String(checkpoint.policyField), checkpoint.defaultPolicy)
		if config != nil && state != nil && state.String("policyName") != policy {
			refused = append(refused, path.Join(dir, checkpoint.file))
		}
	}
	for _, name := range names {
		if _, damaged := readCheckpoint(host, path.Join(dir, name)); damaged && !running {
			refused = append(refused, path.Join(dir, name))
		}
	}
	return refused, nil
}

func readCheckpoint(host *sdk.Host, file string) (state sdk.Object, damaged bool) {
	data, err := os.ReadFile(host.Path(file))
	if err != nil {
		return nil, false
	}
	if json.Unmarshal(data, &state) != nil {
		return nil, true
	}
	return state, false
}

// quarantine renames a checkpoint so that the kubelet starts without it.
func quarantine(host *sdk.Host, file, reason string) error {
	quarantined := path.Join(path.Dir(file), "."+path.Base(file)+".set-aside")
	err := durable.Rename(host.Path(file), host.Path(quarantined))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		host.Log.Info("quarantined a kubelet checkpoint", "file", file, "because", reason)
	}
	return err
}
