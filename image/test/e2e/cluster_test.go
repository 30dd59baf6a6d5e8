//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/lab/labimages"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const (
	floating  = fixture.Endpoint
	siteBoard = `
[plugins.kube-vip]
[plugins.tie-breaker]
`
	dropInFile = fixture.DropInFile
)

// site is a lab whose nodes share one board.
type site struct {
	lab     rig.Lab
	options []string
	plan    fixture.Folder
}

func newSite(t *testing.T, planned ...string) site {
	t.Helper()
	s := site{lab: scenario.NewLab(t), plan: fixture.Folder(t.TempDir())}
	s.options = append(scenario.WithKubeVIP(t), "--config", scenario.File(t, "board.toml", siteBoard))
	if len(planned) > 0 {
		scenario.Must(t, s.plan.PlanSite(t.Context(), planned...))
	}
	return s
}

// up boots a node with the drop-in that was planned for it.
func (s site) up(t *testing.T, name string, init osimage.Init, options ...string) scenario.Node {
	t.Helper()
	return s.upWith(t, name, slices.Concat(options, []string{"--init", string(init)}, s.plan.DropIn(name))...)
}

func (s site) upWith(t *testing.T, name string, options ...string) scenario.Node {
	t.Helper()
	return scenario.Up(t, s.lab, name, slices.Concat(s.options, options)...)
}

func waitForAll(t *testing.T, nodes ...scenario.Node) {
	t.Helper()
	for _, node := range nodes {
		node.AwaitStatus(t, node.Rig.Name+" to be ready", func(s scenario.Status) bool { return s.Ready })
	}
}

// awaitMembers wants "NAME:ROLE" for each ready node, and "+" after one that votes.
func awaitMembers(t *testing.T, node scenario.Node, want string) {
	t.Helper()
	node.Await(t, "the members "+want, `got=$(keelson cluster members --json | jq -r 'map(.name + ":" + .role
		+ ({"leader": "+", "voter": "+", "": ""}[.datastore] // "?")
			+ (if .node == "ready" then "" else "?" end)) | join(" ")')
		echo "$got" >&2; [ "$got" = "`+want+`" ]`)
}

const twoAndAWitness = "a:control-plane+ b:control-plane+ w:witness+"

// TestCluster is the life of two nodes, a witness and a worker.
func TestCluster(t *testing.T) {
	s := newSite(t, "a=control-plane", "b=control-plane", "w=witness", "x=worker")
	// The founder comes last, so that each of the others has to wait for it.
	x, w := s.up(t, "x", osimage.OpenRC, withRequiredDropIn(t)...), s.up(t, "w", osimage.Systemd)
	b, a := s.up(t, "b", osimage.OpenRC), s.up(t, "a", osimage.Systemd)
	scenario.Step(t, "three nodes form one cluster, and a worker joins", func(t *testing.T) {
		waitForAll(t, a, b, w, x)
		awaitMembers(t, b, twoAndAWitness+" x:worker")
		wantOutput(t, x, "find /etc/kubernetes /var/lib/keelson -name '*.key'; grep -c PRIVATE "+dropInFile+" || true", "0")
	})
	scenario.Step(t, "pods reach each other", func(t *testing.T) { podsReachEachOther(t, a, "a", "b", "x") })

	const (
		settings = `plugins.kubeadm.coredns.patches = [{kind = "Service", name = "kube-dns", ` +
			`merge = {metadata = {labels = {wanted = "yes"}}}}]`
		dnsService = "kubectl --namespace=kube-system get service kube-dns " +
			"--output=jsonpath={.metadata.resourceVersion}{.metadata.labels.wanted}"
	)
	untouched := a.Shell(t, dnsService)
	scenario.Step(t, "status says who differs", func(t *testing.T) {
		send(t, b, settings, bootstrap.DropInDir+"/dns.toml")
		b.Run(t, "keelson", "reload")
		awaitStatusText(t, a, "coredns: node b differs from the cluster")
		awaitStatusText(t, b, "coredns: node b (this one) differs from the cluster")
		waitForAll(t, a, b)
	})
	writer := startWriter(t, x, a)
	scenario.Step(t, "the founder is cut, and the one that differs changes nothing", func(t *testing.T) {
		writer.outlasts(t, a)
		b.Await(t, "b to be the applier",
			"kubectl --namespace=kube-system get lease keelson-applier --output=jsonpath={.spec.holderIdentity} | grep -x b")
		a.Up(t)
		waitForAll(t, a, b)
		writer.wantNoneLost(t, a)
		wantOutput(t, a, dnsService, untouched)
	})
	scenario.Step(t, "the add-on changes once both agree", func(t *testing.T) {
		send(t, a, settings, bootstrap.DropInDir+"/dns.toml")
		a.Run(t, "keelson", "reload")
		a.Await(t, "the new settings", dnsService+" | grep yes")
		b.Await(t, "nobody to differ", "! keelson status | grep differs >&2")
	})
	for _, victim := range []scenario.Node{b, w} {
		scenario.Step(t, victim.Rig.Name+" is cut", func(t *testing.T) {
			scenario.Soak(t)
			writer.outlasts(t, victim)
			victim.Up(t)
			waitForAll(t, victim)
			writer.wantNoneLost(t, victim)
		})
	}
	scenario.Step(t, "all are cut", func(t *testing.T) {
		scenario.Soak(t)
		writer.awaitMore(t, 3)
		scenario.Must(t, s.lab.Command(t.Context(), "cut", "a", "b", "w").Run())
		// The founder stays off until the other two have shown that they need no help.
		w.Up(t)
		b.Up(t)
		began := time.Now()
		writer.awaitMore(t, 1)
		wantInTime(t, "after the second node was powered on", time.Since(began).Seconds())
		a.Up(t)
		waitForAll(t, a, b, w, x)
		writer.wantNoneLost(t, a)
		wantIdleWitness(t, a)
	})
	scenario.Step(t, "the site's token is rotated, and the worker joins again", func(t *testing.T) {
		scenario.Soak(t)
		old, invitation := x.Shell(t, "cat "+dropInFile), a.Shell(t, "keelson cluster invite --role worker")
		a.Run(t, "keelson", "cluster", "revoke", tokenOf(old).ID())
		rebootedBy(t, x, "keelson drain --allow-stop; keelson cluster leave")
		b.Run(t, "keelson", "cluster", "remove-member", "x")
		awaitMembers(t, a, twoAndAWitness)
		awaitStatusText(t, x, "a drop-in")
		send(t, x, old, dropInFile)
		x.Run(t, "keelson", "reload")
		awaitStatusText(t, x, "the cluster to accept token")
		send(t, x, invitation, dropInFile)
		x.Run(t, "keelson", "reload")
		waitForAll(t, x)
		a.Shell(t, "kubectl delete pods --selector=asks=dns")
		podsReachEachOther(t, a, "x")
		a.Await(t, "the lock of its drain to be free", "keelson drain --dry-run")
	})
}

func awaitStatusText(t *testing.T, node scenario.Node, text string) {
	t.Helper()
	scenario.Eventually(t, node.Rig.Name+" to say "+text, func(ctx context.Context) error {
		if out, err := node.Rig.Run(ctx, "keelson", "status"); !strings.Contains(out, text) {
			return errors.Join(errors.New(out), err)
		}
		return nil
	})
}

func wantIdleWitness(t *testing.T, admin scenario.Node) {
	t.Helper()
	wantOutput(t, admin, `kubectl get node w --output=json |
		jq -r '[.metadata.labels["keelson.dev/role"], .spec.unschedulable,
			any(.spec.taints[]; .key == "keelson.dev/witness")] | map(tostring) | join(" ")'
		kubectl get pods --all-namespaces --field-selector=spec.nodeName=w --output=name |
			grep -v -e etcd -e apiserver -e controller -e scheduler -e proxy || true`,
		"witness true true")
}

// podsReachEachOther has a pod on each node ask CoreDNS's pods, at their own addresses.
func podsReachEachOther(t *testing.T, admin scenario.Node, names ...string) {
	admin.Await(t, "CoreDNS to run", "kubectl --namespace=kube-system rollout status deployment/coredns --timeout=5s")
	servers := admin.Shell(t, `kubectl get pods --namespace=kube-system --selector=k8s-app=kube-dns --output=json |
		jq -r '.items[] | select(.status.podIP and (.metadata.deletionTimestamp | not))
			| .spec.nodeName + "=" + .status.podIP'`)
	crossed := false
	for _, name := range names {
		for i, server := range strings.Fields(servers) {
			on, address, _ := strings.Cut(server, "=")
			crossed = crossed || on != name
			spec, err := json.Marshal(map[string]any{"spec": map[string]any{
				"nodeName": name, "dnsPolicy": "None", "dnsConfig": map[string]any{"nameservers": []string{address}},
			}})
			scenario.Must(t, err)
			admin.Run(t, "kubectl", "run", fmt.Sprint("from-", name, "-", i), "--labels=asks=dns", "--restart=Never",
				"--image="+labimages.ProbeImage, "--overrides="+string(spec), "--", "lookup", rig.ServiceName)
		}
	}
	if !crossed {
		t.Fatalf("no query would leave its node: CoreDNS runs at %q", servers)
	}
	admin.Await(t, "the answers",
		"kubectl wait pods --selector=asks=dns --for=jsonpath={.status.phase}=Succeeded --timeout=10s")
}
