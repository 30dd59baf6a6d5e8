package cdi

import (
	"context"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// importProxy is the capability that a [proxy] is contributed to.
const importProxy = "import-proxy"

type proxy struct {
	HTTP   string `json:"httpProxy"`
	HTTPS  string `json:"httpsProxy"`
	Exempt string `json:"noProxy"`
}

// install is a release with the board's settings.
type install struct {
	config
	release  *addon.Release
	upstream []sdk.Object
}

func load(setup *sdk.Setup, c config) (*install, error) {
	release, err := c.Open(setup, name)
	if err != nil {
		return nil, err
	}
	upstream, err := release.Read("cdi-operator.yaml", "cdi-cr.yaml")
	if err != nil {
		return nil, err
	}
	return &install{config: c, release: release, upstream: upstream}, release.Expect(upstream, operatorRef(), resourceRef())
}

func (i *install) render(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	if _, err := i.release.GateOperator(ctx, host, operatorRef(), resourceRef(), "status", "observedVersion"); err != nil {
		return nil, err
	}
	through, err := sdk.Contributed[proxy](ctx, host, importProxy)
	if err != nil {
		return nil, err
	}
	size, err := addon.ClusterSize(ctx, host)
	if err != nil {
		return nil, err
	}
	return i.objects(through, min(size, 2))
}

// apart outweighs upstream's preference for the node where a Deployment has a pod already.
func apart() []any {
	return []any{sdk.Object{"weight": 100, "podAffinityTerm": sdk.Object{
		"topologyKey": "kubernetes.io/hostname", "matchLabelKeys": []any{"pod-template-hash"},
		"labelSelector": sdk.Object{"matchExpressions": []any{sdk.Object{"key": group, "operator": "Exists"}}},
	}}}
}

func (i *install) objects(through proxy, replicas int) ([]sdk.Object, error) {
	objects := addon.Clone(i.upstream)
	addon.KeepOffWitness(addon.Find(objects, "Deployment", operatorRef().Name))

	resource := addon.Find(objects, "CDI", name)
	resource.Set("BlockUninstallIfWorkloadsExist", "spec", "uninstallStrategy")
	resource.Set(addon.OffWitness(), "spec", "infra", "affinity")
	for _, key := range []string{"apiServerReplicas", "deploymentReplicas", "uploadProxyReplicas"} {
		resource.Set(replicas, "spec", "infra", key)
	}
	if replicas > 1 {
		resource.Set(apart(), "spec", "infra", "affinity", "podAntiAffinity", "preferredDuringSchedulingIgnoredDuringExecution")
	}
	resource.Set(addon.OffWitness(), "spec", "workload", "affinity")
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
	for key, value := range map[string]string{"HTTPProxy": through.HTTP, "HTTPSProxy": through.HTTPS, "noProxy": through.Exempt} {
		if value != "" {
			set(value, "importProxy", key)
		}
	}
	return i.release.Finish(objects)
}
