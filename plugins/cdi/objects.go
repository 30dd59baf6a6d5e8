package cdi

import (
	"context"
	"regexp"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
)

// importProxy is the capability that a [proxy] is contributed to.
const importProxy = "import-proxy"

type proxy struct {
	HTTP   string `json:"httpProxy"`
	HTTPS  string `json:"httpsProxy"`
	Exempt string `json:"noProxy"`
}

var credentials = regexp.MustCompile(`^(\w+://)?.*@`)

// withoutCredentials is for CDIConfig, which every account in the cluster may read.
func withoutCredentials(address string) string { return credentials.ReplaceAllString(address, "$1") }

// install is a release with the board's settings.
type install struct {
	config
	release  *addon.Release
	upstream []sdk.Object
}

func load(setup *sdk.Setup, c config) (*install, error) {
	files := []string{"cdi-operator.yaml", "cdi-cr.yaml"}
	release, upstream, err := c.Load(setup, name, files, operatorRef(), resourceRef())
	return &install{config: c, release: release, upstream: upstream}, err
}

func (i *install) render(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	if _, err := i.release.GateOperator(ctx, host, operatorRef(), resourceRef(), "status", "observedVersion"); err != nil {
		return nil, err
	}
	through, err := sdk.Contributed[proxy](ctx, host, importProxy)
	if err != nil {
		return nil, err
	}
	site, err := addon.ObserveSite(ctx, host)
	if err != nil {
		return nil, err
	}
	return i.objects(through, site)
}

// spreadOverNodes is a pod anti-affinity that outweighs upstream's preference for the node where a Deployment
// has a pod already.
func spreadOverNodes() []any {
	return []any{sdk.Object{"weight": 100, "podAffinityTerm": sdk.Object{
		"topologyKey": "kubernetes.io/hostname", "matchLabelKeys": []any{"pod-template-hash"},
		"labelSelector": sdk.Object{"matchExpressions": []any{sdk.Object{"key": group, "operator": "Exists"}}},
	}}}
}

func (i *install) objects(through proxy, site addon.Site) ([]sdk.Object, error) {
	objects, replicas := addon.Clone(i.upstream), min(site.Size, 2)
	keepStoredVersion(addon.Find(objects, "CustomResourceDefinition", "cdis."+group))

	// A second operator stands by, so that no node waits for one on a node that is down.
	operator := addon.Find(objects, "Deployment", operatorRef().Name)
	operator.Set(replicas, "spec", "replicas")
	site.Place(operator)

	resource := addon.Find(objects, "CDI", name)
	resource.Set("BlockUninstallIfWorkloadsExist", "spec", "uninstallStrategy")
	resource.Set(addon.OffWitness(), "spec", "infra", "affinity")
	resource.Set(site.ServiceTolerations(), "spec", "infra", "tolerations")
	for _, key := range []string{"apiServerReplicas", "deploymentReplicas", "uploadProxyReplicas"} {
		resource.Set(replicas, "spec", "infra", key)
	}
	if replicas > 1 {
		const preferred = "preferredDuringSchedulingIgnoredDuringExecution"
		resource.Set(spreadOverNodes(), "spec", "infra", "affinity", "podAntiAffinity", preferred)
		manifest.PodSpec(operator).Set(spreadOverNodes(), "affinity", "podAntiAffinity", preferred)
	}
	resource.Set(addon.OffWitness(), "spec", "workload", "affinity")
	if tolerations := site.JobTolerations(); len(tolerations) > 0 {
		resource.Set(tolerations, "spec", "workload", "tolerations")
	}
	set := func(value any, path ...string) { resource.Set(value, append([]string{"spec", "config"}, path...)...) }
	if len(i.FeatureGates) > 0 {
		gates := slices.Concat(resource.Strings("spec", "config", "featureGates"), i.FeatureGates)
		set(slices.Compact(slices.Sorted(slices.Values(gates))), "featureGates")
	}
	if i.ScratchStorageClass != "" {
		set(i.ScratchStorageClass, "scratchSpaceStorageClass")
	}
	if len(i.InsecureRegistries) > 0 {
		set(i.InsecureRegistries, "insecureRegistries")
	}
	for key, value := range map[string]string{
		"HTTPProxy":  withoutCredentials(through.HTTP),
		"HTTPSProxy": withoutCredentials(through.HTTPS),
		"noProxy":    through.Exempt,
	} {
		if value != "" {
			set(value, "importProxy", key)
		}
	}
	return i.release.Finish(objects)
}

// keepStoredVersion drops the CRD's older versions, as the operator does each time that it sees them.
func keepStoredVersion(definition sdk.Object) {
	if versions := definition.Objects("spec", "versions"); len(versions) > 1 {
		definition.Set(slices.DeleteFunc(versions, func(v sdk.Object) bool { return !v.Bool("storage") }), "spec", "versions")
	}
}
