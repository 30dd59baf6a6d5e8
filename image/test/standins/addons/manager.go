//go:build e2e

package main

import (
	"encoding/json"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"

	"keelson.dev/keelson/sdk"
)

// A scenario makes the manager awkward through these files.
const (
	// delayFile keeps the InstanceManager from starting.
	delayFile = "/var/lib/longhorn/standin-hold-instance-manager"
	// stuckFile contains the UID of an engine image pod that never counts as deployed.
	stuckFile = "/var/lib/longhorn/standin-stuck-engine-pod"
)

// manager is longhorn-manager, for its own node.
type manager struct{ node, version, engineImage, instanceImage string }

func (m manager) reconcile(c *client) {
	m.keepSettings(c)
	m.keepClass(c)
	m.keepNode(c)
	// The InstanceManager comes last.
	if engine, driver := m.keepEngineImage(c), m.registerDriver(c); engine && driver {
		m.keepInstanceManager(c)
	}
}

func configMap(c *client, name, key string) string {
	return c.get(sdk.Ref{
		APIVersion: "v1", Kind: "ConfigMap", Namespace: longhornNamespace, Name: name,
	}).String("data", key)
}

func (m manager) keepSettings(c *client) {
	values := map[string]string{
		"current-longhorn-version": m.version, "default-engine-image": m.engineImage,
		"default-instance-manager-image": m.instanceImage,
	}
	if text := configMap(c, "longhorn-default-setting", "default-setting.yaml"); c.err == nil {
		c.err = yaml.Unmarshal([]byte(text), &values)
	}
	for _, live := range c.list(longhornRef("Setting", ""), "") {
		if name := live.Ref().Name; live.String("value") == values[name] {
			delete(values, name)
		}
	}
	for name, value := range values {
		c.ensure(object(`{apiVersion: %s, kind: Setting, metadata: {namespace: %s, name: %s}, value: %q}`, longhornAPI,
			longhornNamespace, name, value))
	}
}

// keepClass makes the class anew when it differs, since its parameters cannot change.
func (manager) keepClass(c *client) {
	text := configMap(c, "longhorn-storageclass", "storageclass.yaml")
	if text == "" {
		return
	}
	class := object("%s", text)
	if live := c.get(class.Ref()); live != nil && encode(live.Get("parameters")) != encode(class.Get("parameters")) {
		c.delete(class.Ref())
	}
	c.ensure(class)
	c.ensure(object(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: longhorn-static}, ` +
		`provisioner: driver.longhorn.io}`))
}

// resource is one of Longhorn's own, which only its uninstaller releases.
func resource(kind, name, spec string, args ...any) sdk.Object {
	return object(`{apiVersion: `+longhornAPI+`, kind: `+kind+`, metadata: {namespace: `+longhornNamespace+`, name: `+name+
		`, finalizers: [longhorn.io]}, spec: {`+spec+`}}`, args...)
}

// keepNode takes disks from the Node's annotation only while there are none.
func (m manager) keepNode(c *client) {
	node := c.ensure(resource("Node", m.node, "name: %s, allowScheduling: true", m.node))
	metadata := c.get(sdk.NodeRef(m.node)).Object("metadata")
	var offered []sdk.Object
	if len(node.Object("spec", "disks")) == 0 &&
		metadata.String("labels", "node.longhorn.io/create-default-disk") == "config" &&
		json.Unmarshal([]byte(metadata.String("annotations", "node.longhorn.io/default-disks-config")), &offered) == nil {
		disks := sdk.Object{}
		for _, disk := range offered {
			disks[disk.String("name")] = disk
			delete(disk, "name")
		}
		c.patch(node, "", sdk.Object{"spec": sdk.Object{"disks": disks}})
	}
	status := sdk.Object{"conditions": []sdk.Object{
		condition("Ready", true), condition("Schedulable", true), condition("MountPropagation", true),
		condition("KernelModulesLoaded", false),
	}}
	for disk := range node.Object("spec", "disks") {
		status.Set([]sdk.Object{condition("Ready", true), condition("Schedulable", true)}, "diskStatus", disk, "conditions")
	}
	c.patch(node, "/status", sdk.Object{"status": status})
}

func (m manager) suffix() string { return strings.ReplaceAll(m.version, ".", "-") }

func ownedBy(owned, owner sdk.Object) sdk.Object {
	ref := owner.Ref()
	owned.Set([]sdk.Object{{"apiVersion": ref.APIVersion, "kind": ref.Kind, "name": ref.Name,
		"uid": owner.Get("metadata", "uid")}}, "metadata", "ownerReferences")
	return owned
}

// podHere returns a pod with these labels that runs on this node, or nil.
func (m manager) podHere(c *client, labels string) sdk.Object {
	for _, pod := range c.list(pods(longhornNamespace), labels) {
		if pod.String("spec", "nodeName") == m.node && runs(pod) {
			return pod
		}
	}
	return nil
}

func (m manager) keepEngineImage(c *client) (deployed bool) {
	const label = "longhorn.io/engine-image"
	name := "ei-" + m.suffix()
	engine := c.ensure(resource("EngineImage", name, "image: %q", m.engineImage))
	set := workload{longhornNamespace, "engine-image-" + name, m.engineImage, 0, systemPlacement(c), ""}.object()
	set.Set(name, "spec", "template", "metadata", "labels", label)
	c.ensure(ownedBy(set, engine))
	stuck, _ := os.ReadFile(stuckFile) // there is none unless a scenario wants it
	pod := m.podHere(c, label+"="+name)
	deployed = pod != nil && pod.String("metadata", "uid") != strings.TrimSpace(string(stuck))
	c.patch(engine, "/status", sdk.Object{
		"status": sdk.Object{"state": "deployed", "ownerID": m.node, "nodeDeploymentMap": sdk.Object{m.node: deployed}},
	})
	return deployed
}

// registerDriver does what the kubelet does for a real CSI plugin.
func (m manager) registerDriver(c *client) bool {
	if m.podHere(c, "app=longhorn-csi-plugin") == nil {
		return false
	}
	c.patch(c.get(sdk.Ref{APIVersion: "storage.k8s.io/v1", Kind: "CSINode", Name: m.node}), "",
		sdk.Object{
			"spec": sdk.Object{"drivers": []sdk.Object{{"name": "driver.longhorn.io", "nodeID": m.node, "topologyKeys": nil}}},
		})
	return true
}

func (m manager) keepInstanceManager(c *client) {
	name := "instance-manager-" + m.node + "-" + m.suffix()
	instance := c.ensure(resource("InstanceManager", name, "nodeID: %s, type: aio, dataEngine: v1, image: %q",
		m.node, m.instanceImage))
	state := "starting"
	// Longhorn makes no such pod on a cordoned node.
	barred := c.get(sdk.NodeRef(m.node)).Bool("spec", "unschedulable") &&
		c.get(sdk.Ref{APIVersion: "v1", Kind: "Pod", Namespace: longhornNamespace, Name: name}) == nil
	if _, err := os.Stat(delayFile); err != nil && !barred {
		pod := object(`{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: %s},
  spec: {nodeName: %s, containers: [{name: instance-manager, image: %q}]}}`, longhornNamespace, name,
			m.node, m.instanceImage)
		if runs(c.ensure(ownedBy(pod, instance))) {
			state = "running"
		}
	}
	c.patch(instance, "/status", sdk.Object{"status": sdk.Object{"currentState": state}})
}
