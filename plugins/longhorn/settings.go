package longhorn

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
)

const (
	settingsMap    = "longhorn-default-setting"
	versionSetting = "current-longhorn-version"
	deletionFlag   = "deleting-confirmation-flag"
)

// reservedSettings says why a board may not give some settings.
func reservedSettings() map[string]string {
	return map[string]string{
		"default-replica-count":             "use replicas",
		"default-data-path":                 "use data_path",
		"create-default-disk-labeled-nodes": "use data_path or disks",
		deletionFlag:                        `it guards every volume, and "keelson remove" sets it`,
	}
}

func settingText(value any) (text string, plain bool) {
	switch value := value.(type) {
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), true
	case string, bool, int64:
		return fmt.Sprint(value), true
	}
	return "", false
}

func (c config) settings(where placement) sdk.Object {
	// Under the default policy, a single node's drain would wait for ever for a second replica.
	drainPolicy := "allow-if-replica-is-stopped"
	if where.size > 1 {
		drainPolicy = "block-if-contains-last-replica"
	}
	values := sdk.Object{
		"default-replica-count":                   fmt.Sprintf(`{"v1":"%d","v2":"%[1]d"}`, c.replicas(where.size)),
		"create-default-disk-labeled-nodes":       "true",
		"system-managed-components-node-selector": nodeLabel + ":true",
		"system-managed-pods-image-pull-policy":   "if-not-present",
		"node-drain-policy":                       drainPolicy,
		"upgrade-checker":                         "false",
		// Otherwise volumes keep the last release's engine, whose image a later OS image lacks.
		"concurrent-automatic-engine-upgrade-per-node-limit": "1",
		// Otherwise a dead node's pods stay terminating, and keep their volumes, until it is back.
		"node-down-pod-deletion-policy": "delete-both-statefulset-and-deployment-pod",
		// Otherwise a volume gains or regains a replica only while a workload uses it.
		"offline-replica-rebuilding": "true",
	}
	for setting, value := range c.Settings {
		values[setting], _ = settingText(value) // validated
	}
	if len(where.tolerations) > 0 {
		values[tolerationSetting] = where.tolerations.String()
	}
	return values
}

// setSettings lays values over those that upstream's ConfigMap has.
func setSettings(configMap, values sdk.Object) error {
	const key = "default-setting.yaml"
	merged := map[string]any{}
	if err := yaml.Unmarshal([]byte(configMap.String("data", key)), &merged); err != nil {
		return fmt.Errorf("read %s of %s: %w", key, configMap.Ref(), err)
	}
	maps.Copy(merged, values)
	text, err := manifest.Marshal(merged)
	configMap.Set(string(text), "data", key)
	return err
}

// setting returns a setting's value, or "".
func setting(ctx context.Context, host *sdk.Host, name string) (string, error) {
	object, err := addon.Lookup(ctx, host, own("Setting", name))
	return object.String("value"), err
}

// checkSettings reads the board's settings back, because Longhorn only logs one that it refuses.
func (c config) checkSettings(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	status := sdk.Ready()
	for _, name := range slices.Sorted(maps.Keys(c.Settings)) {
		object, err := addon.Lookup(ctx, host, own("Setting", name))
		switch wanted, _ := settingText(c.Settings[name]); {
		case err != nil:
			return sdk.Status{}, err
		case object == nil:
			status = status.WithWarning("Longhorn has no setting %s; check its name under [plugins.longhorn.settings]", name)
		case name == tolerationSetting: // it has the nodes' own taints too
		case forV1Engine(object.String("value")) != forV1Engine(wanted):
			status = status.WithWarning("Longhorn has not accepted the value of setting %s; "+
				"the log of longhorn-manager says why", name)
		}
	}
	return status, nil
}

// forV1Engine undoes Longhorn's rewriting of "2" as {"v1":"2","v2":"2"}.
func forV1Engine(value string) string {
	var perEngine struct{ V1 *string }
	if json.Unmarshal([]byte(value), &perEngine) == nil && perEngine.V1 != nil {
		return *perEngine.V1
	}
	return value
}
