package build

import (
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/host/services/images/archive"
	"keelson.dev/keelson/image/build/gather"
	"keelson.dev/keelson/sdk"
)

// operatorImages finds the images that the folders name outside pod specs. They
// are guesses, so they are carried but no component on the device waits for them.
// Any other plugin knows which images its operator runs.
func (b *Builder) operatorImages(snapshot *catalog.Snapshot) (carried []gather.Likely, _ error) {
	plugin := snapshot.Plugins[manifestsPlugin]
	if plugin == nil {
		return nil, nil
	}
	var problems []string
	for _, likely := range gather.OperatorImages(b.foldersOf(plugin.Components, snapshot.Config.Board.Node.Role)) {
		name, _ := archive.Normalize(likely.Image) // empty if only the operator knows it
		switch {
		case name != "" && (b.omits(name) || b.omits(likely.Image)):
		case likely.Problem == "":
			carried = append(carried, likely)
		case !snapshot.Config.Board.Images.Pull:
			problems = append(problems, likely.String())
		}
	}
	if len(problems) == 0 {
		return carried, nil
	}
	return carried, fmt.Errorf("a device with no registry could not run these likely images:\n  %s\n"+
		"change each in its manifest, or list the image that will run under `images` in the folder's component.toml; "+
		"one that is not needed goes in build.images.omit", strings.Join(problems, "\n  "))
}

func (b *Builder) foldersOf(components []sdk.Component, role sdk.Role) (folders []gather.Folder) {
	for _, c := range components {
		if len(c.Roles) > 0 && !slices.Contains(c.Roles, role) {
			continue
		}
		name := b.folderOf(c.Name)
		if len(folders) == 0 || folders[len(folders)-1].Name != name {
			folders = append(folders, gather.Folder{Name: name})
		}
		last := &folders[len(folders)-1]
		last.Objects, last.Images = append(last.Objects, c.Objects...), append(last.Images, c.Images...)
	}
	return folders
}
