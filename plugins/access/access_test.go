package access

import (
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	source        = "/engine/admin.conf"
	adminFileName = "access-kubeconfig"
	debugFileName = "access-debug-kubeconfig"
)

func start(t *testing.T, table string) *plugintest.Device {
	t.Helper()
	device := plugintest.Start(t, New(), table)
	device.Facts.SetOutput(sdk.EngineFiles, sdk.OutputKubeconfig, source)
	device.WriteFile(source, "clusters: [{cluster: {server: 'https://127.0.0.1:7443'}}]\n"+
		"users: [{user: {client-key-data: a2V5}}]")
	return device
}

func wantSecret(t *testing.T, device *plugintest.Device, file string, parts ...string) {
	t.Helper()
	addontest.WantText(t, device.ReadFile(file), parts...)
	if info, err := os.Stat(device.Path(file)); err != nil || info.Mode() != 0o600 {
		t.Errorf("%s is not 0600: %v, %v", file, info, err)
	}
}

// issue does the controller manager's part.
func issue(device *plugintest.Device, account, token string) {
	device.Kube.Edit(tokenSecret(account), func(secret sdk.Object) {
		secret["data"] = sdk.Object{"token": base64.StdEncoding.EncodeToString([]byte(token)), "ca.crt": "Y2E="}
	})
}

func startAdmin(t *testing.T, file string) *plugintest.Device {
	t.Helper()
	device := start(t, fmt.Sprintf("kubeconfig = %q", file))
	device.Converge(adminName)
	issue(device, adminAccount, "first")
	return device
}

func TestTheAdminKubeconfigIsSecretAndCanBeRevoked(t *testing.T) {
	device := startAdmin(t, "/run/agent/config")
	device.Converge(adminFileName)
	issue(device, adminAccount, "renewed")
	addontest.WantUnready(t, device.Check(adminFileName), "out of date")
	device.Converge(adminFileName)
	if err := os.Chmod(device.Path("/run/agent/config"), 0o644); err != nil {
		t.Fatal(err)
	}
	addontest.WantUnready(t, device.Check(adminFileName), "mode 0644")
	device.Converge(adminFileName)
	wantSecret(t, device, "/run/agent/config", "token: renewed", "https://127.0.0.1:7443")
	if strings.Contains(device.ReadFile("/run/agent/config"), "client-key") {
		t.Error("it contains the engine's key")
	}
}

func TestTheAdminKubeconfigIsThereWhileItsUserIsDeferred(t *testing.T) {
	for from, output := range map[string]string{sdk.Slot: sdk.OutputOnTrial, adminName: wellknown.OutputUninstalled} {
		device := start(t, `kubeconfig = "/run/agent/config"`)
		device.Apply(adminFileName)
		if strings.Contains(fmt.Sprint(device.Writes()), adminAccount) {
			t.Error("it makes an account that the host would apply itself")
		}
		device.Facts.SetOutput(from, output, "true")
		addontest.WantUnready(t, device.Check(adminFileName), "is missing")
		device.Apply(adminFileName)
		issue(device, adminAccount, "early")
		device.Converge(adminFileName)
		wantSecret(t, device, "/run/agent/config", "token: early")

		device.Facts.SetOutput(from, output, "false")
		device.Converge(adminName)
		device.Converge(adminFileName)
		wantSecret(t, device, "/run/agent/config", "token: early")
	}
	// The host runs nothing that needs what is not installed.
	if file := adminComponents("/config")[1]; slices.Contains(file.Needs, adminName) {
		t.Errorf("%s needs %s", file.Name, adminName)
	}
}

func TestNoKubeconfigIsLeftBehind(t *testing.T) {
	device := startAdmin(t, "/first")
	device.Converge(adminFileName)
	device.Describe(`kubeconfig = "/second"`)
	addontest.WantText(t, fmt.Sprint(device.Converge(adminFileName)), "remove /first", "write /second")
	device.Remove(adminFileName, sdk.Removal{})
	addontest.WantText(t, fmt.Sprint(device.Writes()), "remove /second")
	device.Describe("")
	addontest.WantText(t, fmt.Sprint(device.Converge(adminName)), "delete Secret", "delete ClusterRoleBinding")
}

func TestOthersFilesAreNeverOverwritten(t *testing.T) {
	reasons := map[string]string{source: "did not write", "/theirs": "did not write", "/engine": "is a folder"}
	for file, reason := range reasons {
		device := startAdmin(t, file)
		device.WriteFile("/theirs", "a kubeconfig")
		device.Writes()
		addontest.WantText(t, fmt.Sprint(device.TryApply(adminFileName)), reason)
		device.Remove(adminFileName, sdk.Removal{})
		if writes := device.Writes(); len(writes) > 0 {
			t.Errorf("with %s it did %q", file, writes)
		}
	}
	for _, ours := range []string{"", header + "from before a factory reset"} {
		device := startAdmin(t, "/ours")
		device.WriteFile("/ours", ours)
		device.Converge(adminFileName)
	}
}

func TestTheDebugKubeconfigFollowsItsTokenAndGoesWithItsUser(t *testing.T) {
	device := start(t, `debug.kubeconfig = "/run/debug"`)
	device.Converge(debugName)
	device.Apply(debugFileName)
	addontest.WantUnready(t, device.Check(debugFileName), "put a token")
	for _, token := range []string{"one", "two"} {
		issue(device, account, token)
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
		`kubeconfig = "config"`:                          "absolute",
		`kubeconfig = "/etc/kubernetes/admin.conf"`:      "belongs to the Kubernetes engine",
		`debug.kubeconfig = "/etc/rancher/k3s/k3s.yaml"`: "belongs to the Kubernetes engine",
		`registration = "/run/dir/"`:                     "absolute",
		"kubeconfig = '/a'\ndebug.kubeconfig = '/a'":     "the same file",
		`debug.server = "gateway:6443"`:                  "debug.server",
		`debug.api_groups = ["*"]`:                       "Secrets",
		`debug.api_groups = [""]`:                        "Secrets",
	} {
		addontest.WantRefusal(t, device, table, reason)
	}
}
