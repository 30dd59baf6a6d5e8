package access

import (
	"context"
	"encoding/base64"
	"fmt"

	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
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
	content, err := manifest.Marshal(sdk.Object{
		"apiVersion": "v1", "kind": "Config", "current-context": account,
		"clusters": []sdk.Object{{"name": "keelson", "cluster": server}},
		"users":    []sdk.Object{{"name": account, "user": sdk.Object{"token": string(token)}}},
		"contexts": []sdk.Object{{"name": account, "context": sdk.Object{"cluster": "keelson", "user": account}}},
	})
	return content, sdk.Status{Ready: err == nil}, err
}

// localCluster is how the engine's own kubeconfig reaches this node's API server.
func localCluster(ctx context.Context, host *sdk.Host) (sdk.Object, error) {
	source, err := host.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputKubeconfig)
	if err != nil {
		return nil, err
	}
	text, err := host.ReadFile(ctx, source)
	if err != nil {
		return nil, err
	}
	var own sdk.Object
	_ = yaml.Unmarshal(text, &own) // its error could quote a key
	if clusters := own.Objects("clusters"); len(clusters) > 0 {
		return clusters[0].Object("cluster"), nil
	}
	return nil, fmt.Errorf(`%s names no server: see "keelson why %s"`, source, sdk.EngineFiles)
}
