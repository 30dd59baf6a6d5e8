package longhorn

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"path"
	"slices"
	"strconv"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
)

const (
	deployerName = "longhorn-driver-deployer"
	uiName       = "longhorn-ui"
	cliName      = "longhorn-cli"

	managerProbeSeconds = 10
)

// install is a release with the board's settings.
type install struct {
	config
	release             *addon.Release
	upstream, uninstall []sdk.Object
	files               csiFiles
	boardSnapshots      snapshotParts
	engines             engineWatch
	podSubnet           netip.Prefix
}

func load(setup *sdk.Setup, c config) (*install, error) {
	release, err := c.Open(setup, name)
	if err != nil {
		return nil, err
	}
	if release.Version == (addon.Version{Major: 1, Minor: 11}) {
		return nil, errors.New("release 1.11.0 of Longhorn has a webhook on Nodes that keeps a rebooted node " +
			"from starting its network; use a later 1.11")
	}
	i := &install{config: c, release: release, engines: engineWatch{timeout: c.RecycleAfter}}
	i.podSubnet = setup.Board.Cluster.PodSubnet.Masked()
	if i.boardSnapshots = (snapshotParts{api: true, controller: true, class: true}); c.Snapshots {
		i.boardSnapshots = snapshotPartsOfBoard(setup)
	}
	if i.upstream, err = release.Read("longhorn.yaml"); err != nil {
		return nil, err
	}
	if i.uninstall, err = release.Read("uninstall.yaml"); err != nil {
		return nil, err
	}
	if i.files, err = readCSIFiles(setup, c.CSIFiles); err != nil {
		return nil, err
	}
	return i, cmp.Or(release.Expect(i.uninstall, uninstallJobRef()), release.Expect(i.upstream, managerRef(),
		sdk.DeploymentReady(namespace, deployerName).Object, sdk.DeploymentReady(namespace, uiName).Object,
		sdk.Ref{Kind: "ConfigMap", Name: settingsMap}, sdk.Ref{Kind: "ConfigMap", Name: classMap}))
}

func (i *install) render(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	if err := i.checkUpgrade(ctx, host); err != nil {
		return nil, err
	}
	p, err := i.observe(ctx, host)
	if err != nil {
		return nil, err
	}
	// Every plan has it, so that a patch of the board's finds it.
	fits, err := sharePolicyIsSafe(ctx, host)
	return slices.DeleteFunc(p.kept, func(o sdk.Object) bool { return !fits && o.Ref().Name == sharePolicyName }), err
}

// observe plans for the cluster as it is.
func (i *install) observe(ctx context.Context, host *sdk.Host) (plan, error) {
	where, err := i.readPlacement(ctx, host)
	if err != nil {
		return plan{}, err
	}
	kubeletDir, err := host.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputKubeletDir)
	if err != nil {
		return plan{}, err
	}
	return i.plan(where, kubeletDir)
}

// plan is an install's objects and images, with the board's patches.
type plan struct {
	kept, uninstall, snapshots []sdk.Object
	images                     []string
}

func (i *install) plan(where placement, kubeletDir string) (plan, error) {
	snapshots := snapshotObjects()
	objects := addon.Clone(slices.Concat(i.upstream, i.uninstall, snapshots))
	if err := setSettings(addon.Find(objects, "ConfigMap", settingsMap), i.settings(where)); err != nil {
		return plan{}, err
	}
	classes, err := i.classes(addon.Find(objects, "ConfigMap", classMap), where.size)
	if err != nil {
		return plan{}, err
	}
	i.adjustWorkloads(objects, where, kubeletDir)
	objects, err = i.release.Finish(slices.Concat(objects, classes, i.files.objects(), policies(i.upstream),
		[]sdk.Object{sharePolicy(i.podSubnet, where.podRanges), cliPod(objects)}))
	if err != nil {
		return plan{}, err
	}
	var p plan
	for _, object := range objects {
		switch ref := object.Ref(); {
		case addon.Find(snapshots, ref.Kind, ref.Name) != nil:
			delete(object.Object("metadata", "annotations"), addon.VersionAnnotation) // they belong to no release of Longhorn
			p.snapshots = append(p.snapshots, object)
		case addon.Find(i.uninstall, ref.Kind, ref.Name) != nil:
			p.uninstall = append(p.uninstall, object)
		case ref == podRef(namespace, cliName):
			p.images = addon.Images([]sdk.Object{object})
		default:
			p.kept = append(p.kept, object)
		}
	}
	p.images = append(p.images, addon.Images(slices.Concat(p.kept, p.uninstall))...)
	p.images = slices.Compact(slices.Sorted(slices.Values(p.images)))
	return p, nil
}

func (i *install) adjustWorkloads(objects []sdk.Object, where placement, kubeletDir string) {
	for _, object := range objects {
		if pod := manifest.PodSpec(object); pod != nil {
			pod.Set("true", "nodeSelector", nodeLabel)
			where.tolerations.addTo(pod)
			if where.alone && object.String("kind") != "DaemonSet" {
				tolerations{cordonTaint}.addTo(pod) // a drain leaves it nowhere else to go
			}
			if object.Ref() == managerRef() {
				// A node that becomes a witness keeps the label, and its manager, until its replicas have moved.
				tolerations{witnessTaint}.addTo(pod)
			} else {
				addon.KeepOffWitness(object)
			}
		}
	}
	manager := addon.Find(objects, "DaemonSet", managerRef().Name)
	// Upstream spells the Job's image without its registry, which would list it twice.
	for _, container := range manifest.Containers(addon.Find(objects, "Job", uninstallJobRef().Name)) {
		container["image"] = managerImage(manager)
	}
	// Longhorn takes a node for down while its manager is not ready, and upstream gives that probe one second.
	for _, container := range manifest.PodSpec(manager).Objects("containers") {
		if probe := container.Object("readinessProbe"); probe != nil {
			probe["timeoutSeconds"] = managerProbeSeconds
		}
	}
	deployer := addon.Find(objects, "Deployment", deployerName)
	addon.SetEnv(deployer, "KUBELET_ROOT_DIR", kubeletDir)
	for _, sidecar := range sidecars() {
		addon.SetEnv(deployer, sidecarCountVariable(sidecar), strconv.Itoa(max(1, min(where.size, 3))))
	}
	uiReplicas := 0
	if where.size == 0 {
		// They would be pending until a node with storage joins.
		deployer.Set(0, "spec", "replicas")
		addon.Find(objects, "Deployment", snapshotControllerName).Set(0, "spec", "replicas")
	} else if i.UI {
		uiReplicas = max(1, min(where.size-1, 2))
	}
	ui := addon.Find(objects, "Deployment", uiName)
	ui.Set(uiReplicas, "spec", "replicas")
	keepOnLoopback(ui)
}

func managerImage(manager sdk.Object) string {
	if containers := manifest.PodSpec(manager).Objects("containers"); len(containers) > 0 {
		return containers[0].String("image")
	}
	return ""
}

// cliPod is never applied. It stands for the one image of upstream's list that
// no manifest names, which longhornctl runs, so that the board can replace or drop it.
func cliPod(objects []sdk.Object) sdk.Object {
	repository, tag := addon.SplitImage(managerImage(addon.Find(objects, "DaemonSet", managerRef().Name)))
	container := sdk.Object{"name": cliName, "image": path.Dir(repository) + "/" + cliName + ":" + tag}
	return addonkit.NewObject(podRef(namespace, cliName), sdk.Object{"spec": sdk.Object{"containers": []any{container}}})
}
