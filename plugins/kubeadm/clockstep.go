package kubeadm

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"path"
	"time"

	"keelson.dev/keelson/plugins/internal/nodeclock"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
)

// What was signed while the clock was ahead is not valid once a time server has set it back.

// missingAuthorities are the certificate authorities that kubeadm is about to make.
func (s stage) missingAuthorities() (missing []authority) {
	for _, a := range []authority{clusterCA(), frontProxyCA(), etcdCA()} {
		if a.verify(s.Path(pkiDir)) != nil {
			missing = append(missing, a)
		}
	}
	return missing
}

// backdate signs a new authority again, from the earliest that a clock can say. kubeadm allows only five minutes.
func (s stage) backdate(a authority) error {
	pair, err := a.load(s.Path(pkiDir))
	if err != nil {
		return err
	}
	pair.Leaf.NotBefore = nodeclock.Earliest()
	der, err := x509.CreateCertificate(rand.Reader, pair.Leaf, pair.Leaf, pair.Leaf.PublicKey, pair.PrivateKey)
	if err != nil {
		return err
	}
	return s.WriteFile(path.Join(pkiDir, a.public), []byte(certificatePEM(der)), modeOf(a.public))
}

func isPostdated(certificate *x509.Certificate) bool { return time.Now().Before(certificate.NotBefore) }

// orReplacePostdated takes the cluster's renewal in place of a worker's certificate that is not valid yet, which
// the kubelet would keep. Without one the worker goes on, since it may be its own clock that is wrong.
func (d *driver) orReplacePostdated(ctx context.Context, host *sdk.Host, step plan.Step) plan.Step {
	if current, err := loadCombined(host, kubeletClientCert); err != nil || !isPostdated(current.Leaf) {
		return step
	}
	pair := d.fetchRenewal(ctx, host)
	if renewed, err := tls.X509KeyPair(pair, pair); err != nil || isPostdated(renewed.Leaf) {
		step.Status = sdk.All(step.Status, sdk.Ready().WithRecheck(plan.WhileReady))
		return step
	}
	install := func() error { return installKubeletPair(host, d.workerCA(host), pair) }
	return plan.Fix(install, "the kubelet's certificate is not valid yet")
}
