package kubeadm

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"path"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

const (
	servingRequestName = "kubelet-certificate"
	servingSigner      = "kubernetes.io/kubelet-serving"
	servingPrefix      = "keelson-serving-"
	// servingAnnotation tells the control planes how far a worker is. One of an earlier release has none.
	servingAnnotation               = "keelson.dev/kubelet-certificate"
	servingRequested, servingSigned = "requested", "signed"
	// awaitSignature bounds the wait, since control planes of an earlier release approve nothing.
	awaitSignature = 30 * time.Second
)

// servingRequest has the cluster sign the key that a worker's kubelet serves with.
// The kubelet loads the certificate by itself. Calls for one component never overlap.
type servingRequest struct {
	timeout time.Duration
	pending plan.Stopwatch
}

// component comes before the renewal's annotation, which alone would pass for an earlier release's worker.
func (s *servingRequest) component() sdk.Component {
	c := plan.Planner(s.plan).Component(servingRequestName, sdk.KubernetesAPI)
	c.Before = []string{renewalRequestName}
	return c
}

func signingRef(name string) sdk.Ref {
	return sdk.Ref{APIVersion: "certificates.k8s.io/v1", Kind: "CertificateSigningRequest", Name: name}
}

func (s *servingRequest) plan(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	self, selfErr := host.Facts.Node(ctx)
	onTrial, trialErr := sdk.OnTrial(ctx, host.Facts)
	if err := errors.Join(selfErr, trialErr, host.Watch.Paths(ctx, path.Dir(kubeletServerCert), pkiDir)); err != nil {
		return plan.Step{}, err
	}
	pair, err := tls.LoadX509KeyPair(host.Path(kubeletServerCert), host.Path(keyOf(kubeletServerCert)))
	if err != nil {
		return plan.Await("the kubelet's key to be made again"), nil
	}
	node, err := host.Kube.Get(ctx, sdk.NodeRef(self.Name))
	if err != nil {
		return plan.Report(sdk.Waiting("the kubelet to register Node %s", self.Name)), sdk.IgnoreNotFound(err)
	}
	good, shown := servesWell(host, pair.Leaf, self), node.String("metadata", "annotations", servingAnnotation)
	switch {
	case good && !onTrial && shown != servingSigned: // the other slot's release would not renew it
		return showServing(ctx, host, node, servingSigned), nil
	case shown == "":
		return showServing(ctx, host, node, servingRequested), nil
	case good && !isPostdated(pair.Leaf):
		return plan.Done(), nil
	}
	step, err := s.planRequest(ctx, host, self, pair, good)
	if good && step.Do == nil { // it may be this node's clock that is wrong, so nothing waits
		return plan.Done(), err
	}
	return step, err
}

// servesWell says whether the API server accepts a certificate, and will for a quarter of its life.
// While the authority is being replaced, either of the two will do.
func servesWell(host *sdk.Host, certificate *x509.Certificate, self sdk.NodeFacts) bool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(storedCA(host)))
	quarter := certificate.NotAfter.Sub(certificate.NotBefore) / 4
	_, err := certificate.Verify(x509.VerifyOptions{
		Roots: roots, DNSName: self.Address.String(), CurrentTime: time.Now().Add(quarter),
	})
	return err == nil
}

func showServing(ctx context.Context, host *sdk.Host, node sdk.Object, state string) plan.Step {
	return plan.Fix(func() error {
		return kubeobject.Annotate(ctx, host, node.Ref().Name, servingAnnotation, state)
	}, "the cluster does not know that the kubelet's certificate is %s", state)
}

// planRequest names the request after what it replaces, so that the next boot finds it.
// If all that is wrong is that the certificate is not valid yet, it takes no other of which that is true.
func (s *servingRequest) planRequest(
	ctx context.Context, host *sdk.Host, self sdk.NodeFacts, pair tls.Certificate, onlyPostdated bool,
) (plan.Step, error) {
	name := servingPrefix + sdk.Fingerprint(pair.Leaf.Raw, self.Address.AsSlice(), []byte(storedCA(host)))[:32]
	request, err := host.Kube.Get(ctx, signingRef(name))
	if errors.Is(err, sdk.ErrNotFound) {
		ask := func() error { return requestServing(ctx, host, name, self, pair) }
		return plan.Fix(ask, "the kubelet has no current certificate from the cluster for %s", self.Address), nil
	} else if err != nil {
		return plan.Step{}, err
	}
	text, _ := base64.StdEncoding.DecodeString(request.String("status", "certificate")) // the API server wrote it
	if signed, err := bootstrap.ParseCertificate(string(text)); err == nil && servesWell(host, signed, self) &&
		(!onlyPostdated || !isPostdated(signed)) &&
		string(signed.RawSubjectPublicKeyInfo) == string(pair.Leaf.RawSubjectPublicKeyInfo) {
		install := func() error { return host.WriteFile(kubeletServerCert, text, 0o644) }
		return plan.Fix(install, "the cluster has signed the kubelet's certificate"), nil
	}
	if s.pending.Observe(name) < s.timeout {
		return plan.Await("a control plane to sign the kubelet's certificate, in request %s", name), nil
	}
	return plan.Report(sdk.Ready().WithWarning(`no control plane has signed the kubelet's certificate, in request %s: `+
		`upgrade them, or see "keelson status" there`, name)), nil
}

func requestServing(ctx context.Context, host *sdk.Host, name string, self sdk.NodeFacts, pair tls.Certificate) error {
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{
		Subject: nodeSubject(self.Name), DNSNames: []string{self.Name}, IPAddresses: []net.IP{self.Address.AsSlice()},
	}, pair.PrivateKey)
	if err != nil {
		return err
	}
	ref, text := signingRef(name), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})
	body, err := json.Marshal(kubeobject.New(ref.APIVersion, ref.Kind, "", name, sdk.Object{"spec": sdk.Object{
		"signerName": servingSigner, "usages": []string{"digital signature", "server auth"},
		"request": base64.StdEncoding.EncodeToString(text),
	}}))
	if err == nil { // a kubelet may create a request, but not apply one
		_, err = host.Kube.Do(ctx, sdk.Request{Method: http.MethodPost, Path: signingPath, Body: body})
	}
	return err
}

// kubeletServerCert is where the kubelet looks before it signs one itself. That
// one would cost two RSA keys, be trusted by nobody, never be renewed, and be
// empty after an early power cut, which stops the kubelet permanently.
const kubeletServerCert = kubeletDir + "/pki/kubelet.crt"

// issueKubeletServer takes no issuer on a worker, whose certificate signs itself until the cluster has signed one.
func issueKubeletServer(host *sdk.Host, at nodeInfo, issuer *tls.Certificate) error {
	now, years := time.Now(), 1
	if issuer == nil {
		years = 30
	}
	certificate, key, err := bootstrap.Issue(&x509.Certificate{
		Subject:     nodeSubject(at.name),
		DNSNames:    []string{at.name},
		IPAddresses: []net.IP{at.address.AsSlice()},
		NotBefore:   now.Add(-5 * time.Minute),
		NotAfter:    now.AddDate(years, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, issuer)
	if err != nil {
		return err
	}
	return errors.Join(host.WriteFile(keyOf(kubeletServerCert), key, 0o600),
		host.WriteFile(kubeletServerCert, certificate, 0o644))
}
