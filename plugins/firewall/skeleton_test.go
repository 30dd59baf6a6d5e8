package firewall

import (
	"regexp"
	"testing"
)

func TestNoSetHasATypeThatCrashesAnOlderKubeProxy(t *testing.T) {
	if set := regexp.MustCompile(`(set|map) \S+ \{ type .*`).FindString(skeleton); set != "" {
		t.Errorf("declare it with typeof: %s", set)
	}
}
