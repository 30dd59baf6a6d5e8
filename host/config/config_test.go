package config_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/sdk"
)

const (
	board  = "etc/keelson/config.toml"
	vendor = "etc/keelson/config.d/"
	device = "var/lib/keelson/config.d/"
)

type files = map[string]string

// inRoot makes a device's root the working directory, which keeps names in messages short.
func inRoot(t *testing.T, contents files) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range contents {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

func load(t *testing.T, contents files, environ ...string) *config.Config {
	t.Helper()
	inRoot(t, contents)
	c, err := config.Load(config.Sources{Root: ".", Environ: environ})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func exported(c *config.Config) string {
	return fmt.Sprintf("%+v", []any{c.Board, c.Plugins, c.Components, c.LogLevel, c.MetricsListen})
}

func TestTheShippedConfigIsTheDefaultAndItsExamplesAreValid(t *testing.T) {
	data, err := os.ReadFile("../../config.toml")
	if err != nil {
		t.Fatal(err)
	}
	empty := load(t, nil)
	on := config.Plugin{Enabled: true, Required: true, MemoryLimit: 512 << 20}
	optional := config.Plugin{Enabled: true, MemoryLimit: 512 << 20}
	want := map[string]config.Plugin{
		"node": on, "manifests": on, "kubeadm": on, "failover": optional, "local-storage": optional,
	}
	if !reflect.DeepEqual(empty.Plugins, want) {
		t.Errorf("an empty config runs %v", empty.Plugins)
	}
	if shipped := load(t, files{board: string(data)}); exported(shipped) != exported(empty) {
		t.Errorf("config.toml is %s\nthe default is %s", exported(shipped), exported(empty))
	}
	examples := load(t, files{board: regexp.MustCompile(`(?m)^#(\S)`).ReplaceAllString(string(data), "$1")})
	if examples.Components["longhorn"].Stall != 20*time.Minute || examples.Plugins["longhorn"].MemoryLimit != 256<<20 ||
		examples.Board.Node.Taints[0] != (sdk.Taint{Key: "dedicated", Value: "gateway", Effect: "NoSchedule"}) {
		t.Errorf("the examples gave %s", exported(examples))
	}
	var schema sdk.Object
	if err := json.Unmarshal(config.Schema(nil), &schema); err != nil {
		t.Fatal(err)
	}
	for table := range schema.Object("properties") {
		for key := range schema.Object("properties", table, "properties") {
			if !slices.ContainsFunc(examples.Values(nil), func(v config.Value) bool {
				return strings.HasPrefix(v.Key, table+"."+key) && v.Source != config.DefaultSource
			}) {
				t.Errorf("config.toml does not show %s.%s", table, key)
			}
		}
	}
}

func TestHigherLayersWin(t *testing.T) {
	c := load(t, files{
		board: "[node]\nname='board'\nlabels={a='board',b='board'}\ntaints=['a:NoSchedule']\n" +
			"[plugins.manifests]\nenabled=false",
		vendor + "10.TOML": "\xff\xfe" +
			strings.Join(strings.Split("[node]\r\nname='ten'\r\ntaints=[]\r\nlabels.c='ten'", ""), "\x00") + "\x00",
		vendor + "20.toml":    "\ufeff[node]\nname='twenty'\nlabels.b='twenty'\nlabels.c='twenty'",
		vendor + "20.toml~":   "broken",
		vendor + ".#20.toml":  "broken",
		device + "00-me.toml": "node.name='device'\nnode.role='worker'",
	}, "KEELSON_NODE_ROLE=witness", "KEELSON_CLUSTER_ENGINE=k3s\r", "KEELSON_CLUSTER_POD_SUBNET=10.42.0.0/16",
		"KEELSON_IMAGES_PULL=1",
		"KEELSON_NODE_LABELS_D=7", "KEELSON_COMPONENTS_KUBE_PROXY_STALL=5m", "KEELSON_PLUGINS_TIE_BREAKER_ENABLED=true",
		"KEELSON_PLUGINS_TIE_BREAKER_REQUIRED=false", "KEELSON_CACHE=/x", "KEELSON_TEST_PROGRAMS=/y", "KEELSON_IMAGES=/z",
		"HOME=/")
	got := fmt.Sprint(c.Board.Node, c.Board.Cluster.PodSubnet, c.Board.Images.Pull, c.Components, c.Plugins)
	const want = "{device witness  map[a:board b:twenty c:twenty d:7] map[] []} 10.42.0.0/16 true " +
		"map[kube-proxy:{5m0s 0s}] " +
		"map[failover:{true false  536870912} " +
		"k3s:{true true  536870912} local-storage:{true false  536870912} manifests:{false true  536870912} " +
		"node:{true true  536870912} tie-breaker:{true false  536870912}]"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if err := os.RemoveAll("etc"); err != nil {
		t.Fatal(err)
	}
	restored, err := config.Restore(c.Snapshot())
	if err != nil || exported(restored) != exported(c) || !slices.Equal(restored.Values(nil), c.Values(nil)) {
		t.Errorf("restored %v, %v", restored, err)
	}
	for _, damaged := range []string{"", "{}", string(c.Snapshot()[:40])} {
		if _, err := config.Restore([]byte(damaged)); err == nil {
			t.Errorf("restored %q", damaged)
		}
	}
}

func TestAGivenFileReplacesTheDevicesOwn(t *testing.T) {
	inRoot(t, files{
		board: "broken", device + "a.toml": "broken",
		"b/gw.toml": "node.name='gw'", "b/config.d/a.toml": "node.role='worker'",
	})
	c, err := config.Load(config.Sources{Root: ".", File: "b/gw.toml"})
	if err != nil || c.Board.Node.Name != "gw" || c.Board.Node.Role != sdk.Worker {
		t.Errorf("got %v, %v", c, err)
	}
	_, err = config.Load(config.Sources{File: "absent.toml"})
	if fmt.Sprint(err) != "absent.toml: no such file or directory" {
		t.Errorf("got %v", err)
	}
}

func TestMistakesNameTheLayerThatMadeThem(t *testing.T) {
	inRoot(t, files{
		board:             "[node]\nrole = 'worker'\nnmae = 'a'\n[log]\nlevel = 'inf'\n",
		vendor + "a.toml": "[node]\n\nrole = 'Worker'\n",
	})
	_, err := config.Load(config.Sources{
		Root: ".", Environ: []string{"KEELSON_IMAGES_PULL=maybe", "KEELSON_NODE_INTERFCE=a", "KEELSON_PLUGINS_CDI_X=1"},
	})
	const want = `etc/keelson/config.toml:3: node.nmae: unknown key; did you mean "name"?
etc/keelson/config.toml:5: log.level: "inf" is not one of trace, debug, info, warn, error; did you mean "info"?
etc/keelson/config.d/a.toml:3: node.role: "Worker" is not one of control-plane, worker, witness; did you mean "worker"?
KEELSON_IMAGES_PULL: images.pull: must be true or false, not a string
KEELSON_NODE_INTERFCE: node.interfce: unknown key; did you mean "interface"?
KEELSON_PLUGINS_CDI_X: no plugin of that name has a table; add one, or set KEELSON_PLUGINS_NAME_ENABLED=true`
	if fmt.Sprint(err) != want {
		t.Errorf("got:\n%v\nwant:\n%s", err, want)
	}
}

func TestBadValuesAreRefused(t *testing.T) {
	for line, want := range map[string]string{
		`node.name = "gw-{uuid}"`:                          "{uuid} is not a placeholder",
		`node.name = "Gateway"`:                            "not a node's name",
		`node.name = "{mac}{mac}{mac}{mac}{mac}{mac}"`:     "more than 63",
		`node.interface = "eth 0"`:                         "network interface",
		`node.labels = {"a.b/c" = "two words"}`:            `node.labels."a.b/c": the value`,
		`node.annotations = {"a/b/c" = ""}`:                "the key must be",
		`node.taints = ["a=b"]`:                            "node.taints.0:",
		`node.taints = ["a:Never"]`:                        "the effect",
		`node.taints = ["a:NoExecute", "a=b:NoExecute"]`:   "node.taints.1: an earlier taint",
		`cluster.pod_subnet = "10.0.0.0/8"`:                "cluster.pod_subnet: 10.0.0.0/8 overlaps service_subnet",
		`cluster.service_subnet = "10.244.1.0/24"`:         "cluster.service_subnet: 10.244.1.0/24 overlaps",
		`cluster.pod_subnet = "10.1.2.3/16"`:               `did you mean "10.1.0.0/16"?`,
		`cluster.pod_subnet = "10.1.0.0"`:                  "is not a subnet",
		`cluster.pod_subnet = "fd00::/48"`:                 "both be IPv4",
		`cluster.pod_subnet = "127.0.0.0/16"`:              "reserved",
		`cluster.service_subnet = "10.1.0.0/29"`:           "too small",
		`cluster.domain = "cluster..local"`:                "not a DNS name",
		`cluster.endpoint = "https://a:6443"`:              "must be HOST:PORT",
		`cluster.endpoint = "192.168.1.300:6443"`:          "must be HOST:PORT",
		`cluster.endpoint = "10.96.0.9:6443"`:              "inside the cluster's own subnet",
		`cluster.engine = "../sh"`:                         "cluster.engine:",
		`metrics.listen = "9100"`:                          "not HOST:PORT",
		`plugins.longhorn = true`:                          "must be a table",
		`[[plugins.longhorn]]`:                             "must be a table",
		`[plugins.kube_vip]`:                               `did you mean "kube-vip"?`,
		`[plugin.longhorn]`:                                `did you mean "plugins"?`,
		`plugins.a.sha256 = "abc"`:                         "64 hexadecimal digits",
		`plugins.a.memory_limit = "1KiB"`:                  "at least 16MiB",
		`components.a = { stall = "2h", ceiling = "10m" }`: "longer than the ceiling",
	} {
		inRoot(t, files{board: "\n" + line})
		_, err := config.Load(config.Sources{Root: "."})
		got := fmt.Sprint(err)
		if !strings.HasPrefix(got, board+":2: ") || !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s gave %s; want one line with %s", line, got, want)
		}
	}
}

func TestAFloodOfMistakesIsCutShort(t *testing.T) {
	inRoot(t, files{board: "node.taints = [" + strings.Repeat("1,", 60) + "]"})
	if _, err := config.Load(config.Sources{Root: "."}); !strings.HasSuffix(fmt.Sprint(err), "\nand 10 more mistakes") {
		t.Errorf("got %v", err)
	}
}

func TestMisnamedFilesAreExplained(t *testing.T) {
	inRoot(t, files{board + ".txt": "", vendor + "a.toml": "", vendor + "a - Copy.toml": ""})
	_, err := config.Load(config.Sources{Root: "."})
	got := fmt.Sprint(err)
	if !strings.Contains(got, "rename the file to config.toml") || !strings.Contains(got, "accidental copy of a.toml") {
		t.Errorf("got %v", err)
	}
}

func TestAnEmptyDropInIsRefused(t *testing.T) {
	c := load(t, files{board: "", device + "a.toml": "# nothing yet"})
	if _, err := c.With(device+"a.toml", nil); !strings.Contains(fmt.Sprint(err), "a.toml: the file is empty") {
		t.Errorf("got %v", err)
	}
	for _, name := range []string{vendor + "a.toml", device + "a.toml"} {
		inRoot(t, files{name: ""})
		if _, err := config.Load(config.Sources{Root: "."}); !strings.Contains(fmt.Sprint(err), name+": the file is empty") {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add("[node]\ntaints=['a:NoSchedule']\n[plugins.kube-vip]\npeers=[{password='a'}]", "PLUGINS_KUBE_VIP_BGP={as=1}")
	f.Add("plugins=1", "COMPONENTS__STALL=1s")
	f.Fuzz(func(t *testing.T, text, variable string) {
		snapshot, _ := json.Marshal(sdk.Object{
			"version": 1, "files": []sdk.Object{{"name": "f", "data": []byte(text)}}, "environ": []string{"KEELSON_" + variable},
		})
		c, err := config.Restore(snapshot)
		if err != nil {
			return
		}
		_, err = c.Table("kube-vip", vipSchema(t))
		if err != nil || len(c.Values(map[string]json.RawMessage{"kube-vip": vipSchema(t)})) == 0 {
			t.Errorf("a valid config has no table or values: %v", err)
		}
	})
}
