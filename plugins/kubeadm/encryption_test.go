package kubeadm

import (
	"context"
	"encoding/json"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

func wantEncrypting(t *testing.T, device *plugintest.Device, want bool) {
	t.Helper()
	if encrypts, known := readEncryption(device.Host()); !known || encrypts != want {
		t.Fatalf("encrypting is %t (known: %t), want %t", encrypts, known, want)
	}
}

func TestANewClusterEncryptsFromItsFirstWrite(t *testing.T) {
	t.Parallel()
	device := foundedDevice(t)
	device.Converge(apiPodsName)
	wantEncrypting(t, device, true)
	wantText(t, device.ReadFile(staticPodDir+"/kube-apiserver.yaml"), "--encryption-provider-config="+encryptionFile)
	config := device.ReadFile(encryptionFile)

	device.WriteFile(encryptionFile, "")
	device.WriteFile(pkiDir+"/sa.key", strings.ReplaceAll(device.ReadFile(pkiDir+"/sa.key"), "\n", "\r\n"))
	wantRepaired(t, device)
	device.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
	if device.Converge(filesName); device.ReadFile(encryptionFile) != config {
		t.Fatal("the key or the way of writing has changed")
	}
}

func TestABoardsOwnEncryptionIsLeftAlone(t *testing.T) {
	t.Parallel()
	device := newDevice(t)
	device.Describe(`extra_args.api_server = {encryption-provider-config = "/etc/kubernetes/pki/own.yaml"}`)
	device.Converge(filesName)
	device.Converge(apiPodsName)
	pod := device.ReadFile(staticPodDir + "/kube-apiserver.yaml")
	if writes := device.Converge(encryptionName); len(writes) > 0 || strings.Count(pod, encryptionFlag) != 1 {
		t.Fatalf("wrote %q, and the pod is:\n%s", writes, pod)
	}
	wantText(t, pod, "pki/own.yaml")
}

// realSecrets has Secrets in a real API server, and all else in memory.
type realSecrets struct {
	sdk.Kube
	node *testNode
}

func (r realSecrets) ask(method, url, contentType string, body []byte) ([]byte, error) {
	keys, err := readAuthorityFiles(r.node.Host())
	must(r.node.t, err)
	config, err := keys.ClientTLS(bootstrap.ClusterCA)
	must(r.node.t, err)
	config.ServerName = "localhost"
	return engine.Exchange(r.node.t.Context(), &http.Transport{TLSClientConfig: config}, method,
		"https://"+r.node.address.String()+":6443"+url, http.Header{"Content-Type": {contentType}}, body)
}

func secretPath(name string) string { return "/api/v1/namespaces/kube-system/secrets/" + name }

func (r realSecrets) Apply(_ context.Context, objects ...sdk.Object) error {
	body, err := json.Marshal(objects[0])
	if err == nil {
		_, err = r.ask(http.MethodPatch, secretPath(objects[0].Ref().Name)+"?fieldManager=test",
			"application/apply-patch+yaml", body)
	}
	return err
}

func (r realSecrets) Patch(ctx context.Context, ref sdk.Ref, patch sdk.Patch) (sdk.Object, error) {
	if ref.Kind != "Secret" {
		return r.Kube.Patch(ctx, ref, patch)
	}
	_, err := r.ask(http.MethodPatch, secretPath(ref.Name), string(patch.Type), patch.Body)
	return nil, err
}

func (r realSecrets) Delete(_ context.Context, ref sdk.Ref, _ sdk.DeleteOptions) error {
	_, err := r.ask(http.MethodDelete, secretPath(ref.Name), "application/json", nil)
	return err
}

// start runs the API server with those of the static pod's flags that are about keys.
func (r realSecrets) start() (stop func()) {
	n, address := r.node, r.node.address.String()
	args := []string{
		"--bind-address=" + address, "--advertise-address=" + standIn,
		"--endpoint-reconciler-type=none", "--etcd-servers=https://" + address + ":2379",
	}
	pod := manifest.MustParse(apiServer, []byte(n.ReadFile(staticPodDir+"/kube-apiserver.yaml")))[0]
	for _, arg := range manifest.Containers(pod)[0].Strings("command") {
		for _, prefix := range []string{"--encryption-", "--etcd-c", "--etcd-key", "--tls-", "--client-ca", "--service-"} {
			if strings.HasPrefix(arg, prefix) {
				args = append(args, strings.Replace(arg, "="+pkiDir, "="+n.Path(pkiDir), 1))
			}
		}
	}
	ctx, cancel := context.WithCancel(n.t.Context())
	command := exec.CommandContext(ctx, program(n.t, apiServer), args...)
	must(n.t, command.Start())
	stop = func() {
		cancel()
		_ = command.Wait()
	}
	n.t.Cleanup(stop)
	eventually(n.t, func() error {
		_, err := r.ask(http.MethodGet, "/api/v1/namespaces/kube-system", "", nil)
		return err
	})
	return stop
}

func TestAnOlderClusterIsEncryptedAfterTheCommitAndKeepsNoPlaintext(t *testing.T) {
	t.Parallel()
	n := newTestSite(t).node("a")
	n.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
	n.boot().Kube.Put(kubeobject.New("v1", "Node", "", "a", nil))
	api, host, d := realSecrets{n.Kube, n}, n.Host(), newDriver(n.Board, defaults())
	host.Kube = api
	stop := api.start()
	store := func(name, value string) {
		must(t, api.Apply(t.Context(),
			kubeobject.New("v1", "Secret", systemNamespace, name, sdk.Object{"data": sdk.Object{"k": []byte(value)}})))
	}
	for i := range 40 { // more than a page
		store("s"+strings.Repeat("x", i), "hunter2-present")
	}
	store("changed", "hunter2-replaced")
	store("changed", "hunter2-present")
	onDisk := func() bool { return strings.Contains(n.ReadFile(databaseFile), "hunter2") }

	wantText(t, strings.Join(n.Check(encryptionName).Warnings, ""), "until this slot is committed")
	must(t, plan.Planner(d.planEncryption).Apply(t.Context(), host))
	if wantEncrypting(t, n.Device, false); !onDisk() {
		t.Fatal("the older release could not read the Secrets")
	}

	n.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "false")
	for range 2 {
		step, err := d.planEncryption(t.Context(), host)
		must(t, err)
		must(t, step.Do())
	}
	stop() // sooner than it would reload
	api.start()
	must(t, plan.Planner(d.planEncryption).Apply(t.Context(), host))
	if status := n.Check(encryptionName); !status.Ready || len(status.Warnings) > 0 || onDisk() {
		t.Fatalf("the status is %+v, and plaintext on the disk is %t", status, onDisk())
	}
	secret, err := api.ask(http.MethodGet, secretPath("changed"), "", nil)
	must(t, err)
	wantText(t, string(secret), "aHVudGVyMi1wcmVzZW50")

	joiner := newTestSite(t).blank("b")
	must(t, copyFiles(n.Path(pkiDir), joiner.Path(pkiDir), authorityFiles()...))
	must(t, joinState{Phase: joining, Peers: []netip.Addr{n.address}}.save(joiner.Host()))
	joiner.makeFiles()
	wantEncrypting(t, joiner.Device, false)
	must(t, plan.Planner((&joinerKey{driver: d}).plan).Apply(t.Context(), joiner.Host()))
	wantEncrypting(t, joiner.Device, true)
}

func TestAPeerOfAnOlderReleaseBlocksEncryption(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	a := s.node("a").boot()
	s.serveAPI(a)
	s.node("b").boot()
	a.settle(etcdMemberName)
	for _, file := range []string{encryptionFile, purgedFile} {
		must(t, os.Remove(a.Path(file)))
	}
	a.makeFiles()
	a.Kube.Put(kubeobject.New("v1", "Node", "", "a", nil), kubeobject.New("v1", "Node", "", "b", nil))
	a.settle(encryptionName)
	wantText(t, strings.Join(a.Check(encryptionName).Warnings, ""), "until node b")
	wantEncrypting(t, a.Device, false)

	must(t, kubeobject.Annotate(t.Context(), a.Host(), "b", secretsAnnotation, readsEncrypted))
	step, err := newDriver(a.Board, defaults()).planEncryption(t.Context(), a.Host())
	must(t, err)
	must(t, step.Do())
	wantEncrypting(t, a.Device, true)
}
