package kubeadm

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"time"

	"keelson.dev/keelson/plugins/internal/membership"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// A worker that was off for longer than its certificate's life has nothing to
// log in with, and its token may be long gone. So it shows the cluster the
// certificate that it joined with, and the cluster keeps a current one for the
// same key where anyone may read it: it is of no use without that key. That
// ends when the worker's Node is deleted.
const (
	joinedWithAnnotation = "keelson.dev/joined-with"
	renewalsName         = "worker-renewals"
	renewalRequestName   = "renewal-request"
	publicNamespace      = "kube-public"
	renewalField         = "certificate"
)

func renewalName(certificate *x509.Certificate) string {
	return "keelson-renewal-" + sdk.Fingerprint(certificate.RawSubjectPublicKeyInfo)[:32]
}

func certificatePEM(der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func loadCombined(host *sdk.Host, file string) (tls.Certificate, error) {
	return tls.LoadX509KeyPair(host.Path(file), host.Path(file))
}

func renewalRequestComponent() sdk.Component {
	return plan.Planner(planRenewalRequest).BestEffort(renewalRequestName, sdk.KubernetesAPI)
}

func planRenewalRequest(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	self, err := host.Facts.Node(ctx)
	if err := errors.Join(err, host.Watch.Paths(ctx, kubeletFirstCert)); err != nil {
		return plan.Step{}, err
	}
	first, cause := loadCombined(host, kubeletFirstCert)
	if cause != nil {
		return plan.Fix(func() error { return keepCurrentAsFirst(host) }, "%s is damaged", kubeletFirstCert), nil
	}
	node, err := host.Kube.Get(ctx, sdk.NodeRef(self.Name))
	if err != nil {
		return plan.Report(sdk.Waiting("the kubelet to register Node %s", self.Name)), sdk.IgnoreNotFound(err)
	}
	shown := certificatePEM(first.Leaf.Raw)
	if node.String("metadata", "annotations", joinedWithAnnotation) == shown {
		return plan.Done(), nil
	}
	show := func() error { return kubeobject.Annotate(ctx, host, self.Name, joinedWithAnnotation, shown) }
	return plan.Fix(show, "the cluster does not know which key to renew for this node"), nil
}

func keepCurrentAsFirst(host *sdk.Host) error {
	if _, err := loadCombined(host, kubeletClientCert); err != nil {
		return fmt.Errorf("the kubelet has no certificate: %w", err)
	}
	pair, err := os.ReadFile(host.Path(kubeletClientCert))
	if err != nil {
		return err
	}
	return host.WriteFile(kubeletFirstCert, pair, 0o600)
}

// fetchRenewal returns a valid certificate and its key as one PEM text, or nil.
func (d *driver) fetchRenewal(ctx context.Context, host *sdk.Host) []byte {
	first, firstErr := loadCombined(host, kubeletFirstCert)
	anonymous, err := membership.NewRemote(bootstrap.Site{CA: d.workerCA(host)},
		nil, d.board.Cluster.Endpoint, d.config.Site.Peers)
	if firstErr != nil || err != nil || d.invitedElsewhere(host) {
		return nil
	}
	// The token is tried next.
	published, _ := anonymous.Find(ctx, "/api/v1/namespaces/"+publicNamespace+"/configmaps/"+renewalName(first.Leaf))
	key, _ := x509.MarshalPKCS8PrivateKey(first.PrivateKey) // it has just been parsed
	pair := append([]byte(published.String("data", renewalField)),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if renewed, err := tls.X509KeyPair(pair, pair); err != nil || time.Now().After(renewed.Leaf.NotAfter) ||
		!signedByAny(renewed.Leaf, d.workerCA(host)) {
		return nil
	}
	return pair
}

func (d *driver) workerCA(host *sdk.Host) string { return cmp.Or(storedCA(host), d.config.Site.CA) }

func renewalsComponent() sdk.Component {
	return sdk.Component{
		Name: renewalsName, Scope: sdk.ClusterScope, Roles: []sdk.Role{sdk.ControlPlane}, BestEffort: true,
		Objects: []sdk.Object{}, Render: renderRenewals,
	}
}

func renderRenewals(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	issuer, issuerErr := clusterCA().load(host.Path(pkiDir))
	nodes, nodesErr := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	published, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "ConfigMap", Namespace: publicNamespace})
	if err := errors.Join(issuerErr, nodesErr, err); err != nil {
		return nil, err
	}
	kept := map[string]string{}
	for _, holder := range published {
		kept[holder.Ref().Name] = holder.String("data", renewalField)
	}
	objects := []sdk.Object{}
	for _, node := range nodes {
		// Others can annotate a Node too, so only a key that was certified as this node's counts.
		shown := nodeCertificate(node.String("metadata", "annotations", joinedWithAnnotation), node.Ref().Name, issuer.Leaf)
		if shown == nil {
			continue
		}
		name := renewalName(shown)
		renewal, err := keepRenewed(nodeCertificate(kept[name], node.Ref().Name, issuer.Leaf), shown, issuer)
		if err != nil {
			return nil, fmt.Errorf("renew the certificate of node %s: %w", node.Ref().Name, err)
		}
		holder := kubeobject.ConfigMap(publicNamespace, name, sdk.Object{renewalField: certificatePEM(renewal)})
		objects = append(objects, kubeobject.ReadableBy(holder, name, kubeobject.Subjects("User", "system:anonymous"))...)
	}
	return objects, nil
}

// nodeCertificate is nil unless the issuer has signed the text for that node, however long ago.
func nodeCertificate(text, node string, issuer *x509.Certificate) *x509.Certificate {
	certificate, err := bootstrap.ParseCertificate(text)
	if err != nil || certificate.CheckSignatureFrom(issuer) != nil ||
		certificate.Subject.String() != nodeSubject(node).String() {
		return nil
	}
	return certificate
}

func keepRenewed(kept, shown *x509.Certificate, issuer tls.Certificate) (der []byte, err error) {
	now := time.Now()
	if kept != nil && renewalName(kept) == renewalName(shown) &&
		now.After(kept.NotBefore) && now.Add(renewBefore).Before(kept.NotAfter) {
		return kept.Raw, nil
	}
	return x509.CreateCertificate(rand.Reader, &x509.Certificate{
		RawSubject: shown.RawSubject, NotBefore: now.Add(-5 * time.Minute), NotAfter: now.AddDate(1, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, issuer.Leaf, shown.PublicKey, issuer.PrivateKey)
}
