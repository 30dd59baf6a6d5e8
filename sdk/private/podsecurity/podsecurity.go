// Package podsecurity limits pods to Pod Security's baseline level, and lets the image's add-ons through.
//
// The API server enforces baseline wherever a namespace has no label of its own. A namespace that an
// add-on defines is labelled privileged. Pod Security cannot exempt one workload, so a namespace that an
// add-on only shares is labelled too, and there an admission policy limits all other pods to baseline.
package podsecurity

import (
	"context"
	_ "embed"
	"errors"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// Capability is provided by an engine whose API server has [AdmissionConfig]. The host then keeps the [Grant]s.
const Capability = "pod-security"

// EnforceLabel gives a namespace its level.
const EnforceLabel = "pod-security.kubernetes.io/enforce"

// Exempt is the namespace of the control plane's own pods, which come before anything could label it.
const Exempt = "kube-system"

// The levels that a board can choose from.
const (
	Baseline   = "baseline"
	Privileged = "privileged"
)

// AdmissionConfig is the API server's --admission-control-config-file. Its warnings
// tell whoever makes a Deployment that the pods will be refused.
const AdmissionConfig = `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: ` + Baseline + `, warn: ` + Baseline + `}
      exemptions: {namespaces: [` + Exempt + `]}
`

// Components keep the [Policy] if the API server has [AdmissionConfig], and else take it away.
//
// The policy is cluster-scoped, so it is installed once every control plane has committed a release that
// enforces baseline. Until then any workload may have been admitted by one that does not.
func Components(enforced bool) []sdk.Component {
	policy := sdk.Component{Name: "pod-security-policy", Scope: sdk.ClusterScope, Objects: []sdk.Object{}}
	if !enforced {
		return []sdk.Component{policy}
	}
	policy.Provides, policy.Objects, policy.Apply = []string{Capability}, Policy(), adoptUntilInstalled
	return []sdk.Component{policy, {
		Name: "pod-security-adoption", Needs: []string{sdk.KubernetesAPI}, Roles: []sdk.Role{sdk.ControlPlane},
		Apply: adoptUntilInstalled,
	}}
}

func adoptUntilInstalled(ctx context.Context, host *sdk.Host) error {
	if _, err := host.Kube.Get(ctx, Policy()[0].Ref()); !errors.Is(err, sdk.ErrNotFound) {
		return err
	}
	return adopt(ctx, host.Kube)
}

//go:embed policy.yaml
var policyText string

// Policy limits the pods of a shared namespace to baseline, but for those that a [Grant] names.
func Policy() []sdk.Object {
	list := func(words string) string { return "['" + strings.Join(strings.Fields(words), "', '") + "']" }
	return manifest.MustParse("policy.yaml", []byte(strings.NewReplacer(
		"$CAPABILITIES", list(safeCapabilities), "$SYSCTLS", list(safeSysctls), "$SELINUX_TYPES", list(safeSELinuxTypes),
		"$APPARMOR_PREFIX", appArmorPrefix, "$GRANT_PREFIX", grantPrefix, "$SHARED_LABEL", sharedLabel, "$EXEMPT", Exempt,
	).Replace(policyText)))
}
