package clustercmd

import (
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
)

func TestMisuseReachesNoEngine(t *testing.T) {
	commands := Commands(nil)
	for _, line := range []string{
		"cluster nothing", "cluster invite", "cluster invite --role boss", "cluster invite --role worker --valid 0s",
		"cluster restore", "cluster restore relative", "cluster remove-member",
		"cluster leave now", "reset", "reset --factory",
	} {
		words := strings.Fields(line)
		command := commands[map[string]int{"cluster": 0, "reset": 1}[words[0]]]
		if command.Run(t.Context(), nil, sdk.Invocation{Args: words[1:]}) == nil {
			t.Errorf("%q was accepted", line)
		}
	}
}
