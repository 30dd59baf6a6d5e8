package node

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/BurntSushi/toml"
	kubejson "sigs.k8s.io/json"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	criImages  = "io.containerd.cri.v1.images"
	criRuntime = "io.containerd.cri.v1.runtime"
	runcShim   = "io.containerd.runc.v2"
)

// settings lays the contributions over Keelson's own, and the board's over both.
func (c containerd) settings(contributed sdk.RuntimeSettings, cgroupDriver string) sdk.Object {
	images := sdk.Object{"snapshotter": cmp.Or(c.snapshotter, "overlayfs"), "image_pull_with_sync_fs": true}
	if contributed.SandboxImage != "" {
		images.Set(contributed.SandboxImage, "pinned_images", "sandbox")
	}
	handlers := sdk.Object{"runc": handlerSettings(sdk.RuntimeHandler{}, cgroupDriver)}
	for name, handler := range contributed.Handlers {
		handlers[name] = handlerSettings(handler, cgroupDriver)
	}
	all := sdk.Object{"plugins": sdk.Object{
		criImages: images,
		criRuntime: sdk.Object{
			"containerd": sdk.Object{"default_runtime_name": "runc", "runtimes": handlers},
			"cni": sdk.Object{
				"conf_dir": cmp.Or(contributed.CNIConfigDir, "/etc/cni/net.d"),
				// The image's come last, so that an add-on can bring newer ones.
				"bin_dirs":              append(slices.Clip(contributed.CNIBinDirs), cni.ImageDir, cni.LibexecDir),
				"use_internal_loopback": true,
			},
		},
		// The default is below the read-only /opt.
		"io.containerd.internal.v1.opt": sdk.Object{"path": "/var/lib/containerd/opt"},
	}}
	all.Merge(contributed.Config)
	all.Merge(c.config.Containerd)
	all.Merge(sdk.Object{"version": 3, "grpc": sdk.Object{"address": wellknown.RuntimeSocket}})
	return all
}

func handlerSettings(handler sdk.RuntimeHandler, cgroupDriver string) sdk.Object {
	shim := cmp.Or(handler.Type, runcShim)
	settings := sdk.Object{"runtime_type": shim}
	if shim == runcShim {
		settings.Set(cgroupDriver == "systemd", "options", "SystemdCgroup")
	}
	if handler.Binary != "" {
		settings.Set(handler.Binary, "options", "BinaryName")
	}
	return settings
}

// marshalTOML goes through JSON, since a contribution's 3 was decoded as 3.0, which containerd refuses.
func marshalTOML(settings sdk.Object) ([]byte, error) {
	text, err := json.Marshal(settings)
	if err != nil {
		return nil, err
	}
	var withIntegers map[string]any
	if err := kubejson.UnmarshalCaseSensitivePreserveInts(text, &withIntegers); err != nil {
		return nil, err
	}
	return toml.Marshal(withIntegers)
}

// marshalEnvironment writes lines that systemd and the OpenRC script read alike.
func marshalEnvironment(variables map[string]string) ([]byte, error) {
	if err := (sdk.RuntimeSettings{Environment: variables}).Validate(); err != nil {
		return nil, err
	}
	var lines bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		lines.WriteString(name + "=" + variables[name] + "\n")
	}
	return lines.Bytes(), nil
}
