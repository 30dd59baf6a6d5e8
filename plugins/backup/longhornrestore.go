package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// replacementsFile has each [replacement] that is under way, by its volume's name.
const replacementsFile = dataDir + "/longhorn.json"

// replacement makes a lost volume again from its backup, under the same name. Longhorn restores only into a new
// volume, and deletes an old one's PersistentVolume and claim with it. So the PersistentVolume is taken away
// first, and put back last. The claim stays, and its pods wait.
type replacement struct {
	// Volume and PersistentVolume are the old ones. There may be no PersistentVolume.
	Volume           sdk.Object `json:"volume"`
	PersistentVolume sdk.Object `json:"persistentVolume,omitempty"`
	// Backup is the URL of the newest. Nothing is deleted until it is known.
	Backup string `json:"backup,omitempty"`
}

type replacements map[string]*replacement

// planLonghornRestore acts only on a device that has replaced another. Elsewhere the old disk may yet be put back.
func planLonghornRestore(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	s, err := readState(ctx, host)
	if err != nil || !s.LonghornPending {
		return plan.Done(), err
	}
	underWay, readErr := store.ReadWithBackup[replacements](ctx, host, replacementsFile)
	lost, lostErr := lostVolumes(ctx, host)
	if err := errors.Join(readErr, lostErr); err != nil {
		return plan.Step{}, err
	}
	var steps []plan.Step
	for _, volume := range lost {
		if underWay[volume.Ref().Name] == nil {
			step, stepErr := planReplacement(ctx, host, volume)
			steps, err = append(steps, step), errors.Join(err, stepErr)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(underWay)) {
		step, stepErr := underWay[name].plan(ctx, host)
		steps, err = append(steps, step), errors.Join(err, stepErr)
	}
	if len(steps) == 0 {
		return planLonghornEnd(ctx, host)
	}
	return together(steps), err
}

func together(steps []plan.Step) (all plan.Step) {
	var statuses []sdk.Status
	for _, step := range steps {
		statuses = append(statuses, step.Status)
	}
	if all.Status = sdk.All(statuses...); all.Status.Drifted {
		all.Do = func() (err error) {
			for _, step := range steps {
				if step.Do != nil {
					err = errors.Join(err, step.Do())
				}
			}
			return err
		}
	}
	return all
}

// planLonghornEnd waits until every node can have said which disks it has.
func planLonghornEnd(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	device, deviceErr := host.Facts.Readiness(ctx)
	nodes, err := host.Facts.Cluster(ctx)
	if err := errors.Join(deviceErr, err); err != nil || !device.Ready ||
		slices.ContainsFunc(nodes, func(m sdk.Member) bool { return !m.Ready }) {
		return plan.Done(), err
	}
	return plan.Fix(func() error {
		return updateState(ctx, host, func(s *state) { s.LonghornPending = false })
	}, "Longhorn has all its volumes"), nil
}

// saveReplacement forgets it if given nil.
func saveReplacement(ctx context.Context, host *sdk.Host, name string, r *replacement) error {
	return store.UpdateWithBackup(ctx, host, replacementsFile, func(all *replacements) {
		if *all == nil {
			*all = replacements{}
		}
		if (*all)[name] = r; r == nil {
			delete(*all, name)
		}
	})
}

func patchStatus(ctx context.Context, host *sdk.Host, ref sdk.Ref, change sdk.Object) error {
	body, err := json.Marshal(sdk.Object{"status": change})
	if err == nil {
		_, err = host.Kube.Patch(ctx, ref, sdk.Patch{Body: body, Subresource: "status"})
	}
	return err
}

// planReplacement has Longhorn read the volume's backups again, as there may be newer ones than the cluster knows of.
func planReplacement(ctx context.Context, host *sdk.Host, volume sdk.Object) (plan.Step, error) {
	name := volume.Ref().Name
	backups, backupsErr := backupVolumeOf(ctx, host, volume)
	all, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "PersistentVolume"})
	if backups == nil {
		return plan.Report(sdk.Waiting("Longhorn to find a backup of the lost volume %s; if there is none, delete its claim",
			name)), backupsErr
	}
	r := &replacement{Volume: volume}
	for _, candidate := range all {
		if csi := candidate.Object("spec", "csi"); csi.String("driver") == "driver.longhorn.io" &&
			csi.String("volumeHandle") == name {
			r.PersistentVolume = candidate
		}
	}
	return plan.Fix(func() error {
		if err := patchStatus(ctx, host, backups.Ref(), sdk.Object{"lastSyncedAt": nil}); err != nil {
			return err
		}
		return saveReplacement(ctx, host, name, r)
	}, "volume %s was on a disk that is gone", name), err
}

func (r *replacement) plan(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	name := r.Volume.Ref().Name
	volume, err := addon.Lookup(ctx, host, r.Volume.Ref())
	isOld := volume.String("metadata", "uid") == r.Volume.String("metadata", "uid")
	switch status := volume.Object("status"); {
	case err != nil:
		return plan.Step{}, err
	case r.Backup == "" && !isOld:
		return plan.Fix(func() error { return saveReplacement(ctx, host, name, nil) }, "volume %s was deleted", name), nil
	case r.Backup == "":
		return r.planChoice(ctx, host)
	case volume == nil:
		return plan.Fix(func() error { return host.Kube.Apply(ctx, r.newVolume()) }, "volume %s has to be made", name), nil
	case isOld:
		return r.planRemoval(ctx, host, volume)
	case !status.Bool("restoreInitiated") || status.Bool("restoreRequired") || status.String("robustness") == "faulted":
		return plan.Report(sdk.Waiting("Longhorn to restore volume %s", name)), nil
	}
	return plan.Fix(func() error {
		if old := r.PersistentVolume; old != nil {
			again := kubeobject.New("v1", "PersistentVolume", "", old.Ref().Name, sdk.Object{"spec": old.Object("spec")})
			for _, field := range []string{"labels", "annotations"} {
				if values := old.Object("metadata", field); values != nil {
					again.Set(values, "metadata", field)
				}
			}
			if err := host.Kube.Apply(ctx, again); err != nil {
				return err
			}
		}
		return saveReplacement(ctx, host, name, nil)
	}, "volume %s is restored, and has yet to be given to its claim", name), nil
}

func (r *replacement) planChoice(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	name := r.Volume.Ref().Name
	waiting := plan.Report(sdk.Waiting("Longhorn to read the backups of the lost volume %s", name))
	backups, err := backupVolumeOf(ctx, host, r.Volume)
	last := backups.String("status", "lastBackupName")
	if backups.String("status", "lastSyncedAt") == "" || last == "" {
		return waiting, err
	}
	newest, err := addon.Lookup(ctx, host, longhornRef("Backup", last))
	address := newest.String("status", "url")
	if newest.String("status", "state") != "Completed" || address == "" {
		return waiting, err
	}
	return plan.Fix(func() error {
		return saveReplacement(ctx, host, name, &replacement{r.Volume, r.PersistentVolume, address})
	}, "volume %s has the backup %s", name, last), nil
}

// planRemoval deletes the old volume once nothing ties it to its claim.
func (r *replacement) planRemoval(ctx context.Context, host *sdk.Host, volume sdk.Object) (plan.Step, error) {
	ref, tie := volume.Ref(), volume.Object("status", "kubernetesStatus")
	users, err := r.users(ctx, host)
	switch {
	case err != nil:
		return plan.Step{}, err
	case len(users) > 0:
		return plan.Fix(func() error { return removeAtOnce(ctx, host, users[0]) }, "%s is in the way", users[0]), nil
	case addonkit.Deleting(volume):
		return plan.Report(sdk.Waiting("Longhorn to delete what is left of volume %s", ref.Name)), nil
	case cmp.Or(tie.String("pvName"), tie.String("pvcName")) != "":
		untie := sdk.Object{"kubernetesStatus": sdk.Object{"pvName": "", "pvcName": ""}}
		return plan.Fix(func() error { return patchStatus(ctx, host, ref, untie) }, "%s names its claim", ref), nil
	}
	return plan.Fix(func() error {
		return host.Kube.Delete(ctx, ref, sdk.DeleteOptions{ResourceVersion: volume.String("metadata", "resourceVersion")})
	}, "%s has no data", ref), nil
}

// users returns the PersistentVolume, and the VolumeAttachments by which Kubernetes believes it to be attached still.
func (r *replacement) users(ctx context.Context, host *sdk.Host) (refs []sdk.Ref, _ error) {
	if r.PersistentVolume == nil {
		return nil, nil
	}
	ref := r.PersistentVolume.Ref()
	present, presentErr := addon.Lookup(ctx, host, ref)
	if present != nil {
		refs = append(refs, ref)
	}
	attachments, err := host.Kube.List(ctx, sdk.Query{APIVersion: "storage.k8s.io/v1", Kind: "VolumeAttachment"})
	for _, attachment := range attachments {
		if attachment.String("spec", "source", "persistentVolumeName") == ref.Name && attachment.Bool("status", "attached") {
			refs = append(refs, attachment.Ref())
		}
	}
	return refs, errors.Join(presentErr, err)
}

// removeAtOnce deletes an object without its controllers' clean-up, which would wait for the claim or the lost data.
func removeAtOnce(ctx context.Context, host *sdk.Host, ref sdk.Ref) error {
	if err := host.Kube.Delete(ctx, ref, sdk.DeleteOptions{}); err != nil {
		return err
	}
	return sdk.IgnoreNotFound(host.MergePatch(ctx, ref, sdk.Object{"metadata": sdk.Object{"finalizers": nil}}))
}

// newVolume has the old one's settings, without what said where it was attached or whence it came.
func (r *replacement) newVolume() sdk.Object {
	spec := r.Volume.Object("spec").Clone()
	for _, field := range []string{
		"nodeID", "engineNodeID", "migrationNodeID", "lastAttachedBy", "disableFrontend", "image", "dataSource", "cloneMode",
	} {
		delete(spec, field)
	}
	spec["fromBackup"] = r.Backup
	volume := kubeobject.New(longhornAPI, "Volume", longhornNamespace, r.Volume.Ref().Name, sdk.Object{"spec": spec})
	for label, value := range r.Volume.Object("metadata", "labels") {
		if strings.HasPrefix(label, "recurring-job") {
			volume.Set(value, "metadata", "labels", label)
		}
	}
	return volume
}
