package contract

import (
	"context"
	"errors"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// step is a part of the contract. It runs in the plugin, as a command, after those before it.
type step struct {
	name string
	run  func(context.Context, *call)
	// eventually repeats a step that only reads, until the host has reacted.
	eventually bool
}

func steps() []step {
	return slices.Concat([]step{
		{name: "register the node", run: registerNode},
		{name: "facts", run: facts},
		{name: "the device is ready", run: readiness, eventually: true},
		{name: "state", run: state},
		{name: "programs", run: programs},
		{name: "watches and progress", run: watchesAndProgress},
		{name: "power and downtime", run: powerAndDowntime},
		{name: "get and list", run: getAndList},
		{name: "apply", run: apply},
		{name: "namespaces and secrets", run: namespacesAndSecrets},
		{name: "patch", run: patch},
		{name: "status", run: status},
		{name: "delete and evict", run: deleteAndEvict},
		{name: "conditions", run: conditions},
		{name: "plain requests", run: plainRequests},
		published("a Check cannot write", "writer", "allowed", "[]"),
		published("the overview has the facts", wellknown.Device, wellknown.OutputOverview,
			`{"ready":true,"sentence":"ready","reported":{"a":"b"}}`),
	}, rechecks(), sets())
}

func published(name, from, key, value string) step {
	return step{name: name, eventually: true, run: func(ctx context.Context, c *call) {
		c.want(c.output(ctx, from, key), value)
	}}
}

func do(name string, change func(context.Context, *call) error) step {
	return step{name: name, run: func(ctx context.Context, c *call) { c.ok(change(ctx, c)) }}
}

func putState(name, key, value string) step {
	return do(name, func(ctx context.Context, c *call) error { return c.State.Put(ctx, key, []byte(value)) })
}

func applyConfigMap(name string, object sdk.Object) step {
	return do(name, func(ctx context.Context, c *call) error { return c.Kube.Apply(ctx, object) })
}

// rechecks change one thing at a time that a Check has read and not found.
func rechecks() []step {
	return []step{
		published("a Check has read", "follower", "state", ""),
		putState("change the state", "watched", "new"),
		published("a Check follows the state", "reader", "state", "new"),
		published("a Check follows an output", "follower", "state", "new"),
		do("change a file", func(_ context.Context, c *call) error {
			return c.WriteFile("/watched/file", []byte("new"), 0o600)
		}),
		published("a Check follows a file", "reader", "file", "new"),
		applyConfigMap("change an object", configMap("watched", sdk.Object{"data": sdk.Object{"a": "new"}})),
		published("a Check follows an object", "reader", "object", "new"),
		applyConfigMap("change a list", configMap("listed", metadata("labels", sdk.Object{"watched": "yes"}))),
		published("a Check follows a list", "reader", "list", "listed"),
		putState("empty the state", "watched", ""),
		published("an output is withdrawn", "reader", "state", "absent"),
	}
}

func sets() []step {
	first, second := configMap("first", nil).Ref(), configMap("second", nil).Ref()
	applied := func(ctx context.Context, c *call) {
		c.want(c.get(ctx, first)["data"], "map[a:wanted]")
		c.want(c.get(ctx, second)["data"], "map[a:wanted]")
	}
	return []step{
		putState("fill the set", "set", "first second"),
		{name: "a set is applied", run: applied, eventually: true},
		do("disturb the set", func(ctx context.Context, c *call) error {
			return c.Kube.Delete(ctx, first, sdk.DeleteOptions{})
		}),
		{name: "a set is repaired", run: applied, eventually: true},
		putState("shrink the set", "set", "first"),
		{name: "a set is pruned", eventually: true, run: func(ctx context.Context, c *call) {
			c.wantKind(errorOf(c.Kube.Get(ctx, second)), sdk.ErrNotFound)
		}},
	}
}

// registerNode does what a kubelet and an engine would.
func registerNode(ctx context.Context, c *call) {
	labels := metadata("labels", sdk.Object{"node-role.kubernetes.io/control-plane": ""})
	c.ok(c.Kube.Apply(ctx, objectOf("Node", "", nodeName, labels)))
	c.ok(errorOf(c.Kube.Patch(ctx, sdk.NodeRef(nodeName), sdk.Patch{
		Type: sdk.MergePatch, Subresource: "status",
		Body: []byte(`{"status": {"nodeInfo": {"bootID": "boot-1"}, "conditions": [{"type": "Ready", "status": "True"}]}}`),
	})))
}

func facts(ctx context.Context, c *call) {
	node, err := c.Facts.Node(ctx)
	c.ok(err)
	c.want(node, "{node-1 127.0.0.1 lo control-plane boot-1}")
	members, err := c.Facts.Cluster(ctx)
	c.ok(err)
	c.want(members, "[{node-1 control-plane true}]")

	c.want(c.output(ctx, "engine", sdk.OutputKubeconfig), kubeconfig)
	c.want(c.output(ctx, sdk.EngineFiles, sdk.OutputKubeconfig), kubeconfig)
	c.want(c.output(ctx, "engine", "other"), "absent")
	c.want(c.output(ctx, "other", "other"), "absent")

	settings, err := sdk.Contributed[sdk.EngineSettings](ctx, c.Host, sdk.EngineFiles)
	c.ok(err)
	c.want(slices.Sorted(slices.Values(settings.SANs)), "[a b c]")
	none, err := c.Facts.Contributions(ctx, "other")
	c.ok(err)
	c.want(string(none), "{}")
}

func readiness(ctx context.Context, c *call) {
	readiness, err := c.Facts.Readiness(ctx)
	c.ok(err)
	c.want(readiness, "{true  false}")
}

func state(ctx context.Context, c *call) {
	c.wantKind(errorOf(c.State.Get(ctx, "a.b-1")), sdk.ErrNotFound)
	for _, value := range []string{"one", ""} {
		c.ok(c.State.Put(ctx, "a.b-1", []byte(value)))
		got, err := c.State.Get(ctx, "a.b-1")
		c.ok(err)
		c.want(string(got), value)
	}
	c.ok(errors.Join(c.State.Delete(ctx, "a.b-1"), c.State.Delete(ctx, "a.b-1")))
	c.wantKind(errorOf(c.State.Get(ctx, "a.b-1")), sdk.ErrNotFound)

	for _, key := range []string{"", "Upper", "a/b", ".hidden", strings.Repeat("a", 129)} {
		c.wantKind(c.State.Put(ctx, key, nil), sdk.ErrPermanent)
		c.wantKind(errorOf(c.State.Get(ctx, key)), sdk.ErrPermanent)
		c.wantKind(c.State.Delete(ctx, key), sdk.ErrPermanent)
	}
	c.wantKind(c.State.Put(ctx, "large", make([]byte, 4<<20+1)), sdk.ErrPermanent)
}

func programs(ctx context.Context, c *call) {
	for _, run := range []func(context.Context, sdk.Program) ([]byte, error){c.Programs.Run, c.Programs.Query} {
		output, err := run(ctx, sdk.Program{Name: "complain", Args: []string{"no"}, Input: []byte("input")})
		exit, _ := errors.AsType[*sdk.ExitError](err)
		c.want(string(output), "input")
		c.want(exit, "exit status 3: no")
		c.wantKind(errorOf(run(ctx, sdk.Program{Name: "absent"})), sdk.ErrNotFound)
		c.wantKind(errorOf(run(ctx, sdk.Program{Name: "complain no"})), sdk.ErrPermanent)
	}
}

// watchesAndProgress are no error where they have no effect.
func watchesAndProgress(ctx context.Context, c *call) {
	c.ok(errors.Join(c.Watch.Paths(ctx, "/absent"), c.Watch.Network(ctx), c.Watch.Mounts(ctx), c.Watch.Devices(ctx, "")))
	c.ok(c.Progress.Report(ctx, "something", "1"))
}

func powerAndDowntime(ctx context.Context, c *call) {
	drain := sdk.Outage{Action: sdk.Drain, Reason: "test"}
	c.ok(errors.Join(c.Downtime.Ask(ctx, drain), c.Downtime.Drain(ctx, drain), c.Downtime.Uncordon(ctx)))
	c.ok(c.Downtime.Abandon(ctx))

	c.wantKind(c.Power.Reboot(ctx, " "), sdk.ErrPermanent)
	c.wantKind(c.Downtime.Reboot(ctx, drain), sdk.ErrPermanent)
	c.wantKind(c.Downtime.Reboot(ctx, sdk.Outage{Action: sdk.Reboot}), sdk.ErrPermanent)
	for _, outage := range []sdk.Outage{{}, {Action: sdk.Stop}, {Action: sdk.Drain, Timeout: -1}} {
		c.wantKind(c.Downtime.Ask(ctx, outage), sdk.ErrPermanent)
		c.wantKind(c.Downtime.Drain(ctx, outage), sdk.ErrPermanent)
	}
}

func getAndList(ctx context.Context, c *call) {
	c.wantKind(errorOf(c.Kube.Get(ctx, configMap("absent", nil).Ref())), sdk.ErrNotFound)
	c.wantKind(errorOf(c.Kube.Get(ctx, sdk.Ref{APIVersion: "a.example/v1", Kind: "Thing", Name: "a"})), sdk.ErrNotFound)
	c.wantKind(errorOf(c.Kube.Get(ctx, configMap("", nil).Ref())), sdk.ErrPermanent)

	for name, colour := range map[string]string{"list-c": "red", "list-a": "red", "list-b": "blue"} {
		c.ok(c.Kube.Apply(ctx, configMap(name, metadata("labels", sdk.Object{"colour": colour}))))
	}
	for query, want := range map[sdk.Query]string{
		{APIVersion: "v1", Kind: "ConfigMap", Labels: "colour"}:                           "list-a list-b list-c",
		{APIVersion: "v1", Kind: "ConfigMap", Labels: "colour,colour notin (red)"}:        "list-b",
		{APIVersion: "v1", Kind: "ConfigMap", Fields: "metadata.name=list-c"}:             "list-c",
		{APIVersion: "v1", Kind: "ConfigMap", Labels: "colour", Namespace: "kube-system"}: "",
		{APIVersion: "v1", Kind: "Node", Namespace: "ignored"}:                            nodeName,
		{APIVersion: "a.example/v1", Kind: "Thing"}:                                       "",
	} {
		objects, err := c.Kube.List(ctx, query)
		c.ok(err)
		c.want(names(objects), want)
	}
	c.wantKind(errorOf(c.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Pod", Labels: "a b"})), sdk.ErrPermanent)
}

func apply(ctx context.Context, c *call) {
	object := configMap("applied", sdk.Object{"data": sdk.Object{"a": "1", "b": "2"}})
	c.ok(c.Kube.Apply(ctx, object))
	version := c.get(ctx, object.Ref()).String("metadata", "resourceVersion")
	c.ok(c.Kube.Apply(ctx, object))
	c.want(c.get(ctx, object.Ref()).String("metadata", "resourceVersion"), version)

	// It withdraws its own fields, and keeps those that were patched in.
	c.ok(c.MergePatch(ctx, object.Ref(), sdk.Object{"data": sdk.Object{"c": "3"}}))
	delete(object.Object("data"), "b")
	c.ok(c.Kube.Apply(ctx, object))
	c.want(c.get(ctx, object.Ref())["data"], "map[a:1 c:3]")

	object.Set(version, "metadata", "resourceVersion")
	c.wantKind(c.Kube.Apply(ctx, object), sdk.ErrConflict)

	// One that is refused does not stop the next.
	c.wantKind(c.Kube.Apply(ctx, configMap("", nil), configMap("next", nil)), sdk.ErrPermanent)
	c.get(ctx, configMap("next", nil).Ref())
}

func namespacesAndSecrets(ctx context.Context, c *call) {
	secret := objectOf("Secret", "", "login", sdk.Object{"stringData": sdk.Object{"user": "a"}})
	c.ok(c.Kube.Apply(ctx, secret))
	stored := c.get(ctx, secret.Ref())
	c.want(stored.Ref(), "Secret default/login")
	c.want([]any{stored["data"], stored["stringData"]}, "[map[user:YQ==] <nil>]")
	c.want(c.get(ctx, objectOf("Node", "ignored", nodeName, nil).Ref()).Ref(), "Node node-1")
}

func patch(ctx context.Context, c *call) {
	ref := configMap("patched", nil).Ref()
	try := func(kind sdk.PatchType, body string) error {
		return errorOf(c.Kube.Patch(ctx, ref, sdk.Patch{Type: kind, Body: []byte(body)}))
	}
	c.wantKind(try(sdk.MergePatch, `{}`), sdk.ErrNotFound)
	c.ok(c.Kube.Apply(ctx, configMap("patched", sdk.Object{"data": sdk.Object{"a": "1"}})))
	c.ok(try("", `{"data": {"b": "2"}}`))
	c.ok(try(sdk.StrategicPatch, `{"data": {"a": null}}`))
	c.ok(try(sdk.JSONPatch, `[{"op": "add", "path": "/data/c", "value": "3"}]`))
	c.want(c.get(ctx, ref)["data"], "map[b:2 c:3]")

	c.wantKind(try(sdk.MergePatch, `{"metadata": {"resourceVersion": "1"}}`), sdk.ErrConflict)
	c.wantKind(try(sdk.MergePatch, `{"metadata": {"uid": "other"}}`), sdk.ErrPermanent)
	c.wantKind(try(sdk.MergePatch, `{"metadata": {"uid": "other", "resourceVersion": "1"}}`), sdk.ErrConflict)
	c.wantKind(try(sdk.MergePatch, `{"metadata": {"name": "other"}}`), sdk.ErrPermanent)
	c.wantKind(try(sdk.MergePatch, `not JSON`), sdk.ErrPermanent)
	c.wantKind(try(sdk.JSONPatch, `[{"op": "test", "path": "/data/b", "value": "other"}]`), sdk.ErrPermanent)
}

func pod(name string) sdk.Object {
	containers := []sdk.Object{{"name": "a", "image": "example.org/a:1"}}
	return objectOf("Pod", "default", name, sdk.Object{"spec": sdk.Object{"containers": containers}})
}

// status changes only through its subresource, and the spec only without it.
func status(ctx context.Context, c *call) {
	object := pod("with-status")
	c.ok(c.Kube.Apply(ctx, object))
	try := func(subresource, body string) []any {
		patch := sdk.Patch{Type: sdk.MergePatch, Subresource: subresource, Body: []byte(body)}
		result, err := c.Kube.Patch(ctx, object.Ref(), patch)
		c.ok(err)
		return []any{result.Get("spec", "activeDeadlineSeconds"), result.Get("status", "message")}
	}
	c.want(try("", `{"spec": {"activeDeadlineSeconds": 9}, "status": {"message": "a"}}`), "[9 <nil>]")
	c.want(try("status", `{"spec": {"activeDeadlineSeconds": 8}, "status": {"message": "b"}}`), "[9 b]")
}

func deleteAndEvict(ctx context.Context, c *call) {
	object := configMap("deleted", metadata("finalizers", []string{"a.example/keep"}))
	ref := object.Ref()
	c.ok(c.Kube.Delete(ctx, ref, sdk.DeleteOptions{}))
	c.wantKind(c.Kube.Delete(ctx, configMap("", nil).Ref(), sdk.DeleteOptions{}), sdk.ErrPermanent)
	c.ok(c.Kube.Apply(ctx, object))
	c.wantKind(c.Kube.Delete(ctx, ref, sdk.DeleteOptions{UID: "other"}), sdk.ErrConflict)
	c.wantKind(c.Kube.Delete(ctx, ref, sdk.DeleteOptions{ResourceVersion: "1"}), sdk.ErrConflict)
	c.ok(c.Kube.Delete(ctx, ref, sdk.DeleteOptions{UID: c.get(ctx, ref).String("metadata", "uid")}))
	c.want(c.get(ctx, ref).Get("metadata", "deletionTimestamp") != nil, "true")
	c.ok(c.MergePatch(ctx, ref, metadata("finalizers", nil)))
	c.wantKind(errorOf(c.Kube.Get(ctx, ref)), sdk.ErrNotFound)

	c.ok(errors.Join(c.Kube.Apply(ctx, pod("evicted")), c.Kube.Evict(ctx, "default", "evicted")))
	c.wantKind(c.Kube.Evict(ctx, "default", "evicted"), sdk.ErrNotFound)
}

func conditions(ctx context.Context, c *call) {
	object, node := configMap("awaited", sdk.Object{"data": sdk.Object{"a": "1"}}), sdk.NodeRef(nodeName)
	c.ok(c.Kube.Apply(ctx, object))
	for condition, want := range map[sdk.Condition]bool{
		{Object: configMap("absent", nil).Ref()}:                  false,
		{Object: object.Ref()}:                                    true,
		{Object: object.Ref(), JSONPath: "{.data.a}"}:             true,
		{Object: object.Ref(), JSONPath: "{.data.a}", Value: "2"}: false,
		{Object: object.Ref(), JSONPath: "{.data.b}"}:             false,
		{Object: node, Type: "Ready"}:                             true,
		{Object: node, Type: "Ready", Value: "true"}:              true,
		{Object: node, Type: "Other"}:                             false,
	} {
		if status, err := c.Kube.Check(ctx, condition); err != nil || status.Ready != want {
			c.want([]any{condition, status, err}, "the opposite")
		}
	}
	c.wantKind(errorOf(c.Kube.Check(ctx, sdk.Condition{Object: object.Ref(), JSONPath: ".data.a"})), sdk.ErrPermanent)
}

func plainRequests(ctx context.Context, c *call) {
	body, err := c.Kube.Do(ctx, sdk.Request{Path: "/readyz"})
	c.ok(err)
	c.want(string(body), "ok")
	c.wantKind(errorOf(c.Kube.Do(ctx, sdk.Request{Path: "/absent"})), sdk.ErrNotFound)
	c.wantKind(errorOf(c.Kube.Do(ctx, sdk.Request{Path: "readyz"})), sdk.ErrPermanent)
}
