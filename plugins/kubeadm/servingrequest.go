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

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

const (
	servingRequestName = "kubelet-certificate"
	servingSigner      = "kubernetes.io/kubelet-serving"
	servingPrefix      = "keelson-serving-"
	// servingAnnotation tells the control planes how far a worker is. One of an earlier release has none.
	servingAnnotation              = "keelson.dev/kubelet-certificate"
	servingRequested, servingHolds = "requested", "signed"
	// awaitSignature bounds the wait, since control planes of an earlier release approve nothing.
	awaitSignature = 30 * time.Second
)

// servingRequest has the cluster sign the key that a worker's kubelet serves with.
// The kubelet loads the certificate by itself. Calls for one component never overlap.
type servingRequest struct {
	patience time.Duration
	pending  stopwatch
}

// component comes before the renewal's annotation, which alone would pass for an earlier release's worker.
func (s *servingRequest) component() sdk.Component {
	c := keelson.Planner(s.plan).Component(servingRequestName, sdk.KubernetesAPI)
	c.Before = []string{renewalRequestName}
	return c
}

func signingRef(name string) sdk.Ref {
	return sdk.Ref{APIVersion: "certificates.k8s.io/v1", Kind: "CertificateSigningRequest", Name: name}
}

func (s *servingRequest) plan(ctx context.Context, host *sdk.Host) (keelson.Step, error) {
	self, selfErr := host.Facts.Node(ctx)
	onTrial, trialErr := sdk.OnTrial(ctx, host.Facts)
	if err := errors.Join(selfErr, trialErr, host.Watch.Paths(ctx, path.Dir(kubeletServerCert), pkiDir)); err != nil {
		return keelson.Step{}, err
	}
	pair, err := tls.LoadX509KeyPair(host.Path(kubeletServerCert), host.Path(keyOf(kubeletServerCert)))
	if err != nil {
		return keelson.Await("the kubelet's key to be made again"), nil
	}
	node, err := host.Kube.Get(ctx, sdk.NodeRef(self.Name))
	if err != nil {
		return settled(sdk.Waiting("the kubelet to register Node %s", self.Name)), sdk.IgnoreNotFound(err)
	}
	good, shown := servesWell(host, pair.Leaf, self), node.String("metadata", "annotations", servingAnnotation)
	switch {
	case good && !onTrial && shown != servingHolds: // the other slot's release would not renew it
		return showServing(ctx, host, node, servingHolds), nil
	case shown == "":
		return showServing(ctx, host, node, servingRequested), nil
	case good:
		return keelson.Done(), nil
	}
	return s.planRequest(ctx, host, self, pair)
}

// servesWell says whether the API server accepts a certificate, and will for a quarter of its life.
// While the authority is being replaced, either of the two will do.
func servesWell(host *sdk.Host, certificate *x509.Certificate, self sdk.NodeFacts) bool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(heldCA(host)))
	quarter := certificate.NotAfter.Sub(certificate.NotBefore) / 4
	_, err := certificate.Verify(x509.VerifyOptions{
		Roots: roots, DNSName: self.Address.String(), CurrentTime: time.Now().Add(quarter),
	})
	return err == nil
}

func showServing(ctx context.Context, host *sdk.Host, node sdk.Object, state string) keelson.Step {
	return keelson.Mend(func() error {
		metadata := sdk.Object{"annotations": sdk.Object{servingAnnotation: state}}
		return mergeInto(ctx, host, node.Ref(), "", sdk.Object{"metadata": metadata})
	}, "the cluster does not know that the kubelet's certificate is %s", state)
}

func mergeInto(ctx context.Context, host *sdk.Host, ref sdk.Ref, subresource string, fields sdk.Object) error {
	body, err := json.Marshal(fields)
	if err == nil {
		_, err = host.Kube.Patch(ctx, ref, sdk.Patch{Type: sdk.MergePatch, Body: body, Subresource: subresource})
	}
	return err
}

// planRequest names the request after what it replaces, so that the next boot finds it.
func (s *servingRequest) planRequest(
	ctx context.Context, host *sdk.Host, self sdk.NodeFacts, pair tls.Certificate,
) (keelson.Step, error) {
	name := servingPrefix + sdk.Fingerprint(pair.Leaf.Raw, self.Address.AsSlice(), []byte(heldCA(host)))[:32]
	request, err := host.Kube.Get(ctx, signingRef(name))
	if errors.Is(err, sdk.ErrNotFound) {
		ask := func() error { return requestServing(ctx, host, name, self, pair) }
		return keelson.Mend(ask, "the kubelet has no current certificate from the cluster for %s", self.Address), nil
	} else if err != nil {
		return keelson.Step{}, err
	}
	text, _ := base64.StdEncoding.DecodeString(request.String("status", "certificate")) // the API server wrote it
	if signed, err := bootstrap.ParseCertificate(string(text)); err == nil && servesWell(host, signed, self) &&
		string(signed.RawSubjectPublicKeyInfo) == string(pair.Leaf.RawSubjectPublicKeyInfo) {
		install := func() error { return host.WriteFile(kubeletServerCert, text, 0o644) }
		return keelson.Mend(install, "the cluster has signed the kubelet's certificate"), nil
	}
	if s.pending.show(name) < s.patience {
		return keelson.Await("a control plane to sign the kubelet's certificate, in request %s", name), nil
	}
	return settled(sdk.Ready().WithWarning(`no control plane has signed the kubelet's certificate, in request %s: `+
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
