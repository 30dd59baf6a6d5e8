package preflight

import (
	"encoding/json"

	"keelson.dev/keelson/host/config"
)

// PassedOn returns a text that is the same for two configs if they pass the same settings on to other programs.
func PassedOn(c *config.Config) (string, error) {
	t, err := readTables(c)
	if err != nil {
		return "", err
	}
	passed := []any{t.node.Get(containerd)}
	for _, key := range []string{kubelet, "kube_proxy", "extra_args", "patches", "config"} {
		passed = append(passed, t.engine.Get(key))
	}
	text, err := json.Marshal(passed)
	return string(text), err
}
