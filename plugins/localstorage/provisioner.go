package localstorage

import (
	"context"
	"slices"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// planVolumes is a control plane's work. All of them do it, since it comes to the same whoever is first.
func planVolumes(ctx context.Context, host *sdk.Host) (w work, _ error) {
	c, err := readCluster(ctx, host)
	ours := slices.DeleteFunc(c.volumes, func(v volume) bool { return !v.isOurs() })
	// Nodes change often, so they are not followed for nothing.
	if err != nil || len(c.waiting)+len(ours) == 0 {
		return w, err
	}
	nodes, err := host.Kube.List(ctx, addonkit.Nodes())
	if err != nil {
		return w, err
	}
	for _, waiting := range c.waiting {
		w.provision(host, waiting, addon.Find(nodes, "Node", waiting.node()))
	}
	for _, v := range ours {
		w.done = append(w.done, v.name())
		w.follow(host, v, nodes)
	}
	return w, nil
}

// follow acts on what the nodes report of a volume. Another node's word counts only once the volume's own is gone.
func (w *work) follow(host *sdk.Host, v volume, nodes []sdk.Object) {
	var owners, finders []string
	erased := false
	for _, node := range nodes {
		if r := reportOf(node); v.isOn(node) {
			owners, erased = append(owners, node.Ref().Name), erased || slices.Contains(r.Erased, v.name())
		} else if slices.Contains(r.Found, v.name()) {
			finders = append(finders, node.Ref().Name)
		}
	}
	switch {
	case erased && v.isDiscarded() && !addonkit.Deleting(v.Object):
		w.repair(func(ctx context.Context) error {
			return host.Kube.Delete(ctx, v.Ref(), sdk.DeleteOptions{UID: v.String("metadata", "uid")})
		}, "volume %s is erased, and has yet to be deleted", v.name())
	case len(owners) > 1:
		w.warn("the pods of claim %s can run on the nodes %s, which do not share its data: cordon the one that lacks it",
			v.claimName(), kubeobject.Enumerate(owners))
	case len(owners) == 1: // all is well
	case len(finders) > 1:
		w.warn("the nodes %s each have %s, the volume of claim %s: move it away on all but one",
			kubeobject.Enumerate(finders), v.folder(), v.claimName())
	case len(finders) == 1:
		label := sdk.Object{"metadata": sdk.Object{"labels": sdk.Object{adoptedPrefix + v.name(): "true"}}}
		w.repairs = append(w.repairs, addonkit.PatchRepair(host, sdk.NodeRef(finders[0]), label,
			"%s is on node %s, and its node %s is gone", v.folder(), finders[0], v.firstNode()))
	}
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
