package catalog

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/private/textfile"
)

// Err joins all that is wrong.
func (s *Snapshot) Err() error {
	return errors.Join(append(s.faults(func(*graph.Node) bool { return true }), s.Mistakes...)...)
}

// FaultsSince returns what is wrong here and was not in an earlier snapshot.
func (s *Snapshot) FaultsSince(earlier *Snapshot) []error {
	faults := s.faults(func(node *graph.Node) bool {
		before := earlier.Graph.Node(node.Name)
		if before == nil || before.Fault == "" {
			return true
		}
		return s.Plugins[node.Plugin].Refused && before.Fault != node.Fault
	})
	for _, mistake := range s.Mistakes {
		if !slices.ContainsFunc(earlier.Mistakes, func(old error) bool { return old.Error() == mistake.Error() }) {
			faults = append(faults, mistake)
		}
	}
	return faults
}

// faults leaves out unmet needs while a plugin has no description: they may
// only follow from that.
func (s *Snapshot) faults(counts func(*graph.Node) bool) []error {
	explained := slices.ContainsFunc(s.Graph.Nodes, func(n *graph.Node) bool { return isPluginNode(n) && counts(n) })
	var faults []error
	for _, node := range s.Graph.Nodes {
		if node.Fault != "" && counts(node) && (!node.Unmet || !explained) {
			faults = append(faults, node.Err())
		}
	}
	return faults
}

func (s *Snapshot) hasBrokenPlugin() bool { return slices.ContainsFunc(s.Graph.Nodes, isPluginNode) }

func isPluginNode(node *graph.Node) bool { return node.Name == graph.PluginNode(node.Plugin) }

func (s *Snapshot) unknownComponents() []error {
	var known []string
	for _, node := range s.Graph.Nodes {
		known = append(known, node.Name)
	}
	var mistakes []error
	for _, name := range slices.Sorted(maps.Keys(s.Config.Components)) {
		// A board may keep the limits of a plugin that it has switched off.
		if plugin, listed := s.Config.Plugins[name]; s.Graph.Node(name) != nil || (listed && !plugin.Enabled) {
			continue
		}
		wayOut := `"keelson graph" lists them`
		if nearest := settings.Nearest(name, known); nearest != "" {
			wayOut = "did you mean " + nearest + "?"
		}
		problems := sdk.Problems{{Message: "no enabled plugin has this component: " + wayOut}}
		mistakes = append(mistakes, s.Config.Locate([]string{"components", name}, problems))
	}
	return mistakes
}

func (s *Snapshot) checkEngine() []error {
	engine := s.Config.Board.Cluster.Engine
	if engine == "" || slices.ContainsFunc(s.Graph.Nodes, func(n *graph.Node) bool {
		return n.Plugin == engine && n.Offers(sdk.KubernetesAPI) && !n.BestEffort
	}) {
		return nil
	}
	message := fmt.Sprintf("plugin %s does not provide %s: name a plugin that does", engine, sdk.KubernetesAPI)
	if table := s.Config.Plugins[engine]; !table.Enabled || !table.Required {
		message = fmt.Sprintf(`plugin %s is the engine, so it must be enabled and required: `+
			`for a device with no Kubernetes, set engine = ""`, engine)
	}
	return []error{s.Config.Locate([]string{"cluster"}, sdk.Problems{{Path: []string{"engine"}, Message: message}})}
}

var (
	manifestName = regexp.MustCompile(`(?i)\.(ya?ml|json|toml)$`)
	versionName  = regexp.MustCompile(`^\d+\.\d+`)
)

// unreadFolders finds the folders of manifests that belong to a plugin by their
// name, though it does not read them. Nothing else would apply them, or say so.
func (c *Catalog) unreadFolders() []error {
	var mistakes []error
	for _, name := range c.installed {
		dir := path.Join(sdk.ManifestsDir, name)
		if !containsPlainManifests(filepath.Join("/", c.root, dir)) {
			continue
		}
		const mistake = "%s: the folder is not applied, since it has the name of plugin %s, which %s"
		within := func(watched string) bool { return strings.HasPrefix(watched+"/", dir+"/") }
		// A plugin that a table switches off may keep its folder.
		if _, listed := c.config.Plugins[name]; !listed {
			mistakes = append(mistakes, fmt.Errorf(mistake, dir, name,
				"is not enabled: rename the folder, or if it is the plugin's, give the plugin a table"))
		} else if entry := c.entries[name]; entry != nil && !slices.ContainsFunc(entry.Watched, within) {
			mistakes = append(mistakes, fmt.Errorf(mistake, dir, name, "does not read it: rename the folder"))
		}
	}
	return mistakes
}

// containsPlainManifests leaves out the subfolders in which a plugin keeps its add-on's releases.
func containsPlainManifests(dir string) bool {
	entries, _ := os.ReadDir(dir) // most plugins have no folder
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		name := entry.Name()
		return !textfile.Leftover(name) && (manifestName.MatchString(name) ||
			(entry.IsDir() && !versionName.MatchString(name) && containsPlainManifests(filepath.Join(dir, name))))
	})
}
