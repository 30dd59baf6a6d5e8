package k3s

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/fileset"
)

var settingName = regexp.MustCompile(`^[a-z][a-z0-9-]*\+?$`)

// reservedSettings maps what Keelson decides, aliases included, to what to do instead.
func reservedSettings() map[string]string {
	reserved := map[string]string{}
	for wayOut, keys := range map[string]string{
		"set node.name":                 "node-name with-node-id",
		"set node.interface":            "node-ip i",
		"set node.taints":               "node-taint",
		"set node.role":                 "disable-apiserver disable-etcd disable-agent",
		"set it under [cluster]":        "cluster-cidr service-cidr cluster-domain cluster-dns",
		"use a site's drop-in":          "server s token t token-file",
		"set plugins.k3s.datastore":     "cluster-init datastore-endpoint",
		`use "keelson cluster restore"`: "cluster-reset cluster-reset-restore-path",
		"set plugins.k3s.snapshots":     "etcd-s3", // it would have a restore look in the bucket
		"use [plugins.flannel]":         "flannel-backend",
		"use [plugins.access]":          "write-kubeconfig o",
		"mount the disk at " + dataDir:  "data-dir d",
		"remove it":                     "container-runtime-endpoint docker rootless https-listen-port",
	} {
		for key := range strings.FieldsSeq(keys) {
			reserved[key] = wayOut
		}
	}
	return reserved
}

func isOwnList(key string) bool {
	return slices.Contains([]string{"kubelet-arg", "kube-controller-manager-arg", "tls-san", "disable", "node-label"}, key)
}

// checkSetting refuses what would undo Keelson's own settings, or what k3s would misread.
func checkSetting(key string, value any) error {
	values, isList := value.([]any)
	if !isList {
		values = []any{value}
	}
	switch wayOut, reserved := reservedSettings()[strings.TrimSuffix(key, "+")]; {
	case !settingName.MatchString(key):
		return errors.New("must be a flag's name without the leading dashes")
	case reserved:
		return errors.New("is set by Keelson: " + wayOut)
	case isOwnList(key):
		return fmt.Errorf("would replace Keelson's list: write %q to add to it", key+"+")
	}
	for _, one := range values {
		switch one.(type) {
		case nil, []any, map[string]any:
			return errors.New("must be a text, a number or a flag, or a list of those")
		}
	}
	return nil
}

// overrides is what k3s reads besides Keelson's own files.
type overrides struct {
	files []fileset.File
	keys  []string
}

// readOverrides fails on a file that k3s should not be started with.
func readOverrides(ctx context.Context, host *sdk.Host) (o overrides, err error) {
	if err := host.Watch.Paths(ctx, configDir); err != nil {
		return o, err
	}
	names := []string{configFile}
	entries, _ := os.ReadDir(host.Path(configDir)) // writing Keelson's own reports a bad folder
	for _, entry := range entries {
		own := slices.Contains([]string{nodeDropIn, clusterDropIn, tokenDropIn, boardDropIn}, entry.Name())
		suffix := strings.ToLower(path.Ext(entry.Name()))
		if !own && !entry.IsDir() && (suffix == ".yaml" || suffix == ".yml") {
			names = append(names, path.Join(configDir, entry.Name()))
		}
	}
	for _, name := range names {
		content, err := host.ReadFile(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return o, err
		}
		var settings map[string]any
		if err := yaml.Unmarshal(content, &settings); err != nil {
			return o, fmt.Errorf("%s is not a YAML mapping, so correct or remove it: %w", name, err)
		}
		for _, key := range slices.Sorted(maps.Keys(settings)) {
			if err := checkSetting(key, settings[key]); err != nil {
				return o, fmt.Errorf("%s: %s %w", name, key, err)
			}
			if early := name == configFile || path.Base(name) < clusterDropIn; early && isOwnList(strings.TrimSuffix(key, "+")) {
				return o, fmt.Errorf("%s: %s would be lost, since k3s reads Keelson's list later: move it to %s/99-override.yaml",
					name, key, configDir)
			}
			o.keys = append(o.keys, key)
		}
		o.files = append(o.files, fileset.File{Path: name, Content: content})
	}
	return o, nil
}

// warnOfUnknown asks the binary, which skips a misspelt key with only a line in its log.
func (d *driver) warnOfUnknown(ctx context.Context, host *sdk.Host, p program, keys []string) sdk.Status {
	status := sdk.Ready()
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(d.config.Config)), keys) {
		help, err := d.answers.ask(ctx, host, p.path, "server", "--help")
		flag := strings.TrimSuffix(key, "+")
		if err == nil && !slices.ContainsFunc(strings.Fields(help), func(word string) bool {
			return word[0] == '-' && strings.Trim(word, "-,") == flag
		}) {
			status = status.WithWarning(`"k3s server --help" lists no setting %q, and k3s skips those that it does not know`,
				flag)
		}
	}
	return status
}
