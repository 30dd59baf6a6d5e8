package ready

import (
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown/nodetaint"
)

func TestADaemonSetIsMeantForANodeThatIsFenced(t *testing.T) {
	for key, want := range map[string]bool{nodetaint.Fenced: true, "gateway": false} {
		node := sdk.Object{}
		node.Set([]any{sdk.Object{"key": key, "effect": "NoExecute"}}, "spec", "taints")
		if got := fits(sdk.Object{}, node); got != want {
			t.Errorf("with the taint %s, fits is %t", key, got)
		}
	}
}
