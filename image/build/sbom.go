package build

import (
	"debug/buildinfo"
	"net/url"
	"runtime/debug"
	"strings"

	"github.com/CycloneDX/cyclonedx-go"

	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/image/build/debian"
	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/internal/tree"
)

// sbom has no time and no serial number, so that it is the same for the same inputs.
func (b *Builder) sbom() *cyclonedx.BOM {
	bom := cyclonedx.NewBOM()
	bom.Metadata = &cyclonedx.Metadata{Component: &cyclonedx.Component{
		Type: cyclonedx.ComponentTypeFirmware, Name: b.Settings.Name, Version: b.Settings.Version,
	}}
	executables := map[string]string{}
	files := tree.Merge(b.Parts.Programs, b.Parts.Keelson, b.Parts.Board.Below(catalog.PluginDir))
	files.Delete("/etc") // OpenRC's scripts have the names of their programs
	for _, dest := range files.Paths() {
		if node := files[dest]; node.Mode&0o100 != 0 && node.Source != "" {
			executables[b.inputName(dest)] = node.Source
		}
	}
	var components []cyclonedx.Component
	for _, input := range b.inputs.Sorted() {
		if input.Kind == lockfile.Keelson {
			input.Version = b.keelsonVersion
		}
		component := componentOf(input)
		if component.Type == cyclonedx.ComponentTypeApplication {
			component.Components = goModules(executables[input.Name])
		}
		components = append(components, component)
	}
	bom.Components = &components
	return bom
}

func componentOf(input lockfile.Input) cyclonedx.Component {
	component := cyclonedx.Component{
		Type: cyclonedx.ComponentTypeApplication, Name: input.Name, Version: input.Version,
		PackageURL: input.PackageURL(),
		Hashes: &[]cyclonedx.Hash{
			{Algorithm: cyclonedx.HashAlgoSHA256, Value: strings.TrimPrefix(input.Digest, sha256Prefix)},
		},
		Properties: &[]cyclonedx.Property{{Name: "keelson:kind", Value: string(input.Kind)}},
	}
	switch input.Kind {
	case lockfile.Deb:
		component.Type = cyclonedx.ComponentTypeLibrary
		component.PackageURL = "pkg:deb/debian/" + url.QueryEscape(input.Name) + "@" + url.QueryEscape(input.Version) +
			"?distro=" + debian.Suite
	case lockfile.Image:
		component.Type = cyclonedx.ComponentTypeContainer
	case lockfile.Manifest, lockfile.Chart, lockfile.Kustomization, lockfile.Borrowed:
		component.Type = cyclonedx.ComponentTypeFile
	}
	return component
}

// goModules lists what is compiled into a Go program, and nothing for any other file.
func goModules(file string) *[]cyclonedx.Component {
	info, err := buildinfo.ReadFile(file)
	if err != nil {
		return nil
	}
	var components []cyclonedx.Component
	stdlib := &debug.Module{Path: "stdlib", Version: "v" + strings.TrimPrefix(info.GoVersion, "go")}
	for _, module := range append([]*debug.Module{stdlib}, info.Deps...) {
		if module.Replace != nil && module.Replace.Version != "" {
			module = module.Replace
		}
		components = append(components, cyclonedx.Component{
			Type: cyclonedx.ComponentTypeLibrary, Name: module.Path, Version: module.Version,
			PackageURL: "pkg:golang/" + module.Path + "@" + url.QueryEscape(module.Version),
		})
	}
	return &components
}
