package longhorn

import (
	"context"
	"slices"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// check looks at every part, in the order in which they come up, so that each
// feeds the progress token.
func (i *install) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	self, err := host.Facts.Node(ctx)
	if err != nil {
		return sdk.Status{}, err
	}
	differs, err := sdk.Differs(ctx, host.Facts)
	if err != nil {
		return sdk.Status{}, err
	}
	p, err := i.readPlacement(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	type part = func(ctx context.Context, host *sdk.Host, self string) (sdk.Status, error)
	parts := []part{p.checkDeployed}
	if !differs { // else the version and the settings are the cluster's
		parts = append(parts, i.checkVersion)
	}
	switch absent := p.checkExcluded(self.Name); {
	case p.size == 0:
		return absent, nil
	case p.excluded[self.Name] != "":
		parts = append(parts, func(context.Context, *sdk.Host, string) (sdk.Status, error) { return absent, nil })
	default:
		parts = append(parts, i.checkNode, checkEngineImage, checkDriver, checkInstanceManager)
	}
	var statuses []sdk.Status
	for _, part := range parts {
		status, err := part(ctx, host, self.Name)
		if err != nil {
			return sdk.Status{}, err
		}
		statuses = append(statuses, status)
	}
	if differs {
		return sdk.All(statuses...), nil // a repair would impose this node's config on the cluster
	}
	repairs, err := i.repairs(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	return sdk.All(append(statuses, addonkit.Drift(repairs), sdk.Ready().WithRecheck(i.engines.recheck()))...), nil
}

func (p placement) checkExcluded(self string) sdk.Status {
	return sdk.Ready().WithWarning("no volume can attach on this node, because Longhorn does not tolerate its taint %s; "+
		"add the taint to settings.%s under [plugins.longhorn]",
		p.excluded[self], tolerationSetting)
}

// checkDeployed waits for what Longhorn makes by itself.
func (p placement) checkDeployed(ctx context.Context, host *sdk.Host, self string) (sdk.Status, error) {
	node, err := addon.Lookup(ctx, host, sdk.NodeRef(self))
	if err != nil {
		return sdk.Status{}, err
	}
	var statuses []sdk.Status
	for _, ref := range deployedRefs() {
		if ref.Kind == "Deployment" && p.alone && addonkit.Cordoned(node) {
			continue // a drain has left the sidecars nowhere to run
		}
		status, err := host.Kube.Check(ctx, sdk.Condition{Object: ref})
		if err != nil {
			return sdk.Status{}, err
		}
		statuses = append(statuses, status)
	}
	return sdk.All(statuses...), nil
}

func deployedRefs() []sdk.Ref {
	refs := []sdk.Ref{csiPluginRef()}
	for _, sidecar := range sidecars() {
		refs = append(refs, sidecarRef(sidecar))
	}
	return append(refs, sdk.Ref{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass", Name: name})
}

func (i *install) checkVersion(ctx context.Context, host *sdk.Host, _ string) (sdk.Status, error) {
	current, err := setting(ctx, host, versionSetting)
	if version, _ := addon.ParseVersion(current); version != i.release.Version { // an unparsable one is a mismatch
		return sdk.Waiting("Longhorn to reach %s (its %s is %q)", i.release.Version.Tag(), versionSetting, current), err
	}
	return i.checkSettings(ctx, host)
}

func (i *install) checkNode(ctx context.Context, host *sdk.Host, self string) (sdk.Status, error) {
	node, err := addon.Lookup(ctx, host, own("Node", self))
	if node == nil {
		return sdk.Waiting("Longhorn to register node %s", self), err
	}
	kubeNode, err := addon.Lookup(ctx, host, sdk.NodeRef(self))
	if err != nil {
		return sdk.Status{}, err
	}
	replaced, err := replacedDisks(ctx, host, node, kubeNode)
	if err != nil {
		return sdk.Status{}, err
	}
	c, err := i.withDataDisks(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	status := sdk.All(addon.Condition(node, "Ready", "True"), addon.Condition(node, "MountPropagation", "True"),
		checkReplaced(replaced), c.checkDisks(node))
	// A cordoned node is not schedulable, and the others can be false on one that works.
	advisories := []string{"Schedulable", "RequiredPackages", "KernelModulesLoaded", "NFSClientInstalled", "Multipathd"}
	for _, advisory := range advisories {
		if condition := node.Condition(advisory); condition.String("status") == "False" {
			status = status.WithWarning("Longhorn reports %s=False for this node%s", advisory, addon.Because(condition))
		}
	}
	return status, nil
}

func checkDriver(ctx context.Context, host *sdk.Host, self string) (sdk.Status, error) {
	node, err := addon.Lookup(ctx, host, sdk.Ref{APIVersion: "storage.k8s.io/v1", Kind: "CSINode", Name: self})
	isOurs := func(d sdk.Object) bool { return d.String("name") == driver }
	if !slices.ContainsFunc(node.Objects("spec", "drivers"), isOurs) {
		return sdk.Waiting("the kubelet to register the CSI driver %s", driver), err
	}
	return sdk.Ready(), nil
}

// checkInstanceManager waits for what comes last, and without which no volume
// attaches. Longhorn starts none on a cordoned node, which takes no workload either.
func checkInstanceManager(ctx context.Context, host *sdk.Host, self string) (sdk.Status, error) {
	status, err := instanceManagerRuns(ctx, host, self)
	if err != nil || status.Ready {
		return status, err
	}
	node, err := addon.Lookup(ctx, host, sdk.NodeRef(self))
	if addonkit.Cordoned(node) {
		return sdk.Ready().WithWarning("no volume can attach on this node until it is uncordoned"), nil
	}
	return status, err
}

func instanceManagerRuns(ctx context.Context, host *sdk.Host, self string) (sdk.Status, error) {
	image, err := setting(ctx, host, "default-instance-manager-image")
	if err != nil {
		return sdk.Status{}, err
	}
	managers, err := host.Kube.List(ctx, all("InstanceManager"))
	at := slices.IndexFunc(managers, func(m sdk.Object) bool {
		return servesV1(m, self) && m.String("spec", "image") == image
	})
	if at < 0 {
		return sdk.Waiting("Longhorn to create an InstanceManager for node %s", self), err
	}
	// Its state may date from the last boot; its pod, which has its name, tells the truth.
	pod, err := host.Kube.Check(ctx, sdk.Condition{Object: podRef(namespace, managers[at].Ref().Name)})
	if state := managers[at].String("status", "currentState"); state != "running" {
		// It alternates between "starting" and "error" while it fails, which is no progress.
		status := sdk.Waiting("%s to run (it is %q)", managers[at].Ref(), state)
		return status.WithProgress("InstanceManager: " + pod.Token()), err
	}
	return pod, err
}

func servesV1(manager sdk.Object, node string) bool {
	spec := manager.Object("spec")
	return spec.String("nodeID") == node && spec.String("type") == "aio" && spec.String("dataEngine") == "v1" &&
		!addonkit.Deleting(manager)
}
