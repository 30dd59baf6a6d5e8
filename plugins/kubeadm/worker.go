package kubeadm

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"time"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	// kubeletClientCert is a link, which the kubelet moves as it renews the certificate.
	kubeletClientCert = kubeletDir + "/pki/kubelet-client-current.pem"
	kubeletFirstCert  = kubeletDir + "/pki/kubelet-client-joined.pem"
	signingPath       = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
	// signWithin allows for a controller manager that has yet to take the lead.
	signWithin = time.Minute
)

// planWorker trades the token for the kubelet's certificate. The kubelet could,
// but it says nothing of what it waits for, and syncs nothing that it writes.
func (e *engine) planWorker(ctx context.Context, host *sdk.Host) (keelson.Step, error) {
	if err := host.Watch.Paths(ctx, kubeletClientCert); err != nil {
		return keelson.Step{}, err
	}
	if workerJoined(host) && !e.invitedElsewhere(host) {
		if disk().OnTrial(host) {
			return keelson.Mend(func() error { return disk().EndTrial(host) }, "the join has succeeded"), nil
		}
		return e.changer.Stagger(host), nil
	}
	if pair := e.fetchRenewal(ctx, host); pair != nil {
		return keelson.Mend(func() error { return installKubeletPair(host, e.workerCA(host), pair) }, "the kubelet's certificate has expired or is damaged"), nil
	}
	if _, err := loadCombined(host, kubeletFirstCert); err == nil && !e.config.Site.Given() {
		return keelson.Await("the cluster at %s to renew the kubelet's certificate, or for %s", e.board.Cluster.Endpoint, keelson.AwaitDropIn().Status.Message), nil
	}
	if !e.config.Site.Given() {
		return keelson.AwaitDropIn(), nil
	}
	remote, err := e.remote(host, record{})
	if err != nil {
		return keelson.Step{}, err
	}
	if _, cause := e.admit(ctx, host, remote, record{}); cause != nil {
		return e.changer.AwaitCluster(ctx, host, cause), nil
	}
	join := func() error { return e.joinAsWorker(ctx, host, remote) }
	return e.changer.OrGoBack(ctx, host, keelson.Mend(join, "the kubelet has no valid certificate from the cluster"), nil), nil
}

func workerJoined(host *sdk.Host) bool {
	pair, err := loadCombined(host, kubeletClientCert)
	if err != nil || time.Now().After(pair.Leaf.NotAfter) {
		return false
	}
	bundle, err := os.ReadFile(host.Path(path.Join(pkiDir, clusterCA().public)))
	return err == nil && signedByAny(pair.Leaf, string(bundle))
}

func (e *engine) joinAsWorker(ctx context.Context, host *sdk.Host, remote *keelson.Remote) error {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return err
	}
	pair, err := kubeletCertificate(ctx, remote, node.Name)
	if err != nil {
		return fmt.Errorf("get the kubelet's certificate: %w", err)
	}
	return installKubeletPair(host, e.config.Site.CA, pair)
}

func installKubeletPair(host *sdk.Host, ca string, pair []byte) error {
	if err := host.WriteFile(path.Join(pkiDir, clusterCA().public), []byte(ca), 0o644); err != nil {
		return err
	}
	if err := host.WriteFile(kubeletFirstCert, pair, 0o600); err != nil {
		return err
	}
	staged := host.Path(kubeletClientCert + ".new")
	if err := errors.Join(durable.Remove(staged), os.Symlink(path.Base(kubeletFirstCert), staged)); err != nil {
		return err
	}
	return durable.Rename(staged, host.Path(kubeletClientCert))
}

// kubeletCertificate returns the certificate and its key as one PEM text.
func kubeletCertificate(ctx context.Context, remote *keelson.Remote, name string) ([]byte, error) {
	signer, key, err := bootstrap.NewKey()
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: nodeSubject(name)}, signer)
	if err != nil {
		return nil, err
	}
	request, err := remote.Do(ctx, http.MethodPost, signingPath, sdk.Object{
		"metadata": sdk.Object{"generateName": "node-" + name + "-"},
		"spec": sdk.Object{
			"signerName": "kubernetes.io/kube-apiserver-client-kubelet", "usages": []string{"digital signature", "client auth"},
			"request": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}),
		},
	})
	for began := time.Now(); err == nil; time.Sleep(4 * whileWaiting) {
		if signed, _ := base64.StdEncoding.DecodeString(request.String("status", "certificate")); len(signed) > 0 {
			return append(signed, key...), nil
		} else if time.Since(began) > signWithin {
			return nil, fmt.Errorf("the controller manager has not signed request %s", request.Ref().Name)
		}
		request, err = remote.Do(ctx, http.MethodGet, signingPath+"/"+request.Ref().Name, nil)
	}
	return nil, err
}

func nodeSubject(name string) pkix.Name {
	return pkix.Name{CommonName: "system:node:" + name, Organization: []string{nodesGroup}}
}
