package k3s

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"time"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

// backupCert contains the kubelet's certificate and key.
const backupCert = agentDir + "/client-kubelet.spare"

type keyPair struct{ Certificate, Key []byte }

func (p keyPair) leaf() *x509.Certificate {
	pair, _ := tls.X509KeyPair(p.Certificate, p.Key) // a bad pair has no leaf
	return pair.Leaf
}

func kubeletPair(host *sdk.Host) (p keyPair) {
	p.Certificate, _ = os.ReadFile(host.Path(kubeletCert)) // a missing file makes a bad pair
	p.Key, _ = os.ReadFile(host.Path(kubeletKey))
	return p
}

// keepAgentCertificate saves a worker's certificate, or puts it back. An agent shows it in place of
// its token, which may have expired, and writes it anew at each start with no sync.
func keepAgentCertificate(ctx context.Context, host *sdk.Host, r joinState) error {
	if r.isServer() {
		return nil
	}
	if pair := kubeletPair(host); pair.leaf() != nil {
		return store.WriteJSON(host, backupCert, pair)
	}
	backup, _ := store.ReadJSON[keyPair](ctx, host, backupCert) // without one, k3s uses the token
	if backup.leaf() == nil {
		return nil
	}
	return errors.Join(
		host.WriteFile(kubeletCert, backup.Certificate, 0o600),
		host.WriteFile(kubeletKey, backup.Key, 0o600),
	)
}

// tokenNote says when a worker cannot start without its token.
func tokenNote(host *sdk.Host, r joinState) string {
	when := "if its Node was deleted"
	if leaf := kubeletPair(host).leaf(); leaf == nil || time.Now().After(leaf.NotAfter) {
		when = "as it has no valid certificate"
	}
	return fmt.Sprintf(` and, %s, token %s or a new drop-in from "keelson cluster invite"`, when, r.Token.ID())
}
