package longhorn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
)

func uninstallJobRef() sdk.Ref {
	return sdk.Ref{APIVersion: "batch/v1", Kind: "Job", Namespace: namespace, Name: "longhorn-uninstall"}
}

// uninstaller is upstream's Job and its RBAC objects. Only the Job can release
// Longhorn's resources, and it destroys every volume.
type uninstaller []sdk.Object

// remove places the Job as Longhorn is placed, or if that has no node, on any.
func (i *install) remove(ctx context.Context, host *sdk.Host, removal sdk.Removal) (sdk.Status, error) {
	where, err := i.readPlacement(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	if where.size == 0 {
		where.tolerations = append(where.tolerations, slices.Sorted(maps.Values(where.excluded))...)
	}
	p, err := i.plan(where, likelyKubeletDir)
	if err != nil {
		return sdk.Status{}, err
	}
	return uninstaller(p.uninstall).remove(ctx, host, removal)
}

// remove looks only at what is in the cluster, so it resumes wherever it was cut off.
func (u uninstaller) remove(ctx context.Context, host *sdk.Host, removal sdk.Removal) (sdk.Status, error) {
	volumes, err := addon.Data(ctx, host, removal, all("Volume"), all("BackingImage"))
	if removal.DryRun {
		return sdk.Ready(), err
	}
	if err != nil {
		return sdk.Status{}, errors.Join(err, cancelUninstall(ctx, host))
	}
	job, err := addon.Lookup(ctx, host, uninstallJobRef())
	if err != nil {
		return sdk.Status{}, err
	}
	manager, err := addon.Lookup(ctx, host, managerRef())
	if err != nil {
		return sdk.Status{}, err
	}
	remains, err := addon.Refs(ctx, host, all("Node"), all("EngineImage"), all("InstanceManager"))
	if err != nil {
		return sdk.Status{}, err
	}
	left := len(volumes) + len(remains)
	progress := fmt.Sprint(left, " resources left, manager: ", manager != nil)
	waiting := sdk.Waiting("%s to complete", uninstallJobRef()).WithProgress(progress)
	switch complete := addon.Condition(job, "Complete", "True").Ready; {
	case addon.Condition(job, "Failed", "True").Ready:
		failure := fmt.Errorf("%s failed%s, and will be run again", job.Ref(), addon.Because(job.Condition("Failed")))
		return sdk.Status{}, errors.Join(failure, host.Kube.Delete(ctx, job.Ref(), sdk.DeleteOptions{}))
	case job != nil && !complete:
		return waiting, nil
	case manager == nil && left == 0:
		return u.cleanUp(ctx, host)
	case complete: // and yet something is left, so it runs again
		return waiting, host.Kube.Delete(ctx, job.Ref(), sdk.DeleteOptions{})
	}
	return waiting, u.start(ctx, host, managerImage(manager))
}

// cancelUninstall ends a Job that is under way, before it reaches data that has come
// since or that is wanted after all.
func cancelUninstall(ctx context.Context, host *sdk.Host) error {
	job, err := addon.Lookup(ctx, host, uninstallJobRef())
	if job == nil {
		return err
	}
	// With the manager gone its webhook refuses this, and then the Job's end has to do.
	if err := host.MergePatch(ctx, own("Setting", deletionFlag), sdk.Object{"value": "false"}); err != nil {
		host.Log.Warn("cannot reset "+deletionFlag, "cause", err)
	}
	return host.Kube.Delete(ctx, job.Ref(), sdk.DeleteOptions{})
}

// start runs the Job of the release that is installed, if that is still known.
func (u uninstaller) start(ctx context.Context, host *sdk.Host, installedImage string) error {
	objects := addon.Clone(u)
	for _, container := range manifest.Containers(addon.Find(objects, "Job", uninstallJobRef().Name)) {
		container["image"] = cmp.Or(installedImage, container.String("image"))
	}
	flag := addonkit.NewObject(own("Setting", deletionFlag), sdk.Object{"value": "true"})
	// Once the manager is gone its webhook would refuse even a write that changes nothing.
	confirmed, err := setting(ctx, host, deletionFlag)
	if err == nil && confirmed != "true" {
		err = host.Kube.Apply(ctx, flag)
	}
	if err != nil {
		return fmt.Errorf("set %s: %w", deletionFlag, err)
	}
	return host.Kube.Apply(ctx, objects...)
}

// cleanUp deletes the uninstaller, and the settings that it leaves: the version in
// them would restrict the next install.
func (u uninstaller) cleanUp(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	refs, err := addon.Refs(ctx, host, all("Setting"))
	if err != nil {
		return sdk.Status{}, err
	}
	// The manager makes this class for volumes that are made by hand, and the Job leaves it.
	static := sdk.Ref{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass", Name: "longhorn-static"}
	if class, err := addon.Lookup(ctx, host, static); err != nil {
		return sdk.Status{}, err
	} else if class.String("provisioner") == driver {
		refs = append(refs, static)
	}
	for _, object := range u {
		refs = append(refs, object.Ref())
	}
	return addon.Delete(ctx, host, refs)
}
