package manifests

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/appcall"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/plugins/manifests/internal/appstore"
	"keelson.dev/keelson/plugins/manifests/internal/history"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/retry"
)

const (
	// unfinishedFile has the install that has begun and not ended. It is private, since a URL may contain a token.
	unfinishedFile = appcall.UnfinishedFile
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
	// By names the program that has asked, if it was no person.
	By string `json:"by,omitempty"`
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
	// asked is nil unless a program asks.
	asked *appcall.Request
	// say is told what the attempt waits for, and how far it has come.
	say func(waitingFor, token string)

	file    *bundleFile
	head    appbundle.Head
	name    string
	version *history.Version
	cancel  context.CancelCauseFunc
}

// run returns once the cluster's record has the version. After an error that is not permanent, it can be resumed.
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
	if i.asked != nil { // only the program knows whether its maintenance window is still open
		begun.Source, begun.By = "", i.asked.By
	}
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
