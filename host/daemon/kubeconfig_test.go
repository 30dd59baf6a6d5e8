package daemon_test

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"keelson.dev/keelson/host/operator/cli"
	"keelson.dev/keelson/sdk"
)

func TestThePrintedKubeconfigLastsADayAndIsNotTheNodesOwn(t *testing.T) {
	s := newSite(t)
	a := s.add("a", sdk.ControlPlane, "admin = true\n")
	a.expect("wait", 0)
	own, err := s.server.Config()
	s.must(err)

	text := a.expect("kubeconfig", 0)
	if strings.Contains(text, own.BearerToken) {
		t.Fatal("it contains the node's own credential, which neither expires nor can be revoked")
	}
	printed, err := clientcmd.RESTConfigFromKubeConfig([]byte(text))
	s.must(err)
	_, rest, _ := strings.Cut(printed.BearerToken, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, err := base64.RawURLEncoding.DecodeString(encoded)
	s.must(err)
	var claims struct{ Iat, Exp int64 }
	s.must(json.Unmarshal(payload, &claims))
	if life := time.Duration(claims.Exp-claims.Iat) * time.Second; life != 24*time.Hour {
		t.Errorf("its token lasts %s, want a day", life)
	}
	a.expect("kubeconfig --valid 1m", cli.ExitFailure, "--valid must be at least")
}
