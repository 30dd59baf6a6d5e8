package assets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/assetdir"
	"keelson.dev/keelson/sdk/private/fileset"
	"keelson.dev/keelson/sdk/private/kubeobject"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	etcdName       = "etcd"
	etcdSecretsDir = runDir + "/etcd-secrets"
	// connectTimeout is for each server, and a Check has 30 s for all.
	connectTimeout = 3 * time.Second
)

// splitEtcd takes etcd out of the bootstrap pods. It has the data, so it outlives them.
func splitEtcd(pods []sdk.Object) (others []sdk.Object, etcd *program) {
	found, among := find(pods, assetdir.Etcd)
	if !among {
		return pods, nil
	}
	isEtcd := func(pod sdk.Object) bool { return pod.Ref() == found.owner.Ref() }
	return slices.DeleteFunc(slices.Clone(pods), isEtcd), &found
}

// etcdDir is empty unless the assets keep etcd's data on this node.
func (f *folder) etcdDir() string {
	_, etcd := splitEtcd(f.bootstrap)
	if etcd == nil {
		return ""
	}
	dir := etcd.flag("data-dir")
	for _, variable := range etcd.container.Objects("env") {
		if variable.String("name") == "ETCD_DATA_DIR" {
			dir = cmp.Or(dir, variable.String("value"))
		}
	}
	return etcd.hostPath(dir)
}

// checkEtcdDir refuses one whose data would go with its container.
func (f *folder) checkEtcdDir() error {
	if _, etcd := splitEtcd(f.bootstrap); etcd != nil && f.etcdDir() == "" {
		return fmt.Errorf("%s: %s would lose the cluster at the next boot: give it a --data-dir on a hostPath volume",
			f.path(assetdir.Bootstrap), etcd.owner.Ref())
	}
	return nil
}

// etcdServers returns HOST:PORT of those that the temporary API server uses.
func (f *folder) etcdServers() []string {
	var servers []string
	for server := range strings.SplitSeq(f.api.flag("etcd-servers"), ",") {
		if parsed, err := url.Parse(server); err == nil && parsed.Port() != "" {
			servers = append(servers, parsed.Host)
		}
	}
	return servers
}

func (n *node) etcdComponent() sdk.Component {
	return sdk.Component{Name: etcdName, Needs: []string{sdk.EngineFiles}, Apply: n.applyEtcd, Check: n.checkEtcd}
}

// etcdFiles gives etcd the keys that it names, and so never the CA's.
func (n *node) etcdFiles(etcd *program) (secrets []fileset.File, pod fileset.File, err error) {
	secrets = n.secretFiles(etcdSecretsDir, etcd.secrets())
	var contents [][]byte
	for _, file := range secrets {
		contents = append(contents, file.Content)
	}
	pod, err = datastore.pod(etcd.owner, etcdSecretsDir, sdk.Object{
		wellknown.StopLast: "true", kubeobject.RevisionAnnotation: sdk.Fingerprint(contents...)[:16],
	})
	return secrets, pod, err
}

func (n *node) applyEtcd(ctx context.Context, host *sdk.Host) error {
	_, etcd, err := podsInForce(ctx, host)
	if err != nil {
		return err
	} else if etcd == nil {
		return datastore.remove(host, nil)
	}
	secrets, pod, err := n.etcdFiles(etcd)
	if err := cmp.Or(err, datastore.requireRoom(host, []sdk.Object{etcd.owner})); err != nil {
		return err
	}
	if err := errors.Join(writeSecrets(host, secrets), datastore.remove(host, []fileset.File{pod})); err != nil {
		return err
	}
	return fileset.Write(host, []fileset.File{pod})
}

func (n *node) checkEtcd(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	_, etcd, err := podsInForce(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	} else if etcd == nil {
		return n.checkExternalEtcd(ctx), nil
	}
	secrets, pod, err := n.etcdFiles(etcd)
	if err != nil {
		return sdk.Status{}, err
	}
	return fileset.Check(ctx, host, append(secrets, pod))
}

func (n *node) checkExternalEtcd(ctx context.Context) sdk.Status {
	for _, server := range n.etcdServers() {
		if conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", server); err == nil {
			_ = conn.Close() // nothing was sent
			return sdk.Ready().WithRecheck(time.Minute)
		}
	}
	return sdk.Waiting("the external etcd to listen at %s; the assets have none of their own",
		strings.Join(n.etcdServers(), " or ")).WithRecheck(time.Second)
}
