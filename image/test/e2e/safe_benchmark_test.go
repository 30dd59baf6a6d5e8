//go:build e2e

package e2e

import (
	"encoding/json"
	"os"
	"testing"

	"keelson.dev/keelson/image/test/scenario"
)

const (
	// benchVariable names a folder that contains kube-bench, built statically, and its folder cfg.
	benchVariable = "KEELSON_TEST_KUBE_BENCH"
	cisBenchmark  = "cis-1.12"
)

// justifiedFailures are the checks that a default node fails, with the reason.
func justifiedFailures() map[string]string {
	return map[string]string{
		"1.1.12": "etcd runs as root in its pod, and the image has no user etcd; the folder is root's, with mode 0700",
		"1.2.19": "the audit log's files have 1 MB and not 100, to save flash wear; a node at rest writes nothing to them",
		"1.2.30": "an add-on that reads its token once would lose the API after an hour; a token ends with its pod",
		"4.1.1": "the kubelet's unit contains no secret, and is on the read-only root; " +
			"systemd shows it to every user anyway",
		"4.2.10": "a control plane's kubelet certificate is renewed offline, even once expired; workers do rotate",
	}
}

func TestSafeCISBenchmark(t *testing.T) {
	scenario.Soak(t)
	dir := os.Getenv(benchVariable)
	if dir == "" {
		t.Skipf("set %s to a folder that contains kube-bench and its cfg", benchVariable)
	}
	node := scenario.Up(t, scenario.NewLab(t), "bench",
		"--add", dir+"/kube-bench:/usr/local/bin/", "--add", dir+"/cfg:/etc/kube-bench/cfg")
	node.Wait(t)
	var report struct {
		Controls []struct {
			Tests []struct {
				Results []struct {
					Number string `json:"test_number"`
					Text   string `json:"test_desc"`
					Status string `json:"status"`
				} `json:"results"`
			} `json:"tests"`
		}
	}
	out := node.Run(t, "kube-bench", "run", "--json", "--benchmark="+cisBenchmark,
		"--config-dir=/etc/kube-bench/cfg", "--targets=master,etcd,controlplane,node,policies")
	scenario.Must(t, json.Unmarshal([]byte(out), &report))

	counts, justified := map[string]int{}, justifiedFailures()
	for _, control := range report.Controls {
		for _, group := range control.Tests {
			for _, check := range group.Results {
				if counts[check.Status]++; check.Status != "FAIL" {
					continue
				}
				if justified[check.Number] == "" {
					t.Errorf("%s fails: %s", check.Number, check.Text)
				}
				delete(justified, check.Number)
			}
		}
	}
	for number := range justified {
		t.Errorf("%s no longer fails: take it off the list, and out of docs/tested.md", number)
	}
	t.Logf("%s: %v", cisBenchmark, counts)
}
