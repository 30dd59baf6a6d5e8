package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/liveness"
)

const (
	containerdService     = "containerd"
	containerdConfig      = sdk.RunDir + "/containerd/config.toml"
	containerdEnvironment = sdk.RunDir + "/containerd/environment"
	containerdRoot        = "/var/lib/containerd"
)

type containerd struct {
	config      config
	snapshotter string
	monitor     *liveness.Monitor
	stale       staleAddresses
}

// containerdFiles is what containerd is started with.
type containerdFiles struct {
	config, environment []byte
	cgroupDriver        string
	store               containerdStore
}

func (c containerd) component(setup *sdk.Setup) sdk.Component {
	return sdk.Component{
		Name:     "containerd",
		Provides: []string{sdk.Runtime},
		Needs:    []string{kernelName, diskName},
		Invalid:  oldProgram(setup),
		Services: []string{containerdService},
		Requires: c.requires(),
		Apply:    c.apply,
		Check:    c.check,
	}
}

func (c containerd) requires() sdk.Requirements {
	options := []string{
		"CONFIG_NET_NS", "CONFIG_PID_NS", "CONFIG_IPC_NS", "CONFIG_UTS_NS", "CONFIG_SECCOMP_FILTER", "CONFIG_POSIX_MQUEUE",
		"CONFIG_CGROUP_BPF|CONFIG_CGROUP_DEVICE",
	}
	if c.snapshotter == "" || c.snapshotter == "overlayfs" {
		options = append(options, "CONFIG_OVERLAY_FS")
	}
	return sdk.Requirements{
		Programs:       []string{containerdProgram, "containerd-shim-runc-v2", "runc"},
		KernelOptions:  options,
		Writable:       []string{containerdRoot},
		Disabled:       []string{containerdService},
		ServiceConfigs: map[string]string{containerdService: containerdConfig},
	}
}

func (c containerd) files(ctx context.Context, host *sdk.Host) (files containerdFiles, err error) {
	settings, err := sdk.Contributed[sdk.RuntimeSettings](ctx, host, sdk.Runtime)
	if err != nil {
		return files, err
	}
	if files.cgroupDriver, err = c.cgroupDriver(ctx, host); err != nil {
		return files, err
	}
	all := c.settings(settings, files.cgroupDriver)
	files.store = containerdStore(cmp.Or(all.String("root"), containerdRoot))
	if files.config, err = marshalTOML(all); err != nil {
		return files, sdk.Permanent(fmt.Errorf("write containerd's config as TOML: %w", err))
	}
	files.environment, err = marshalEnvironment(settings.Environment)
	return files, sdk.Permanent(err)
}

func (c containerd) cgroupDriver(ctx context.Context, host *sdk.Host) (string, error) {
	system, err := host.Services.System(ctx)
	switch {
	case err != nil:
		return "", err
	case c.config.CgroupDriver == "cgroupfs":
		return "cgroupfs", nil
	case system == "systemd":
		return "systemd", nil
	case c.config.CgroupDriver == "systemd":
		return "", sdk.Permanent(fmt.Errorf(`plugins.node.cgroup_driver is "systemd", but this device runs %s: choose "auto"`,
			system))
	}
	return "cgroupfs", nil
}

func (c containerd) apply(ctx context.Context, host *sdk.Host) error {
	files, err := c.files(ctx, host)
	if err != nil {
		return err
	}
	cleanUp := func() error {
		// In this order: the first would drop what the second writes, and the third what it reads.
		return errors.Join(
			dropCNIState(host),
			c.stale.reserveAtBoot(ctx, host, files.store),
			files.store.repair(host, cmp.Or(c.snapshotter, "overlayfs")),
		)
	}
	if err := beforeFirstStart(ctx, host, containerdService, "containerd", cleanUp); err != nil {
		return err
	}
	// Either file may contain the password of a registry or a proxy.
	if err := host.WriteFile(containerdConfig, files.config, 0o600); err != nil {
		return err
	}
	if err := host.WriteFile(containerdEnvironment, files.environment, 0o600); err != nil {
		return err
	}
	return c.monitor.Ensure(ctx, host, sdk.Fingerprint(files.config, files.environment))
}

func (c containerd) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	files, err := c.files(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	if status, err := host.CheckFile(ctx, containerdConfig, files.config); !status.Ready {
		return status, err
	}
	if status, err := host.CheckFile(ctx, containerdEnvironment, files.environment); !status.Ready {
		return status, err
	}
	var version string
	status := c.monitor.Check(ctx, func(ctx context.Context) sdk.Status {
		if version, err = host.Runtime.Version(ctx); err != nil {
			return sdk.Waiting("containerd to answer (%v)", err)
		}
		return sdk.Ready()
	})
	if tooOld(version) {
		status = status.WithWarning("containerd %s finds CNI plugins only in /opt/cni/bin; %s", version, needsNewer)
	}
	if note, err := os.ReadFile(host.Path(rebuiltFile)); err == nil {
		status = status.WithWarning("%s", note)
	}
	return status.WithOutput(sdk.OutputCgroupDriver, files.cgroupDriver), nil
}
