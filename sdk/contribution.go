package sdk

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Contribution carries settings to the provider of a capability. The host
// merges all contributions to one capability: objects key by key, arrays as a
// union. Two different values for one key are a config error.
type Contribution struct {
	// To names the capability.
	To string
	// Settings is a JSON object.
	Settings json.RawMessage
}

// Validate checks a contribution to one of the SDK's own capabilities. The host
// excludes a component whose contribution fails, so that the provider still runs.
func (c Contribution) Validate() error {
	switch c.To {
	case Runtime:
		var settings RuntimeSettings
		if err := json.Unmarshal(c.Settings, &settings); err != nil {
			return err
		}
		return settings.Validate()
	case EngineFiles:
		return json.Unmarshal(c.Settings, new(EngineSettings))
	case Backup:
		var data BackupData
		if err := json.Unmarshal(c.Settings, &data); err != nil {
			return err
		}
		return data.Validate()
	case FactoryReset:
		var data DeviceData
		if err := json.Unmarshal(c.Settings, &data); err != nil {
			return err
		}
		return data.Validate()
	case Firewall:
		var ports Ports
		if err := json.Unmarshal(c.Settings, &ports); err != nil {
			return err
		}
		return ports.Validate()
	}
	return nil
}

// RuntimeSettings is what can be contributed to [Runtime].
type RuntimeSettings struct {
	// SandboxImage is the "pause" image that every pod starts with.
	SandboxImage string `json:"sandboxImage,omitempty"`
	// CNIConfigDir is where containerd looks for the pod network's config.
	CNIConfigDir string `json:"cniConfigDir,omitempty"`
	// CNIBinDirs are where containerd looks for CNI programs.
	CNIBinDirs []string `json:"cniBinDirs,omitempty"`
	// Handlers are runtime handlers, by the name that a RuntimeClass uses.
	Handlers map[string]RuntimeHandler `json:"handlers,omitempty"`
	// Environment is given to containerd: HTTPS_PROXY, for one.
	Environment map[string]string `json:"environment,omitempty"`
	// Config is merged into containerd's own config, version 3.
	Config Object `json:"config,omitempty"`
}

// RuntimeHandler is one of containerd's runtime handlers.
type RuntimeHandler struct {
	// Type defaults to "io.containerd.runc.v2".
	Type string `json:"type,omitempty"`
	// Binary replaces runc.
	Binary string `json:"binary,omitempty"`
}

var (
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	dnsLabel     = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
)

// Validate refuses what no RuntimeClass could name, and what systemd and OpenRC
// would not read alike. Its errors leave values out: they may contain a password.
func (s RuntimeSettings) Validate() error {
	for _, name := range slices.Sorted(maps.Keys(s.Handlers)) {
		if !dnsLabel.MatchString(name) {
			return fmt.Errorf("%q cannot name a runtime handler: use lower-case letters, digits and dashes", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Environment)) {
		value := s.Environment[name]
		if !variableName.MatchString(name) {
			return fmt.Errorf("%q was contributed to containerd's environment, but is no variable's name", name)
		}
		if strings.ContainsAny(value, "\n\r\x00\\") || value != strings.Trim(value, " \t\"'") {
			return fmt.Errorf("the value of %s for containerd has a line break, a backslash, "+
				"or a quote or space at an end: remove or percent-encode it", name)
		}
	}
	return nil
}

// Contribution addresses the settings to [Runtime].
func (s RuntimeSettings) Contribution() Contribution { return Contribute(Runtime, s) }

// EngineSettings is what can be contributed to [EngineFiles].
type EngineSettings struct {
	// SANs are further names and addresses for the API server's certificate.
	SANs []string `json:"sans,omitempty"`
	// Kubelet contains fields of a KubeletConfiguration.
	Kubelet Object `json:"kubelet,omitempty"`
}

// Contribution addresses the settings to [EngineFiles].
func (s EngineSettings) Contribution() Contribution { return Contribute(EngineFiles, s) }

// Contribute addresses settings to a capability. It panics if they cannot be
// written as JSON, which is a mistake in the program and not in its input.
func Contribute[S any](capability string, settings S) Contribution {
	data, err := json.Marshal(settings)
	if err != nil {
		panic(fmt.Sprintf("sdk: the contribution to %s is not JSON: %v", capability, err))
	}
	return Contribution{To: capability, Settings: data}
}

// Contributed returns the merged settings that were contributed to a capability.
func Contributed[S any](ctx context.Context, host *Host, capability string) (S, error) {
	var settings S
	data, err := host.Facts.Contributions(ctx, capability)
	if err != nil {
		return settings, err
	}
	if err := json.Unmarshal(data, &settings); err != nil {
		return settings, Permanent(fmt.Errorf("read the contributions to %s: %w", capability, err))
	}
	return settings, nil
}
