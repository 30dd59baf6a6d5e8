// Package manifests is the plugin that makes a component of each folder of
// manifests that no other plugin owns. It also installs other versions of those
// apps from bundles, and goes back from a version that does not get ready.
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

	"keelson.dev/keelson/plugins/internal/sitefiles"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/private/textfile"
)

// maxFolders limits the components that the plugin describes.
const maxFolders = 256

// New returns the plugin.
func New() sdk.Plugin {
	exchange := sitefiles.New(sharingName, sharingPort)
	return sdk.Definition[config]{
		Name:    "manifests",
		Summary: "Keeps each folder of YAML in " + sdk.ManifestsDir + " applied, and installs apps' bundles",
		Components: func(setup *sdk.Setup, c config) ([]sdk.Component, error) {
			return components(setup, c, exchange)
		},
	}
}

func components(setup *sdk.Setup, c config, exchange *sitefiles.Exchange) ([]sdk.Component, error) {
	setup.Watch(sdk.ManifestsDir)
	entries, err := os.ReadDir(setup.Path(sdk.ManifestsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, textfile.Named(sdk.ManifestsDir, err)
	}
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
		return textfile.Leftover(entry.Name()) || slices.Contains(setup.Installed, entry.Name())
	})
	if len(entries) > maxFolders {
		return nil, fmt.Errorf("%s contains more than the limit of %d folders; merge some", sdk.ManifestsDir, maxFolders)
	}
	var ignored, inImage []string
	for _, entry := range entries {
		switch problem, isFolder := inspect(setup, entry.Name()); {
		case problem != "":
			ignored = append(ignored, path.Join(sdk.ManifestsDir, entry.Name())+": "+problem)
		case isFolder:
			inImage = append(inImage, entry.Name())
		}
	}
	all := newApps(setup, c, inImage, exchange)
	var folders []folder
	var unused []string
	names := all.names()
	for _, name := range names {
		if read := all.read(name); len(read.stages) > 0 {
			folders, unused = append(folders, read.stages...), append(unused, read.undeclared...)
			fit(folders)
		}
	}
	names = append(names, all.keys.Apps()...) // a site may set an app's values ahead of its install
	// These block nothing: after a rollback, a site's config is ahead of the image.
	for _, key := range slices.Sorted(slices.Values(append(unused, c.unusedTables(names)...))) {
		ignored = append(ignored, key+": no folder's "+specName+" declares it; correct the name, or remove it")
	}
	shareNamespaces(folders)
	described := orderAfterNetwork(folders)
	described = append(described, all.components(described)...)
	if len(ignored) > 0 {
		// They have no component of their own to carry the message.
		described = append(described, sdk.Component{
			Name: ignoredName, BestEffort: true, Invalid: strings.Join(ignored, "\n"),
		})
	}
	return described, nil
}

const ignoredName = "stray-manifests"

// isReserved says whether one of the plugin's own components has the name.
func isReserved(name string) bool {
	return slices.Contains([]string{ignoredName, versionsName, filesName, installerName, sharingName}, name)
}

var (
	validName    = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	manifestName = regexp.MustCompile(`(?i)\.(ya?ml|json|toml)(\.txt)?$`)
)

// inspect says whether an entry of the manifests folder is a component's, or
// what keeps it from being applied. A dangling link counts as a folder, whose
// component then reports it.
func inspect(setup *sdk.Setup, name string) (problem string, isFolder bool) {
	if info, err := os.Stat(setup.Path(path.Join(sdk.ManifestsDir, name))); err == nil && !info.IsDir() {
		if manifestName.MatchString(name) {
			return "the file is not applied; move it into a folder, which names its component", false
		}
		return "", false
	}
	if !validName.MatchString(name) || isReserved(name) {
		return "the folder is not applied; give it another name, of lower-case letters, digits and dashes", false
	}
	return "", true
}

type config struct {
	// Values is local because nodes compare the objects, which contain them, folder by folder.
	Values  map[string]map[string]string `toml:"values" local:"true" doc:"Values for the placeholders in a folder of manifests, as values.FOLDER.NAME = \"text\". The folder's component.toml must declare each one. Give every control plane the same values."`
	Secrets map[string]map[string]string `toml:"secrets" secret:"true" doc:"Secrets to use in place of generated ones, as secrets.FOLDER.NAME = \"text\". The folder's component.toml must declare each one."`

	StickLabel   string        `toml:"stick_label" local:"true" doc:"The label of a USB stick or partition from which to install apps' bundles, such as KEELSON-APP. Empty means that none is read."`
	DownloadRate settings.Size `toml:"download_rate" local:"true" doc:"The most to download of a bundle each second, such as 500kB. By default there is no limit."`
}

// Validate implements the check that [sdk.Definition] looks for.
func (c config) Validate() error {
	var problems sdk.Problems
	if err := download.CheckRate(c.DownloadRate); err != nil {
		problems.Add("download_rate", "%v", err)
	}
	return problems.Err()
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
