package manifests_test

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

func recordsRef() sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: "kube-system", Name: "keelson-apps"}
}

func TestAVersionFromEitherSourceGoesBackAlike(t *testing.T) {
	for source, ship := range map[string]func(*till){
		"bundle":  func(d *till) { d.install("2.0", shopFiles("two", "")) },
		"release": func(d *till) { d.release(shopFiles("two", "version = '2.0'")) },
	} {
		t.Run(source, func(t *testing.T) {
			d := newTill(t, "")
			ship(d)
			d.report(wellknown.Rollout{Ready: true, ReadyFor: time.Second}) // too briefly to count
			d.wantWord("two")
			d.report(wellknown.Rollout{Failure: "it crashed"})
			d.wantWord("one")
			d.wantText(d.Check("app-versions").Warnings, "shop went back to 1.0, since 2.0 did not get ready: it crashed")
			d.report(wellknown.Rollout{Failure: "the boot is slow"})
			d.wantWord("one")
			d.Converge("app-store")
		})
	}
}

func TestAVersionThatHasBeenReadyIsNeverRolledBack(t *testing.T) {
	d := newTill(t, "")
	d.install("1.1", shopFiles("two", ""))
	d.settle()
	d.report(wellknown.Rollout{Failure: "the boot is slow"})
	d.wantWord("two")
}

func TestNothingGoesBackPastAnIrreversibleVersion(t *testing.T) {
	d := newTill(t, "")
	d.install("1.1", shopFiles("two", "rollback = false"))
	d.report(wellknown.Rollout{Failure: "it crashed"})
	d.wantText(d.TryRun("", "app", "rollback", "shop").Err, "cannot be rolled back")
	d.install("1.2", shopFiles("three", ""))
	d.report(wellknown.Rollout{Failure: "it crashed too"})
	d.wantWord("three")
	d.wantText(d.Check("app-versions").Warnings, "no version that it may go back to: it crashed too")
}

func TestNothingChangesOnTrial(t *testing.T) {
	d := newTill(t, "")
	d.install("1.1", shopFiles("two", ""))
	d.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
	before := d.state()
	d.report(wellknown.Rollout{Failure: "it crashed"})
	d.wantText(d.tryInstall(d.bundle("1.2", shopFiles("three", ""), "layer")).Err, "on trial")
	if d.state() != before {
		t.Error("something has changed")
	}
}

func TestAStageThatAVersionDropsIsPruned(t *testing.T) {
	d, hooked := newTill(t, ""), shopFiles("two", "")
	hooked["job.yaml"] = `{apiVersion: batch/v1, kind: Job, metadata: {name: a, annotations: {keelson.dev/stage: "-1"}}}`
	d.install("1.1", hooked)
	hasJob := func() bool {
		return slices.ContainsFunc(d.Kube.Objects(), func(o sdk.Object) bool { return o.String("kind") == "Job" })
	}
	had := hasJob()
	d.report(wellknown.Rollout{Failure: "it crashed"})
	d.settle()
	if !had || hasJob() || slices.Contains(d.Names(), "shop-pre-1") {
		t.Errorf("the components are %v, and the objects %v", d.Names(), d.Kube.Objects())
	}
}

func TestAConfinedAppLeavesItsPlaceInTheGraphToTheOSImage(t *testing.T) {
	d := newTill(t, "")
	d.release(shopFiles("one", "version = '1.0'\nprovides = ['queue']\nrequired = false"))
	d.install("1.1", shopFiles("two", "required = true"))
	shop := d.Component("shop")
	if !shop.BestEffort || !slices.Contains(shop.Provides, "queue") {
		t.Errorf("got %+v", shop)
	}
	d.wantText(shop.Objects[0], "pod-security.kubernetes.io/enforce:baseline")
	d.wantText(shop.Objects[1], "image:example.com/shop:1@sha256:")
	layouts, err := os.ReadDir(d.Path(wellknown.InstalledImagesDir))
	d.must(err)
	if index := d.ReadFile(wellknown.InstalledImagesDir + "/" + layouts[0].Name() + "/index.json"); strings.Contains(
		index, "shop:1") {
		t.Errorf("its image has a tag on the node: %s", index)
	}
	d.wantText(d.tryInstall(d.bundle("1.2", shopFiles("three", "before = ['kubelet']"), "layer")).Err, "under before")
}

func TestAConfinedAppInheritsNoRights(t *testing.T) {
	d := newTill(t, "")
	d.release(files{
		"rights.yaml": "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: a}}",
	})
	d.wantText(d.tryInstall(d.bundle("1.1", shopFiles("two", ""), "layer")).Err, "would take over from 1.0")
}

func TestAValueCannotLiftTheConfinement(t *testing.T) {
	d, folder := newTill(t, ""), shopFiles("two", "[values.host]\ntype = 'boolean'\ndefault = 'true'")
	folder["pod.yaml"] = `{apiVersion: v1, kind: Pod, metadata: {name: a},
  spec: {hostPID: "${keelson.value.host}", containers: [{name: a, image: b}]}}`
	d.wantText(d.tryInstall(d.bundle("1.1", folder, "layer")).Err, "hostPID")
	d.config = "values.shop.host = 'false'"
	d.Describe(d.config)
	d.install("1.1", folder)
	d.Describe("")
	d.wantText(d.Component("shop").Invalid, "hostPID")
}

func TestAnAppOutlastsTheLossOfEitherCopyOfItsRecord(t *testing.T) {
	d := newTill(t, "")
	snapshot, err := d.Kube.Get(d.Context, recordsRef())
	d.must(err)
	d.install("1.1", shopFiles("two", ""))
	for _, lose := range []func(){
		func() { d.Kube.Edit(recordsRef(), func(o sdk.Object) { o["data"] = snapshot["data"] }) },
		func() { d.Kube.Drop(recordsRef()) },
		func() { d.WriteFile(recordsFile, "{damaged") },
	} {
		lose()
		d.Describe("")
		d.sync()
		d.wantWord("two")
	}
}

func TestANodeThatLacksTheClustersVersionAppliesNoOlderOne(t *testing.T) {
	d := newTill(t, "")
	d.install("1.1", shopFiles("two", ""))
	d.must(os.RemoveAll(d.Path(storeDir)))
	d.Describe("")
	d.wantText(d.TryApply("shop"), "the cluster has moved to version 1.1")
	d.wantText(d.TryApply("app-store"), "install the bundle again")
	d.install("1.1", shopFiles("two", ""))
	d.wantWord("two")
}

func TestOnlyTheLastTwoVersionsKeepTheirFiles(t *testing.T) {
	d := newTill(t, "")
	for _, version := range []string{"1.1", "1.2", "1.3"} {
		d.install(version, shopFiles(version, ""))
		d.settle()
	}
	if folders, _ := os.ReadDir(d.Path(storeDir + "/folders")); len(folders) != 2 {
		t.Errorf("got %v", folders)
	}
	d.wantText(strings.Fields(d.Run("app", "list")), "shop 1.3 bundle waiting 1.2 1.0")
}

func TestADroppedStageStaysUntilTheNewVersionIsReady(t *testing.T) {
	d, staged := newTill(t, ""), shopFiles("two", "")
	staged["a.yaml"] = `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {keelson.dev/stage: "-1"}}}`
	exists := func() bool {
		_, err := d.Kube.Get(d.Context, sdk.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: "shop", Name: "a"})
		return err == nil
	}
	d.install("1.1", staged)
	d.settle()
	if d.install("1.2", shopFiles("three", "")); !exists() {
		t.Error("it was pruned during the probation")
	}
	if d.settle(); exists() {
		t.Error("it was not pruned")
	}
}

func TestASitesWrongValueBringsNoOlderBundleBack(t *testing.T) {
	d, next := newTill(t, ""), shopFiles("three", "version = '2.0'\n[values.port]\ntype = 'integer'\ndefault = '80'")
	next["a.yaml"] = `{apiVersion: v1, kind: Service, metadata: {name: a},
  spec: {ports: [{port: "${keelson.value.port}"}]}}`
	d.install("1.1", shopFiles("two", ""))
	d.settle()
	d.release(next)
	d.settle()
	d.config = "values.shop.port = 'eighty'"
	d.Describe(d.config)
	d.sync()
	d.wantText(d.Component("shop").Invalid, "must be a whole number")
	d.wantWord("three")
}

// retry runs "keelson app retry shop" without waiting for the version to get ready.
func (d *till) retry() error {
	ctx, stop := context.WithCancel(d.Context)
	defer stop()
	call := sdk.Invocation{Args: []string{"retry", "shop"}, Stdout: io.Discard, Stderr: io.Discard}
	host := *d.Host()
	host.Facts = stoppingFacts{host.Facts, stop}
	if err := d.Component("app-versions").Commands[0].Run(ctx, &host, call); !errors.Is(err, context.Canceled) {
		return err
	}
	d.sync()
	return nil
}

// stoppingFacts ends a command once that begins to follow a version.
type stoppingFacts struct {
	sdk.Facts
	stop func()
}

func (f stoppingFacts) Output(ctx context.Context, from, key string) (string, error) {
	if from == wellknown.Rollouts {
		f.stop()
	}
	return f.Facts.Output(ctx, from, key)
}

func TestRetryUndoesARollback(t *testing.T) {
	for source, ship := range map[string]func(*till){
		"bundle":  func(d *till) { d.install("2.0", shopFiles("two", "")) },
		"release": func(d *till) { d.release(shopFiles("two", "version = '2.0'")) },
	} {
		t.Run(source, func(t *testing.T) {
			d := newTill(t, "")
			d.wantText(d.retry(), "nothing to try again")
			ship(d)
			for range 2 { // it is on probation again
				d.report(wellknown.Rollout{Failure: "a value is not set"})
				d.wantWord("one")
				d.must(d.retry())
				d.wantWord("two")
			}
			d.settle()
			d.wantText(strings.Fields(d.Run("app", "list")), "shop 2.0")
			if warnings := d.Check("app-versions").Warnings; len(warnings) > 0 {
				t.Errorf("got %q", warnings)
			}
		})
	}
}

func TestRetryBringsTheOSImagesVersionBackAfterARemoval(t *testing.T) {
	d := newTill(t, "")
	d.Kube.Edit(recordsRef(), func(o sdk.Object) { o.Set(`{"generation": 9, "removed": true}`, "data", "shop") })
	d.sync()
	d.wantText(d.Run("app", "list"), "removed")
	d.must(d.retry())
	d.wantText(strings.Fields(d.Run("app", "list")), "shop 1.0 image")
}
