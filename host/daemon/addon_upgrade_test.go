package daemon_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// releaseComponents stand in for a slot, an engine's upgrade and add-ons, each
// of which goes by files that the test makes in /flags.
func releaseComponents(config siteConfig) []sdk.Component {
	if len(config.Addons) == 0 {
		return nil
	}
	flag := func(ctx context.Context, host *sdk.Host, name string) bool {
		_, err := host.ReadFile(ctx, "/flags/"+name)
		return err == nil
	}
	components := []sdk.Component{{
		Name: sdk.Slot, Before: []string{sdk.EngineFiles},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			return sdk.Ready().WithOutput(sdk.OutputOnTrial, fmt.Sprint(flag(ctx, host, "trial"))), nil
		},
	}, {
		Name: wellknown.KubernetesVersion, Needs: []string{sdk.EngineFiles},
		Apply: func(ctx context.Context, host *sdk.Host) error {
			if onTrial, err := sdk.OnTrial(ctx, host.Facts); onTrial || !flag(ctx, host, "old-kubernetes") {
				return err
			}
			return sdk.Permanent(errors.New("the upgrade failed"))
		},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			flag(ctx, host, "old-kubernetes")
			return sdk.Ready().WithOutput(wellknown.OutputSkewed, fmt.Sprint(flag(ctx, host, "skewed"))), nil
		},
	}}
	for _, name := range config.Addons {
		object := objectAt(addonRef(name), nil)
		object.Set(config.Version, "metadata", "annotations", addon.VersionAnnotation)
		components = append(components, sdk.Component{
			Name: name, Scope: sdk.ClusterScope, Objects: []sdk.Object{object},
			Apply: func(ctx context.Context, host *sdk.Host) error {
				if flag(ctx, host, name+"-refuses") {
					return errors.New("it refuses")
				}
				return nil
			},
			Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
				flag(ctx, host, name+"-refuses")
				differs, err := sdk.Differs(ctx, host.Facts)
				ready := !flag(ctx, host, name+"-down") && (differs || !flag(ctx, host, name+"-slow"))
				return sdk.Status{Ready: ready, Message: "its pods"}, err
			},
		}, sdk.Component{
			Name: name + "-user", Needs: []string{name},
			Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
				_, err := host.Kube.Get(ctx, addonRef(name))
				return sdk.Status{Ready: err == nil, Message: "its add-on"}, nil
			},
		})
	}
	return components
}

func addonRef(name string) sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "ServiceAccount", Namespace: "default", Name: name}
}

func (s *site) addonVersions(names ...string) string {
	var versions []string
	for _, name := range names {
		versions = append(versions, s.get(addonRef(name)).String("metadata", "annotations", addon.VersionAnnotation))
	}
	return strings.Join(versions, ",")
}

func (s *site) wantVersions(want string) {
	s.Helper()
	if got := s.addonVersions("one", "other", "third"); got != want {
		s.Fatalf("the add-ons are at %s, want %s", got, want)
	}
}

func (m member) raise(flags ...string) {
	for _, flag := range flags {
		m.write("/flags/"+flag, "")
	}
}

func (m member) lower(flag string) { m.must(os.Remove(m.path("/flags/" + flag))) }

func (m member) bootOnTrial(tables string) {
	m.halt()
	m.raise("trial")
	m.set(tables)
	m.boot()
	m.expect("wait", 0)
}

const (
	oldAddons = "addons = ['one', 'other']"
	newAddons = "addons = ['one', 'other', 'third']\nversion = '1.2.0'"
)

func TestAddonsFollowTheCommitAndKubernetesOneByOne(t *testing.T) {
	s := newSite(t)
	a := s.add("a", sdk.ControlPlane, oldAddons)
	a.expect("wait", 0)
	a.raise("old-kubernetes")
	a.bootOnTrial(newAddons)
	a.expect("status", 0, "1.1.0", "version 1.2.0, not 1.1.0, which is not applied: this node is on trial",
		"third-user: it does not run until third is installed")
	s.wantVersions("1.1.0,1.1.0,")

	a.raise("one-down")
	a.eventuallySays("why one", "waiting for its pods")
	a.lower("one-down")

	a.lower("trial")
	a.eventuallySays("status", "the upgrade failed", "kubernetes-version comes first, and is not ready")
	a.eventually("the new add-on is installed", func() bool { return s.addonVersions("third") != "" })
	s.wantVersions("1.1.0,1.1.0,1.2.0")

	a.raise("one-refuses", "one-slow")
	a.lower("old-kubernetes")
	a.eventuallySays("status", "it refuses", "one comes first, and is not ready")
	s.wantVersions("1.1.0,1.1.0,1.2.0")
	a.lower("one-refuses")
	a.eventuallySays("why one", "waiting for its pods")
	s.wantVersions("1.2.0,1.1.0,1.2.0")

	a.lower("one-slow")
	a.eventually("every version is the new one", func() bool {
		output, exit := a.keelson("status")
		return exit == 0 && !strings.Contains(output, "1.1.0") && !strings.Contains(output, "warning")
	})
	s.wantVersions("1.2.0,1.2.0,1.2.0")
}

func TestAPeerOnTrialBlocksTheAddonsAndASkewedWorkerIsTainted(t *testing.T) {
	s := newSite(t)
	a := s.add("a", sdk.ControlPlane, oldAddons)
	w := s.add("w", sdk.Worker, oldAddons)
	w.expect("wait", 0)
	const upgraded = oldAddons + "\nversion = '1.2.0'"
	w.raise("skewed")
	w.bootOnTrial(upgraded)
	tainted := func() bool {
		return strings.Contains(fmt.Sprint(s.get(nodeRef("w")).Get("spec", "taints")), wellknown.SkewTaint)
	}
	w.eventually("the worker is tainted, and has told of its trial", func() bool {
		return tainted() && strings.Contains(fmt.Sprint(s.get(nodeRef("w"))), "is on trial")
	})
	a.halt()
	a.set(upgraded)
	a.boot()
	a.eventuallySays("status", "which is not applied: node w is on trial", "a is ready")
	s.wantVersions("1.1.0,1.1.0,")

	w.lower("trial")
	w.lower("skewed")
	a.eventually("the add-ons follow, and the taint goes", func() bool {
		return s.addonVersions("one", "other") == "1.2.0,1.2.0" && !tainted()
	})
}
