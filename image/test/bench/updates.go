package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/rig"
)

const (
	// appManifests is the size of the app's one file of manifests, which compresses far less than a chart's would.
	appManifests = 47_000
	// appLayer is the size of the layer that is new in each version of the app's image.
	appLayer = 20 << 20
	// quickSettle only shortens the pause between two samples.
	quickSettle = "settle = '1s'\n"

	// timeUntilReady prints when a command began, and when a watch, opened beforehand, showed a ready pod with a word.
	timeUntilReady = `rm -f /run/ended
timeout 120 kubectl get pods --all-namespaces --watch \
	--output 'jsonpath={.spec.containers[0].args[1]} {.status.conditions[?(@.type=="Ready")].status}{"\n"}' 2>/dev/null |
	{ grep -qx '%s True' && date +%%s.%%N >/run/ended; } >/dev/null 2>&1 &
sync -f /var; sleep 3; date +%%s.%%N
{ %s; } >&2
timeout 120 sh -c 'until [ -s /run/ended ]; do sleep 0.2; done'; cat /run/ended`
)

func (b bench) updates(ctx context.Context) ([]figure, error) {
	release, full, err := b.releaseBytes(ctx)
	if err != nil {
		return nil, err
	}
	figures, err := b.appUpdates(ctx, full)
	return append(figures, release), err
}

func (b bench) appUpdates(ctx context.Context, fullRelease float64) ([]figure, error) {
	source := fixture.Folder(filepath.Join(string(b.files), "app"))
	app, err := source.NewApp(ctx, "")
	if err != nil {
		return nil, err
	}
	size, elapsed := figure{name: "app-bytes", baseline: samples{fullRelease}}, figure{name: "app-time"}
	if err := appBytes(ctx, app, &size); err != nil {
		return nil, err
	}
	err = trial(func(ctx context.Context, lab rig.Lab) error { return b.appTime(ctx, lab, app, &elapsed) }).run(ctx)
	return []figure{size, elapsed}, err
}

// noise returns bytes that do not compress.
func noise(seed, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(data) // it cannot fail
	return data
}

func appVersion(word, layer string) fixture.AppVersion {
	return fixture.AppVersion{
		Word: word, Layer: layer, Component: quickSettle,
		More: "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {text: " +
			base64.StdEncoding.EncodeToString(noise(0, appManifests*3/4)) + "}}",
	}
}

func pack(ctx context.Context, app fixture.App, v fixture.AppVersion, version string, more ...string) (string, error) {
	if err := app.Edit(v); err != nil {
		return "", err
	}
	return app.Pack(ctx, version, "supplier", more...)
}

func appBytes(ctx context.Context, app fixture.App, f *figure) error {
	first, err := pack(ctx, app, appVersion("one", "1"), "0.1")
	if err != nil {
		return err
	}
	second, err := pack(ctx, app, appVersion("two", ""), "0.2", "--from", first)
	if err != nil {
		return err
	}
	info, err := os.Stat(second)
	if err == nil {
		f.ours.add("bytes of the bundle", float64(info.Size()))
	}
	return err
}

// appTime gives each way a whole image with a new top layer, and a Deployment of its own to change.
func (b bench) appTime(ctx context.Context, lab rig.Lab, app fixture.App, f *figure) error {
	type update struct{ bundle, archive, manifests string }
	var updates []update
	for i := range b.pairs + 1 { // the first only sets each Deployment up
		image := fmt.Sprint("example.com/by-hand:", i)
		version := appVersion(fmt.Sprint("ours-", i), string(noise(2*i, appLayer)))
		bundle, packErr := pack(ctx, app, version, fmt.Sprint("1.", i))
		archive, imageErr := app.Image(fmt.Sprint("by-hand-", i, ".tar"), image, string(noise(2*i+1, appLayer)))
		manifests, writeErr := app.Write(fmt.Sprint("by-hand-", i, ".yaml"),
			fixture.AppDeployment(image, fmt.Sprint("hand-", i))+"---\n"+appVersion("", "").More)
		if err := errors.Join(packErr, imageErr, writeErr); err != nil {
			return err
		}
		updates = append(updates, update{bundle, archive, manifests})
	}
	if err := app.Edit(appVersion("one", "1")); err != nil {
		return err
	}
	n, err := b.powerOn(ctx, lab, "bench", []string{"--config", app.Board()})
	if err == nil {
		_, err = n.settle(ctx)
	}
	for i, u := range updates {
		if err != nil {
			return err
		}
		ours, byHand := &f.ours, &f.baseline
		if i == 0 {
			ours, byHand = new(samples), new(samples)
		}
		err = errors.Join(
			n.timeUpdate(ctx, ours, fmt.Sprint("ours-", i), "keelson app install --detach /var/0", u.bundle),
			n.timeUpdate(ctx, byHand, fmt.Sprint("hand-", i),
				"ctr --namespace k8s.io images import /var/0; kubectl apply --filename /var/1", u.archive, u.manifests))
	}
	return err
}

// timeUpdate first copies the files to /var/0 and so on.
func (n node) timeUpdate(ctx context.Context, into *samples, word, command string, files ...string) error {
	for i, name := range files {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		receive := n.Command(ctx, "sh", "-ec", fmt.Sprint("cat >/var/", i))
		receive.Stdin = file
		if err := errors.Join(run.Quiet(receive), file.Close()); err != nil {
			return err
		}
	}
	var began, ended float64
	err := n.numbers(ctx, fmt.Sprintf(timeUntilReady, word, command), &began, &ended)
	if err == nil {
		into.add(word, ended-began)
	}
	return err
}
