package access

import (
	"context"
	"encoding/base64"
	"fmt"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
)

func tokenSecret(account string) sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "Secret", Namespace: "kube-system", Name: account}
}

// tokenKubeconfig waits for a service account's token. cluster is given the CA in base64.
func tokenKubeconfig(
	ctx context.Context, host *sdk.Host, account string, cluster func(authority string) (sdk.Object, error),
) ([]byte, sdk.Status, error) {
	secret, err := host.Kube.Get(ctx, tokenSecret(account))
	if sdk.IgnoreNotFound(err) != nil {
		return nil, sdk.Status{}, err
	}
	token, err := base64.StdEncoding.DecodeString(secret.String("data", "token"))
	authority := secret.String("data", "ca.crt")
	if err != nil || len(token) == 0 || authority == "" {
		return nil, sdk.Waiting("the controller manager to put a token in %s", tokenSecret(account)), nil
	}
	server, err := cluster(authority)
	if err != nil {
		return nil, sdk.Status{}, err
	}
	config := addonkit.Kubeconfig{Cluster: server, User: sdk.Object{"token": string(token)}}
	content, err := config.Marshal("keelson", account)
	return content, sdk.Status{Ready: err == nil}, err
}

// localCluster is how the engine's own kubeconfig reaches this node's API server.
func localCluster(ctx context.Context, host *sdk.Host) (sdk.Object, error) {
	own, source, err := addonkit.EngineKubeconfig(ctx, host)
	if err == nil && own.Cluster == nil {
		err = fmt.Errorf(`%s names no server: see "keelson why %s"`, source, sdk.EngineFiles)
	}
	return own.Cluster, err
}
