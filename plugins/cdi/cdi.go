// Package cdi is the plugin that runs KubeVirt's Containerized Data Importer,
// which fills volumes from disk images.
package cdi

import (
	"context"
	"fmt"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

const (
	name       = "cdi"
	namespace  = "cdi"
	group      = "cdi.kubevirt.io"
	apiVersion = group + "/v1beta1"
)

type config struct {
	addon.Config
	FeatureGates        []string `toml:"feature_gates" doc:"CDI feature gates to enable, in addition to those that upstream's CDI resource enables."`
	ScratchStorageClass string   `toml:"scratch_storage_class" doc:"The StorageClass for an import's scratch space. By default, that of the volume being filled."`
	InsecureRegistries  []string `toml:"insecure_registries" doc:"Registries to import from without TLS, each as HOST or HOST:PORT."`
}

// Validate checks what can be checked without the manifests.
func (c config) Validate() error {
	var problems sdk.Problems
	for i, registry := range c.InsecureRegistries {
		if registry == "" || strings.ContainsAny(registry, "/ ") {
			problems.Add(fmt.Sprintf("insecure_registries.%d", i), "must be HOST or HOST:PORT, with no scheme or path")
		}
	}
	return problems.Err()
}

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[config]{
		Name: name, Summary: "Runs CDI, which fills volumes from disk images", Components: components,
		Stateless: true,
	}
}

func operatorRef() sdk.Ref { return sdk.DeploymentReady(namespace, "cdi-operator").Object }
func resourceRef() sdk.Ref { return sdk.Ref{APIVersion: apiVersion, Kind: "CDI", Name: name} }

func components(setup *sdk.Setup, c config) ([]sdk.Component, error) {
	component := sdk.Component{
		Name: name, Provides: []string{group, importProxy}, Needs: []string{sdk.PodNetwork},
		Scope: sdk.ClusterScope, Roles: addon.WorkloadRoles(),
		Contributions: []sdk.Contribution{blockDeviceOwnership()},
	}
	i, err := load(setup, c)
	if err == nil {
		component.Objects, err = i.objects(proxy{}, addon.Site{Size: 1})
	}
	if err != nil {
		return addon.Failed(err, component)
	}
	component.Images = addon.Images(component.Objects)
	component.ReadyWhen = []sdk.Condition{
		sdk.DeploymentReady(namespace, "cdi-apiserver"),
		sdk.DeploymentReady(namespace, "cdi-deployment"),
		sdk.DeploymentReady(namespace, "cdi-uploadproxy"),
		{Object: uploadAPIRef()},
	}
	component.Reads = []sdk.Rule{
		{APIGroups: []string{group}, Resources: []string{"cdis", "cdiconfigs"}},
		{APIGroups: []string{"apiregistration.k8s.io"}, Resources: []string{"apiservices"}},
	}
	component.Render, component.Check, component.Remove = i.render, i.check, remove
	return []sdk.Component{component}, nil
}

// blockDeviceOwnership lets the importer, which is not root, write to a block volume.
func blockDeviceOwnership() sdk.Contribution {
	containerd := sdk.Object{}
	containerd.Set(true, "plugins", "io.containerd.cri.v1.runtime", "device_ownership_from_security_context")
	return sdk.RuntimeSettings{Config: containerd}.Contribution()
}

func uploadAPIRef() sdk.Ref {
	return sdk.Ref{APIVersion: "apiregistration.k8s.io/v1", Kind: "APIService", Name: "v1beta1.upload." + group}
}

// remove deletes the resource while its operator still runs to release it.
func remove(ctx context.Context, host *sdk.Host, removal sdk.Removal) (sdk.Status, error) {
	// A DataImportCron goes first, or it would recreate its DataVolume.
	data := []sdk.Query{{APIVersion: apiVersion, Kind: "DataImportCron"}, {APIVersion: apiVersion, Kind: "DataVolume"}}
	return addon.Uninstall(ctx, host, removal, data, []sdk.Ref{resourceRef()}, []sdk.Ref{uploadAPIRef()})
}
