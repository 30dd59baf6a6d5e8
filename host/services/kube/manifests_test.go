package kube_test

import "fmt"

const (
	widgetCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.$id.test},
  spec: {group: $id.test, scope: Namespaced, names: {kind: Widget, plural: widgets},
    versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
	claim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: $id},
  spec: {storageClassName: $id, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	ownNamespace = `{apiVersion: v1, kind: Namespace, metadata: {name: $id-own}}`
	template     = `{metadata: {labels: {app: web}},
    spec: {containers: [{name: main, image: "web:1", ports: [{containerPort: 80}]}]}}`
	deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: $id},
  spec: {selector: {matchLabels: {app: web}}, template: ` + template + `}}`
	daemonSet = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: web, namespace: $id},
  spec: {selector: {matchLabels: {app: web}}, template: ` + template + `}}`
	jobComplete = `{startTime: "2026-01-01T00:00:00Z", completionTime: "2026-01-01T00:00:01Z",
  conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}`
)

func configMap(name, data string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: $id}, data: {%s}}`, name, data)
}

func secret(body string) string {
	return `{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: $id}, ` + body + `}`
}

func widget(name string) string {
	return `{apiVersion: $id.test/v1, kind: Widget, metadata: {name: ` + name + `, namespace: $id}, spec: {size: 1}}`
}

func job(image string) string {
	return `{apiVersion: batch/v1, kind: Job, metadata: {name: once, namespace: $id},
  spec: {ttlSecondsAfterFinished: 5,
    template: {spec: {restartPolicy: Never, containers: [{name: main, image: "` + image + `"}]}}}}`
}

func node(name string) string { return `{apiVersion: v1, kind: Node, metadata: {name: ` + name + `}}` }

func pod(name, node string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod,
    metadata: {name: %s, namespace: $id, labels: {app: web, pod-template-generation: "1"}},
  spec: {nodeName: %q, containers: [{name: main, image: "web:1"}]}}`, name, node)
}
