package access

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
)

const (
	source        = "/engine/admin.conf"
	copyName      = "access-kubeconfig"
	debugFileName = "access-debug-kubeconfig"
)

func start(t *testing.T, table string) *plugintest.Device {
	t.Helper()
	device := plugintest.Start(t, New(), table)
	device.Facts.SetOutput(sdk.EngineFiles, sdk.OutputKubeconfig, source)
	device.WriteFile(source, "clusters: [{cluster: {server: 'https://127.0.0.1:7443'}}]")
	return device
}

func wantSecret(t *testing.T, device *plugintest.Device, file string, parts ...string) {
	t.Helper()
	addontest.WantText(t, device.ReadFile(file), parts...)
	if info, err := os.Stat(device.Path(file)); err != nil || info.Mode() != 0o600 {
		t.Errorf("%s is not 0600: %v, %v", file, info, err)
	}
}

func TestTheCopyIsKeptFreshAndSecret(t *testing.T) {
	device := start(t, `kubeconfig = "/run/agent/config"`)
	device.Converge(copyName)
	device.WriteFile(source, "renewed")
	addontest.WantUnready(t, device.Check(copyName), "out of date")
	device.Converge(copyName)
	if err := os.Chmod(device.Path("/run/agent/config"), 0o644); err != nil {
		t.Fatal(err)
	}
	addontest.WantUnready(t, device.Check(copyName), "mode 0644")
	device.Converge(copyName)
	wantSecret(t, device, "/run/agent/config", "renewed")
}

func TestNoCopyIsLeftBehind(t *testing.T) {
	device := start(t, `kubeconfig = "/first"`)
	device.Converge(copyName)
	device.Describe(`kubeconfig = "/second"`)
	addontest.WantText(t, fmt.Sprint(device.Converge(copyName)), "remove /first", "write /second")
	device.Remove(copyName, sdk.Removal{})
	addontest.WantText(t, fmt.Sprint(device.Writes()), "remove /second")
}

func TestTheEnginesFilesAreNeverTheCopy(t *testing.T) {
	for file, reason := range map[string]string{source: "the engine's own", "/engine": "is a folder"} {
		device := start(t, fmt.Sprintf("kubeconfig = %q", file))
		addontest.WantText(t, fmt.Sprint(device.TryApply(copyName)), reason)
		device.Remove(copyName, sdk.Removal{})
		if writes := device.Writes(); len(writes) > 0 {
			t.Errorf("with %s it did %q", file, writes)
		}
	}
}

func TestTheDebugKubeconfigFollowsItsTokenAndGoesWithItsUser(t *testing.T) {
	device := start(t, `debug.kubeconfig = "/run/debug"`)
	device.Converge(debugName)
	device.Apply(debugFileName)
	addontest.WantUnready(t, device.Check(debugFileName), "put a token")
	for token, encoded := range map[string]string{"one": "b25l", "two": "dHdv"} {
		device.Kube.Edit(tokenSecret(), func(secret sdk.Object) { secret["data"] = sdk.Object{"token": encoded, "ca.crt": "Y2E="} })
		device.Converge(debugFileName)
		wantSecret(t, device, "/run/debug", "token: "+token, "https://192.0.2.10:7443", "Y2E=")
	}
	device.Board.Cluster.Endpoint = "api.example.com:6443"
	device.Describe(`debug.kubeconfig = "/run/debug"`)
	device.Converge(debugFileName)
	wantSecret(t, device, "/run/debug", "https://api.example.com:6443")

	device.Describe("")
	writes := slices.Concat(device.Converge(debugName), device.Converge(debugFileName))
	addontest.WantText(t, fmt.Sprint(writes), "delete Secret", "delete ClusterRoleBinding", "remove /run/debug")
}

func TestTheDebugUserOnlyReadsAndNeverASecret(t *testing.T) {
	device := start(t, `debug = {kubeconfig = "/run/debug", api_groups = ["kubevirt.io"]}`)
	rules := addon.Find(device.Render(debugName), "ClusterRole", account).Objects("rules")
	addontest.WantText(t, fmt.Sprint(rules), "kubevirt.io")
	for _, rule := range rules {
		core := slices.Contains(rule.Strings("apiGroups"), "")
		dangerous := slices.ContainsFunc(rule.Strings("resources"), func(resource string) bool {
			return resource == "secrets" || (resource != "pods/log" && strings.ContainsAny(resource, "*/"))
		})
		if (core && dangerous) || !slices.Equal(rule.Strings("verbs"), []string{"get", "list", "watch"}) {
			t.Errorf("it has the rule %v", rule)
		}
	}
}

func TestBadTablesAreRefused(t *testing.T) {
	device := plugintest.New(t, New())
	for table, reason := range map[string]string{
		`kubeconfig = "config"`:                      "absolute",
		`registration = "/run/dir/"`:                 "absolute",
		"kubeconfig = '/a'\ndebug.kubeconfig = '/a'": "the same file",
		`debug.server = "gateway:6443"`:              "debug.server",
		`debug.api_groups = ["*"]`:                   "Secrets",
		`debug.api_groups = [""]`:                    "Secrets",
	} {
		addontest.WantRefusal(t, device, table, reason)
	}
}
