package contract

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

const (
	pluginName  = "contract"
	nodeName    = "node-1"
	nodeAddress = "127.0.0.1"
	kubeconfig  = "/kubeconfig"
)

func plugin() sdk.Plugin {
	api := []string{sdk.KubernetesAPI}
	components := []sdk.Component{
		{Name: "engine", Provides: []string{sdk.Identity, sdk.EngineFiles, sdk.KubernetesAPI}, Check: checkEngine},
		{
			Name: "steps", Needs: api, Commands: []sdk.Command{{Name: "step", Run: runStep}},
			Contributions: []sdk.Contribution{sdk.EngineSettings{SANs: []string{"a", "b"}}.Contribution()},
		},
		{
			Name: "writer", Needs: api, Check: checkByWriting,
			Contributions: []sdk.Contribution{sdk.EngineSettings{SANs: []string{"b", "c"}}.Contribution()},
		},
		{Name: "reader", Needs: api, Check: checkByReading},
		{Name: "follower", Needs: []string{"reader"}, Check: checkByFollowing},
		{Name: "set", Render: renderSet},
	}
	return sdk.Definition[struct{}]{
		Name:       pluginName,
		Components: func(*sdk.Setup, struct{}) ([]sdk.Component, error) { return components, nil },
	}
}

func checkEngine(context.Context, *sdk.Host) (sdk.Status, error) {
	return sdk.Status{Ready: true, Outputs: map[string]string{
		sdk.OutputNodeName: nodeName, sdk.OutputNodeAddress: nodeAddress, sdk.OutputNodeInterface: "lo",
		sdk.OutputKubeconfig: kubeconfig,
	}}, nil
}

// checkByWriting tries every write, and publishes the names of those that were not refused.
func checkByWriting(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	object, outage := configMap("from-check", nil), sdk.Outage{Action: sdk.Reboot, Reason: "test"}
	var allowed []string
	for name, err := range map[string]error{
		"Kube.Apply":        host.Kube.Apply(ctx, object),
		"Kube.Patch":        host.MergePatch(ctx, object.Ref(), sdk.Object{}),
		"Kube.Delete":       host.Kube.Delete(ctx, object.Ref(), sdk.DeleteOptions{}),
		"Kube.Evict":        host.Kube.Evict(ctx, "default", "absent"),
		"Kube.Do":           errorOf(host.Kube.Do(ctx, sdk.Request{Method: "POST", Path: "/readyz"})),
		"Services.Ensure":   host.Services.Ensure(ctx, "a", ""),
		"Services.Restart":  host.Services.Restart(ctx, "a"),
		"Services.Stop":     host.Services.Stop(ctx, "a"),
		"Programs.Run":      errorOf(host.Programs.Run(ctx, sdk.Program{Name: "absent"})),
		"State.Put":         host.State.Put(ctx, "from-check", nil),
		"State.Delete":      host.State.Delete(ctx, "from-check"),
		"Power.Reboot":      host.Power.Reboot(ctx, "test"),
		"Downtime.Drain":    host.Downtime.Drain(ctx, outage),
		"Downtime.Reboot":   host.Downtime.Reboot(ctx, outage),
		"Downtime.Abandon":  host.Downtime.Abandon(ctx),
		"Downtime.Uncordon": host.Downtime.Uncordon(ctx),
	} {
		if !errors.Is(err, sdk.ErrPermanent) || !strings.Contains(err.Error(), "is refused during Check") {
			allowed = append(allowed, name)
		}
	}
	return sdk.Ready().WithOutput("allowed", fmt.Sprint(allowed)).WithReported("a", "b").WithReported("empty", ""), nil
}

// checkByReading publishes what it finds, and nothing for what is absent.
func checkByReading(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	state, _ := host.State.Get(ctx, "watched")
	file, _ := host.ReadFile(ctx, "/watched/file")
	object, _ := host.Kube.Get(ctx, configMap("watched", nil).Ref())
	listed, listErr := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "ConfigMap", Labels: "watched"})
	status := sdk.Ready()
	for key, value := range map[string]string{
		"state": string(state), "file": string(file), "object": object.String("data", "a"), "list": names(listed),
	} {
		if value != "" {
			status = status.WithOutput(key, value)
		}
	}
	return status, listErr
}

func checkByFollowing(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	value, err := host.Facts.Output(ctx, "reader", "state")
	return sdk.Ready().WithOutput("state", value), sdk.IgnoreNotFound(err)
}

// renderSet returns a ConfigMap for each word of the state "set".
func renderSet(ctx context.Context, host *sdk.Host) (objects []sdk.Object, _ error) {
	words, err := host.State.Get(ctx, "set")
	for name := range strings.FieldsSeq(string(words)) {
		objects = append(objects, configMap(name, sdk.Object{"data": sdk.Object{"a": "wanted"}}))
	}
	return objects, sdk.IgnoreNotFound(err)
}

func runStep(ctx context.Context, host *sdk.Host, invocation sdk.Invocation) error {
	all, c := steps(), &call{Host: host}
	all[slices.IndexFunc(all, func(s step) bool { return s.name == invocation.Args[0] })].run(ctx, c)
	return errors.Join(c.failures...)
}

// call is a step's host, and collects what was not as the step expects.
type call struct {
	*sdk.Host
	failures []error
}

// want compares a value, as fmt prints it.
func (c *call) want(got any, want string) {
	if text := fmt.Sprintf("%v", got); text != want {
		c.fail("got %q, want %q", text, want)
	}
}

// wantKind expects an error of this kind and no other, or for nil none.
func (c *call) wantKind(err, kind error) {
	right := errors.Is(err, kind)
	for _, other := range []error{sdk.ErrNotFound, sdk.ErrConflict, sdk.ErrPermanent} {
		right = right && errors.Is(err, other) == errors.Is(kind, other)
	}
	if !right {
		c.fail("got the error %v, want one of the kind %v", err, kind)
	}
}

func (c *call) ok(err error) {
	if err != nil {
		c.fail("%v", err)
	}
}

func (c *call) fail(format string, args ...any) {
	_, file, line, _ := runtime.Caller(2)
	c.failures = append(c.failures, fmt.Errorf("%s:%d: %s", filepath.Base(file), line, fmt.Sprintf(format, args...)))
}

func (c *call) get(ctx context.Context, ref sdk.Ref) sdk.Object {
	object, err := c.Kube.Get(ctx, ref)
	if err != nil {
		c.fail("%v", err)
	}
	return object
}

// output returns "absent" for one that is not published.
func (c *call) output(ctx context.Context, from, key string) string {
	value, err := c.Facts.Output(ctx, from, key)
	if errors.Is(err, sdk.ErrNotFound) {
		return "absent"
	}
	c.ok(err)
	return value
}

func errorOf[R any](_ R, err error) error { return err }

func objectOf(kind, namespace, name string, fields sdk.Object) sdk.Object {
	object := sdk.Object{"apiVersion": "v1", "kind": kind, "metadata": sdk.Object{"name": name}}
	if namespace != "" {
		object.Set(namespace, "metadata", "namespace")
	}
	object.Merge(fields)
	return object
}

func configMap(name string, fields sdk.Object) sdk.Object {
	return objectOf("ConfigMap", "default", name, fields)
}

func metadata(field string, value any) sdk.Object {
	return sdk.Object{"metadata": sdk.Object{field: value}}
}

func names(objects []sdk.Object) string {
	var all []string
	for _, object := range objects {
		all = append(all, object.Ref().Name)
	}
	return strings.Join(all, " ")
}
