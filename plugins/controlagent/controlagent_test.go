package controlagent

import (
	"strings"
	"testing"

	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

func TestThePodGetsTheSocketAndNothingElse(t *testing.T) {
	device := plugintest.Start(t, New(), "")
	daemonSet := addon.Find(device.Component(name).Objects, "DaemonSet", "keelson-agent")
	pod, container := manifest.PodSpec(daemonSet), manifest.Containers(daemonSet)[0]
	if volumes := pod.Objects("volumes"); len(volumes) != 1 || volumes[0].String("hostPath", "path") != socket.Dir ||
		container.Objects("volumeMounts")[0].String("mountPath") != socket.Dir ||
		addon.Env(daemonSet, "SSL_CERT_FILE") != rootsCopy {
		t.Errorf("the pod has %v and %v", volumes, container)
	}
	if pod.Bool("hostNetwork") || pod.Bool("hostPID") || container.Bool("securityContext", "privileged") ||
		!pod.Bool("securityContext", "runAsNonRoot") {
		t.Errorf("the pod is privileged: %v", pod)
	}
	for label := range pod.Object("nodeSelector") {
		given := string(device.Component(name + "-node").Contributions[0].Settings)
		if !strings.Contains(given, `"`+label+`":"true"`) {
			t.Errorf("the pod wants %s, and the node gets %s", label, given)
		}
	}
}

func TestTheAgentTrustsWhomTheDeviceTrusts(t *testing.T) {
	device := plugintest.Start(t, New(), "")
	device.Converge(name + "-node")
	device.WriteFile("/etc/ssl/certs/ca-certificates.crt", "a root")
	if device.Converge(name + "-node"); device.ReadFile(rootsCopy) != "a root" {
		t.Errorf("the agent has %q", device.ReadFile(rootsCopy))
	}
}
