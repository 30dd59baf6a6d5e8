package catalog

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/textfile"
)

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
		if !holdsPlainManifests(filepath.Join("/", c.root, dir)) {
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

// holdsPlainManifests leaves out the subfolders in which a plugin keeps its add-on's releases.
func holdsPlainManifests(dir string) bool {
	entries, _ := os.ReadDir(dir) // most plugins have no folder
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		name := entry.Name()
		return !textfile.Leftover(name) && (manifestName.MatchString(name) ||
			(entry.IsDir() && !versionName.MatchString(name) && holdsPlainManifests(filepath.Join(dir, name))))
	})
}
