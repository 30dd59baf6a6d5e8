package daemon_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"keelson.dev/keelson/host/hosttest/kubetest"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/wellknown"
	"keelson.dev/keelson/sdk/serve"
)

// The plugin "site" stands in for the engine, and has one add-on.
type siteConfig struct {
	Name    string `toml:"name" local:"true"`
	Colour  string `toml:"colour"`
	Version string `toml:"version"`
	Bare    bool   `toml:"bare" local:"true"`
	// Hold keeps the device from being ready.
	Hold   bool     `toml:"hold" local:"true"`
	Addons []string `toml:"addons" local:"true"`
	// Class brings an add-on with a claim of this storage class.
	Class string `toml:"class" local:"true"`
	// Admin has the engine name its kubeconfig as an administrator's.
	Admin bool `toml:"admin" local:"true"`
}

func serveSite() {
	if filepath.Base(os.Args[0]) == "site" {
		serve.Plugin(sdk.Definition[siteConfig]{
			Name: "site", Defaults: siteConfig{Colour: "red", Version: "1.1.0"}, Components: describeSite,
		})
		os.Exit(0)
	}
}

func paintRef() sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "ServiceAccount", Namespace: "default", Name: "paint"}
}

func nodeRef(name string) sdk.Ref { return sdk.Ref{APIVersion: "v1", Kind: "Node", Name: name} }

func objectAt(ref sdk.Ref, fields sdk.Object) sdk.Object {
	object := sdk.Object{
		"apiVersion": ref.APIVersion, "kind": ref.Kind, "metadata": sdk.Object{"namespace": ref.Namespace, "name": ref.Name},
	}
	object.Merge(fields)
	return object
}

func describeSite(_ *sdk.Setup, config siteConfig) ([]sdk.Component, error) {
	paint := objectAt(paintRef(), nil)
	paint.Set(sdk.Object{"colour": config.Colour, addon.VersionAnnotation: config.Version}, "metadata", "annotations")
	secret := objectAt(sdk.Ref{APIVersion: "v1", Kind: "Secret", Name: "recipe"},
		sdk.Object{"stringData": sdk.Object{"a": "b"}})
	unusable := map[bool]string{true: "no brush"}[config.Bare]
	return append(append(releaseComponents(config), claimant(config.Class)...), []sdk.Component{{
		Name: "engine", Provides: []string{sdk.Identity, sdk.EngineFiles, sdk.KubernetesAPI},
		Check: func(context.Context, *sdk.Host) (sdk.Status, error) {
			status := sdk.Ready()
			if config.Admin {
				status = status.WithOutput(wellknown.OutputAdminKubeconfig, "/kubeconfig")
			}
			return status.WithOutput(sdk.OutputNodeName, config.Name).WithOutput(sdk.OutputNodeAddress, "127.0.0.1").
				WithOutput(sdk.OutputKubeconfig, "/kubeconfig"), nil
		},
	}, {
		Name: "door",
		Commands: []sdk.Command{{
			Name: "upgrade-site",
			Run: func(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
				outage := sdk.Outage{Action: sdk.Upgrade, Reason: "2.0", AllowStop: len(call.Args) > 0}
				return host.Downtime.Reboot(ctx, outage)
			},
		}, {
			Name: "upgrade-to",
			Run: func(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
				return host.Downtime.Reboot(ctx, sdk.Outage{Action: sdk.Upgrade, Reason: call.Args[0]})
			}}, {Name: "think-again", Run: func(ctx context.Context, host *sdk.Host, _ sdk.Invocation) error {
			outage := sdk.Outage{Action: sdk.Upgrade, Reason: "2.0"}
			return cmp.Or(host.Downtime.Ask(ctx, outage), host.Downtime.Drain(ctx, outage), host.Downtime.Abandon(ctx))
		}}, {Name: "judge", Run: func(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
			readiness, err := host.Facts.Readiness(ctx)
			_, printing := fmt.Fprintf(call.Stdout, "%+v", readiness)
			return cmp.Or(err, printing)
		},
		}},
		Check: func(context.Context, *sdk.Host) (sdk.Status, error) {
			return sdk.Status{Ready: !config.Hold, Message: "the door"}, nil
		},
	}, {
		Name: "paint", Scope: sdk.ClusterScope, Objects: []sdk.Object{paint, secret}, NotApplicable: unusable,
		Reads: []sdk.Rule{{APIGroups: []string{""}, Resources: []string{"limitranges", "secrets", "*", "pods/exec"}}},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			_, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "LimitRange"})
			return sdk.Ready(), err
		},
		Stop: func(_ context.Context, host *sdk.Host) error { return host.WriteFile("/stopped", nil, 0o600) },
		Guard: func(ctx context.Context, host *sdk.Host, d sdk.Disruption) error {
			if _, err := host.ReadFile(ctx, "/wet"); err == nil && !d.AllowStop {
				return fmt.Errorf("the paint is wet (%s of one in %d)", d.Action, d.ClusterSize)
			}
			return nil
		},
	}}...), nil
}

// site is a real API server. The test plays its kubelets and controllers.
type site struct {
	*testing.T
	server *kubetest.Server
	api    sdk.Kube
}

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	s := &site{T: t, server: kubetest.Start(t)}
	s.api = s.client(s.server.Kubeconfig)
	return s
}

func (s *site) client(kubeconfig string) sdk.Kube {
	client := kube.New(kube.Options{})
	s.Cleanup(client.Close)
	client.Use(kubeconfig)
	return client.For("test")
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// get returns nil for an object that is not there.
func (s *site) get(ref sdk.Ref) sdk.Object {
	s.Helper()
	object, err := s.api.Get(s.Context(), ref)
	if !errors.Is(err, sdk.ErrNotFound) {
		s.must(err)
	}
	return object
}

func (s *site) patch(ref sdk.Ref, subresource string, changes sdk.Object) {
	s.Helper()
	body, err := json.Marshal(changes)
	s.must(err)
	_, err = s.api.Patch(s.Context(), ref, sdk.Patch{Body: body, Subresource: subresource})
	s.must(err)
}

func (s *site) setReady(name, status string) {
	s.patch(nodeRef(name), "status",
		sdk.Object{"status": sdk.Object{"conditions": []sdk.Object{{"type": "Ready", "status": status}}}})
}

// member is a host of the site.
type member struct {
	*device
	name string
	role sdk.Role
}

// add registers a node and boots its host. A worker has its kubelet's rights.
func (s *site) add(name string, role sdk.Role, tables string) member {
	s.Helper()
	labels := sdk.Object{"keelson.dev/role": string(role)}
	kubeconfig, err := s.server.Kubelet(name)
	if s.must(err); role != sdk.Worker {
		kubeconfig, labels["node-role.kubernetes.io/control-plane"] = s.server.Kubeconfig, ""
	}
	s.must(s.api.Apply(s.Context(), objectAt(nodeRef(name), sdk.Object{"metadata": sdk.Object{"labels": labels}})))
	s.setReady(name, "True")

	m := member{device: newSerialDevice(s.T, nil, ""), name: name, role: role}
	self, err := os.Executable()
	s.must(err)
	s.must(durable.WriteFile(m.path(catalog.PluginDir+"/site"),
		fmt.Appendf(nil, "#!/bin/bash\nexec -a site '%s'\n", self), 0o755))
	s.must(os.Symlink(kubeconfig, m.path("/kubeconfig")))
	m.set(tables)
	m.boot()
	return m
}

// set takes keys of the plugin's table, and then any other tables.
func (m member) set(tables string) {
	m.configure(fmt.Sprintf("node.role = %q\n[plugins.site]\nname = %q\n%s", m.role, m.name, tables))
}

func (m member) reload(tables string) {
	m.Helper()
	m.set(tables)
	m.expect("reload", 0)
}
