package assets

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/assetdir"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/fileset"
)

// header is the first line of a static pod that the engine wrote. It touches no file without one.
type header string

const (
	temporary header = "# Keelson's temporary control plane. It is removed after the handover.\n"
	datastore header = "# Keelson keeps this pod as the assets describe it.\n"
)

// pod returns a static pod's file, which mounts its secrets from dir.
func (h header) pod(asset sdk.Object, dir string, annotations sdk.Object) (fileset.File, error) {
	pod := asset.Clone()
	for _, volume := range pod.Objects("spec", "volumes") {
		if rest, below := cutFolder(volume.String("hostPath", "path"), assetdir.SecretsPath); below {
			volume.Set(path.Join(dir, rest), "hostPath", "path")
		}
	}
	pod.Merge(sdk.Object{"metadata": sdk.Object{"annotations": annotations}})
	content, err := manifest.Marshal(pod)
	return fileset.File{Path: path.Join(staticPodDir, pod.Ref().Name+".yaml"), Content: append([]byte(h), content...)}, err
}

// staticPods returns the files that the kubelet reads, by device path. One that cannot be read is empty.
func staticPods(host *sdk.Host) (map[string][]byte, error) {
	entries, err := os.ReadDir(host.Path(staticPodDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	files := map[string][]byte{}
	for _, entry := range entries {
		if name := path.Join(staticPodDir, entry.Name()); !strings.HasPrefix(entry.Name(), ".") {
			files[name], _ = os.ReadFile(host.Path(name))
		}
	}
	return files, nil
}

// list returns the device paths of the files that begin with the header.
func (h header) list(host *sdk.Host) ([]string, error) {
	files, err := staticPods(host)
	maps.DeleteFunc(files, func(_ string, content []byte) bool { return !bytes.HasPrefix(content, []byte(h)) })
	return slices.Sorted(maps.Keys(files)), err
}

// remove deletes the files that begin with the header, but for those to keep.
func (h header) remove(host *sdk.Host, keep []fileset.File) error {
	names, err := h.list(host)
	for _, name := range names {
		if !slices.ContainsFunc(keep, func(f fileset.File) bool { return f.Path == name }) {
			err = errors.Join(err, durable.Remove(host.Path(name)))
		}
	}
	return err
}

// requireRoom refuses if someone else's static pod has the file's name, or the name, of one of these.
func (h header) requireRoom(host *sdk.Host, pods []sdk.Object) error {
	files, err := staticPods(host)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		theirs, _ := manifest.Parse(name, files[name]) // the kubelet cannot read it either
		for _, pod := range pods {
			same := func(other sdk.Object) bool { return fullName(other) == fullName(pod) }
			if !bytes.HasPrefix(files[name], []byte(h)) &&
				(path.Base(name) == pod.Ref().Name+".yaml" || slices.ContainsFunc(theirs, same)) {
				return sdk.Permanent(fmt.Errorf("%s is not Keelson's, and is in the way of the assets' %s: "+
					"move it away, or rename that pod", name, pod.Ref()))
			}
		}
	}
	return nil
}

func namespaceOf(object sdk.Object) string { return cmp.Or(object.Ref().Namespace, "default") }

func fullName(object sdk.Object) string { return namespaceOf(object) + "/" + object.Ref().Name }

// secretFiles returns some of the secrets as files in dir.
func (f *folder) secretFiles(dir string, names []string) []fileset.File {
	var files []fileset.File
	for _, name := range names {
		files = append(files, fileset.File{Path: path.Join(dir, name), Content: f.secrets[name]})
	}
	return files
}

// writeSecrets closes every folder to others before a file is in it.
func writeSecrets(host *sdk.Host, files []fileset.File) error {
	for _, file := range files {
		if err := os.MkdirAll(host.Path(path.Dir(file.Path)), 0o700); err != nil {
			return err
		}
	}
	return fileset.Write(host, files)
}
