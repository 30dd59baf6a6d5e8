package longhorn

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"slices"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/private/textfile"
)

const (
	// csiFilesAnnotation says which files the CSI plugin's pods have.
	csiFilesAnnotation = "keelson.dev/csi-files"
	csiFilesVolume     = "keelson-csi-files"
	// maxCSIFiles keeps the files, once encoded, within what an object may contain.
	maxCSIFiles = 700 * settings.KiB
)

// csiFiles are the board's files for the CSI plugin's container.
type csiFiles struct {
	// configMap is named after its content, so that no pod starts with old files. It is empty for none.
	configMap string
	data      sdk.Object
	mounts    []any
}

func readCSIFiles(setup *sdk.Setup, paths map[string]string) (csiFiles, error) {
	files := csiFiles{data: sdk.Object{}}
	var parts [][]byte
	var size settings.Size
	for index, inside := range slices.Sorted(maps.Keys(paths)) {
		source := paths[inside]
		setup.Watch(source)
		info, err := os.Stat(setup.Path(source))
		if err != nil {
			return csiFiles{}, fmt.Errorf("csi_files: %w", textfile.Named(source, err))
		}
		if size += settings.Size(info.Size()); !info.Mode().IsRegular() || info.Size() == 0 || size > maxCSIFiles {
			return csiFiles{}, fmt.Errorf("csi_files: %s must be a file that is not empty, "+
				"and all files together at most %s; for more, use replace_images", source, maxCSIFiles)
		}
		content, err := os.ReadFile(setup.Path(source))
		if err != nil {
			return csiFiles{}, fmt.Errorf("csi_files: %w", textfile.Named(source, err))
		}
		key := fmt.Sprint("file-", index)
		files.data[key] = base64.StdEncoding.EncodeToString(content)
		files.mounts = append(files.mounts, sdk.Object{
			"name": csiFilesVolume, "mountPath": inside, "subPath": key, "readOnly": true,
		})
		parts = append(parts, []byte(inside), content)
		files.configMap = csiFilesVolume + "-" + sdk.Fingerprint(parts...)[:12]
	}
	return files, nil
}

func (f csiFiles) objects() []sdk.Object {
	if f.configMap == "" {
		return nil
	}
	return []sdk.Object{addonkit.NewObject(addon.ConfigMap(namespace, f.configMap), sdk.Object{"binaryData": f.data})}
}

// repairs mounts the files in a DaemonSet that has no setting for it. Longhorn
// leaves that change alone until its next release, when it makes the DaemonSet anew.
func (f csiFiles) repairs(ctx context.Context, host *sdk.Host) ([]addonkit.Repair, error) {
	ref := csiPluginRef()
	live, err := addon.Lookup(ctx, host, ref)
	if live == nil || live.String("spec", "template", "metadata", "annotations", csiFilesAnnotation) == f.configMap {
		return nil, err
	}
	// With no files, applying nothing takes back what was applied before.
	ours := addonkit.NewObject(ref, nil)
	if f.configMap != "" {
		ours.Set(sdk.Object{
			"metadata": sdk.Object{"annotations": sdk.Object{csiFilesAnnotation: f.configMap}},
			"spec": sdk.Object{
				"volumes": []any{sdk.Object{
					"name": csiFilesVolume, "configMap": sdk.Object{"name": f.configMap, "defaultMode": 0o755},
				}},
				"containers": []any{sdk.Object{"name": ref.Name, "volumeMounts": f.mounts}},
			},
		}, "spec", "template")
	}
	return []addonkit.Repair{{
		Problem: fmt.Sprintf("%s does not mount the files of csi_files yet", ref),
		Fix:     func(ctx context.Context) error { return host.Kube.Apply(ctx, ours) },
	}}, nil
}
