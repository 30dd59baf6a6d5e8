package main

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/assetdir"
	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/private/settings/refpage"
)

const configPreface = `# Config reference

Every key of a board's config, table by table, and those of an add-on's [component.toml](#componenttoml).
[Configuration](../configuration.md) explains the files and variables that set them.

- A duration or a size is a string with a unit, such as "90s", "1h30m", "256MiB" or "2GB".
- Where no default is shown, the key is empty or zero, unless its description gives a default.
- NAME stands for a name that you choose, and [] for each table of an array.
- The value of a **secret** key appears in no log, status or message.
- Give a plugin that installs objects in the cluster the same settings on every node, except for the keys that
  **may differ between nodes**.
`

const buildPreface = `How keelson-image [builds the board](../building-images.md). The device ignores this table.
A relative path starts at the config's folder, and {arch} in a path stands for the architecture.`

const commandsPreface = `## Commands that plugins add

A device has these commands while the plugin is enabled and Keelson is running.
`

// configTable is a section of the config reference.
type configTable struct {
	name, preface string
	schema        *refpage.Schema
}

func configTables(t *testing.T) (tables []configTable) {
	t.Helper()
	host := refpage.Parse(t, config.Schema(nil)).Properties
	for _, name := range slices.Sorted(maps.Keys(host)) {
		switch table := host[name]; name {
		case "build": // the host knows none of its keys
			data, err := settings.Schema(board.Settings{})
			if err != nil {
				t.Fatal(err)
			}
			tables = append(tables, configTable{name, buildPreface, refpage.Parse(t, data)})
		case "components", "plugins":
			tables = append(tables, configTable{name + ".NAME", table.Description, table.Values})
		default:
			tables = append(tables, configTable{name, table.Description, table})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(plugins())) {
		info, err := plugins()[name]().Info()
		if err != nil {
			t.Fatal(err)
		}
		preface := fmt.Sprintf("%s.\nSee [its page](../plugins/%s.md).", strings.TrimSuffix(info.Summary, "."), name)
		tables = append(tables, configTable{"plugins." + name, preface, refpage.Parse(t, info.Schema)})
	}
	return tables
}

// pluginCommand is a subcommand of keelson, and the shipped plugins that add it.
type pluginCommand struct {
	sdk.Command
	plugins []string
	// subcommands is what its own "help" prints, if it has subcommands.
	subcommands string
}

func pluginCommands(t *testing.T) map[string]pluginCommand {
	t.Helper()
	commands := map[string]pluginCommand{}
	for _, name := range slices.Sorted(maps.Keys(plugins())) {
		device := plugintest.New(t, plugins()[name]())
		for _, component := range describeInFull(t, device) {
			for _, c := range component.Commands {
				link := fmt.Sprintf("[%s](../plugins/%[1]s.md)", name)
				command := pluginCommand{Command: c, plugins: append(commands[c.Name].plugins, link)}
				if c.Usage == "SUBCOMMAND" {
					command.subcommands = device.Run(c.Name, "help")
				}
				commands[c.Name] = command
			}
		}
	}
	return commands
}

// describeInFull gives a plugin the least that it needs to describe its components, and with them its commands.
func describeInFull(t *testing.T, device *plugintest.Device) []sdk.Component {
	t.Helper()
	switch name := device.Info.Name; name {
	case "boost":
		return device.Describe(`cgroups = ["system.slice"]`)
	case "backup":
		device.Installed = append(device.Installed, "longhorn")
		return device.Describe("repository = 'disk:BACKUP'\nlonghorn = 'nfs://nas:/longhorn'")
	case "channel":
		return device.Describe("url = 'https://updates.example.com/fleet'\nstick_label = 'KEELSON'")
	case "failover":
		device.Board.Cluster.Endpoint = "192.0.2.9:6443"
	case "disks":
		return device.Describe("[data.bulk]")
	case "manifests":
		device.WriteFile(sdk.ManifestsDir+"/a/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
	case "k3s":
		device.Board.Cluster.Engine = name
	case "assets":
		device.Board.Cluster.Engine = name
		images := map[string]string{}
		for _, program := range []string{assetdir.APIServer, assetdir.ControllerManager, assetdir.Scheduler, assetdir.Etcd} {
			images[program] = "example.org/" + program + ":v1.37.0"
		}
		files, err := assetdir.Render(assetdir.Options{Cluster: device.Board.Cluster, Images: images})
		if err != nil {
			t.Fatal(err)
		}
		for file, content := range files {
			device.WriteFile(assetdir.ImageDir+"/"+file, string(content))
		}
	case "kubevirt":
		const dir = sdk.ManifestsDir + "/kubevirt/1.9.0/"
		device.WriteFile(dir+"kubevirt-operator.yaml", `{apiVersion: apps/v1, kind: Deployment,
  metadata: {namespace: kubevirt, name: virt-operator},
  spec: {template: {spec: {containers: [{name: virt-operator, image: "example.org/virt-operator:v1.9.0"}]}}}}`)
		device.WriteFile(dir+"kubevirt-cr.yaml",
			`{apiVersion: kubevirt.io/v1, kind: KubeVirt, metadata: {namespace: kubevirt, name: kubevirt}}`)
	}
	components, err := device.TryDescribe("")
	if err != nil {
		t.Fatalf("plugin %s refuses an empty table; give it a case in describeInFull: %v", device.Info.Name, err)
	}
	return components
}

func TestReferenceIsCurrent(t *testing.T) {
	const source = "cmd/keelson-plugins"
	page := configPreface
	for _, table := range configTables(t) {
		page += fmt.Sprintf("\n## %s\n\n%s\n\n%s", table.name, table.preface, table.schema.Table())
	}
	refpage.Keep(t, "../../docs/reference/config.md", source, page)

	page = commandsPreface
	commands := pluginCommands(t)
	for _, name := range slices.Sorted(maps.Keys(commands)) {
		c := commands[name]
		usage := strings.TrimSpace("keelson " + name + " " + c.Usage)
		page += fmt.Sprintf("\n### keelson %s\n\n```text\n%s\n\n%s\n```\n\nAdded by: %s.\n",
			name, usage, c.Summary, strings.Join(c.plugins, ", "))
		if c.subcommands != "" {
			page += "\n| Subcommand | Summary |\n|---|---|\n"
		}
		for _, line := range regexp.MustCompile(`(?m)^(.+?)  +(.+)$`).FindAllStringSubmatch(c.subcommands, -1) {
			page += refpage.Row(refpage.Code(line[1]), refpage.Prose(line[2]))
		}
	}
	refpage.Keep(t, "../../docs/reference/keelson.md", source, page)
}

func TestEveryKeyAndCommandIsDescribed(t *testing.T) {
	for _, table := range configTables(t) {
		table.schema.WantDescribed(t, table.name)
	}
	for name, command := range pluginCommands(t) {
		if command.Summary == "" {
			t.Errorf("keelson %s has no description: set its Summary", name)
		}
	}
}
