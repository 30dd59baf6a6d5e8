package preflight

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/sdk"
)

// tables contains the board's settings that the engine and the node plugin pass on to other programs.
type tables struct {
	cluster      sdk.ClusterConfig
	engine, node sdk.Object
	// patched contains what kubeadm's patches set, by program.
	patched map[string][]setting

	contributedToKubelet, contributedToContainerd []setting
}

func readTables(c *config.Config) (t tables, err error) {
	t.cluster = c.Board.Cluster
	if t.engine, err = readTable(c, t.cluster.Engine); err != nil {
		return t, err
	}
	t.node, err = readTable(c, "node")
	return t, err
}

func readTable(c *config.Config, plugin string) (sdk.Object, error) {
	data, err := c.Table(plugin, nil)
	if err != nil || !c.Plugins[plugin].Enabled {
		return nil, err
	}
	return decode(data)
}

// decode keeps whole numbers whole, as containerd wants them.
func decode(data []byte) (sdk.Object, error) {
	var fields map[string]any
	err := utiljson.Unmarshal(data, &fields)
	return fields, err
}

func (t tables) key(path ...string) []string {
	return append([]string{"plugins", t.cluster.Engine}, path...)
}

// flags returns the board's flags for a program: kubeadm's extra_args, or k3s's PROGRAM-arg.
func (t tables) flags(program string) (flags []setting) {
	table := strings.NewReplacer("kube-apiserver", "api_server", "kube-", "", "-", "_").Replace(program)
	given := t.engine.Object("extra_args", table)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		flags = append(flags, setting{Key: t.key("extra_args", table, name), Flag: name, Value: given[name]})
	}
	for _, list := range []string{program + "-arg", program + "-arg+"} {
		args := t.engine.Strings("config", list)
		if one := t.engine.String("config", list); one != "" {
			args = []string{one}
		}
		if program == etcd { // k3s takes keys of the config file of an etcd of its own
			args = nil
		}
		for i, arg := range args {
			flags = append(flags, parseFlag(t.key("config", list, strconv.Itoa(i)), arg))
		}
	}
	return slices.DeleteFunc(append(flags, t.patched[program]...), func(s setting) bool { return s.Flag == "" })
}

func parseFlag(key []string, arg string) setting {
	name, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	if !hasValue {
		value = "true"
	}
	// k3s reads NAME+= and NAME-= as adding to its own value.
	return setting{Key: key, Flag: cmp.Or(strings.TrimRight(name, "+-"), "-"), Value: value}
}

func (t *tables) addContributions(addons []Addon) {
	for _, addon := range addons {
		for _, contribution := range addon.Contributions {
			settings, _ := decode(contribution.Settings) // the host has excluded the author of a malformed one
			into, table := &t.contributedToKubelet, "kubelet"
			if contribution.To == sdk.Runtime {
				into, table = &t.contributedToContainerd, "config"
			} else if contribution.To != sdk.EngineFiles {
				continue
			}
			for _, field := range fields(nil, settings.Object(table)) {
				field.Key = addon.Key
				*into = append(*into, field)
			}
		}
	}
}

func (t tables) fields(table string) []setting { return fields(t.key(table), t.engine.Object(table)) }

// fields returns the leaves of a table that becomes part of a program's config file.
func fields(key []string, table sdk.Object, above ...string) (leaves []setting) {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		path := append(slices.Clip(above), name)
		if nested := table.Object(name); len(nested) > 0 {
			leaves = append(leaves, fields(key, nested, path...)...)
		} else {
			leaves = append(leaves, setting{Key: slices.Concat(key, path), Field: path, Value: table[name]})
		}
	}
	return leaves
}

// outward matches flags that would have a program listen on the workstation,
// read or write its files, or call another machine, and those that need such a flag.
var outward = regexp.MustCompile(
	`(file|-dir|-path|-directory|config|-urls?|-address|-endpoint|-servers|secure-port)$|` +
		`^(oidc|audit|etcd|egress|requestheader|proxy-client|kubelet-c|peer|tls-sni|service-account|authentication|` +
		`authorization-webhook|encryption|cloud|master|write-config|` +
		`image-credential|cluster-signing|exit-on-lock|leader-migration)`)

func isOutward(flag string) bool { return outward.MatchString(flag) && flag != "runtime-config" }

// staysInside reports whether a program may really be run with a flag.
func staysInside(s setting) bool {
	value := fmt.Sprint(s.Value)
	if s.Flag == "authorization-mode" && (strings.Contains(value, "Webhook") || strings.Contains(value, "ABAC")) {
		return false
	}
	return !isOutward(s.Flag) && !strings.HasPrefix(value, "/") && !strings.Contains(value, "://")
}

func inside(settings []setting) []setting {
	return slices.DeleteFunc(slices.Clone(settings), func(s setting) bool { return !staysInside(s) })
}

func (t tables) serverFlags() []setting {
	subnet := setting{
		Key: []string{"cluster", "service_subnet"}, Flag: "service-cluster-ip-range", Value: t.cluster.ServiceSubnets(),
	}
	flags := inside(t.flags(apiServer))
	for i, flag := range flags {
		if flag.Flag == "enable-admission-plugins" { // the server refuses one that is also disabled
			names := slices.DeleteFunc(strings.Split(fmt.Sprint(flag.Value), ","), func(name string) bool {
				return name == "ServiceAccount" || name == "RuntimeClass" || needsConfigFile(name)
			})
			flags[i].Value = strings.Join(names, ",")
		}
	}
	return append(flags, subnet)
}

func needsConfigFile(plugin string) bool {
	return plugin == "EventRateLimit" || plugin == "ImagePolicyWebhook"
}

// serverArgs adds an address of the Services' family, which the server only writes down.
func (t tables) serverArgs(flags []setting) []string {
	hasSubnet := slices.ContainsFunc(flags, func(s setting) bool { return s.Key[0] == "cluster" })
	if hasSubnet && t.cluster.ServiceSubnet.Addr().Is6() {
		return append(argsOf(flags), "--advertise-address=2001:db8::1")
	}
	return append(argsOf(flags), "--advertise-address=192.0.2.1")
}

// engineGroups returns the API groups that the engine defines beyond Kubernetes's own.
func (t tables) engineGroups() []string {
	if t.cluster.Engine != "k3s" {
		return nil
	}
	groups := []string{"k3s.cattle.io"}
	for _, addon := range t.engine.Strings("addons") {
		groups = append(groups, map[string][]string{
			"helm-controller": {"helm.cattle.io"},
			"traefik":         {"helm.cattle.io", "traefik.io", "gateway.networking.k8s.io"},
			"gateway-api-crd": {"gateway.networking.k8s.io"},
		}[addon]...)
	}
	return groups
}
