// Package manifests is the plugin that makes a component of each folder of
// manifests that no other plugin owns.
package manifests

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/textfile"
)

// maxFolders limits the components that the plugin describes.
const maxFolders = 256

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[config]{
		Name:       "manifests",
		Summary:    "Keeps each folder of YAML in " + sdk.ManifestsDir + " applied",
		Components: components,
	}
}

func components(setup *sdk.Setup, c config) ([]sdk.Component, error) {
	setup.Watch(sdk.ManifestsDir)
	entries, err := os.ReadDir(setup.Path(sdk.ManifestsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, textfile.Named(sdk.ManifestsDir, err)
	}
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
		return textfile.Leftover(entry.Name()) || slices.Contains(setup.Installed, entry.Name())
	})
	if len(entries) > maxFolders {
		return nil, fmt.Errorf("%s holds more than the limit of %d folders; merge some", sdk.ManifestsDir, maxFolders)
	}
	var folders []folder
	var strays, names, unused []string
	for _, entry := range entries {
		switch complaint, isFolder := inspect(setup, entry.Name()); {
		case complaint != "":
			strays = append(strays, path.Join(sdk.ManifestsDir, entry.Name())+": "+complaint)
		case isFolder:
			stages, undeclared := readFolder(setup, entry.Name(), c)
			folders, names, unused = append(folders, stages...), append(names, entry.Name()), append(unused, undeclared...)
			fit(folders)
		}
	}
	// These hold nothing up: after a rollback, a site's config is ahead of the image.
	for _, key := range slices.Sorted(slices.Values(append(unused, c.unusedTables(names)...))) {
		strays = append(strays, key+": no folder's "+specName+" declares it; correct the name, or remove it")
	}
	shareNamespaces(folders)
	described := orderAfterNetwork(folders)
	if len(strays) > 0 {
		// They have no component of their own to carry the message.
		described = append(described, sdk.Component{Name: straysName, BestEffort: true, Invalid: strings.Join(strays, "\n")})
	}
	return described, nil
}

const straysName = "stray-manifests"

var (
	validName    = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	manifestName = regexp.MustCompile(`(?i)\.(ya?ml|json|toml)(\.txt)?$`)
)

// inspect says whether an entry of the manifests folder is a component's, or
// what keeps it from being applied. A dangling link counts as a folder, whose
// component then reports it.
func inspect(setup *sdk.Setup, name string) (complaint string, isFolder bool) {
	if info, err := os.Stat(setup.Path(path.Join(sdk.ManifestsDir, name))); err == nil && !info.IsDir() {
		if manifestName.MatchString(name) {
			return "the file is not applied; move it into a folder, which names its component", false
		}
		return "", false
	}
	if !validName.MatchString(name) || name == straysName {
		return "the folder is not applied; give it another name, of lower-case letters, digits and dashes", false
	}
	return "", true
}

type config struct {
	// Values is local because nodes compare the objects, which hold them, folder by folder.
	Values  map[string]map[string]string `toml:"values" local:"true" doc:"For each folder, the values that its component.toml declares."`
	Secrets map[string]map[string]string `toml:"secrets" secret:"true" doc:"For each folder, secrets to use in place of generated ones."`
}

// unusedTables returns the keys of the tables that name none of the folders.
func (c config) unusedTables(folders []string) []string {
	var keys []string
	for table, byFolder := range map[string]map[string]map[string]string{"values": c.Values, "secrets": c.Secrets} {
		for folder := range maps.Keys(byFolder) {
			if !slices.Contains(folders, folder) {
				keys = append(keys, "plugins.manifests."+table+"."+folder)
			}
		}
	}
	return keys
}
