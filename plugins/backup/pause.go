package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	// pausedFile lists the containers that may be paused, for a plugin that is killed meanwhile.
	pausedFile = runDir + "/paused.json"
	// readRate, in bytes a second, is what restic reads on a small device. No pod is paused for more than it can read.
	readRate = 50 << 20
	// ctrWithin is ample for one container, and less than the host's wait for a call that it has cancelled.
	ctrWithin = 5 * time.Second
)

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
	if err == nil {
		err = store.WriteJSON(a.host, pausedFile, containers)
	}
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeoutCause(ctx, a.Pause, fmt.Errorf("the pause of %s was too short", a.Pause))
	defer cancel()
	for _, id := range containers {
		if err == nil {
			err = ctr(limited, a.host, "pause", id)
		}
	}
	if err == nil {
		_, err = a.save(limited, pausedPart, chosen, "--parent="+parent)
	}
	if err != nil {
		chosen = nil
	}
	return chosen, errors.Join(err, resume(ctx, a.host))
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

// resume needs nothing of the host, so it also works once the call has been cancelled.
func resume(ctx context.Context, host *sdk.Host) error {
	var containers []string
	content, err := os.ReadFile(host.Path(pausedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err := cmp.Or(err, json.Unmarshal(content, &containers)); err != nil {
		return err
	}
	for _, id := range containers {
		err = errors.Join(err, ctr(context.WithoutCancel(ctx), host, "resume", id))
	}
	if err == nil {
		return durable.Remove(host.Path(pausedFile))
	}
	// That is also the answer for a container that has ended, or that was never paused.
	tasks, listErr := ctrOutput(context.WithoutCancel(ctx), host, "list")
	for line := range strings.Lines(tasks) {
		if words := strings.Fields(line); slices.Contains(words, "PAUSED") && slices.Contains(containers, words[0]) {
			return err
		}
	}
	if listErr != nil {
		return listErr
	}
	return durable.Remove(host.Path(pausedFile))
}

func ctr(ctx context.Context, host *sdk.Host, action, container string) error {
	_, err := ctrOutput(ctx, host, action, container)
	return err
}

func ctrOutput(ctx context.Context, host *sdk.Host, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, ctrWithin)
	defer cancel()
	options := []string{"--address", host.Path(wellknown.RuntimeSocket), "--namespace", "k8s.io", "tasks"}
	out, err := exec.CommandContext(ctx, "ctr", append(options, args...)...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("ctr tasks %s: %w: %s", strings.Join(args, " "), err, strings.TrimSpace(string(out)))
	}
	return string(out), nil
}
