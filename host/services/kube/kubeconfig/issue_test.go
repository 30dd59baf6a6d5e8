package kubeconfig_test

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"keelson.dev/keelson/host/hosttest/kubetest"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/host/services/kube/kubeconfig"
	"keelson.dev/keelson/sdk"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnIssuedKubeconfigExpiresAndCanBeRevoked(t *testing.T) {
	server := kubetest.Start(t)
	client := kube.New(kube.Options{})
	t.Cleanup(client.Close)
	client.Use(server.Kubeconfig)
	text, err := kubeconfig.Issue(t.Context(), client.For("test"), server.Kubeconfig, time.Hour)
	must(t, err)
	config, err := clientcmd.RESTConfigFromKubeConfig(text)
	must(t, err)

	var claims struct{ Iat, Exp int64 }
	payload, err := base64.RawURLEncoding.DecodeString(strings.Split(config.BearerToken, ".")[1])
	must(t, err)
	if must(t, json.Unmarshal(payload, &claims)); claims.Exp-claims.Iat != 3600 || len(config.KeyData) > 0 {
		t.Fatalf("want a token for an hour and no key, got %+v", claims)
	}
	await := func(what string, want int) {
		t.Helper()
		client, err := rest.HTTPClientFor(config)
		must(t, err)
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(200 * time.Millisecond) {
			answer, err := client.Get(config.Host + "/api/v1/secrets")
			must(t, err)
			if must(t, answer.Body.Close()); answer.StatusCode == want {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("the kubeconfig is not %s: %s", what, answer.Status)
			}
		}
	}
	await("an administrator's", http.StatusOK)
	account := sdk.Ref{APIVersion: "v1", Kind: "ServiceAccount", Namespace: "kube-system", Name: kubeconfig.Operator}
	must(t, client.For("test").Delete(t.Context(), account, sdk.DeleteOptions{}))
	_, err = kubeconfig.Issue(t.Context(), client.For("test"), server.Kubeconfig, time.Hour)
	must(t, err)
	await("revoked", http.StatusUnauthorized)
}
