package kubeadm

import (
	"context"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// sharedAPI is one API in memory for a whole site, in which each static pod runs as its file says.
type sharedAPI struct {
	sdk.Kube
	home  *testNode
	nodes map[string]*testNode
	// seen is every record that the cluster has held.
	seen *strings.Builder
}

func (s sharedAPI) Get(ctx context.Context, ref sdk.Ref) (sdk.Object, error) {
	if at := strings.LastIndex(ref.Name, "-"); ref.Kind == "Pod" {
		return manifest.MustParse("pod",
			[]byte(s.nodes[ref.Name[at+1:]].ReadFile(staticPodDir+"/"+ref.Name[:at]+".yaml")))[0], nil
	}
	return s.Kube.Get(ctx, ref)
}

func (sharedAPI) Check(context.Context, sdk.Condition) (sdk.Status, error) { return sdk.Ready(), nil }

func (s sharedAPI) Do(ctx context.Context, request sdk.Request) ([]byte, error) {
	if request.Method == http.MethodPost || request.Method == http.MethodPut {
		s.seen.Write(request.Body)
		s.home.Kube.Put(manifest.MustParse("record", request.Body)...)
	}
	holder, err := s.Get(ctx, kubeobject.ConfigMap(systemNamespace, rotationMap, nil).Ref())
	if err != nil {
		return nil, err
	}
	return json.Marshal(holder)
}

func (s sharedAPI) on(name string) (*driver, *sdk.Host) {
	host := s.nodes[name].Host()
	host.Kube = s
	return newDriver(s.nodes[name].Board, defaults()), host
}

// follow does what a node's other components would, after a power cut half way through replacing its files.
func (s sharedAPI) follow(name string) {
	n := s.nodes[name]
	if n.Board.Node.Role == sdk.Worker {
		moveTo(n.t, n.Device, standIn)
		n.Converge(filesName)
		n.Apply("kubelet")
		return
	}
	if next, _ := store.ReadJSON[bootstrap.Authorities](n.t.Context(), n.Host(), nextFile); len(next) > 0 {
		n.reboot()
		n.WriteFile(pkiDir+"/ca.key", next["ca.key"])
		n.settle(membershipName, filesName)
		n.startEtcd()
	}
	n.Apply(controllersName)
	n.Apply("kubelet")
}

// step takes one on each node, and returns what they then wait for.
func (s sharedAPI) step(names ...string) (awaited string) {
	for _, name := range names {
		d, host := s.on(name)
		step, err := d.planRotation(s.home.t.Context(), host)
		if err == nil && step.Do != nil {
			err = step.Do()
		}
		if s.follow(name); err != nil || !step.Status.Ready {
			awaited += fmt.Sprintf("%s: %s (%v)\n", name, step.Status.Message, err)
		}
	}
	return awaited
}

func (s sharedAPI) stepUntil(reached func(awaited string) bool) {
	s.home.t.Helper()
	var awaited string
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if awaited = s.step("a", "b", "x"); reached(awaited) {
			return
		}
	}
	s.home.t.Fatalf("the nodes wait for:\n%s", awaited)
}

func TestARotationShutsOutTheOldKeysAndKeepsEveryMember(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	a := s.node("a").boot()
	s.serveAPI(a)
	b, x := s.node("b").boot(), s.node("x")
	old := s.dropIns["a"].Site.Authorities
	issuer, err := old.Load(bootstrap.ClusterCA)
	must(t, err)
	must(t, makeRotationKey(x.Host(), "join"))
	key, err := readRotationKey(t.Context(), x.Host(), "join")
	must(t, err)
	der, err := certifyWorker(issuer, "x", &key.private.PublicKey)
	must(t, err)
	must(t, installKubeletPair(x.Host(), old["ca.crt"], []byte(certificatePEM(der)+key.PEM)))

	api := sharedAPI{a.Kube, a, map[string]*testNode{"a": a, "b": b, "x": x}, &strings.Builder{}}
	for name, label := range map[string]string{
		"a": controlPlaneRole, "b": controlPlaneRole, "x": "worker", "stolen": "worker",
	} {
		a.Kube.Put(kubeobject.New("v1", "Node", "", name,
			sdk.Object{"metadata": sdk.Object{"labels": sdk.Object{label: ""}}}))
	}
	a.Apply("site-token")
	d, host := api.on("a")
	_, err = operator{d, d.cluster}.RotateCA(t.Context(), host)
	must(t, err)
	api.stepUntil(func(awaited string) bool { return strings.Contains(awaited, `"keelson cluster remove-member stolen"`) })
	a.wantRefused("replacing its authorities", "cluster", "invite", "--role", "worker")
	a.Kube.Drop(sdk.NodeRef("stolen"))
	a.Kube.Put(kubeobject.New("v1", "Node", "", "stolen", nil)) // its kubelet registers again

	api.stepUntil(func(string) bool { return !bootstrap.SameAuthority(storedCA(a.Host()), old["ca.crt"]) })
	if a.ReadFile(signerCert) != old["ca.crt"] {
		t.Error("the controller manager would trade an old certificate for a new one")
	}
	wantText(t, a.ReadFile(staticPodDir+"/kube-controller-manager.yaml"), "--cluster-signing-cert-file="+signerCert)
	if keys, err := readSecretsKeys(a.Host()); len(keys) != 2 ||
		!strings.Contains(a.ReadFile(encryptionFile), keys[1].Name) {
		t.Errorf("Secrets under the old key cannot be read (%v)", err)
	}
	api.stepUntil(func(string) bool { return len(bootstrap.KeyIDs(storedCA(x.Host()))) == 1 })
	if len(bootstrap.KeyIDs(storedCA(b.Host()))) > 1 {
		t.Error("the worker would have its serving certificate signed by a CA that it has dropped")
	}
	api.stepUntil(func(awaited string) bool { return awaited == "" })

	now, err := readAuthorityFiles(a.Host())
	must(t, err)
	for name, text := range now {
		if len(splitBundle(text)) != 1 || text == old[name] ||
			b.ReadFile(pkiDir+"/"+name) != text || a.ReadFile(backupDir+"/"+name) != text {
			t.Errorf("%s is not new and alone, on each node and in the spare", name)
		}
		if strings.HasSuffix(name, ".key") && strings.Contains(api.seen.String(), strings.Split(text, "\n")[2]) {
			t.Errorf("the cluster's record showed %s", name)
		}
	}
	a.wantMembers("a b")
	thief, err := localEtcd(t.Context(), a.Host())
	must(t, err)
	stolen, err := old.ClientTLS(bootstrap.EtcdCA)
	must(t, err)
	thief.TLS.Certificates = stolen.Certificates
	if _, err := thief.Members(t.Context()); err == nil {
		t.Error("etcd takes the old drop-in's keys")
	}
	pair, err := loadCombined(x.Host(), kubeletClientCert)
	if must(t, err); storedCA(x.Host()) != now["ca.crt"] ||
		!signedByAny(pair.Leaf, now["ca.crt"]) || key.private.Equal(pair.PrivateKey) {
		t.Error("the worker lacks the new CA, or a certificate from it for a new key")
	}
	if tokens, _ := joiners.Tokens(t.Context(), host); len(tokens) > 0 ||
		progressOf(a.Kube.Object(sdk.NodeRef("stolen"))).ID != "" {
		t.Errorf("the tokens are %v, or the removed node was taken in", tokens)
	}
	for _, n := range api.nodes {
		n.settle(membershipName) // under the old drop-in
	}
	must(t, s.dropIns["a"].Site.RequireCluster(now["ca.crt"]))
	if (bootstrap.Site{CA: now["ca.crt"]}).RequireCluster(old["ca.crt"]) == nil {
		t.Error("a snapshot with the old keys suits a new drop-in")
	}
}

func TestARotationThatTheCADidNotSignIsPassedOver(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	a, other := s.node("a"), s.blank("b")
	a.settle(membershipName, filesName)
	other.settle(membershipName, filesName)
	api := sharedAPI{a.Kube, a, map[string]*testNode{"a": a, "b": other}, &strings.Builder{}}
	a.Kube.Put(kubeobject.New("v1", "Node", "", "a", nil), kubeobject.New("v1", "Node", "", "b", nil))
	d, host := api.on("b")
	_, err := operator{d, d.cluster}.RotateCA(t.Context(), host)
	must(t, err)
	must(t, progress{ID: "any"}.publish(t.Context(), host, "a"))

	d, host = api.on("a")
	step, err := d.planRotation(t.Context(), host)
	must(t, err)
	wantText(t, strings.Join(step.Status.Warnings, ""), "not signed by this cluster's CA")
	a.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
	a.wantRefused("on trial", "cluster", "rotate-ca")
}

func TestSuccessorsKeepTheKindOfKeyAndKnowEachForebear(t *testing.T) {
	t.Parallel()
	device := newDevice(t)
	device.Describe(`key_algorithm = "RSA-2048"`)
	device.Converge(filesName)
	first, err := readAuthorityFiles(device.Host())
	must(t, err)
	second, err := first.Successors(time.Now())
	must(t, err)
	third, err := second.Successors(time.Now())
	must(t, err)
	issuer, err := third.Load(bootstrap.ClusterCA)
	must(t, err)
	if _, isRSA := issuer.PrivateKey.(*rsa.PrivateKey); !isRSA || len(third["sa.pub"]) != len(first["sa.pub"]) {
		t.Error("the keys are of another kind")
	}
	if !bootstrap.SameOrSuccessor(third["ca.crt"], first["ca.crt"]) ||
		bootstrap.SameOrSuccessor(second["ca.crt"], third["ca.crt"]) {
		t.Error("the line of succession is wrong")
	}
}

func TestPodsOfAWorkloadAreRestartedOneAtATime(t *testing.T) {
	t.Parallel()
	r := rotation{Pods: []string{"old", "older", "ending", "broken"}}
	for listed, want := range map[string]string{
		"old older": "delete older", "old ending": "await ending", "old starting": "await starting",
		"old new": "delete old", "starting broken": "delete broken", "new starting": "",
	} {
		var pods []sdk.Object
		for uid := range strings.FieldsSeq(listed) {
			pod := kubeobject.New("v1", "Pod", "default", uid, sdk.Object{"metadata": sdk.Object{"uid": uid}})
			if uid == "ending" {
				pod.Set("now", "metadata", "deletionTimestamp")
			} else if uid != "starting" && uid != "broken" {
				pod.Set([]sdk.Object{{"type": "Ready", "status": "True"}}, "status", "conditions")
			}
			pods = append(pods, pod)
		}
		var got string
		if next, obstacle := r.nextOf(pods); obstacle != nil {
			got = "await " + obstacle.Ref().Name
		} else if next != nil {
			got = "delete " + next.Ref().Name
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", listed, got, want)
		}
	}
}

func TestTheKubeletIsNotRestartedWhileItReplacesTheControlPlane(t *testing.T) {
	t.Parallel()
	device := foundedDevice(t)
	device.Apply("kubelet")
	device.Runtime.SetRunning(sdk.Container{ID: "old", Name: apiServer, Namespace: systemNamespace})
	next, err := bootstrap.NewAuthorities(time.Now())
	must(t, err)
	must(t, store.WriteJSON(device.Host(), nextFile, next))
	wantRepaired(t, device)

	// The container ends only once the kubelet's Apply has said that it waits.
	applied := make(chan error)
	go func() { applied <- device.TryApply("kubelet") }()
	eventually(t, func() error {
		if awaited := device.WaitingFor(); !strings.Contains(awaited, "earlier pods to end") {
			return fmt.Errorf("it waits for %q", awaited)
		}
		return nil
	})
	device.Runtime.SetRunning()
	must(t, <-applied)
}
