package manifests

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/sitefiles"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/plugins/manifests/internal/appstore"
	"keelson.dev/keelson/plugins/manifests/internal/history"
	"keelson.dev/keelson/sdk"
)

// These allow for a machine's disk: to read it for its checksum, and to get it over a slow link.
// A download that stops moving ends by itself much sooner.
const transferStall, transferCeiling = time.Hour, 7 * 24 * time.Hour

// filesComponent keeps the node's store, and its copy of the records, in step with the cluster.
func (a *apps) filesComponent() sdk.Component {
	return sdk.Component{
		Name: filesName, Needs: []string{versionsName}, BestEffort: true, Stall: transferStall, Ceiling: transferCeiling,
		Apply: a.sync, Check: a.checkSync,
		Contributions: []sdk.Contribution{sdk.BackupData{Paths: []string{appstore.Dir}}.Contribution()},
	}
}

func (a *apps) sync(ctx context.Context, host *sdk.Host) error {
	if _, err := host.Facts.Output(ctx, versionsName, outputWork); sdk.IgnoreNotFound(err) != nil {
		return err
	}
	var err error
	if a.isControlPlane() {
		err = a.updateCluster(ctx, host)
	}
	cluster, readErr := readCluster(ctx, host)
	switch {
	case !a.isControlPlane() && (isUnshared(readErr) || (readErr == nil && cluster.Cluster == "")):
		return nil
	case readErr != nil || cluster.Cluster == "":
		return errors.Join(err, readErr)
	}
	return errors.Join(err, a.updateNode(ctx, host, cluster))
}

// updateCluster gives the cluster what only this node knows: records that it has lost, and verdicts.
func (a *apps) updateCluster(ctx context.Context, host *sdk.Host) error {
	for {
		local := readLocal(host.Path(localFile))
		cluster, err := readCluster(ctx, host)
		if err != nil {
			return err
		}
		if ahead := local.ahead(cluster); cluster.Cluster == "" {
			err = createRecords(ctx, host)
		} else if len(ahead) > 0 {
			err = writeRecords(ctx, host, cluster, ahead)
		} else if err = a.judgeAndCarryOut(ctx, host, cluster); err == nil {
			return nil
		}
		if err != nil && !errors.Is(err, sdk.ErrConflict) {
			return err
		}
	}
}

func (a *apps) judgeAndCarryOut(ctx context.Context, host *sdk.Host, cluster records) error {
	verdicts, _, err := a.judge(ctx, host, cluster)
	if err != nil {
		return err
	}
	return a.carryOut(ctx, host, cluster, verdicts)
}

// updateNode first takes up what needs no other node, so that one app's transfer delays no other app.
func (a *apps) updateNode(ctx context.Context, host *sdk.Host, cluster records) error {
	if err := a.store.Prepare(); err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(cluster.Apps))
	failures := []error{a.takeUp(host, cluster)}
	for _, name := range names {
		if found := a.byName[name]; a.lacksCopy(found, cluster.Apps[name]) {
			failures = append(failures, a.copyFromImage(ctx, name, found))
		}
	}
	for _, name := range names {
		if v := a.fromStore(name, cluster.Apps[name]); v != nil && !a.has(v) {
			if err := a.fetch(ctx, host, name, v); err != nil {
				failures = append(failures, fmt.Errorf("get %s %s: %w", name, v, err))
			}
			failures = append(failures, a.takeUp(host, cluster))
		}
	}
	if unlock, err := a.store.TryLock(); err == nil { // or else the install's end brings another pass
		defer unlock()
		failures = append(failures, a.collect(ctx, host), a.store.Sweep())
	}
	return errors.Join(failures...)
}

// fromStore returns the version that is to run, unless that is the OS image's.
func (a *apps) fromStore(name string, record history.Record) *history.Version {
	if v := record.Choose(a.byName[name].image); !v.Is(a.byName[name].image) {
		return v
	}
	return nil
}

// nextLocal returns the node's copy with each record of the cluster's that the node can follow now.
func (a *apps) nextLocal(local, cluster records) records {
	next := records{Cluster: cluster.Cluster, Apps: map[string]history.Record{}, Shared: local.Shared}
	if a.isControlPlane() {
		maps.Copy(next.Apps, local.ahead(cluster))
	}
	for name, record := range cluster.Apps {
		v := a.fromStore(name, record)
		next.Shared = next.Shared || v != nil
		if _, isAhead := next.Apps[name]; isAhead {
			continue
		} else if v == nil || a.has(v) {
			next.Apps[name] = record
		} else if old, known := local.Apps[name]; known {
			if local.Cluster != cluster.Cluster {
				old.Generation = 0 // another cluster counted it
			}
			next.Apps[name] = old
		}
	}
	return next
}

// takeUp writes the node's copy, from which the plugin then describes itself. The images are there before that.
func (a *apps) takeUp(host *sdk.Host, cluster records) error {
	next := a.nextLocal(readLocal(host.Path(localFile)), cluster)
	layouts := a.layouts(next)
	if err := a.store.Show(layouts); err != nil {
		return err
	}
	if err := store.WriteJSON(host, localFile, next); err != nil {
		return err
	}
	return a.store.ShowOnly(layouts)
}

// layouts has the images of what runs from the store, and of what a version on probation would go back to.
func (a *apps) layouts(local records) (layouts []appstore.Layout) {
	for name, record := range local.Apps {
		running := a.fromStore(name, record)
		versions := []*history.Version{running}
		if ready := record.Ready; !ready.Is(running) && record.Choose(a.byName[name].image) != nil {
			versions = append(versions, ready)
		}
		for _, v := range versions {
			if v == nil || v.Is(a.byName[name].image) || !a.runsPodsOf(v) || !a.has(v) {
				continue
			}
			if m, err := a.store.Manifest(v.Manifest); err == nil && len(m.Images) > 0 {
				layouts = append(layouts, appstore.Layout{ID: v.ID(), Images: m.Images, Tags: v == running && !v.Confined()})
			}
		}
	}
	return layouts
}

func (a *apps) checkSync(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if err := host.Watch.Paths(ctx, localFile, appstore.FoldersDir); err != nil {
		return sdk.Status{}, err
	}
	local := readLocal(host.Path(localFile))
	cluster, err := readCluster(ctx, host)
	switch {
	case !a.isControlPlane() && (isUnshared(err) || (err == nil && cluster.Cluster == "")):
		return sdk.Ready(), nil
	case err != nil:
		return sdk.Status{}, err
	case cluster.Cluster == "" || (a.isControlPlane() && len(local.ahead(cluster)) > 0):
		return sdk.Drifted("%s lacks what this node knows", recordsRef()), nil
	}
	for _, name := range slices.Sorted(maps.Keys(cluster.Apps)) {
		if v := a.fromStore(name, cluster.Apps[name]); v != nil && !a.has(v) {
			_, _, _, err := sitefiles.Nodes(ctx, host) // so that an offer brings the retry forward
			return sdk.Drifted("this node lacks files of %s %s", name, v), err
		} else if found := a.byName[name]; a.lacksCopy(found, cluster.Apps[name]) {
			return sdk.Drifted("this node has no copy of %s %s to go back to", name, found.image), nil
		}
	}
	if !reflect.DeepEqual(a.nextLocal(local, cluster), local) || !a.store.Shows(a.layouts(local)) {
		return sdk.Drifted("this node's copy of %s is not that of version %s", recordsRef(), cluster.resourceVersion), nil
	}
	return sdk.Ready().WithOutput(outputWork, cluster.resourceVersion), nil
}
