package kubeadm

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/membership"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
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
func (d *driver) planWorker(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	if err := host.Watch.Paths(ctx, kubeletClientCert); err != nil {
		return plan.Step{}, err
	}
	if workerJoined(host) && !d.invitedElsewhere(host) {
		if disk().JoinMayRollBack(host) {
			return plan.Fix(func() error { return disk().KeepJoin(host) }, "the join has succeeded"), nil
		}
		return d.orReplacePostdated(ctx, host, d.cluster.Stagger(host)), nil
	}
	if pair := d.fetchRenewal(ctx, host); pair != nil {
		return plan.Fix(func() error {
			return installKubeletPair(host, d.workerCA(host), pair)
		}, "the kubelet's certificate has expired or is damaged"), nil
	}
	if _, err := loadCombined(host, kubeletFirstCert); err == nil && !d.config.Site.Given() {
		return plan.Await("the cluster at %s to renew the kubelet's certificate, or for %s",
			d.board.Cluster.Endpoint, membership.AwaitDropIn().Status.Message), nil
	}
	if !d.config.Site.Given() {
		return membership.AwaitDropIn(), nil
	}
	remote, err := d.cluster.Remote(ctx, host, nil)
	if err != nil {
		return plan.Step{}, err
	}
	if _, cause := d.cluster.Admit(ctx, host, remote, d.past(host, joinState{})); cause != nil {
		return d.cluster.AwaitCluster(ctx, host, cause), nil
	}
	join := func() error { return d.joinAsWorker(ctx, host, remote) }
	step := plan.Fix(join, "the kubelet has no valid certificate from the cluster")
	return d.cluster.OrRollBack(ctx, host, step, nil), nil
}

func workerJoined(host *sdk.Host) bool {
	pair, err := loadCombined(host, kubeletClientCert)
	if err != nil || time.Now().After(pair.Leaf.NotAfter) {
		return false
	}
	bundle, err := os.ReadFile(host.Path(path.Join(pkiDir, clusterCA().public)))
	return err == nil && signedByAny(pair.Leaf, string(bundle))
}

func (d *driver) joinAsWorker(ctx context.Context, host *sdk.Host, remote *membership.Remote) error {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return err
	}
	pair, err := kubeletCertificate(ctx, remote, node.Name)
	if err != nil {
		return fmt.Errorf("get the kubelet's certificate: %w", err)
	}
	return installKubeletPair(host, d.config.Site.CA, pair)
}

func installKubeletPair(host *sdk.Host, ca string, pair []byte) error {
	if err := host.WriteFile(path.Join(pkiDir, clusterCA().public), []byte(ca), 0o644); err != nil {
		return err
	}
	if err := host.WriteFile(kubeletFirstCert, pair, 0o600); err != nil {
		return err
	}
	return store.Relink(host.Path(kubeletClientCert), path.Base(kubeletFirstCert))
}

// kubeletCertificate returns the certificate and its key as one PEM text.
func kubeletCertificate(ctx context.Context, remote *membership.Remote, name string) ([]byte, error) {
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
	for began := time.Now(); err == nil; time.Sleep(4 * plan.WhileWaiting) {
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

// planWorkerFiles keeps the few files of a node that has no authority.
func (d *driver) planWorkerFiles(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	at, err := readNodeInfo(ctx, host)
	if err != nil {
		return plan.Step{}, err
	}
	inputs, err := d.inputs(at)
	if err != nil {
		return plan.Step{}, err
	}
	if r, _ := readRendered(ctx, host); r.Inputs != inputs {
		return plan.Fix(func() error {
			return d.renderWorker(ctx, host, at, inputs)
		}, "the kubelet's config is out of date"), nil
	}
	if err := host.Watch.Paths(ctx, path.Dir(kubeletServerCert), pkiDir); err != nil {
		return plan.Step{}, err
	}
	pair, err := tls.LoadX509KeyPair(host.Path(kubeletServerCert), host.Path(keyOf(kubeletServerCert)))
	if err != nil || pair.Leaf.VerifyHostname(at.address.String()) != nil || time.Now().After(pair.Leaf.NotAfter) {
		return plan.Fix(func() error {
			return issueKubeletServer(host, at, nil)
		}, "the kubelet has no valid serving certificate for %s", at.address), nil
	}
	cluster := bootstrap.Kubeconfig{Server: "https://" + d.endpoint(at), Authority: []byte(storedCA(host))}.Cluster()
	kubeconfig, err := bootstrap.MarshalKubeconfig(cluster,
		sdk.Object{"client-certificate": kubeletClientCert, "client-key": kubeletClientCert})
	if err != nil {
		return plan.Step{}, err
	}
	if status, err := host.CheckFile(ctx, kubeletKubeconfig, kubeconfig); !status.Ready {
		return plan.Step{Status: status, Do: func() error {
			return host.WriteFile(kubeletKubeconfig, kubeconfig, 0o600)
		}}, err
	}
	return plan.Report(folders().Ready(kubeletKubeconfig)), nil
}

func (d *driver) applyWorkerFiles(ctx context.Context, host *sdk.Host) error {
	if d.board.Cluster.Endpoint == "" {
		return sdk.Permanent(errors.New("a worker needs cluster.endpoint, the address of its cluster's API"))
	}
	if err := d.requireKubeadm(); err != nil {
		return err
	}
	if err := disk().MarkInUse(ctx, host); err != nil {
		return err
	}
	if err := prepareFolders(host, d.board.Node.Role); err != nil {
		return err
	}
	return plan.Planner(d.planWorkerFiles).Apply(ctx, host)
}

func (d *driver) renderWorker(ctx context.Context, host *sdk.Host, at nodeInfo, inputs string) error {
	s, err := d.newStage(host, at)
	if err != nil {
		return fmt.Errorf("prepare a folder for kubeadm: %w", err)
	}
	defer s.discard()
	// In the real folder kubeadm would take a certificate without its key for an outside CA.
	files, err := s.render(ctx, s.Path(pkiDir))
	if err != nil {
		return err
	}
	files[kubeletConfigFile] = strings.ReplaceAll(files[kubeletConfigFile], s.Path(pkiDir), pkiDir)
	return store.WriteJSON(host, renderedFile, rendered{Inputs: inputs, Version: d.release.number, Files: files})
}
