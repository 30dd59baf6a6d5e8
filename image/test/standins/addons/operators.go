//go:build e2e

package main

import (
	"net/http"
	"os"
	"slices"

	"keelson.dev/keelson/sdk"
)

func reconcileKubeVirt(c *client) {
	const namespace, apiVersion = "kubevirt", "kubevirt.io/v1"
	resource := c.get(sdk.Ref{APIVersion: apiVersion, Kind: "KubeVirt", Namespace: namespace, Name: "kubevirt"})
	if resource == nil {
		return
	}
	infra, replicas := resource.Object("spec", "infra", "nodePlacement"), max(1, resource.Int("spec", "infra", "replicas"))
	api := workload{namespace, "virt-api", os.Getenv("VIRT_API_IMAGE"), replicas, infra, "subresources.kubevirt.io/v1"}
	made := []sdk.Object{
		definition(apiVersion, "VirtualMachine", "Namespaced", "vm"),
		definition(apiVersion, "VirtualMachineInstance", "Namespaced", "vmi"),
		api.apiService(), api.service(), api.object(),
		workload{namespace, "virt-controller", os.Getenv("VIRT_CONTROLLER_IMAGE"), replicas, infra, ""}.object(),
		workload{namespace, "virt-handler", os.Getenv("VIRT_HANDLER_IMAGE"), 0, resource.Object("spec", "workloads",
			"nodePlacement"), ""}.object(),
	}
	if deleting(resource) {
		finalize(c, resource, sdk.Ref{APIVersion: apiVersion, Kind: "VirtualMachineInstance"}, made)
		return
	}
	c.patch(resource, "", finalizers("foregroundDeleteKubeVirt"))
	ready := ensureAll(c, made)
	for _, handler := range c.list(pods(namespace), "app=virt-handler") {
		if runs(handler) {
			node := c.get(sdk.NodeRef(handler.String("spec", "nodeName")))
			c.patch(node, "", sdk.Object{"metadata": sdk.Object{"labels": sdk.Object{"kubevirt.io/schedulable": "true"}}})
		}
	}
	c.patch(resource, "/status", sdk.Object{"status": kubeVirtStatus(resource, os.Getenv("KUBEVIRT_VERSION"), ready)})
}

// kubeVirtStatus stays "Deployed" once it has been, and has all three conditions true during an upgrade.
func kubeVirtStatus(resource sdk.Object, version string, ready bool) sdk.Object {
	status := sdk.Object{
		"phase": "Deployed", "operatorVersion": version, "targetKubeVirtVersion": version, "targetDeploymentID": version,
		"conditions": conditions(false, true, false),
	}
	switch observed := resource.String("status", "observedKubeVirtVersion"); {
	case ready:
		status["observedGeneration"] = resource.Int("metadata", "generation")
		status.Merge(sdk.Object{
			"observedKubeVirtVersion": version, "observedDeploymentID": version,
			"conditions": conditions(true, false, toldDegraded(resource)),
		})
	case observed == "":
		status["phase"] = "Deploying"
	case observed != version:
		status["conditions"] = conditions(true, true, true)
	}
	return status
}

func reconcileCDI(c *client) {
	const namespace, apiVersion = "cdi", "cdi.kubevirt.io/v1beta1"
	c.updates = true
	resource := c.get(sdk.Ref{APIVersion: apiVersion, Kind: "CDI", Name: "cdi"})
	if resource == nil {
		return
	}
	infra := sdk.Object{
		"affinity": resource.Get("spec", "infra", "affinity"), "tolerations": resource.Get("spec", "infra", "tolerations"),
	}
	replicas := func(of string) int64 { return max(1, resource.Int("spec", "infra", of+"Replicas")) }
	api := workload{
		namespace, "cdi-apiserver", os.Getenv("APISERVER_IMAGE"), replicas("apiServer"), infra,
		"upload.cdi.kubevirt.io/v1beta1",
	}
	made := []sdk.Object{
		definition(apiVersion, "DataVolume", "Namespaced", "dv"), definition(apiVersion, "CDIConfig", "Cluster"),
		api.apiService(), api.service(), api.object(),
		workload{namespace, "cdi-deployment", os.Getenv("CONTROLLER_IMAGE"), replicas("deployment"), infra, ""}.object(),
		workload{namespace, "cdi-uploadproxy", os.Getenv("UPLOAD_PROXY_IMAGE"), replicas("uploadProxy"), infra, ""}.object(),
	}
	if deleting(resource) {
		finalize(c, resource, sdk.Ref{APIVersion: apiVersion, Kind: "DataVolume"}, made)
		return
	}
	c.patch(resource, "", finalizers("operator.cdi.kubevirt.io"))
	ready := ensureAll(c, made)
	dropOldVersions(c)
	config := resource.Object("spec", "config")
	c.ensure(object(`{apiVersion: %s, kind: CDIConfig, metadata: {name: config}, spec: %s, status: %[2]s}`,
		apiVersion, encode(config)))
	// CDI's definition has no status subresource.
	c.patch(resource, "", sdk.Object{"status": cdiStatus(resource, os.Getenv("OPERATOR_VERSION"), ready)})
}

// dropOldVersions leaves CDI's own definition with only its newest version.
func dropOldVersions(c *client) {
	crd := c.get(sdk.Ref{
		APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: "cdis.cdi.kubevirt.io",
	})
	if versions := crd.Objects("spec", "versions"); len(versions) > 1 {
		crd.Set(slices.DeleteFunc(versions, func(v sdk.Object) bool {
			return v.String("name") != "v1beta1"
		}), "spec", "versions")
		c.do(http.MethodPut, pathOf(crd.Ref()), "application/json", crd)
	}
}

// cdiStatus changes only Degraded when a Deployment fails.
func cdiStatus(resource sdk.Object, version string, ready bool) sdk.Object {
	status := sdk.Object{"operatorVersion": version, "targetVersion": version}
	switch observed := resource.String("status", "observedVersion"); {
	case ready, observed == version:
		status.Merge(sdk.Object{
			"phase": "Deployed", "observedVersion": version,
			"conditions": conditions(true, false, !ready || toldDegraded(resource)),
		})
	case observed == "":
		status.Merge(sdk.Object{"phase": "Deploying", "conditions": conditions(false, true, false)})
	default:
		status.Merge(sdk.Object{"phase": "Upgrading", "conditions": conditions(true, true, true)})
	}
	return status
}
