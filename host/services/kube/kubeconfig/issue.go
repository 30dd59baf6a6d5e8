package kubeconfig

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"keelson.dev/keelson/sdk"
)

// Operator is the service account, in kube-system, behind every kubeconfig that [Issue] makes.
// Deleting it revokes them all.
const Operator = "keelson-operator"

// ShortestLife is the least that the API gives a token.
const ShortestLife = 10 * time.Minute

// Issue returns an administrator's kubeconfig for the server that a file names. It contains a
// token that expires, in place of the file's certificate, which nothing could revoke.
func Issue(ctx context.Context, kube sdk.Kube, path string, life time.Duration) ([]byte, error) {
	own := load(path)
	if own.Err != nil {
		return nil, own.Err
	}
	token, err := operatorToken(ctx, kube, life)
	if err != nil {
		return nil, fmt.Errorf(`get a token from the API: %w; see "keelson why %s"`, err, sdk.KubernetesAPI)
	}
	return clientcmd.Write(api.Config{
		Clusters: map[string]*api.Cluster{"keelson": {
			Server: own.Config.Host, CertificateAuthorityData: own.Config.CAData, TLSServerName: own.Config.ServerName,
		}},
		AuthInfos:      map[string]*api.AuthInfo{Operator: {Token: token}},
		Contexts:       map[string]*api.Context{Operator: {Cluster: "keelson", AuthInfo: Operator}},
		CurrentContext: Operator,
	})
}

func operatorToken(ctx context.Context, kube sdk.Kube, life time.Duration) (string, error) {
	const rbac, namespace = "rbac.authorization.k8s.io", "kube-system"
	err := kube.Apply(ctx, sdk.Object{
		"apiVersion": "v1", "kind": "ServiceAccount", "metadata": sdk.Object{"name": Operator, "namespace": namespace},
		"automountServiceAccountToken": false,
	}, sdk.Object{
		"apiVersion": rbac + "/v1", "kind": "ClusterRoleBinding", "metadata": sdk.Object{"name": Operator},
		"roleRef":  sdk.Object{"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
		"subjects": []sdk.Object{{"kind": "ServiceAccount", "name": Operator, "namespace": namespace}},
	})
	if err != nil {
		return "", err
	}
	data, err := kube.Do(ctx, sdk.Request{
		Method: http.MethodPost, Path: "/api/v1/namespaces/" + namespace + "/serviceaccounts/" + Operator + "/token",
		Body: fmt.Appendf(nil, `{"spec": {"expirationSeconds": %d}}`, int64(life.Seconds())),
	})
	var answer sdk.Object
	if err == nil {
		err = json.Unmarshal(data, &answer)
	}
	return answer.String("status", "token"), err
}
