package kubeadm

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/plan/plantest"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

func readyNode(name, address string, metadata sdk.Object) sdk.Object {
	return kubeobject.New("v1", "Node", "", name, sdk.Object{"metadata": metadata, "status": sdk.Object{
		"addresses":  []sdk.Object{{"type": "InternalIP", "address": address}},
		"conditions": []sdk.Object{{"type": "Ready", "status": "True"}},
	}})
}

// signingSite is a control plane and a worker. The test carries requests between them, and signs.
type signingSite struct {
	t       *testing.T
	a, x    *testNode
	request sdk.Object
}

func newSigningSite(t *testing.T) *signingSite {
	site := newTestSite(t)
	s := &signingSite{t: t, a: site.node("a"), x: site.node("x")}
	s.a.settle(membershipName, filesName)
	s.x.WriteFile(kubeletCA, site.dropIns["x"].Site.CA)
	s.x.Kube.Put(readyNode("x", "", sdk.Object{}))
	s.x.Kube.Handle(signingPath, func(call sdk.Request) ([]byte, error) {
		s.request = nil
		err := json.Unmarshal(call.Body, &s.request)
		s.request.Set("system:node:x", "spec", "username")
		s.x.Kube.Put(s.request)
		return nil, err
	})
	return s
}

// ask has the worker ask from an address, and says whether the control plane approves.
func (s *signingSite) ask(address, reported string) bool {
	s.t.Helper()
	moveTo(s.t, s.x.Device, address)
	s.x.Converge(filesName)
	s.request = nil
	if s.x.Apply(servingRequestName); s.request == nil {
		s.t.Fatalf("the worker asks for nothing at %s", address)
	}
	s.a.Kube.Put(s.request, readyNode("x", reported, sdk.Object{}))
	s.a.Converge(approvalsName)
	defer s.a.Kube.Drop(s.request.Ref())
	return s.a.Kube.Object(s.request.Ref()).Condition("Approved") != nil
}

func (s *signingSite) sign(issuer tls.Certificate) {
	text, _ := base64.StdEncoding.DecodeString(s.request.String("spec", "request"))
	block, _ := pem.Decode(text)
	asked, err := x509.ParseCertificateRequest(block.Bytes)
	must(s.t, err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: asked.Subject, IPAddresses: asked.IPAddresses, NotBefore: time.Now(), NotAfter: time.Now().AddDate(1, 0, 0),
	}, issuer.Leaf, asked.PublicKey, issuer.PrivateKey)
	must(s.t, err)
	s.x.Kube.Edit(s.request.Ref(), func(o sdk.Object) {
		o.Set(base64.StdEncoding.EncodeToString([]byte(certificatePEM(der))), "status", "certificate")
	})
}

func (s *signingSite) wantSigned(issuer tls.Certificate) {
	s.t.Helper()
	s.sign(issuer)
	s.x.Converge(servingRequestName)
	pair, err := tls.LoadX509KeyPair(s.x.Path(kubeletServerCert), s.x.Path(keyOf(kubeletServerCert)))
	must(s.t, err)
	must(s.t, pair.Leaf.CheckSignatureFrom(issuer.Leaf))
	wantText(s.t, s.x.Kube.Object(sdk.NodeRef("x")).String("metadata", "annotations", servingAnnotation), servingSigned)
}

func TestAWorkersCertificateFollowsItsAddressItsAgeAndTheCA(t *testing.T) {
	t.Parallel()
	s := newSigningSite(t)
	issuer, err := clusterCA().load(s.a.Path(pkiDir))
	must(t, err)
	for _, address := range []string{"192.0.2.20", "192.0.2.21"} {
		if !s.ask(address, address) {
			t.Fatalf("%s was not approved", address)
		}
		s.wantSigned(issuer)
	}

	s.x.WriteFile(kubeletServerCert, string(expire(t, s.a.Device, []byte(s.x.ReadFile(kubeletServerCert)))))
	s.ask("192.0.2.21", "192.0.2.21")
	s.wantSigned(issuer)

	keys, err := bootstrap.NewAuthorities(time.Now())
	must(t, err)
	s.x.WriteFile(kubeletCA, keys["ca.crt"]+s.x.ReadFile(kubeletCA))
	if status := s.x.Check(servingRequestName); !status.Ready {
		t.Fatalf("with both authorities trusted: %+v", status)
	}
	s.x.WriteFile(kubeletCA, keys["ca.crt"])
	s.ask("192.0.2.21", "192.0.2.21")
	issuer, err = keys.Load(bootstrap.ClusterCA)
	must(t, err)
	s.wantSigned(issuer)
}

func TestAWorkerGetsNoCertificateForAnotherAddress(t *testing.T) {
	t.Parallel()
	s := newSigningSite(t)
	s.a.Kube.Put(readyNode("y", "192.0.2.30", sdk.Object{}))
	for _, c := range [][2]string{
		{"192.0.2.20", "192.0.2.21"}, {"192.0.2.30", "192.0.2.30"}, {standIn, standIn}, {"10.96.0.1", "10.96.0.1"},
	} {
		if s.ask(c[0], c[1]) {
			t.Errorf("%s was approved for a node that reports %s", c[0], c[1])
		}
	}
	s.ask("192.0.2.22", "192.0.2.22")
	s.request.Set("system:node:y", "spec", "username")
	api, err := bootstrap.ParseCertificate(s.a.ReadFile(pkiDir + "/apiserver.crt"))
	must(t, err)
	if checkServing(s.request, []sdk.Object{readyNode("y", "192.0.2.22", sdk.Object{})}, api) == nil {
		t.Error("one node got another's name")
	}
}

func TestAWorkerIsReadyUnderControlPlanesThatSignNothing(t *testing.T) {
	t.Parallel()
	s := newSigningSite(t)
	s.ask("192.0.2.20", "192.0.2.20")
	step, err := (&servingRequest{}).plan(t.Context(), s.x.Host())
	if err != nil || !step.Status.Ready || len(step.Status.Warnings) != 1 {
		t.Fatalf("got %+v (%v)", step.Status, err)
	}
}

func TestKubeletsAreVerifiedOnceNoWorkerSignsItself(t *testing.T) {
	t.Parallel()
	device := foundedDevice(t)
	device.Board.Cluster.Endpoint = "192.0.2.200:6443"
	verifies := func() bool { return strings.Contains(podAfter(device, "", apiServer), kubeletCAFlag) }
	if verifies() {
		t.Fatal("a cluster from before verifies, though it may have workers")
	}
	worker := func(name, state string) sdk.Object {
		annotations := sdk.Object{joinedWithAnnotation: "text", servingAnnotation: state}
		return readyNode(name, "", sdk.Object{"uid": name, "annotations": annotations})
	}
	for _, c := range []struct {
		situation string
		node      sdk.Object
		want      bool
	}{
		{"an earlier release's worker", worker("x", ""), false},
		{"one that has yet to get its certificate", worker("x", servingRequested), false},
		{"one that has it", worker("x", servingSigned), true},
		{"a new worker", worker("y", servingRequested), true},
		{"one that disowns its certificate", worker("x", ""), true},
		{"an earlier release's that joins late", worker("z", ""), false},
	} {
		device.Kube.Put(c.node)
		v := plan.Planner((&verification{}).plan)
		must(t, v.Apply(t.Context(), device.Host()))
		status, err := plantest.Check(t, device.Device, v.Check)
		named := slices.ContainsFunc(status.Warnings, func(w string) bool { return strings.HasSuffix(w, c.node.Ref().Name) })
		if got := verifies(); err != nil || got != c.want || named == c.want {
			t.Fatalf("with %s, verifying is %t: %+v (%v)", c.situation, got, status, err)
		}
	}
}

func TestAChangeOfVerificationTakesTheControlPlanesLock(t *testing.T) {
	t.Parallel()
	device := plugintest.Start(t, New(), "")
	editNode(t, device, func(node *sdk.NodeFacts) { node.Name = "a" })
	must(t, store.SaveState(t.Context(), device.Host(), exposureKey, exposure{Unverified: true}))
	put := func(name string, annotations sdk.Object) {
		device.Kube.Put(
			readyNode(name, "", sdk.Object{"labels": sdk.Object{controlPlaneRole: ""}, "annotations": annotations}))
	}
	restarting := errors.New("the API server restarts")
	device.Kube.Handle("/readyz", func(sdk.Request) ([]byte, error) { return nil, restarting })
	want := func(verifies, locked bool, warning string) {
		t.Helper()
		v := plan.Planner((&verification{}).plan)
		must(t, v.Apply(t.Context(), device.Host()))
		status, checkErr := plantest.Check(t, device.Device, v.Check)
		x, stateErr := store.LoadState[exposure](t.Context(), device.Host(), exposureKey)
		claimed, err := verificationLock.Claimed(t.Context(), device.Host())
		must(t, errors.Join(checkErr, stateErr, err))
		if wantText(t, strings.Join(status.Warnings, ""), warning); x.Unverified == verifies || claimed != locked {
			t.Fatalf("verifying is %t, and having the lock is %t", !x.Unverified, claimed)
		}
	}
	put("a", sdk.Object{})
	put("b", sdk.Object{"turn.keelson.dev/etcd-purge": "true"})
	want(false, false, "etcd-purge to finish on node b")

	put("b", sdk.Object{})
	want(true, true, "")

	restarting = nil
	want(true, false, "")

	must(t, store.SaveState(t.Context(), device.Host(), exposureKey, exposure{Unverified: true}))
	dead := readyNode("b", "", sdk.Object{
		"labels": sdk.Object{controlPlaneRole: ""}, "annotations": sdk.Object{"turn.keelson.dev/etcd-purge": "true"},
	})
	dead.Set([]sdk.Object{{"type": "Ready", "status": "Unknown"}}, "status", "conditions")
	device.Kube.Put(dead)
	want(true, false, "")
}

func TestTheLockIsGivenUpWhenTheBoardTakesVerificationOver(t *testing.T) {
	t.Parallel()
	device := foundedDevice(t)
	device.Board.Cluster.Endpoint = "192.0.2.200:6443"
	self, err := device.Facts.Node(t.Context())
	must(t, err)
	claim := sdk.Object{"turn.keelson.dev/" + verificationName: "true"}
	device.Kube.Put(readyNode(self.Name, "", sdk.Object{"annotations": claim}))
	device.Describe(`extra_args.api_server.` + kubeletCAFlag + ` = "/etc/own-ca.crt"`)
	device.Converge(verificationName)
	if claimed, err := verificationLock.Claimed(t.Context(), device.Host()); claimed || err != nil {
		t.Errorf("the node still has the lock (%v)", err)
	}
}
