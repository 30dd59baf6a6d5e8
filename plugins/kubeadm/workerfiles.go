package kubeadm

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// planWorkerFiles keeps the few files of a node that holds no authority.
func (e *engine) planWorkerFiles(ctx context.Context, host *sdk.Host) (keelson.Step, error) {
	at, err := readSite(ctx, host)
	if err != nil {
		return keelson.Step{}, err
	}
	inputs, err := e.inputs(at)
	if err != nil {
		return keelson.Step{}, err
	}
	if r, _ := readRendered(ctx, host); r.Inputs != inputs {
		return keelson.Mend(func() error { return e.renderWorker(ctx, host, at, inputs) }, "the kubelet's config is out of date"), nil
	}
	if err := host.Watch.Paths(ctx, path.Dir(kubeletServerCert), pkiDir); err != nil {
		return keelson.Step{}, err
	}
	pair, err := tls.LoadX509KeyPair(host.Path(kubeletServerCert), host.Path(keyOf(kubeletServerCert)))
	if err != nil || pair.Leaf.VerifyHostname(at.address.String()) != nil || time.Now().After(pair.Leaf.NotAfter) {
		return keelson.Mend(func() error { return issueKubeletServer(host, at, nil) }, "the kubelet has no valid serving certificate for %s", at.address), nil
	}
	kubeconfig, err := bootstrap.MarshalKubeconfig(
		sdk.Object{"server": "https://" + e.endpoint(at), "certificate-authority-data": base64.StdEncoding.EncodeToString([]byte(heldCA(host)))},
		sdk.Object{"client-certificate": kubeletClientCert, "client-key": kubeletClientCert})
	if err != nil {
		return keelson.Step{}, err
	}
	if status, err := host.CheckFile(ctx, kubeletKubeconfig, kubeconfig); !status.Ready {
		return keelson.Step{Status: status, Do: func() error { return host.WriteFile(kubeletKubeconfig, kubeconfig, 0o600) }}, err
	}
	return keelson.Step{Status: readyWithFolders(kubeletKubeconfig)}, nil
}

func (e *engine) applyWorkerFiles(ctx context.Context, host *sdk.Host) error {
	if e.board.Cluster.Endpoint == "" {
		return sdk.Permanent(errors.New("a worker needs cluster.endpoint, the address of its cluster's API"))
	}
	if err := e.requireKubeadm(); err != nil {
		return err
	}
	if err := disk().MarkInUse(ctx, host); err != nil {
		return err
	}
	if err := prepareFolders(host, e.board.Node.Role); err != nil {
		return err
	}
	return keelson.Planner(e.planWorkerFiles).Apply(ctx, host)
}

func (e *engine) renderWorker(ctx context.Context, host *sdk.Host, at site, inputs string) error {
	s, err := e.newStage(host, at)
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
	return keelson.WriteJSON(host, renderedFile, rendered{Inputs: inputs, Version: e.release.number, Files: files})
}
