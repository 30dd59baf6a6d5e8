package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

// readRate, in bytes a second, is what restic reads on a small device. No pod is paused for more than it can read.
const readRate = 50 << 20

// saveFolders reads them while their pods run. Those that have changed meanwhile it reads again with their pods
// paused, which is quick, as little is new. It returns the device paths of those that it has no such copy of.
func (a attempt) saveFolders(ctx context.Context, folders []string, parent string) (changing []string, _ error) {
	if len(folders) == 0 {
		return nil, nil
	}
	surveys := map[string]survey{}
	for _, folder := range folders {
		surveys[folder] = surveyOf(folder)
	}
	// Left to itself, restic would choose the parent by its date.
	id, err := a.save(ctx, foldersPart, folders, "--parent="+parent)
	if err != nil {
		return nil, err
	}
	changed := map[string]int64{}
	for _, folder := range folders {
		if size := surveys[folder].changedBytes(folder); size > 0 {
			changed[folder] = size
		}
	}
	settled, err := a.savePaused(ctx, folders, changed, id)
	if err != nil {
		a.host.Log.Warn("no copy was made with the pods paused", "cause", err)
	}
	for _, folder := range folders {
		if changed[folder] > 0 && !slices.Contains(settled, folder) {
			changing = append(changing, devicePath(a.host, folder))
		}
	}
	return changing, nil
}

// savePaused returns the folders that it has saved.
func (a attempt) savePaused(
	ctx context.Context, folders []string, changed map[string]int64, parent string,
) ([]string, error) {
	if len(changed) == 0 || a.Pause == 0 {
		return nil, nil
	}
	users, err := podsByFolder(ctx, a.host, folders)
	chosen, pods := choosePaused(users, changed, int64(a.Pause.Seconds()*readRate))
	if err != nil || len(chosen) == 0 {
		return nil, err
	}
	containers, err := a.containersOf(ctx, pods)
	if err != nil {
		return nil, err
	}
	var saved []string
	err = whilePaused(ctx, a.host, containers, a.Pause, func(ctx context.Context) error {
		_, err := a.save(ctx, pausedPart, chosen, "--parent="+parent)
		if err == nil {
			saved = chosen
		}
		return err
	})
	return saved, err
}

// whilePaused runs work, for no longer than limit, while the containers stand still.
func whilePaused(
	ctx context.Context, host *sdk.Host, containers []string, limit time.Duration, work func(context.Context) error,
) error {
	return withLock(ctx, host, pauseLock, func() error {
		// The list must not replace one of containers that are still paused.
		if err := resume(ctx, host); err != nil {
			return err
		}
		if err := store.WriteJSON(host, pausedFile, containers); err != nil {
			return err
		}
		dismiss, err := startWatchdog(host, containers, limit+ctrWithin)
		if err != nil {
			return err
		}
		defer dismiss()
		limited, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the pause of %s was too short", limit))
		defer cancel()
		for _, id := range containers {
			if err == nil {
				err = ctr(limited, host, "pause", id)
			}
		}
		if err == nil {
			err = work(limited)
		}
		return errors.Join(err, resume(ctx, host))
	})
}

// choosePaused takes as many changed folders as can be read in the pause, and with
// them their pods' other folders, since a database may have its log in one of those.
func choosePaused(users map[string][]string, changed map[string]int64, budget int64) (folders, pods []string) {
	bySize := slices.SortedFunc(maps.Keys(users), func(a, b string) int {
		return cmp.Or(cmp.Compare(changed[a], changed[b]), cmp.Compare(a, b))
	})
	for _, folder := range bySize {
		if budget -= changed[folder]; changed[folder] > 0 && budget >= 0 {
			folders, pods = append(folders, folder), append(pods, users[folder]...)
		}
	}
	runs := func(pod string) bool { return !slices.Contains(pods, pod) }
	for _, folder := range bySize {
		if changed[folder] == 0 && !slices.ContainsFunc(users[folder], runs) {
			folders = append(folders, folder)
		}
	}
	return folders, pods
}

// podsByFolder returns the UIDs of the pods for which the kubelet has mounted each folder as a volume.
func podsByFolder(ctx context.Context, host *sdk.Host, folders []string) (map[string][]string, error) {
	kubeletDir, err := host.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputKubeletDir)
	if err != nil {
		return nil, err
	}
	podsDir := host.Path(kubeletDir) + "/pods/"
	mounts, _ := filepath.Glob(podsDir + "*/volumes/kubernetes.io~local-volume/*") // the pattern is valid
	users := map[string][]string{}
	for _, folder := range folders {
		volume, _ := os.Stat(folder) // one that is gone is the same as no other
		for _, mount := range mounts {
			if mounted, err := os.Stat(mount); err == nil && os.SameFile(mounted, volume) {
				uid, _, _ := strings.Cut(strings.TrimPrefix(mount, podsDir), "/")
				users[folder] = append(users[folder], uid)
			}
		}
	}
	return users, nil
}

func (a attempt) containersOf(ctx context.Context, uids []string) (ids []string, _ error) {
	here := sdk.Query{APIVersion: "v1", Kind: "Pod", Fields: "spec.nodeName=" + a.self.Name}
	pods, podsErr := a.host.Kube.List(ctx, here)
	running, err := a.host.Runtime.Running(ctx, "")
	for _, pod := range pods {
		for _, container := range running {
			if ref := pod.Ref(); container.Namespace == ref.Namespace && container.Pod == ref.Name &&
				slices.Contains(uids, pod.String("metadata", "uid")) {
				ids = append(ids, container.ID)
			}
		}
	}
	return ids, errors.Join(podsErr, err)
}
