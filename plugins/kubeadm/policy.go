package kubeadm

import (
	"maps"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
)

// policyDir is persistent, since a kept pod may name its files under another release.
const policyDir = kubernetesDir + "/keelson-policy"

func (d *driver) policy() controlplane.APIPolicy {
	return controlplane.APIPolicy{Dir: policyDir, PodSecurity: d.config.PodSecurity, Own: d.config.ExtraArgs.APIServer}
}

// safetyComponents keep Pod Security and the kubelets' certificates.
func (d *driver) safetyComponents() []sdk.Component {
	components := d.policy().Components()
	if d.isWorker() {
		return append(components, (&servingRequest{timeout: awaitSignature}).component())
	}
	if d.board.Cluster.Endpoint == "" {
		return components
	}
	return append(components, approvalsComponent(), d.verificationComponent())
}

// apiServerDefaults come before the board's flags.
func (d *driver) apiServerDefaults() map[string]string {
	defaults := map[string]string{
		"profiling": "false", "tls-cipher-suites": strings.Join(controlplane.CipherSuites(), ","),
	}
	// The CA of a certificate that the board gives its kubelets is the board's to name.
	if d.config.Kubelet["tlsCertFile"] == nil && d.config.ExtraArgs.Kubelet["tls-cert-file"] == "" {
		defaults[kubeletCAFlag] = kubeletCA
	}
	maps.Copy(defaults, d.policy().Flags())
	return defaults
}

func policyVolumes() []sdk.Object {
	volume := func(name, dir string, readOnly bool) sdk.Object {
		return sdk.Object{
			"name": name, "hostPath": dir, "mountPath": dir, "readOnly": readOnly, "pathType": "DirectoryOrCreate",
		}
	}
	return []sdk.Object{volume("keelson-policy", policyDir, true), volume("keelson-audit", controlplane.AuditDir, false)}
}
