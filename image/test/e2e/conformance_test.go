//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/test/scenario"
)

// TestBootConformance runs what it can of Kubernetes's own conformance tests.
func TestBootConformance(t *testing.T) {
	scenario.Soak(t)
	c, err := cache.Default(os.Stderr)
	scenario.Must(t, err)
	store, err := programs.NewStore(c, programs.Options{})
	scenario.Must(t, err)
	suite, err := store.Conformance(t.Context())
	scenario.Must(t, err)
	node := scenario.Up(t, scenario.NewLab(t), "a", "--add", suite+":/usr/bin/e2e.test")
	node.Wait(t)

	list, err := os.ReadFile("testdata/conformance.txt")
	scenario.Must(t, err)
	names := slices.DeleteFunc(strings.Split(strings.TrimSpace(string(list)), "\n"), func(line string) bool {
		return line[0] == '#'
	})
	// Most of their time is waiting, so they run side by side, but for those that ask to be alone.
	const shards = 4
	var group errgroup.Group
	for shard := range shards {
		var own []string
		for i := shard; i < len(names); i += shards {
			own = append(own, names[i])
		}
		group.Go(func() error { return runConformance(t, node, fmt.Sprint(shard), "!Serial", own) })
	}
	scenario.Must(t, group.Wait())
	scenario.Must(t, runConformance(t, node, "serial", "Serial", names))

	var results []struct{ Name, State, Failure string }
	scenario.Must(t, json.Unmarshal([]byte(node.Shell(t,
		`jq --slurp '[.[][].SpecReports[] | select(.LeafNodeType == "It" and .State != "skipped")
		| {name: (.ContainerHierarchyTexts + [.LeafNodeText] | join(" ")),
			state: .State, failure: .Failure.Message}] | unique' /tmp/conformance-*.json`)), &results))
	passed := 0
	for _, result := range results {
		if result.State == "passed" {
			passed++
		} else {
			t.Errorf("%s %s: %s", result.Name, result.State, result.Failure)
		}
	}
	t.Logf("%d conformance tests ran, and %d passed", len(results), passed)
	if passed == 0 {
		t.Error("none passed")
	}
}

// runConformance fails only if no report was written: the reports say which tests failed.
func runConformance(t *testing.T, node scenario.Node, name, labels string, focus []string) error {
	const script = `report=/tmp/conformance-$1.json
		e2e.test --kubeconfig=/etc/kubernetes/admin.conf --disable-log-dump --dump-logs-on-failure=false --ginkgo.no-color \
			--ginkgo.label-filter="Conformance && $2" --ginkgo.focus="$3" \
				--ginkgo.json-report=$report >/tmp/conformance-$1.log 2>&1 ||
			[ -s $report ] || { tail /tmp/conformance-$1.log >&2; exit 1; }`
	_, err := node.Rig.Run(t.Context(), "sh", "-ec", script, "sh", name, labels, strings.Join(focus, "|"))
	return err
}
