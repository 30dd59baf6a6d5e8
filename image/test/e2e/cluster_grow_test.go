//go:build e2e

package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const (
	endpointFile = bootstrap.DropInDir + "/endpoint.toml"
	// probeLife changes if the probe pod is replaced or restarted.
	probeLife = "kubectl get pod probe --output=jsonpath={.status.containerStatuses[0].containerID}{.status.podIP}"
)

// withRequiredDropIn is the option for a node that founds no cluster by itself.
func withRequiredDropIn(t *testing.T) []string {
	return []string{
		"--add", scenario.File(t, "required.toml", "plugins.kubeadm.site.required = true\n") + ":/etc/keelson/config.d/",
	}
}

func tokenOf(dropIn string) bootstrap.Token {
	return bootstrap.Token(regexp.MustCompile(`token = "(.*)"`).FindStringSubmatch(dropIn)[1])
}

func TestClusterGrowsAndShrinks(t *testing.T) {
	scenario.Soak(t)
	s := newSite(t)
	a, b := s.upWith(t, "a"), s.upWith(t, "b", "--init", string(osimage.OpenRC))
	w := s.upWith(t, "w", withRequiredDropIn(t)...)
	waitForAll(t, a, b)
	a.StartProbe(t)
	a.Await(t, "the probe to run", "kubectl wait pod probe --for=condition=Ready --timeout=5s")
	a.Shell(t, "kubectl create configmap alone")
	b.Shell(t, "kubectl create configmap its-own")
	idOfA, idOfB, probe := a.Shell(t, clusterID), b.Shell(t, clusterID), a.Shell(t, probeLife)

	scenario.Step(t, "a running node gains an endpoint", func(t *testing.T) {
		wantRefused(t, a, "keelson cluster invite --role witness", "set cluster.endpoint")
		send(t, a, `cluster.endpoint = "`+floating+`"`, endpointFile)
		a.Run(t, "keelson", "reload")
		wantCluster(t, a, idOfA)
		a.Shell(t, "grep -q https://"+floating+" /etc/kubernetes/admin.conf; kubectl get configmap alone")
	})
	scenario.Step(t, "a revoked invitation is refused", func(t *testing.T) {
		dropIn := a.Shell(t, "keelson cluster invite --role witness")
		id := tokenOf(dropIn).ID()
		a.Shell(t, "keelson cluster tokens | grep "+id+"; keelson cluster revoke "+id+"; ! keelson cluster tokens | grep "+id)
		send(t, w, dropIn, dropInFile)
		w.Run(t, "keelson", "reload")
		awaitStatusText(t, w, "the cluster to accept token "+id)
	})
	scenario.Step(t, "a node with a cluster of its own joins, and so does a blank one", func(t *testing.T) {
		send(t, b, a.Shell(t, "keelson cluster invite --role control-plane"), dropInFile)
		send(t, w, a.Shell(t, "keelson cluster invite --role witness"), dropInFile)
		w.Run(t, "keelson", "reload")
		rebootedBy(t, b, "keelson reload")
		// The power fails while it moves its own state to a backup folder, or just after.
		b.Shell(t, "until [ -d /var/lib/etcd/.set-aside/standalone ]; do sleep 0.01; done")
		b.Cut(t)
		b.Up(t)
		wantCluster(t, b, idOfA)
		waitForAll(t, a, w)
		awaitMembers(t, a, twoAndAWitness)
		b.Shell(t, "kubectl get configmap alone; kubectl create configmap together")
		podsReachEachOther(t, a, "a", "b")
	})
	scenario.Step(t, "both leave", func(t *testing.T) {
		wantRefused(t, b, "keelson reset --yes", "counts on this node's vote")
		wantRefused(t, a, "keelson cluster remove-member b", "is running")
		rebootedBy(t, w, "keelson cluster leave")
		awaitMembers(t, a, "a:control-plane+ b:control-plane+")
		rebootedBy(t, b, "keelson drain --allow-stop; keelson cluster leave")
		awaitMembers(t, a, "a:control-plane+")
		awaitStatusText(t, w, "a drop-in")
		wantCluster(t, b, idOfB)
		b.Shell(t, "kubectl get configmap its-own")
		b.Await(t, "the drain to be forgotten", "! keelson status | grep 'out of service' >&2")
		wantRefused(t, a, "keelson cluster leave", "only member")
	})
	scenario.Step(t, "the last gives the endpoint up, and has its objects", func(t *testing.T) {
		a.Shell(t, "rm "+endpointFile+"; keelson reload")
		wantCluster(t, a, idOfA)
		a.Await(t, "the floating address to go", "! ip address | grep 10.77.0.200")
		a.Shell(t, "kubectl get configmap alone together")
		wantOutput(t, a, probeLife, probe)
		a.Await(t, "the other API servers to be forgotten", `
			[ $(kubectl get endpointslice kubernetes --output=jsonpath={.endpoints[*].addresses[*]} | wc -w) = 1 ]
			[ $(kubectl --namespace=kube-system get leases \
				--selector=apiserver.kubernetes.io/identity --output=name | wc -l) = 1 ]`)
	})
}

func TestClusterJoinRollsBack(t *testing.T) {
	scenario.Soak(t)
	s := newSite(t, "absent=control-plane", "b=control-plane", "w=witness")
	node := s.upWith(t, "b")
	node.Wait(t)
	id := node.Shell(t, clusterID)
	node.Shell(t, "kubectl create configmap its-own")
	dropIn, err := os.ReadFile(s.plan.Planned("b"))
	scenario.Must(t, err)
	send(t, node, strings.Replace(string(dropIn), "[plugins.kubeadm.site]\n",
		"[plugins.kubeadm.site]\ngive_up_after = '20s'\n", 1), dropInFile)

	boot := node.BootID(t)
	node.Run(t, "keelson", "reload")
	awaitStatusText(t, node, "the cluster to answer at "+floating)
	node.Await(t, "the next boot", "! grep "+boot+" /proc/sys/kernel/random/boot_id")
	wantCluster(t, node, id)
	awaitStatusText(t, node, "a join was rolled back")
	node.Shell(t, "kubectl get configmap its-own; test ! -e "+dropInFile+
		"; test -s /var/lib/keelson/kubeadm/drop-ins/site.toml")
}
