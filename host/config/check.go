package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
)

// minMemoryLimit is about what an idle Go program with gRPC takes.
const minMemoryLimit = 16 * settings.MiB

var (
	dnsLabel  = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	hexDigest = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
)

const nameRule = "lower-case letters, digits and dashes"

// checker gathers the mistakes in values that have the right type.
type checker struct{ problems sdk.Problems }

// key is a path. Its steps may contain dots, as the names of labels do.
type key = []string

func (c *checker) fail(at key, format string, args ...any) {
	c.problems = append(c.problems, sdk.Problem{Path: at, Message: fmt.Sprintf(format, args...)})
}

func (c *checker) tables(t tables) {
	c.node(t.Node)
	c.cluster(t.Cluster)
	if t.Images.Snapshotter == "" || strings.ContainsAny(t.Images.Snapshotter, " \t\n/") {
		c.fail(key{"images", "snapshotter"}, `must name a containerd snapshotter, such as "overlayfs" or "native"`)
	}
	if host, ok := splitHostPort(t.Metrics.Listen); t.Metrics.Listen != "" && (!ok || (host != "" && !isHost(host))) {
		c.fail(key{"metrics", "listen"}, `%q is not HOST:PORT, such as "127.0.0.1:9100"`, t.Metrics.Listen)
	}
	for _, name := range slices.Sorted(maps.Keys(t.Plugins)) {
		c.plugin(name, t.Plugins[name])
	}
	for _, name := range slices.Sorted(maps.Keys(t.Components)) {
		c.name(key{componentsTable, name}, name)
		if limits := t.Components[name]; limits.Ceiling > 0 && limits.Stall > limits.Ceiling {
			c.fail(key{componentsTable, name, "stall"}, "%s is longer than the ceiling of %s", limits.Stall, limits.Ceiling)
		}
	}
}

func (c *checker) name(at key, name string) {
	if dnsLabel.MatchString(name) {
		return
	}
	advice := ""
	if fixed := nameOf(name); dnsLabel.MatchString(fixed) {
		advice = fmt.Sprintf("; did you mean %q?", fixed)
	}
	c.fail(at, "%q is not a name of %s%s", name, nameRule, advice)
}

func (c *checker) plugin(name string, keys hostKeys) {
	c.name(key{pluginsTable, name}, name)
	if keys.SHA256 != "" && !hexDigest.MatchString(keys.SHA256) {
		c.fail(key{pluginsTable, name, "sha256"}, "must be 64 hexadecimal digits, as sha256sum prints them")
	}
	if keys.MemoryLimit != 0 && keys.MemoryLimit < minMemoryLimit {
		c.fail(key{pluginsTable, name, "memory_limit"}, "must be at least %s, or no plugin can start", minMemoryLimit)
	}
}

func isDNSName(name string) bool {
	invalid := func(label string) bool { return !dnsLabel.MatchString(label) }
	return len(name) <= 253 && !slices.ContainsFunc(strings.Split(name, "."), invalid)
}
