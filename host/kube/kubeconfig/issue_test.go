package kubeconfig_test

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"

	"keelson.dev/keelson/host/kube"
	"keelson.dev/keelson/host/kube/kubeconfig"
	"keelson.dev/keelson/host/kube/kubetest"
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
	await := func(what string, accept func(error) bool) {
		t.Helper()
		secrets := discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient()
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(200 * time.Millisecond) {
			if err := secrets.Get().AbsPath("/api/v1/secrets").Do(t.Context()).Error(); accept(err) {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("the kubeconfig is not %s: %v", what, err)
			}
		}
	}
	await("an administrator's", func(err error) bool { return err == nil })
	account := sdk.Ref{APIVersion: "v1", Kind: "ServiceAccount", Namespace: "kube-system", Name: kubeconfig.Operator}
	must(t, client.For("test").Delete(t.Context(), account, sdk.DeleteOptions{}))
	_, err = kubeconfig.Issue(t.Context(), client.For("test"), server.Kubeconfig, time.Hour)
	must(t, err)
	await("revoked", apierrors.IsUnauthorized)
}
