//go:build e2e

package main

import (
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
)

// workload is a Deployment or, with no replicas, a DaemonSet that an operator makes.
type workload struct {
	namespace, name, image string
	replicas               int64
	// placement has fields of a pod's spec.
	placement sdk.Object
	// api is the group and version that it serves for the API server, if any.
	api string
}

func (w workload) object() sdk.Object {
	o := object(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: %s, name: %s},
	  spec: {selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s}},
    spec: {containers: [{name: %[2]s, image: %q, imagePullPolicy: IfNotPresent}]}}}}`,
		w.namespace, w.name, w.image)
	if w.replicas > 0 {
		o["kind"] = "Deployment"
		o.Set(w.replicas, "spec", "replicas")
	}
	pod := o.Object("spec", "template", "spec")
	pod.Merge(w.placement)
	if w.api != "" {
		pod.Objects("containers")[0]["args"] = []string{"api", w.api}
	}
	return o
}

// service and apiService put a workload's API behind the API server.
func (w workload) service() sdk.Object {
	return object(`{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s}, `+
		`spec: {selector: {app: %[2]s}, ports: [{port: 443, targetPort: 8443}]}}`,
		w.namespace, w.name)
}

func (w workload) apiService() sdk.Object {
	group, version, _ := strings.Cut(w.api, "/")
	return object(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: %s.%s},
	  spec: {version: %[1]s, group: %[2]s,
  groupPriorityMinimum: 1000, versionPriority: 15, insecureSkipTLSVerify: true, service: {namespace: %s, name: %s}}}`,
		version, group, w.namespace, w.name)
}

func rolledOut(live sdk.Object) bool {
	status := live.Object("status")
	wanted := live.Int("spec", "replicas") + status.Int("desiredNumberScheduled")
	return wanted > 0 && status.Int("observedGeneration") == live.Int("metadata", "generation") &&
		status.Int("updatedReplicas")+status.Int("updatedNumberScheduled") == wanted &&
		status.Int("readyReplicas")+status.Int("numberReady") == wanted &&
		status.Int("replicas")+status.Int("currentNumberScheduled") == wanted
}

// definition is a CRD that only an operator's code contains, so it has no schema here.
func definition(apiVersion, kind, scope string, shortNames ...string) sdk.Object {
	group, version, _ := strings.Cut(apiVersion, "/")
	return object(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.%s},
  spec: {group: %[2]s, scope: %s, names: {plural: %[1]s, kind: %[4]s, shortNames: [%s]},
    versions: [{name: %s, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		strings.ToLower(kind)+"s", group, scope, kind, strings.Join(shortNames, ", "), version)
}

func condition(conditionType string, holds bool) sdk.Object {
	text := strconv.FormatBool(holds)
	return sdk.Object{"type": conditionType, "status": strings.ToUpper(text[:1]) + text[1:]}
}

func conditions(available, progressing, degraded bool) []sdk.Object {
	return []sdk.Object{
		condition("Available", available), condition("Progressing", progressing), condition("Degraded", degraded),
	}
}

// toldDegraded lets a scenario have an operator say "Deployed" while degraded.
func toldDegraded(resource sdk.Object) bool {
	return resource.Get("metadata", "annotations", "standin.keelson.dev/degraded") != nil
}

func deleting(live sdk.Object) bool { return live.Get("metadata", "deletionTimestamp") != nil }

func finalizers(names ...string) sdk.Object {
	return sdk.Object{"metadata": sdk.Object{"finalizers": names}}
}

// finalize deletes what an operator made and then lets its resource go, unless data blocks that.
func finalize(c *client, resource sdk.Object, data sdk.Ref, made []sdk.Object) {
	if resource.String("spec", "uninstallStrategy") == "BlockUninstallIfWorkloadsExist" && len(c.list(data, "")) > 0 {
		return
	}
	for _, o := range made {
		c.delete(o.Ref())
	}
	c.patch(resource, "", finalizers())
}

// ensureAll says whether the workloads among the objects have rolled out.
func ensureAll(c *client, objects []sdk.Object) bool {
	ready := true
	for _, o := range objects {
		live := c.ensure(o)
		ready = ready && (o.String("apiVersion") != "apps/v1" || rolledOut(live))
	}
	return ready
}

func pods(namespace string) sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "Pod", Namespace: namespace}
}

func runs(pod sdk.Object) bool { return pod.String("status", "phase") == "Running" && !deleting(pod) }
