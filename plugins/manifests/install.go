package manifests

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/plugins/manifests/internal/appstore"
	"keelson.dev/keelson/plugins/manifests/internal/history"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/errkind"
	"keelson.dev/keelson/sdk/private/retry"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	// unfinishedFile has the install that has begun and not ended. It is private, since a URL may contain a token.
	unfinishedFile = appstore.Dir + "/unfinished.json"
	lockPoll       = 100 * time.Millisecond
)

var (
	// errNotNew is the refusal that an unattended install takes for "nothing to do".
	errNotNew    = errors.New("not new")
	errCancelled = sdk.Permanent(errors.New(`the install was ended by "keelson app cancel"`))
)

// request asks for an install.
type request struct {
	// Source is a URL, or a device path.
	Source         string `json:"source"`
	AllowDowngrade bool   `json:"allowDowngrade,omitempty"`
	// IfNew passes over a version that is not newer, or that was rolled back or removed.
	IfNew bool `json:"ifNew,omitempty"`
}

// unfinished is an install whose bundle has been accepted, and is still arriving.
type unfinished struct {
	// The request has no Source if it cannot be resumed. What has arrived then waits for the next.
	request
	App      string         `json:"app"`
	Version  string         `json:"version"`
	Manifest appbundle.Blob `json:"manifest"`
}

// readUnfinished returns nil if there is none, or only a damaged one.
func readUnfinished(host *sdk.Host) (found *unfinished) {
	text, _ := os.ReadFile(host.Path(unfinishedFile))
	if json.Unmarshal(text, &found) != nil {
		return nil
	}
	return found
}

// installation is one attempt at a request. Up to its last step, it changes nothing that runs.
type installation struct {
	*apps
	request
	host *sdk.Host
	// say is told what the attempt waits for, and how far it has come.
	say func(waitingFor, token string)

	file    *bundleFile
	head    appbundle.Head
	name    string
	version *history.Version
	cancel  context.CancelCauseFunc
}

// run returns once the cluster's record has the version. An error that is not permanent leaves the install to be resumed.
func (i *installation) run(ctx context.Context) error {
	ctx, i.cancel = context.WithCancelCause(ctx)
	defer i.cancel(nil)
	if err := i.mayChange(ctx, i.host); err != nil {
		return err
	}
	closeSource, err := i.openSource(ctx)
	if err != nil {
		return err
	}
	defer closeSource()
	refusal := i.accept(ctx)
	if refusal != nil && (!errors.Is(refusal, errNotNew) || !i.isUnfinished()) {
		return refusal
	}
	unlock, err := i.lock(ctx, i.say)
	if err != nil {
		return err
	}
	defer unlock()
	if refusal != nil { // it has been overtaken, or was cut short at its very end
		return errors.Join(refusal, i.endUnfinished(ctx, i.host))
	}
	if err := i.checkSupply(ctx); err != nil {
		return err
	}
	begun := unfinished{request: i.request, App: i.name, Version: i.version.Number, Manifest: i.version.Manifest}
	if err := store.WriteJSON(i.host, unfinishedFile, begun); err != nil {
		return err
	}
	if err = i.receiveAndRecord(ctx); err != nil && errors.Is(context.Cause(ctx), errCancelled) {
		return errCancelled
	} else if err != nil && (!errors.Is(err, sdk.ErrPermanent) || i.isGone()) {
		return err
	}
	return errors.Join(err, i.endUnfinished(ctx, i.host))
}

func (i *installation) isUnfinished() bool {
	found := readUnfinished(i.host)
	return found != nil && found.Manifest.SHA256 == i.version.ID()
}

// isGone says whether the file went away midway, as with a USB stick that was pulled.
func (i *installation) isGone() bool {
	_, err := os.Stat(i.host.Path(i.Source))
	return !isURL(i.Source) && err != nil
}

func isURL(source string) bool {
	return strings.HasPrefix(source, "http://") || strings.HasPrefix(source, "https://")
}

// mayChange says why this node cannot change an app now, if it cannot.
func (a *apps) mayChange(ctx context.Context, host *sdk.Host) error {
	if !a.isControlPlane() {
		return sdk.Permanent(fmt.Errorf("this node is a %s; use a control-plane node, from which all others get the app",
			a.setup.Board.Node.Role))
	}
	onTrial, err := sdk.OnTrial(ctx, host.Facts)
	if err == nil && onTrial {
		err = errors.New(`the OS release is on trial, and apps stay as they are until its commit; see "keelson upgrade"`)
	}
	return err
}

func (a *apps) lock(ctx context.Context, say func(waitingFor, token string)) (unlock func(), err error) {
	if err := a.store.Prepare(); err != nil {
		return nil, err
	}
	for tries := 0; ; tries++ {
		if unlock, err = a.store.TryLock(); !errors.Is(err, appstore.ErrLocked) {
			return unlock, err
		} else if tries == int(time.Second/lockPoll) { // the plugin's own use of the lock is shorter
			say("another install to end", "")
		}
		if err := retry.Sleep(ctx, lockPoll); err != nil {
			return nil, err
		}
	}
}

// endUnfinished also frees what only that install needed. The caller has the lock.
func (a *apps) endUnfinished(ctx context.Context, host *sdk.Host) error {
	if err := durable.Remove(host.Path(unfinishedFile)); err != nil {
		return err
	}
	if err := a.collect(ctx, host); err != nil {
		host.Log.Warn("files that no app needs stay for now", "cause", err)
	}
	return nil
}

func (i *installation) openSource(ctx context.Context) (closeSource func(), _ error) {
	if !isURL(i.Source) {
		i.file = &bundleFile{from: download.LocalFile(i.host.Path(i.Source))}
		return i.file.close, nil
	}
	server, err := download.FromURL(ctx, i.host, i.Source, i.config.DownloadRate)
	if err != nil {
		return nil, err
	}
	i.file = &bundleFile{from: server}
	return func() { i.file.close(); server.Close() }, nil
}

// accept makes all the checks that the head allows, before anything is written.
func (i *installation) accept(ctx context.Context) (err error) {
	if i.head, err = i.file.readHead(ctx); err != nil {
		return err
	}
	key, err := i.keys.Verify(i.head)
	if i.keysErr != nil {
		err = i.keysErr
	}
	if err == nil {
		err = i.checkTarget()
	}
	if err != nil {
		return sdk.Permanent(err)
	}
	m := i.head.Manifest
	i.name, i.version = m.Name, &history.Version{
		Manifest: appbundle.Identify(i.head.Signed), Number: m.Version, Key: key.Name, Grant: key.Grant, Arch: m.Arch,
	}
	return updateRecord(ctx, i.host, i.name, func(record *history.Record) (bool, error) {
		return false, i.checkOrder(*record)
	})
}

func (i *installation) checkTarget() error {
	m := i.head.Manifest
	own, err := upgrade.ReadRelease(i.host.Path(upgrade.ReleaseFile))
	switch {
	case err != nil:
		return err
	case m.Board != own.Board:
		return fmt.Errorf("the bundle is for the board %q, and this device is a %q; build it with this board's config",
			m.Board, own.Board)
	case m.Arch != runtime.GOARCH:
		return fmt.Errorf("the bundle is for %q, and this device is %s; build it with --arch %[2]s", m.Arch, runtime.GOARCH)
	case slices.Contains(i.setup.Installed, m.Name) || isReserved(m.Name):
		return fmt.Errorf("the name %s belongs to a plugin; give the app another", m.Name)
	}
	return appbundle.CheckVersion(m.Version)
}

// checkOrder keeps an old bundle, whose signature stays good for ever, from bringing back what was fixed.
func (i *installation) checkOrder(record history.Record) error {
	v, running := i.version, record.Choose(i.byName[i.name].image)
	var fault string
	switch {
	case i.IfNew && record.Rejects(v):
		fault = "was rolled back"
	case i.IfNew && record.Removed && !v.NewerThan(record.Left):
		fault = "was removed"
	case i.IfNew && v.Is(running) && i.has(running):
		fault = "is installed already"
	case running == nil, v.Is(running), v.NewerThan(running), i.AllowDowngrade:
		return nil
	case running.NewerThan(v):
		fault = fmt.Sprintf("is older than the running %s; to go back to it, add --allow-downgrade", running)
	case !running.IsBundle() && !i.IfNew:
		return nil // a bundle of the OS image's own version
	default:
		fault = fmt.Sprintf("is not newer than the running %s; give it a higher version", running)
	}
	return errkind.Mark(sdk.Permanent(fmt.Errorf("%s %s %s", i.name, v, fault)), errNotNew)
}

// checkSupply sees that the node has what the bundle leaves out, and room for the rest.
func (i *installation) checkSupply(ctx context.Context) error {
	blobs := i.head.Manifest.Blobs()
	if i.store.Has(i.version.Manifest) && !i.isUnfinished() { // so that installing again repairs
		if err := i.store.DropDamaged(ctx, blobs); err != nil {
			return err
		}
	}
	for _, blob := range blobs {
		if _, carried := i.head.Extents[blob]; !carried && !i.store.Has(blob) && !i.store.IsNearby(blob) {
			return i.missingBase()
		}
	}
	return sdk.Permanent(i.store.CheckRoom(i.head.Manifest))
}

func (i *installation) missingBase() error {
	return sdk.Permanent(fmt.Errorf("the bundle leaves out what %s has, and this node lacks some of that; "+
		"install that first, or build the bundle without --from", i.head.Base))
}

func (i *installation) receiveAndRecord(ctx context.Context) error {
	m := i.head.Manifest
	if err := i.store.Put(i.version.Manifest, i.head.Signed); err != nil {
		return err
	}
	if err := i.receive(ctx, m.FileBlobs()); err != nil {
		return err
	}
	if err := i.store.MakeFolder(i.version.ID(), m); err != nil {
		return err
	}
	if err := i.admit(); err != nil {
		return sdk.Permanent(fmt.Errorf("%s %s is refused: %w", i.name, i.version, err))
	}
	if err := i.receive(ctx, m.ImageBlobs()); err != nil {
		return err
	}
	if err := i.mayChange(ctx, i.host); err != nil {
		return err
	}
	if !i.isUnfinished() {
		return errCancelled
	}
	image := i.byName[i.name].image
	return updateRecord(ctx, i.host, i.name, func(record *history.Record) (bool, error) {
		if !record.Choose(image).Is(i.version) {
			if err := i.checkOrder(*record); err != nil {
				return false, err
			}
			record.Install(i.version, image)
		}
		return true, nil // even so, since other nodes may have been waiting for these files
	})
}

// admit describes the version as the node would, before its images are fetched.
func (i *installation) admit() error {
	stored := &storedVersion{Version: i.version, images: i.head.Manifest.Images, inImage: i.byName[i.name].imageSpec}
	read := readFolder(i.setup, i.name, i.config, stored)
	switch first := read.stages[0].component; {
	case first.Invalid != "":
		return errors.New(strings.ReplaceAll(first.Invalid, appstore.FolderPath(i.version.ID()), i.name))
	case first.Scope != sdk.ClusterScope:
		return errors.New("it has no manifests")
	}
	read.complete(i.version)
	return errors.Join(stored.checkSpec(read.spec), i.checkTags(read))
}

// checkTags refuses an image that something would look for by a tag that is the OS image's for another.
func (i *installation) checkTags(read reading) error {
	if i.version.Confined() {
		return nil
	}
	var byTag []string
	for _, reference := range appbundle.NamedImages(read.components()) {
		byTag = append(byTag, appbundle.FullName(reference))
	}
	theirs, _ := appbundle.ReadLayout(i.setup.Path(appstore.OSLayout), byTag) // the host reports a damaged one
	for _, other := range theirs {
		differs := func(own appbundle.Image) bool { return own.Name == other.Name && own.Digest() != other.Digest() }
		if slices.ContainsFunc(i.head.Manifest.Images, differs) {
			return fmt.Errorf("it names %s outside a pod spec, and the OS image has another image of that name; "+
				"give the new one a new tag", other.Name)
		}
	}
	return nil
}

func (i *installation) receive(ctx context.Context, blobs []appbundle.Blob) error {
	var before, total int64
	for _, blob := range blobs {
		total += blob.Size
	}
	report := everySecond(func(done int64) {
		if !i.isUnfinished() {
			i.cancel(errCancelled)
		}
		if done += before; total >= 1<<20 {
			i.say(fmt.Sprintf("%s %s to arrive: %d%% of %d MiB", i.name, i.version, done*100/total, total>>20), fmt.Sprint(done))
		}
	})
	for _, blob := range blobs {
		adopted, err := i.store.Adopt(ctx, blob)
		extent, carried := i.head.Extents[blob]
		switch {
		case adopted || err != nil:
		case !carried:
			err = i.missingBase()
		case extent.Gzipped:
			err = i.receiveGzipped(ctx, blob, section{i.file, extent})
		default:
			err = i.store.Receive(ctx, blob, section{i.file, extent}, report)
		}
		if errors.Is(err, appstore.ErrDamaged) {
			return fmt.Errorf("the bundle is damaged: its blob %.12s %w; copy it again", blob.SHA256, err)
		} else if err != nil {
			return err
		}
		before += blob.Size
	}
	return nil
}

func (i *installation) receiveGzipped(ctx context.Context, blob appbundle.Blob, from section) error {
	if from.Size > 2*blob.Size+1024 { // more than gzip makes of anything
		return appstore.ErrDamaged
	}
	gzipped, _, err := download.Read(ctx, from, 0, download.ToEnd)
	if err != nil {
		return err
	}
	var content []byte
	if plain, err := gzip.NewReader(bytes.NewReader(gzipped)); err == nil {
		content, _ = io.ReadAll(io.LimitReader(plain, blob.Size+1)) // the checksum decides
	}
	return i.store.Put(blob, content)
}
