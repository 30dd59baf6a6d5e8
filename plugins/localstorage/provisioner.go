package localstorage

import (
	"context"
	"slices"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// planVolumes is a control plane's work. All of them do it, since it comes to the same whoever is first.
func planVolumes(ctx context.Context, host *sdk.Host) (w work, _ error) {
	c, err := readCluster(ctx, host)
	var discarded []volume
	for _, v := range c.volumes {
		w.done = append(w.done, v.name())
		if v.isOurs() && v.isDiscarded() && !addonkit.Deleting(v.Object) {
			discarded = append(discarded, v)
		}
	}
	// Nodes change every few minutes, so they are not followed for nothing.
	if err != nil || len(c.waiting)+len(discarded) == 0 {
		return w, err
	}
	nodes, err := host.Kube.List(ctx, addonkit.Nodes())
	if err != nil {
		return w, err
	}
	for _, waiting := range c.waiting {
		w.provision(host, waiting, addon.Find(nodes, "Node", waiting.node()))
	}
	for _, v := range discarded {
		if slices.ContainsFunc(nodes, func(node sdk.Object) bool {
			return v.isOn(node) && slices.Contains(reportOf(node).Erased, v.name())
		}) {
			w.repair(func(ctx context.Context) error {
				return host.Kube.Delete(ctx, v.Ref(), sdk.DeleteOptions{UID: v.String("metadata", "uid")})
			}, "volume %s is erased, and has yet to be deleted", v.name())
		}
	}
	return w, nil
}

func (w *work) provision(host *sdk.Host, c claim, node sdk.Object) {
	at, made := reportOf(node).Made[c.volumeName()]
	switch {
	case c.refusal() != "":
		w.warn("%s gets no volume: %s", c.Ref(), c.refusal())
	case c.node() == "": // no pod uses it yet
	case node == nil:
		chooseAgain := sdk.Object{"metadata": sdk.Object{
			"resourceVersion": c.String("metadata", "resourceVersion"), "annotations": sdk.Object{selectedNode: nil},
		}}
		w.repairs = append(w.repairs,
			addonkit.PatchRepair(host, c.Ref(), chooseAgain, "%s waits for node %s, which is gone", c.Ref(), c.node()))
	case made && at.valid():
		w.repair(func(ctx context.Context) error { return host.Kube.Apply(ctx, newVolume(c, at)) },
			"%s has a folder, and no volume yet", c.Ref())
	default:
		w.warn(`%s waits for node %s to make its folder: see "keelson status" there`, c.Ref(), c.node())
	}
}
