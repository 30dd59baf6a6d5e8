package channel

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/sitefiles"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/private/volume"
)

const (
	stickDir  = runDir + "/stick"
	stickFile = runDir + "/stick.json"
)

// stickContent is empty while no stick is plugged in.
type stickContent struct {
	// Folder is the device path of what has the channel's own folder.
	Folder  string `json:"folder,omitempty"`
	Problem string `json:"problem,omitempty"`
}

// mounted is what the last look for a stick found, among these block devices.
type mounted struct {
	stickContent
	Attached string `json:"attached"`
}

// stickComponent keeps the stick mounted for reading, which it is safe to pull out of.
func (n node) stickComponent() sdk.Component {
	return sdk.Component{
		Name: stickName, BestEffort: true, Requires: sdk.Requirements{Programs: []string{"blkid"}},
		Apply: n.mountStick, Check: n.checkStick,
		Stop: func(_ context.Context, host *sdk.Host) error { return unmountStick(host) },
	}
}

func (n node) finder(host *sdk.Host) volume.Finder {
	return volume.Finder{Root: host.Root, Label: n.StickLabel}
}

func (n node) attached(host *sdk.Host) string {
	return sdk.Fingerprint([]byte(n.StickLabel), []byte(n.Name), []byte(n.finder(host).Attached()))
}

func (n node) checkStick(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	last, err := store.ReadJSON[mounted](ctx, host, stickFile)
	if err := errors.Join(err, host.Watch.Devices(ctx, "block")); err != nil {
		return sdk.Status{}, err
	}
	if now := n.attached(host); now != last.Attached {
		return sdk.Drifted("a block device has come or gone (%.8s)", now), nil
	}
	return sdk.Ready().WithOutput("attached", last.Attached), nil
}

func (n node) mountStick(ctx context.Context, host *sdk.Host) error {
	if n.StickLabel == "" {
		return nil
	}
	n.polling.Lock()
	defer n.polling.Unlock()
	last, err := store.ReadJSON[mounted](ctx, host, stickFile)
	now := mounted{Attached: n.attached(host)}
	if err == nil && last.Attached == now.Attached {
		return nil
	}
	found, err := n.finder(host).Find(ctx)
	if err == nil {
		_, err = found.Mount(host.Path(stickDir))
	}
	if err == nil {
		now.Folder, err = n.findFolder(host)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		_ = unix.Unmount(host.Path(stickDir), unix.MNT_DETACH) // it need not be mounted
	}
	if err != nil && !errors.Is(err, volume.ErrAbsent) {
		now.Problem = "cannot read the stick: " + err.Error()
	}
	if now.Folder != last.Folder { // a bundle that was refused may have been a bad copy
		if err := os.RemoveAll(host.Path(answersFile)); err != nil {
			return err
		}
	}
	return store.WriteJSON(host, stickFile, now)
}

func unmountStick(host *sdk.Host) error {
	_ = unix.Unmount(host.Path(stickDir), unix.MNT_DETACH) // it need not be mounted
	return os.RemoveAll(host.Path(stickFile))
}

// findFolder allows for copying either what is in the published folder, or that folder itself.
func (n node) findFolder(host *sdk.Host) (string, error) {
	entries, err := os.ReadDir(host.Path(stickDir))
	folders := []string{stickDir}
	for _, entry := range entries {
		folders = append(folders, path.Join(stickDir, entry.Name()))
	}
	var found []string
	for _, folder := range folders {
		if has, _ := store.Exists(host, path.Join(folder, n.Name, channel.IndexName)); has {
			found = append(found, folder)
		}
	}
	switch {
	case err != nil:
		return "", err
	case len(found) == 0:
		return "", fmt.Errorf("it has no %s/%s; copy the folder that `keelson-image publish` wrote to its top",
			n.Name, channel.IndexName)
	case len(found) > 1 && found[0] != stickDir:
		return "", fmt.Errorf("both %s and %s on it have the channel; delete one", path.Base(found[0]), path.Base(found[1]))
	}
	return found[0], nil
}

func (n node) readStick(ctx context.Context, host *sdk.Host) (stickContent, error) {
	if n.StickLabel == "" {
		return stickContent{}, nil
	}
	found, err := store.ReadJSON[mounted](ctx, host, stickFile)
	return found.stickContent, err
}

// onStick finds an offer's file on this node's stick.
func (n node) onStick(host *sdk.Host, stick stickContent, offer channel.Offer) (_ sitefiles.File, found bool) {
	file := channel.Location{Kind: channel.Folder, Path: stick.Folder}.Address(n.Name, offer)
	info, err := os.Lstat(host.Path(file)) // a link could lead to any file of the device
	if stick.Folder == "" || err != nil || !info.Mode().IsRegular() {
		return sitefiles.File{}, false
	}
	return sitefiles.File{SHA256: offer.File.SHA256, Size: info.Size(), Path: file}, true
}

// filesComponent serves the releases of a rollout from the stick to the site's other nodes.
func (n node) filesComponent() sdk.Component {
	c := n.exchange.Component(func(ctx context.Context, host *sdk.Host) (files []sitefiles.File, _ error) {
		stick, err := n.readStick(ctx, host)
		if err != nil || stick.Folder == "" {
			return nil, err
		}
		r, err := readRollout(ctx, host)
		if r == nil || r.succeeded() {
			return nil, err
		}
		for _, listed := range r.Spec.Catalog.Images {
			if file, found := n.onStick(host, stick, listed.offer()); found {
				files = append(files, file)
			}
		}
		return files, nil
	})
	return sitefiles.KeptAwake(c)
}
