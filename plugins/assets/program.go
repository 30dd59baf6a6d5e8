package assets

import (
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/assetdir"
)

// program is a container that runs a part of the control plane, in a pod or a workload.
type program struct {
	owner, container sdk.Object
}

// find goes by what a container runs, since its name is the author's choice.
func find(objects []sdk.Object, name string) (program, bool) {
	for _, object := range objects {
		for _, container := range manifest.PodSpec(object).Objects("containers") {
			if p := (program{object, container}); p.is(name) {
				return p, true
			}
		}
	}
	return program{}, false
}

// words splits a command that a shell is to run, too.
func (p program) words() []string {
	return strings.Fields(strings.Join(slices.Concat(p.container.Strings("command"), p.container.Strings("args")), " "))
}

func (p program) is(name string) bool {
	for _, word := range p.words() {
		if strings.HasPrefix(word, "--") {
			break
		} else if path.Base(word) == name {
			return true
		}
	}
	image, _ := p.image()
	return len(p.container.Strings("command")) == 0 && image == name
}

// image returns the last part of the image's name, and its tag.
func (p program) image() (name, tag string) {
	name, tag = addon.SplitImage(p.container.String("image"))
	return path.Base(name), tag
}

// flag returns "" for one that is not given, and "true" for one with no value.
func (p program) flag(name string) (value string) {
	words := append(p.words(), "--")
	for i, word := range words {
		if given, found := strings.CutPrefix(word, "--"+name+"="); found {
			value = given
		} else if word == "--"+name {
			if value = words[i+1]; strings.HasPrefix(value, "-") {
				value = "true"
			}
		}
	}
	return strings.Trim(value, `"'`)
}

// hostPath says where on the node a path of the container is, or "".
func (p program) hostPath(inside string) (found string) {
	deepest := 0
	for _, mount := range p.container.Objects("volumeMounts") {
		point := path.Clean(mount.String("mountPath"))
		rest, below := cutFolder(inside, point)
		for _, volume := range manifest.PodSpec(p.owner).Objects("volumes") {
			dir := volume.String("hostPath", "path")
			if below && dir != "" && len(point) > deepest && volume.String("name") == mount.String("name") {
				found, deepest = path.Join(dir, mount.String("subPath"), rest), len(point)
			}
		}
	}
	return found
}

// secretAt names the file of the secrets that the container sees at a path.
func (p program) secretAt(inside string) (name string, isSecret bool) {
	name, isSecret = cutFolder(p.hostPath(inside), assetdir.SecretsPath)
	return name, isSecret && name != ""
}

// secrets lists the files of the secrets that the container's flags and variables name.
func (p program) secrets() []string {
	values := p.words()
	for _, variable := range p.container.Objects("env") {
		values = append(values, variable.String("value"))
	}
	var names []string
	for _, value := range values {
		if name, isSecret := p.secretAt(strings.Trim(value[strings.IndexByte(value, '=')+1:], `"'`)); isSecret {
			names = append(names, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// clashesWith says whether the two cannot listen at the same time.
func (p program) clashesWith(other program) bool {
	const port, sharing = "secure-port", "permit-port-sharing"
	mine, theirs := p.flag(port), other.flag(port)
	return manifest.PodSpec(p.owner).Bool("hostNetwork") && manifest.PodSpec(other.owner).Bool("hostNetwork") &&
		mine != "0" && theirs != "0" && (mine == theirs || mine == "" || theirs == "") &&
		(p.flag(sharing) != "true" || other.flag(sharing) != "true")
}

// cutFolder returns what follows a folder in a path that is at or below it.
func cutFolder(name, folder string) (rest string, below bool) {
	if name = path.Clean(name); name == folder {
		return "", true
	}
	return strings.CutPrefix(name, folder+"/")
}
