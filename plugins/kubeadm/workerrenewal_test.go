package kubeadm

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"net/http"
	"path"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

func expiredFor(t *testing.T, node string, issuer *tls.Certificate) (certificate, key []byte) {
	t.Helper()
	certificate, key, err := bootstrap.Issue(&x509.Certificate{
		Subject: nodeSubject(node), NotBefore: time.Now().AddDate(-2, 0, 0), NotAfter: time.Now().AddDate(-1, 0, 0),
	}, issuer)
	must(t, err)
	return certificate, key
}

func TestAnExpiredWorkerIsRenewedWithoutAToken(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	a, x := s.node("a"), s.node("x")
	a.settle(membershipName, filesName)
	s.api.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		holder := a.Kube.Object(sdk.Ref{
			APIVersion: "v1", Kind: "ConfigMap", Namespace: publicNamespace, Name: path.Base(r.URL.Path),
		})
		if holder == nil || r.Header.Get("Authorization") != "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_ = json.NewEncoder(w).Encode(holder)
	})
	s.serveAPI(a)
	issuer, err := clusterCA().load(a.Path(pkiDir))
	must(t, err)
	certificate, key := expiredFor(t, "x", &issuer)
	must(t, installKubeletPair(x.Host(), s.dropIns["x"].Site.CA, append(certificate, key...)))
	x.wantWait(membershipName, "the cluster to accept token")

	node := kubeobject.New("v1", "Node", "", "x", nil)
	x.Kube.Put(node)
	x.Converge(renewalRequestName)
	shown := x.Kube.Object(node.Ref())
	unsigned, _ := expiredFor(t, "x", nil)
	another, _ := expiredFor(t, "y", &issuer)
	for _, wrong := range []string{"text", string(unsigned), string(another)} {
		node.Set(wrong, "metadata", "annotations", joinedWithAnnotation)
		if a.Kube.Put(node); len(a.Render(renewalsName)) > 0 {
			t.Fatalf("this was renewed:\n%s", wrong)
		}
	}
	a.Kube.Put(shown)
	a.Converge(renewalsName)

	for _, spoil := range []func(){
		func() {},
		func() { x.WriteFile(pkiDir+"/ca.crt", "") },
		func() { x.WriteFile(kubeletClientCert, "") },
	} {
		if spoil(); workerJoined(x.Host()) {
			t.Fatal("the worker's files pass for good")
		}
		if x.settle(membershipName); !workerJoined(x.Host()) {
			t.Fatal("the worker has no valid certificate")
		}
	}

	a.Kube.Drop(node.Ref())
	if objects := a.Render(renewalsName); len(objects) > 0 {
		t.Fatalf("a removed worker is still renewed: %v", objects)
	}
}

func TestAPublishedRenewalIsItselfRenewed(t *testing.T) {
	t.Parallel()
	authorities, err := bootstrap.NewAuthorities(time.Now())
	must(t, err)
	issuer, err := authorities.Load(bootstrap.ClusterCA)
	must(t, err)
	text, _ := expiredFor(t, "x", &issuer)
	old := nodeCertificate(string(text), "x", issuer.Leaf)
	der, err := keepRenewed(old, old, issuer)
	must(t, err)
	if renewed := nodeCertificate(certificatePEM(der), "x", issuer.Leaf); renewed == nil ||
		time.Until(renewed.NotAfter) < renewBefore {
		t.Fatalf("got %v", renewed)
	}
}
