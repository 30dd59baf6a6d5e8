package kubeadm

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"net/http"
	"path"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/nodeclock"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// postdate signs a certificate again, as a clock that was eight hours ahead would have.
func postdate(t *testing.T, certificate string, issuer tls.Certificate) string {
	t.Helper()
	leaf, err := bootstrap.ParseCertificate(certificate)
	must(t, err)
	leaf.NotBefore, leaf.NotAfter = time.Now().Add(8*time.Hour), time.Now().AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, leaf, issuer.Leaf, leaf.PublicKey, issuer.PrivateKey)
	must(t, err)
	return certificatePEM(der)
}

func TestAControlPlaneOutlivesAStepBack(t *testing.T) {
	t.Parallel()
	device := foundedDevice(t)
	must(t, checkClock(device.Host(), nodeclock.Earliest()))

	issuer, err := clusterCA().load(device.Path(pkiDir))
	must(t, err)
	const served = pkiDir + "/apiserver.crt"
	before := readAuthorities(device)
	device.WriteFile(served, postdate(t, device.ReadFile(served), issuer))
	wantRepaired(t, device)
	leaf, err := bootstrap.ParseCertificate(device.ReadFile(served))
	must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(issuer.Leaf)
	_, err = leaf.Verify(x509.VerifyOptions{Roots: roots})
	must(t, err)
	if readAuthorities(device) != before {
		t.Error("an authority in use was signed again")
	}
}

func TestAWorkerOutlivesAStepBack(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	a, x := s.node("a"), s.node("x")
	a.settle(membershipName, filesName)
	s.api.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(a.Kube.Object(sdk.Ref{
			APIVersion: "v1", Kind: "ConfigMap", Namespace: publicNamespace, Name: path.Base(r.URL.Path),
		}))
	})
	s.serveAPI(a)
	issuer, err := clusterCA().load(a.Path(pkiDir))
	must(t, err)
	certificate, key := expiredFor(t, "x", &issuer)
	must(t, installKubeletPair(x.Host(), s.dropIns["x"].Site.CA,
		append([]byte(postdate(t, string(certificate), issuer)), key...)))
	if status := x.Check(membershipName); !status.Ready || status.RecheckIn == 0 {
		t.Fatalf("with no renewal to take: %+v", status)
	}

	node := kubeobject.New("v1", "Node", "", "x", nil)
	x.Kube.Put(node)
	x.Converge(renewalRequestName)
	a.Kube.Put(x.Kube.Object(node.Ref()))
	a.Converge(renewalsName)
	x.settle(membershipName)
	if pair, err := loadCombined(x.Host(), kubeletClientCert); err != nil || isPostdated(pair.Leaf) {
		t.Fatalf("the worker has no certificate that is valid now: %v", err)
	}
}

func TestAWorkersServingCertificateOutlivesAStepBack(t *testing.T) {
	t.Parallel()
	s := newSigningSite(t)
	issuer, err := clusterCA().load(s.a.Path(pkiDir))
	must(t, err)
	s.ask("192.0.2.20", "192.0.2.20")
	s.wantSigned(issuer)

	s.x.WriteFile(kubeletServerCert, postdate(t, s.x.ReadFile(kubeletServerCert), issuer))
	s.ask("192.0.2.20", "192.0.2.20")
	if status := s.x.Check(servingRequestName); !status.Ready {
		t.Errorf("a worker whose own clock may be behind waits: %+v", status)
	}
	s.wantSigned(issuer)
	if leaf, err := bootstrap.ParseCertificate(s.x.ReadFile(kubeletServerCert)); err != nil || isPostdated(leaf) {
		t.Fatalf("the kubelet serves no certificate that is valid now: %v", err)
	}
}
