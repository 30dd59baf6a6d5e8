package config_test

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/host/config"
)

func TestADualStackClusterHasTwoSubnetsOfEachKind(t *testing.T) {
	cfg := load(t, files{board: `cluster.pod_subnet = "10.244.0.0/16, FD00:1::/56"`},
		"KEELSON_CLUSTER_SERVICE_SUBNET=10.96.0.0/12,fd00:2::/112")
	restored, err := config.Restore(cfg.Snapshot())
	if err != nil {
		t.Fatal(err)
	}
	cluster := restored.Board.Cluster
	got := fmt.Sprint(cluster.PodSubnet, cluster.PodSubnets(), cluster.ServiceSubnets())
	if want := "10.244.0.0/16 10.244.0.0/16,fd00:1::/56 10.96.0.0/12,fd00:2::/112"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestMistakesInDualStackSubnets(t *testing.T) {
	for pods, want := range map[string]string{
		"":                                    "must not be empty",
		"10.244.0.0/16":                       "both dual-stack in the same order",
		"fd00:1::/56,10.244.0.0/16":           "both dual-stack in the same order",
		"10.244.0.0/16,10.245.0.0/16":         "one of each IP family",
		"10.244.0.0/16,":                      "one of each IP family",
		"10.244.0.0/16,fd00:1::/56,fd00::/56": "one of each IP family",
		"10.244.0.0/16,fd00:1::1/56":          `did you mean "fd00:1::/56"?`,
		"10.244.0.0/16,fd00:2::/56":           "fd00:2::/112 overlaps pod_subnet fd00:2::/56",
	} {
		inRoot(t, files{board: "[cluster]\nservice_subnet = '10.96.0.0/12,fd00:2::/112'\npod_subnet = '" + pods + "'"})
		if _, err := config.Load(config.Sources{Root: "."}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v, want %s", pods, err, want)
		}
	}
}
