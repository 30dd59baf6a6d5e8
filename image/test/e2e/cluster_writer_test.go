//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/image/test/scenario"
)

// promisedFailover is checked in a soak only, which has the machine to itself.
const promisedFailover = 20 * time.Second

// writeOnce succeeds if the floating address acknowledges the ConfigMap write-$tried.
const writeOnce = `curl --fail --silent --output /dev/null --connect-timeout 0.5 --max-time 2 \
	--cert /run/admin.pem --cacert /etc/kubernetes/pki/ca.crt \
	--json '{"metadata": {"name": "write-'$tried'"}}' https://` + floating + `/api/v1/namespaces/default/configmaps`

// adminKey prints what writeOnce needs in /run/admin.pem.
const adminKey = `sed -n 's/.*client-.*-data: //p' /etc/kubernetes/admin.conf | while read -r part; ` +
	`do echo "$part" | base64 -d; done`

// writeForEver logs the name and the time of each write that is acknowledged.
const writeForEver = `
while :; do
	tried=$((tried + 1))
	if ` + writeOnce + `
	then echo "write-$tried $(cut -d' ' -f1 /proc/uptime)" >>/run/written; fi
	sleep 0.25
done`

// writer writes until the test ends, from a node that keeps its power.
type writer struct{ node scenario.Node }

func startWriter(t *testing.T, on, admin scenario.Node) writer {
	t.Helper()
	send(t, on, admin.Shell(t, adminKey), "/run/admin.pem")
	on.Run(t, "touch", "/run/written")
	writing := on.Rig.Command(t.Context(), "sh", "-c", writeForEver)
	scenario.Must(t, writing.Start())
	t.Cleanup(func() { _ = writing.Wait() }) // it ends by a signal
	return writer{on}
}

// awaitMore returns how many writes there were before it began.
func (w writer) awaitMore(t *testing.T, writes int) (before string) {
	t.Helper()
	before = w.node.Shell(t, "wc -l </run/written")
	w.node.Await(t, "writes through the floating address",
		fmt.Sprintf("[ $(wc -l </run/written) -ge $((%s + %d)) ]", before, writes))
	return before
}

// outlasts cuts the victim, and finds the longest gap between two acknowledgements.
func (w writer) outlasts(t *testing.T, victim scenario.Node) {
	t.Helper()
	first := w.awaitMore(t, 3)
	victim.Cut(t)
	// Enough to outlast the lease, in case the address moves although its holder lives.
	w.awaitMore(t, 30)
	gap, err := strconv.ParseFloat(w.node.Shell(t,
		`awk 'NR > `+first+` + 1 && $2 - last > gap { gap = $2 - last } { last = $2 } END { print gap }' /run/written`), 64)
	scenario.Must(t, err)
	wantInTime(t, "without "+victim.Rig.Name, gap)
}

func wantInTime(t *testing.T, when string, gap float64) {
	t.Helper()
	t.Logf("%s, the API was not writable for %.1f s", when, gap)
	if !testing.Short() && gap > promisedFailover.Seconds() {
		t.Errorf("that is more than %s", promisedFailover)
	}
}

// wantNoneLost asks a node's own API server.
func (w writer) wantNoneLost(t *testing.T, node scenario.Node) {
	t.Helper()
	wantWritten(t, node, strings.Fields(w.node.Shell(t, "cut -d' ' -f1 /run/written")))
}

func wantWritten(t *testing.T, node scenario.Node, written []string) {
	t.Helper()
	found := strings.Fields(node.Await(t, "a list",
		"kubectl --server=https://127.0.0.1:6443 get configmaps --output=jsonpath={.items[*].metadata.name}"))
	if lost := slices.DeleteFunc(slices.Clone(written), func(name string) bool {
		return slices.Contains(found, name)
	}); len(lost) > 0 {
		t.Fatalf("these acknowledged writes are lost: %q", lost)
	}
	t.Logf("%s has all %d acknowledged writes", node.Rig.Name, len(written))
}
