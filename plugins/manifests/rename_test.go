package manifests_test

import (
	"strings"
	"testing"
)

func TestARenamedFolderDoesNotReplaceItsSecret(t *testing.T) {
	device := withSecret(t)
	device.Converge("app")
	for _, file := range []string{"a.yaml", "component.toml"} {
		device.WriteFile(dir+"shop/"+file, device.ReadFile(dir+"app/"+file))
	}
	device.Describe("")
	if err := device.TryApply("shop"); err == nil || !strings.Contains(err.Error(), "still holds its value") {
		t.Errorf("got %v", err)
	}
}
