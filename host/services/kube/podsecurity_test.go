package kube_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"keelson.dev/keelson/host/hosttest/kubetest"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/fileset"
	"keelson.dev/keelson/sdk/private/podsecurity"
)

const (
	onHost    = "hostPID: true, containers: [{name: a, image: a}]"
	harmless  = "containers: [{name: a, image: a}]"
	namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: $id}}"
)

func podWith(metadata, spec string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {namespace: $id, " + metadata + "}, spec: {" + spec + "}}"
}

func workloadWith(kind, name, spec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {namespace: $id, name: %s},
		spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {%s}}}}`, kind, name, spec)
}

func ownedBy(kind, name string) string {
	return "name: next, ownerReferences: [{apiVersion: apps/v1, uid: u, kind: " + kind + ", name: " + name + "}]"
}

// TestTheEnginesPolicy has one server with the flags that the engines give theirs.
func TestTheEnginesPolicy(t *testing.T) {
	dir := t.TempDir()
	policy := controlplane.APIPolicy{
		Dir: dir, PodSecurity: podsecurity.Baseline, Own: map[string]string{"audit-log-path": ""},
	}
	log := filepath.Join(dir, "audit.log")
	flags := []string{"--audit-log-path=" + log}
	for name, value := range policy.Flags() {
		flags = append(flags, "--"+name+"="+value)
	}
	if err := fileset.Write(&sdk.Host{}, policy.Files()); err != nil {
		t.Fatal(err)
	}
	server := kubetest.Start(t, flags...)
	first := rigOn(t, server)
	first.must(first.admin.Apply(first.ctx(), podsecurity.Policy()...))
	for name, test := range map[string]func(*rig){
		"a shared namespace has the same level as any other": sharedIsBaseline,
		"an add-on's own namespace is open":                  ownNamespaceIsOpen,
		"a shared namespace admits only the add-on's pods":   onlyTheAddonIsAdmitted,
		"an operator may make pods":                          operatorMakesPods,
		"someone else's label wins":                          labelWins,
		"workloads from before go on":                        workloadsAreAdopted,
		"the audit log":                                      func(r *rig) { auditIsSparing(r, log) },
	} {
		t.Run(name, func(t *testing.T) { test(rigOn(t, server)) })
	}
}

func (r *rig) applyAddon(manifests ...string) kube.Set {
	r.Helper()
	set := r.set(manifests...)
	set.PodSecurity = true
	r.must(r.client.ApplySet(r.ctx(), set))
	return set
}

func (r *rig) post(as sdk.Kube, path, manifest string) ([]byte, error) {
	body, err := json.Marshal(r.object(manifest))
	r.must(err)
	return as.Do(r.ctx(), sdk.Request{Method: http.MethodPost, Path: r.expand(path), Body: body})
}

func (r *rig) admits(as sdk.Kube, pod string) bool {
	r.Helper()
	_, err := r.post(as, "/api/v1/namespaces/$id/pods?dryRun=All", pod)
	if err != nil && !strings.Contains(err.Error(), "violates PodSecurity") {
		r.Fatalf("%s: %v", pod, err)
	}
	return err == nil
}

// awaitAdmission wants one pod admitted and another refused, which shows that labels and policy are both in force.
func (r *rig) awaitAdmission(admitted, refused string) {
	r.Helper()
	r.eventually("admission to tell the pods apart", func() bool {
		return r.admits(r.admin, admitted) && !r.admits(r.admin, refused)
	})
}

// editor returns the API for a service account that may do anything in the rig's namespace.
func (r *rig) editor(name string) sdk.Kube {
	r.put("{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: $id, name: "+name+"}}",
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: $id, name: "+name+`},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin},
		subjects: [{kind: ServiceAccount, namespace: $id, name: `+name+"}]}")
	body, err := r.post(r.admin, "/api/v1/namespaces/$id/serviceaccounts/"+name+"/token", "{spec: {}}")
	r.must(err)
	file, err := clientcmd.LoadFromFile(r.server.Kubeconfig)
	r.must(err)
	file.AuthInfos["test"].Token = r.object(string(body)).String("status", "token")
	path := filepath.Join(r.TempDir(), "kubeconfig")
	r.must(clientcmd.WriteToFile(*file, path))
	api := r.connect(path).For(name)
	r.eventually("the account to have its rights", func() bool {
		_, err := r.post(api, "/api/v1/namespaces/$id/pods?dryRun=All", podWith("name: a", harmless))
		return err == nil
	})
	return api
}

func sharedIsBaseline(shared *rig) {
	plain := rigOn(shared.TB, shared.server)
	shared.applyAddon(workloadWith("DaemonSet", "agent", onHost))
	shared.awaitAdmission(podWith(ownedBy("DaemonSet", "agent"), onHost), podWith("name: a", onHost))

	in := func(fields string) string { return podWith("name: a", "containers: [{name: a, image: a, "+fields+"}]") }
	with := func(fields string) string { return podWith("name: a", fields+", "+harmless) }
	secured := func(fields string) string { return in("securityContext: {" + fields + "}") }
	appArmor := "name: a, annotations: {container.apparmor.security.beta.kubernetes.io/a: "
	for pod, want := range map[string]bool{
		in("ports: [{containerPort: 1}], livenessProbe: {httpGet: {port: 1}}"):                            true,
		with("hostNetwork: false, volumes: [{name: v, emptyDir: {}}]"):                                    true,
		with("securityContext: {sysctls: [{name: net.ipv4.tcp_syncookies, value: '1'}]}"):                 true,
		secured("privileged: false, runAsUser: 0, capabilities: {add: [CHOWN], drop: [ALL]}"):             true,
		secured("seLinuxOptions: {type: container_t, level: s0}, seccompProfile: {type: RuntimeDefault}"): true,
		podWith(appArmor+"runtime/default}", harmless):                                                    true,
		podWith(appArmor+"unconfined}", harmless):                                                         false,
		with("hostNetwork: true"):                            false,
		with("hostPID: true"):                                false,
		with("hostIPC: true"):                                false,
		with("volumes: [{name: v, hostPath: {path: /srv}}]"): false,
		with("initContainers: [{name: i, image: a, securityContext: {privileged: true}}]"): false,
		with("securityContext: {sysctls: [{name: kernel.msgmax, value: '1'}]}"):            false,
		with("securityContext: {seccompProfile: {type: Unconfined}}"):                      false,
		with("securityContext: {seLinuxOptions: {user: system_u}}"):                        false,
		in("ports: [{containerPort: 1, hostPort: 1}]"):                                     false,
		in("readinessProbe: {tcpSocket: {port: 1, host: 192.0.2.1}}"):                      false,
		in("lifecycle: {preStop: {httpGet: {port: 1, host: 192.0.2.1}}}"):                  false,
		secured("privileged: true"):                                                        false,
		secured("capabilities: {add: [NET_ADMIN]}"):                                        false,
		secured("appArmorProfile: {type: Unconfined}"):                                     false,
		secured("seLinuxOptions: {type: spc_t}"):                                           false,
	} {
		needs := podsecurity.Addon{plain.object(pod)}.Needs(plain.object(namespace))
		got := [...]bool{plain.admits(plain.admin, pod), shared.admits(shared.admin, pod), needs.Pods == ""}
		if got != [...]bool{want, want, want} {
			shared.Errorf("%s: Pod Security, the policy and the host say %v, want %t", pod, got, want)
		}
	}

	shared.put(podWith("name: debugged", harmless))
	_, err := shared.admin.Patch(shared.ctx(), shared.ref(podWith("name: debugged", harmless)), sdk.Patch{
		Type: sdk.MergePatch, Subresource: "ephemeralcontainers",
		Body: []byte(`{"spec": {"ephemeralContainers": [
			{"name": "e", "image": "a", "securityContext": {"privileged": true}}]}}`),
	})
	shared.wantError(err, sdk.ErrPermanent, `violates PodSecurity "baseline": privileged`)
}

func ownNamespaceIsOpen(r *rig) {
	r.id += "-new"
	r.applyAddon(namespace)
	if r.admits(r.admin, podWith("name: a", onHost)) {
		r.Error("a namespace was opened for an add-on that runs nothing")
	}
	r.id += "er"
	set := r.applyAddon(namespace, podWith("name: bare", onHost))
	if !r.admits(r.admin, podWith("name: a", onHost)) {
		r.Error("the add-on's namespace is not open")
	}
	r.patch(namespace, "", `{"metadata": {"labels": {"`+podsecurity.EnforceLabel+`": null}}}`)
	r.wantDrift(r.check(set), "Pod Security")
}

func onlyTheAddonIsAdmitted(r *rig) {
	r.applyAddon(workloadWith("Deployment", "web", harmless))
	if labels := r.live(namespace).Object("metadata", "labels"); len(labels) > 1 {
		r.Errorf("a harmless add-on has changed the namespace: %v", labels)
	}
	set := r.applyAddon(workloadWith("Deployment", "web", onHost), podWith("name: bare", onHost))
	own := podWith(ownedBy("ReplicaSet", "web-5d4f"), onHost)
	r.awaitAdmission(own, podWith(ownedBy("ReplicaSet", "web-shop-5d4f"), onHost))
	if r.admits(r.editor("tenant"), own) {
		r.Error("naming the add-on's workload as its owner got a tenant's pod in")
	}
	r.eventually("the removal", func() bool {
		status, err := r.client.RemoveSet(r.ctx(), set, false)
		return err == nil && status.Ready
	})
	if left := r.live(namespace).Object("metadata"); len(left.Object("labels")) > 1 || left["annotations"] != nil {
		r.Errorf("the namespace is not closed again: %v", left)
	}
}

func operatorMakesPods(r *rig) {
	operator, tenant := r.editor("operator"), r.editor("tenant")
	r.applyAddon(workloadWith("Deployment", "operator", "serviceAccountName: operator, "+harmless),
		"{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: $id, name: operator}}",
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {namespace: $id, name: operator},
		rules: [{apiGroups: [""], resources: [pods], verbs: [create]}]}`)
	helper := podWith("name: helper", onHost)
	r.eventually("only the operator to be admitted", func() bool {
		return r.admits(operator, helper) && !r.admits(tenant, helper)
	})
}

func labelWins(r *rig) {
	agent := workloadWith("DaemonSet", "agent", onHost)
	for _, level := range []string{"baseline", "restricted"} {
		r.patch(namespace, "", `{"metadata": {"labels": {"`+podsecurity.EnforceLabel+`": "`+level+`"}}}`)
		r.applyAddon(namespace, agent)
		r.wantText(r.live(namespace).String("metadata", "labels", podsecurity.EnforceLabel), level)
	}
	r = rigOn(r.TB, r.server)
	r.applyAddon(agent)
	r.awaitAdmission(podWith(ownedBy("DaemonSet", "agent"), onHost), podWith("name: a", onHost))
	r.applyAddon(agent,
		"{apiVersion: v1, kind: Namespace, metadata: {name: $id, labels: {"+podsecurity.EnforceLabel+": privileged}}}")
	r.eventually("the label to apply to all", func() bool { return r.admits(r.admin, podWith("name: a", onHost)) })
}

func workloadsAreAdopted(r *rig) {
	inDefault, calm := rigOn(r.TB, r.server), rigOn(r.TB, r.server)
	inDefault.id = "default"
	r.put(workloadWith("Deployment", "old", onHost))
	inDefault.put(workloadWith("DaemonSet", "old", onHost))
	calm.put(workloadWith("Deployment", "old",
		"containers: [{name: a, image: a, securityContext: {capabilities: {add: [KILL]}}}]"))
	adoption := podsecurity.Components(true)[1]
	host := &sdk.Host{Kube: r.admin}
	r.must(adoption.Apply(r.ctx(), host))
	if podsecurity.IsOpen(r.live(namespace)) {
		r.Fatal("a workload was adopted in a cluster that has the policy")
	}
	r.must(adoption.Apply(r.ctx(), &sdk.Host{Kube: withoutPolicy{r.admin}}))

	r.eventually("the old workload's pods", func() bool {
		return r.admits(r.admin, podWith(ownedBy("ReplicaSet", "old-1"), onHost))
	})
	inDefault.awaitAdmission(podWith(ownedBy("DaemonSet", "old"), onHost), podWith(ownedBy("DaemonSet", "new"), onHost))
	if podsecurity.IsOpen(calm.live(namespace)) {
		r.Error("a namespace was opened that has no need of it")
	}
}

// withoutPolicy is a cluster as an earlier release left it.
type withoutPolicy struct{ sdk.Kube }

func (k withoutPolicy) Get(ctx context.Context, ref sdk.Ref) (sdk.Object, error) {
	if ref == podsecurity.Policy()[0].Ref() {
		return nil, sdk.ErrNotFound
	}
	return k.Kube.Get(ctx, ref)
}

func auditIsSparing(r *rig, log string) {
	const secret, lease = "{apiVersion: v1, kind: Secret, metadata: {namespace: $id, name: till}, ",
		"{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: $id, name: at-rest}}"
	const state = "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $id, name: at-rest}}"
	controller := r.editor("controller")
	r.must(controller.Apply(r.ctx(), r.object(state), r.object(lease)))
	r.put(lease, secret+"stringData: {pin: hunter2}}")
	r.live(state)
	if r.admin.Apply(r.ctx(), r.object(secret+"stringData: {pin: 31415926535}}")) == nil {
		r.Fatal("a number was taken for a Secret's value")
	}
	r.put("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $id, name: by-hand}}")
	var text []byte
	r.eventually("the change to be logged", func() bool {
		text, _ = os.ReadFile(log)
		return strings.Contains(string(text), "configmaps/by-hand")
	})
	r.wantText(string(text), "secrets/till")
	for _, unwanted := range []string{"at-rest", "hunter2", "aHVudGVyMg", "31415926535"} {
		if strings.Contains(string(text), unwanted) {
			r.Errorf("the log has %q", unwanted)
		}
	}
}
