//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	agentBoard = siteBoard + `
[plugins.control-agent]
[plugins.upgrade]
settle = "2s"
`
	// rolloutRow is what an operator sees, less the age.
	rolloutRow = `sleep 1; kubectl get osupgrades next --no-headers --request-timeout=5s | awk '{ $5 = ""; print }'`
)

func applyUpgrade(t *testing.T, node scenario.Node, release scenario.Release) {
	t.Helper()
	node.Await(t, "the OSUpgrade to be accepted", fmt.Sprintf(`kubectl apply --filename=- <<END
apiVersion: keelson.dev/v1alpha1
kind: OSUpgrade
metadata: {name: next}
spec:
  version: %q
  image: {url: %q, sha256: %q}
END`, release.Version, release.URL, release.SHA256))
}

// awaitRollout logs each row of "kubectl get osupgrades" until one has all the
// wanted parts. The time limit is for each row, and a failure ends the wait.
func awaitRollout(t *testing.T, node scenario.Node, wants ...string) {
	t.Helper()
	for row := ""; slices.ContainsFunc(wants, func(want string) bool { return !strings.Contains(row, want) }); {
		if strings.Contains(row, " Failed ") {
			t.Fatalf("waited for %q, and the rollout has failed", wants)
		}
		scenario.Eventually(t, "the rollout to move on", func(ctx context.Context) error {
			out, err := node.Rig.Run(ctx, "sh", "-c", rolloutRow)
			if out = strings.TrimSpace(out); err != nil || !strings.HasPrefix(out, "next ") || out == row {
				return errors.Join(fmt.Errorf("it is at %q", row), err)
			}
			row = out
			return nil
		})
		t.Log(row)
	}
}

// TestUpgradeRolloutStops has a Guard, and then a bad release, keep a worker on the old one.
func TestUpgradeRolloutStops(t *testing.T) {
	scenario.Soak(t)
	const board = agentBoard + "trial = '30s'\n[plugins.obstacle]\n"
	const obstruct = "mkdir -p /var/obstacle; touch /var/obstacle/refuse"
	s := newSite(t, "a=control-plane", "w=worker")
	s.options = append(s.options, "--config", scenario.File(t, "board.toml", board),
		"--add", buildObstacle(t)+":"+vendorPlugins)
	releases := scenario.NewReleases(t, s.lab)
	bad := releases.Make(t, "2.0", slices.Concat(s.options, []string{
		"--config", scenario.File(t, "board.toml", board+"stuck = true\n"),
	})...)
	hostless := slices.Concat(s.options, []string{"--remove", "/usr/bin/keelson"})
	s.options = releases.Options("1.0", s.options...)
	a, w := s.up(t, "a", osimage.Systemd), s.up(t, "w", osimage.Systemd)
	releases.ServeTo(t, a, w)

	scenario.Step(t, "each Node tells its readiness and release", func(t *testing.T) {
		waitForAll(t, a, w)
		a.Await(t, "the conditions", "kubectl wait node/a node/w --for=condition=KeelsonReady --timeout=5s")
		wantOutput(t, a, `kubectl get nodes --output=jsonpath='{.items[*].metadata.annotations.keelson\.dev/release}'`,
			"1.0 1.0")
	})
	scenario.Step(t, "the agent has no privilege", func(t *testing.T) {
		process := w.Shell(t, `cat "$(dirname "$(find /proc/[0-9]*/exe -lname /keelson-agent 2>/dev/null | `+
			`head -1)")/status"`)
		wantIn(t, process, "Uid:\t65532\t", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1")
	})
	boot := a.BootID(t)
	scenario.Step(t, "a Guard blocks the rollout", func(t *testing.T) {
		a.Shell(t, obstruct)
		applyUpgrade(t, a, bad)
		awaitRollout(t, a, "Held 0/2", "a: Held, w: Pending", "a: obstacle refuses the upgrade: a batch is running")
		a.Await(t, "the Event", "kubectl describe osupgrades | grep 'Warning *NodeHeld.*a batch is running'")
		if a.BootID(t) != boot {
			t.Fatal("the node rebooted")
		}
	})
	scenario.Step(t, "a release that falls back says why", func(t *testing.T) {
		a.Run(t, "rm", "/var/obstacle/refuse")
		awaitRollout(t, a, "Failed 0/2", "a: FellBack, w: Pending", "the sensor does not answer")
		boot = a.BootID(t)
	})
	scenario.Step(t, "it is not tried again", func(t *testing.T) {
		waitForAll(t, a, w)
		a.Shell(t, obstruct)
		a.Run(t, "kubectl", "delete", "osupgrade", "next")
		applyUpgrade(t, a, bad)
		awaitRollout(t, a, "Failed 0/2", "a: FellBack, w: Pending", "the sensor does not answer")
		wantIn(t, w.Run(t, "keelson", "upgrade", "--json"), `"Idle"`)
		if a.BootID(t) != boot {
			t.Fatal("the node rebooted")
		}
	})
	scenario.Step(t, "until someone asks", func(t *testing.T) {
		a.Shell(t, `kubectl patch osupgrade next --type=merge --patch='{"spec": {"retry": 1}}'
			kubectl wait osupgrade next --for=condition=Failed=false --timeout=3m`)
		awaitRollout(t, a, "a: Held", "a batch is running")
	})
	scenario.Step(t, "deleting it withdraws the request", func(t *testing.T) {
		a.Run(t, "kubectl", "delete", "osupgrade", "next")
		a.Await(t, "the node to forget it", `keelson upgrade --json | grep '"Idle"'`)
	})
	scenario.Step(t, "one whose host never starts says so", func(t *testing.T) {
		a.Run(t, "rm", "/var/obstacle/refuse")
		applyUpgrade(t, a, releases.Make(t, "3.0", hostless...))
		awaitRollout(t, a, "Failed 0/2", "a: FellBack, w: Pending", "never started")
	})
}

// TestUpgradeOfACluster takes three nodes to the next minor of Kubernetes while one of them writes.
func TestUpgradeOfACluster(t *testing.T) {
	scenario.Soak(t)
	s := newSite(t, "a=control-plane", "b=control-plane", "c=control-plane")
	s.options = append(s.options, "--config", scenario.File(t, "board.toml", agentBoard))
	releases := scenario.NewReleases(t, s.lab)
	next := releases.Make(t, "2.0", slices.Concat(s.options, []string{"--kubernetes", newerKubernetes})...)
	s.options = append(releases.Options("1.0", s.options...), "--kubernetes", olderKubernetes)
	a, b, c := s.up(t, "a", osimage.Systemd), s.up(t, "b", osimage.Systemd), s.up(t, "c", osimage.Systemd)
	releases.ServeTo(t, a, b, c)
	waitForAll(t, a, b, c)
	awaitMembers(t, a, "a:control-plane+ b:control-plane+ c:control-plane+")
	wantKubernetes(t, a, "v"+olderKubernetes, 15)

	stopWriting := keepWriting(t, a, c)
	applyUpgrade(t, a, next)
	awaitRollout(t, c, "b: Succeeded")
	awaitRollout(t, a, "Succeeded 3/3")
	written := stopWriting()
	waitForAll(t, a, b, c)
	wantWritten(t, b, written)
	wantOutput(t, a, "kubectl get events --field-selector=reason=NodeStuck --output=jsonpath='{.items[*].message}'", "")
	wantKubernetes(t, a, "v"+newerKubernetes, 15)
	wantOutput(t, a, `kubectl get nodes `+
		`--output=jsonpath='{.items[*].metadata.annotations.keelson\.dev/release}{.items[*].spec.unschedulable}'`,
		"2.0 2.0 2.0")
}

// TestUpgradeOfAWorker takes three releases to reach the next minor: one that falls
// back once its kubelet has run, one whose API server does not start, and a good one.
func TestUpgradeOfAWorker(t *testing.T) {
	scenario.Soak(t)
	const board = agentBoard + "trial = '3m'\n[plugins.obstacle]\nunordered = true\n"
	s := newSite(t, "a=control-plane", "w=worker")
	s.options = append(s.options, "--config", scenario.File(t, "board.toml", board),
		"--add", buildObstacle(t)+":"+vendorPlugins)
	releases := scenario.NewReleases(t, s.lab)
	newer := func(version, moreBoard string) scenario.Release {
		return releases.Make(t, version, slices.Concat(s.options, []string{
			"--kubernetes", newerKubernetes, "--config", scenario.File(t, "board.toml", board+moreBoard),
		})...)
	}
	bad, good := newer("2.0", "stuck = true\n"), newer("2.2", "")
	misspelt := newer("2.1", "[plugins.kubeadm]\nupgrade_timeout = '1m'\nextra_args.api_server = { no-such-flag = 'x' }\n")
	s.options = append(releases.Options("1.0", s.options...), "--kubernetes", olderKubernetes)
	a, w := s.up(t, "a", osimage.Systemd), s.up(t, "w", osimage.Systemd)
	releases.ServeTo(t, a, w)
	waitForAll(t, a, w)

	scenario.Step(t, "on trial only the kubelet is newer", func(t *testing.T) {
		applyUpgrade(t, a, bad)
		awaitRollout(t, a, "a: Trial", "the sensor does not answer")
		awaitKubernetes(t, a, newerKubernetes, olderKubernetes, olderKubernetes)
	})
	scenario.Step(t, "falling back leaves all on the older minor", func(t *testing.T) {
		awaitRollout(t, a, "Failed 0/2", "a: FellBack, w: Pending")
		waitForAll(t, a, w)
		wantKubernetes(t, a, "v"+olderKubernetes, 7)
	})
	scenario.Step(t, "a failed upgrade of Kubernetes halts the rollout", func(t *testing.T) {
		a.Run(t, "kubectl", "delete", "osupgrade", "next")
		applyUpgrade(t, a, misspelt)
		awaitRollout(t, a, "Held 0/2", "a: Stuck, w: Pending", olderKubernetes+" runs again")
		awaitKubernetes(t, a, newerKubernetes, olderKubernetes, olderKubernetes)
		wantIn(t, w.Run(t, "keelson", "upgrade", "--json"), `"Idle"`)
	})
	scenario.Step(t, "the next release fixes it, and the worker follows", func(t *testing.T) {
		a.Run(t, "kubectl", "delete", "osupgrade", "next")
		applyUpgrade(t, a, good)
		awaitRollout(t, a, "Succeeded 2/2")
		wantKubernetes(t, a, "v"+newerKubernetes, 7)
	})
}

func buildObstacle(t *testing.T) string {
	t.Helper()
	program, err := fixture.Folder(t.TempDir()).Compile(t.Context(), "obstacle")
	scenario.Must(t, err)
	return program
}

// wantKubernetes counts every kubelet, and the pods of the control plane and of kube-proxy.
func wantKubernetes(t *testing.T, node scenario.Node, version string, count int) {
	t.Helper()
	node.Await(t, "all of Kubernetes to be "+version,
		`got=$(kubectl get nodes,pods --namespace=kube-system --output=json | jq -r '[.items[]
		| .status.nodeInfo.kubeletVersion
			// (.spec.containers[].image | select(startswith("registry.k8s.io/kube-")) | sub(".*:"; ""))]
				| "\(length) \(unique | join(","))"')
		echo "$got" >&2; [ "$got" = "`+fmt.Sprint(count, " ", version)+`" ]`)
}

// keepWriting is one client, which writes through the floating address from
// whichever of the nodes is up. The test keeps the acknowledgements.
func keepWriting(t *testing.T, nodes ...scenario.Node) (stop func() (acknowledged []string)) {
	ctx, cancel := context.WithCancel(t.Context())
	var (
		writing sync.WaitGroup
		written []string
		gap     time.Duration
		last    = time.Now()
	)
	writing.Go(func() {
		for tried, at := 0, 0; ctx.Err() == nil; tried++ {
			name, script := fmt.Sprint("write-", tried),
				fmt.Sprintf("tried=%d; [ -s /run/admin.pem ] || %s >/run/admin.pem; %s", tried, adminKey, writeOnce)
			attempt, end := context.WithTimeout(ctx, 10*time.Second)
			if _, err := nodes[at].Rig.Run(attempt, "sh", "-c", script); err == nil {
				written, gap, last = append(written, name), max(gap, time.Since(last)), time.Now()
			} else {
				at = (at + 1) % len(nodes)
			}
			end()
			time.Sleep(500 * time.Millisecond)
		}
	})
	halt := func() {
		cancel()
		writing.Wait()
	}
	t.Cleanup(halt)
	return func() []string {
		halt()
		gap = max(gap, time.Since(last))
		t.Logf("%d writes were acknowledged, at most %.1f s apart", len(written), gap.Seconds())
		if len(written) == 0 || gap > time.Minute {
			t.Error("the client did not write all along")
		}
		return written
	}
}
