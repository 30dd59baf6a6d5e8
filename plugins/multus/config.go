package multus

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

type config struct {
	addon.Config
	Mode        mode        `toml:"mode" enum:"thin,thick" doc:"Which of upstream's deployments to run: \"thin\" is a CNI binary with a kubeconfig, and \"thick\" is a daemon."`
	DHCP        bool        `toml:"dhcp" doc:"Run the DHCP CNI daemon, for NetworkAttachmentDefinitions that are made elsewhere. It runs anyway if one of attachments uses DHCP."`
	Attachments attachments `toml:"attachments" doc:"The networks that pods and virtual machines may ask for. Each becomes a NetworkAttachmentDefinition."`
}

type attachment struct {
	Name      string     `toml:"name" doc:"The name by which a pod's k8s.v1.cni.cncf.io/networks annotation asks for it."`
	Namespace string     `toml:"namespace" doc:"Its namespace, which must exist. By default, \"default\"."`
	Resource  string     `toml:"resource" doc:"A device plugin's resource, such as one of the sriov plugin's, from which each pod gets a device."`
	Uplink    bool       `toml:"uplink" doc:"For the type \"bridge\": the bridge is the node's own, and must have a port to the LAN. Without this, a bridge that only connects pods is enough."`
	Config    sdk.Object `toml:"config" doc:"The CNI config as a table, with a type or a list of plugins. Its name and cniVersion (0.3.1) are filled in. In text, {address}, {interface} and {node} are replaced with each node's own."`
}

var (
	dnsLabel    = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	pluginName  = regexp.MustCompile(`^\w[\w.-]*$`)
	placeholder = regexp.MustCompile(`\{[\w.-]+\}`)
)

// Validate reports every mistake in the table.
func (c config) Validate() error {
	var problems sdk.Problems
	for i, a := range c.Attachments {
		at := fmt.Sprint("attachments.", i)
		a.validate(&problems, at)
		for _, earlier := range c.Attachments[:i] {
			if earlier.ref() == a.ref() {
				problems.Add(at+".name", "%q is taken by an earlier attachment", a.Name)
			} else if earlier.Name == a.Name && earlier.perNode() && a.perNode() {
				problems.Add(at+".name", "%q is taken in namespace %s; attachments with placeholders need names of their own",
					a.Name, earlier.ref().Namespace)
			}
		}
	}
	return problems.Err()
}

func (a attachment) validate(problems *sdk.Problems, at string) {
	if !dnsLabel.MatchString(a.Name) {
		problems.Add(at+".name", "must be 1 to 63 lower-case letters, digits and dashes")
	}
	if !dnsLabel.MatchString(a.ref().Namespace) {
		problems.Add(at+".namespace", "must be 1 to 63 lower-case letters, digits and dashes")
	}
	if slices.ContainsFunc(a.plugins(), func(plugin string) bool { return !pluginName.MatchString(plugin) }) {
		problems.Add(at+".config",
			`needs a type that names a CNI plugin, such as "macvlan", or a list of plugins that each have one`)
	}
	if a.Uplink && a.chain()[0].String("type") != "bridge" {
		problems.Add(at+".uplink", `is only for a config of the type "bridge"`)
	}
	if a.perNode() && a.Config.Get("name") != nil && a.Config.String("name") != a.Name {
		problems.Add(at+".config.name",
			"must be left out where there are placeholders, since Multus finds the config by the attachment's name")
	}
	for _, found := range a.placeholders() {
		if _, known := values(sdk.NodeFacts{})[found]; !known {
			problems.Add(at+".config", "%s is not one of {address}, {interface} and {node}", found)
		}
	}
}

func (a attachment) placeholders() []string {
	text, _ := json.Marshal(a.Config) // it was decoded from JSON
	return placeholder.FindAllString(string(text), -1)
}

// perNode says whether the attachment's config differs from node to node.
func (a attachment) perNode() bool { return len(a.placeholders()) > 0 }

func values(node sdk.NodeFacts) map[string]string {
	return map[string]string{"{address}": node.Address.String(), "{interface}": node.Interface, "{node}": node.Name}
}

// chain has the config of each plugin, and is never empty.
func (a attachment) chain() []sdk.Object {
	if chain := a.Config.Objects("plugins"); len(chain) > 0 {
		return chain
	}
	return []sdk.Object{a.Config}
}

// plugins lists the CNI plugins that the attachment runs.
func (a attachment) plugins() []string {
	var plugins []string
	for _, step := range a.chain() {
		plugins = append(plugins, step.String("type"))
		if ipam := step.String("ipam", "type"); ipam != "" {
			plugins = append(plugins, ipam)
		}
	}
	return plugins
}
