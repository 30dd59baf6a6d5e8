package podsecurity

import (
	_ "embed"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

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
