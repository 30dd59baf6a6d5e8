package kubevip

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"net"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// The address is polled: following its Lease would be a Check each second.
const (
	answerWithin = 2 * time.Second
	whileWaiting = 500 * time.Millisecond
	whileReady   = 30 * time.Second
)

// checkAnswer does not mind which node has the address, as long as this one could take it.
func (p *staticPod) checkAnswer(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if status, err := p.checkRuns(ctx, host); err != nil || !status.Ready || !p.config.Address.IsValid() {
		return status, err
	}
	authority, _, err := readEngineAccess(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	server := net.JoinHostPort(p.config.Address.String(), apiPort)
	if err := handshake(ctx, server, authority); err != nil {
		status := sdk.Waiting("the API to answer at the floating address %s (%v)", server, err)
		return status.WithProgress(server).WithRecheck(whileWaiting), nil
	}
	return sdk.Ready().WithRecheck(whileReady), nil
}

func (p *staticPod) checkRuns(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return sdk.Status{}, err
	}
	f, err := p.files(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	mirror := coreRef("Pod", name+"-"+node.Name)
	pod, err := addon.Lookup(ctx, host, mirror)
	if err != nil || pod.String("metadata", "annotations", addon.ConfigAnnotation) != f.revision {
		return sdk.Waiting("the kubelet to start %s from the current %s", mirror, f.Manifest), err
	}
	return host.Kube.Check(ctx, sdk.Condition{Object: mirror})
}

// handshake succeeds only with an API server of this cluster: another machine may have the address.
func handshake(ctx context.Context, server, authority string) error {
	pem, err := base64.StdEncoding.DecodeString(authority)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}
	conn, err := dialer.DialContext(ctx, "tcp", server)
	if err != nil {
		return err
	}
	return conn.Close()
}
