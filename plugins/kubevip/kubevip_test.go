package kubevip

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/factoryreset"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
)

const manifestFile = "/pods/kube-vip.yaml"

type rig struct {
	*plugintest.Device
	t   *testing.T
	net *fakeNetwork
}

func newRig(t *testing.T) rig {
	t.Helper()
	r := rig{t: t, net: &fakeNetwork{}}
	r.net.add("192.0.2.9")
	r.Device = plugintest.New(t, definition(r.net))
	addontest.Install(t, r.Root, name)
	r.Board.Cluster.Endpoint = "192.0.2.9:6443"
	r.Facts.SetOutput(sdk.EngineFiles, sdk.OutputStaticPodDir, "/pods")
	r.Facts.SetOutput(sdk.EngineFiles, sdk.OutputKubeconfig, "/admin.conf")
	r.found("first")
	return r
}

func (r rig) found(authority string) {
	r.WriteFile("/admin.conf",
		"clusters: [{cluster: {server: 'https://192.0.2.9:6443', certificate-authority-data: "+authority+"}}]\n"+
			"users: [{user: {client-key-data: admin-key}}]")
}

func (r rig) want(text string, wants ...string) {
	r.t.Helper()
	for _, want := range wants {
		if absent, negated := strings.CutPrefix(want, "!"); strings.Contains(text, absent) == negated {
			r.t.Errorf("want %q in:\n%s", want, text)
		}
	}
}

func (r rig) wantGone() {
	r.t.Helper()
	for _, path := range []string{manifestFile, kubeconfigFile, tokenFile} {
		if _, err := os.Stat(r.Path(path)); err == nil {
			r.t.Errorf("%s is left", path)
		}
	}
	wantFloating(r.t, r.net, "[]")
}

const atOnce = "token_wait = '0s'\n"

func (r rig) issueToken() {
	r.Converge(rbacName)
	r.want(r.Check(tokenName).Message, "to put a token in")
	secret := tokenSecret()
	secret.Set(base64.StdEncoding.EncodeToString([]byte("narrow")), "data", "token")
	r.Kube.Put(secret)
	r.Converge(tokenName)
}

func TestTheFirstStartWaitsForTheToken(t *testing.T) {
	r := newRig(t)
	r.Describe("token_wait = '1h'")
	r.Converge(podName)
	if _, err := os.Stat(r.Path(manifestFile)); err == nil || r.Check(podName).RecheckIn <= 0 {
		t.Error("the pod did not wait, or would wait for ever")
	}
	r.issueToken()
	r.Converge(podName)
	r.want(r.ReadFile(manifestFile), "192.0.2.9")
	r.want(r.ReadFile(kubeconfigFile), "token: narrow", "!admin-key")

	r.found("second")
	r.Converge(podName)
	r.want(r.ReadFile(kubeconfigFile), "admin-key", "!narrow")
}

func TestTheWaitForTheTokenBeginsWithTheEnginesFilesAndEnds(t *testing.T) {
	const wait = 500 * time.Millisecond
	r := newRig(t)
	r.Describe(fmt.Sprintf("token_wait = %q", wait))
	time.Sleep(wait) // as a founder asks its peers first
	began := time.Now()
	r.Converge(podName)
	if _, err := os.Stat(r.Path(manifestFile)); err == nil && time.Since(began) < wait {
		t.Error("the wait was over before the pod could have started")
	}
	time.Sleep(wait)
	r.Converge(podName)
	r.want(r.ReadFile(kubeconfigFile), "admin-key")
}

func TestCredentialWorksAtBootstrapAndIsThenNarrowed(t *testing.T) {
	r := newRig(t)
	r.Describe(atOnce)
	if r.Converge(podName); !slices.Contains(r.Component(podName).Before, sdk.Kubelet) {
		t.Error("the kubelet does not wait for the pod")
	}
	bootstrap := r.ReadFile(manifestFile)
	r.want(bootstrap, "192.0.2.9", "kube-vip:v", "vip_nodename", "!svc_enable", "!admin-key")
	r.want(r.ReadFile(kubeconfigFile), "admin-key", "https://127.0.0.1:6443", "!192.0.2.9")

	r.issueToken()
	if r.Converge(podName); r.ReadFile(manifestFile) == bootstrap {
		t.Error("the pod is not restarted with its new credential")
	}
	r.want(r.ReadFile(kubeconfigFile), "token: narrow", "!admin-key")
	r.want(r.Check(name).Message, "the kubelet to start")

	r.found("second")
	r.Converge(podName)
	r.want(r.ReadFile(kubeconfigFile), "admin-key", "!narrow")
}

func TestPodGoesWithTheRoleOrTheEndpoint(t *testing.T) {
	for _, change := range []func(*sdk.Board){
		func(b *sdk.Board) { b.Node.Role = sdk.Witness },
		func(b *sdk.Board) { b.Cluster.Endpoint = "" },
	} {
		r := newRig(t)
		r.Describe(atOnce)
		r.Converge(podName)
		change(&r.Board)
		r.Describe("")
		r.Converge(podName)
		r.wantGone()
	}
}

func TestRemovalProtectsTheEndpointAndWaitsForTheContainer(t *testing.T) {
	r := newRig(t)
	r.Describe("")
	_, err := r.TryRemove(podName, sdk.Removal{DryRun: true})
	r.want(fmt.Sprint(err), "change cluster.endpoint")
	r.Board.Cluster.Endpoint = ""
	r.Describe(atOnce + `address = "192.0.2.9"`)
	r.Converge(podName)
	r.Runtime.SetRunning(sdk.Container{Name: name, Namespace: namespace})
	r.want(r.Remove(podName, sdk.Removal{}).Message, "the kubelet to stop")
	if r.Runtime.SetRunning(); !r.Remove(podName, sdk.Removal{}).Ready {
		t.Error("the removal does not end")
	}
	r.wantGone()
}

func TestRanges(t *testing.T) {
	r := newRig(t)
	if r.Describe(""); len(r.Component(rangesName).Objects)+len(r.Component(rangesName).Images) > 0 {
		t.Error("there is a cloud provider with no ranges")
	}
	r.Describe(atOnce + `ranges = ["192.0.2.10-192.0.2.20", "192.0.2.32/28"]`)
	objects := r.Component(rangesName).Objects
	r.want(addon.Find(objects, "ConfigMap", "kubevip").String("data", "range-global"),
		"192.0.2.10-192.0.2.20,192.0.2.33-192.0.2.46")
	r.want(fmt.Sprint(addon.Find(objects, "Deployment", "kube-vip-cloud-provider")), "witness", "IfNotPresent")
	r.Converge(podName)
	r.want(r.ReadFile(manifestFile), "svc_enable")
}

func TestThePodStartsWithoutALinkAndServesBothFamilies(t *testing.T) {
	for _, endpoint := range []string{"192.0.2.9:6443", "[2001:db8::9]:6443", ""} {
		r := newRig(t)
		r.Board.Cluster.Endpoint = endpoint
		r.Describe(atOnce + `ranges = ["192.0.2.32/28", "2001:db8::100/124"]`)
		r.Converge(podName)
		r.want(strings.Join(strings.Fields(r.ReadFile(manifestFile)), " "),
			`vip_allow_interface_not_up value: "true"`, `vip_subnet value: "32,128"`)
	}
}

func TestBadConfig(t *testing.T) {
	r := newRig(t)
	for table, want := range map[string]string{
		`ranges = ["192.0.2.20-192.0.2.10"]`:         "is not a range",
		`ranges = ["192.0.2.1-2001:db8::1"]`:         "is not a range",
		`ranges = ["192.0.2.0/24"]`:                  "overlaps address",
		`ranges = ["10.244.0.0/28"]`:                 "overlaps cluster.pod_subnet",
		`ranges = ["192.0.3.0/24", "192.0.3.16/28"]`: "overlaps ranges.0",
		`address = "127.0.0.1"`:                      "must be unicast",
	} {
		_, err := r.TryDescribe(table)
		r.want(fmt.Sprint(err), want)
	}
	for endpoint, want := range map[string]string{
		"api.example:6443": "is a name", "192.0.2.9:443": "must have the port 6443",
	} {
		r.Board.Cluster.Endpoint = endpoint
		_, err := r.TryDescribe("")
		r.want(fmt.Sprint(err), want)
	}
}

func TestOnlyThisClustersServerCounts(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{
		Type: "CERTIFICATE", Bytes: server.Certificate().Raw,
	}))
	address := server.Listener.Addr().String()
	own, foreign := handshake(t.Context(), address, authority), handshake(t.Context(), address, "")
	if own != nil || foreign == nil {
		t.Errorf("its own: %v; a foreign one: %v", own, foreign)
	}
}

func TestAFactoryResetFindsTheCredentialAndThePod(t *testing.T) {
	const dir = "/etc/kubernetes/manifests"
	r := newRig(t)
	r.Facts.SetOutput(sdk.EngineFiles, sdk.OutputStaticPodDir, dir)
	r.Describe("")
	r.Converge(podName)
	r.WriteFile(tokenFile, "{}")
	if _, err := factoryreset.EraseDevice(t.Context(), r.Host(), "", nil); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{dir + "/" + name + ".yaml", kubeconfigFile, tokenFile} {
		if _, err := os.Stat(r.Path(path)); err == nil {
			t.Errorf("%s is left", path)
		}
	}
}
