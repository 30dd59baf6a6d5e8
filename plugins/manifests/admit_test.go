package manifests_test

import (
	"crypto/ed25519"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk/private/appbundle"
)

// trust has a release give the supplier's key another grant.
func (d *till) trust(grant appbundle.Grant) {
	public, _ := supplierKey().Public().(ed25519.PublicKey)
	keys := appbundle.Keys{{Name: "acme", Public: public, Apps: []string{"shop"}, Grant: grant}}
	d.WriteFile(appbundle.KeysFile, d.asJSON(keys))
	d.Describe(d.config)
}

func TestAConfinedAppInheritsNoRightsOfAWiderKey(t *testing.T) {
	d, folder := newTill(t, ""), shopFiles("two", "")
	d.trust(appbundle.Grant{Kinds: []string{"RoleBinding.rbac.authorization.k8s.io"}})
	folder["rights.yaml"] = "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a}}"
	d.install("1.1", folder)
	d.install("1.2", folder)
	d.trust(appbundle.Grant{})
	d.wantText(d.tryInstall(d.bundle("1.3", shopFiles("three", ""), "layer")).Err, "would take over from 1.2")
}

func TestAKeyThatAReleaseDropsInstallsNoMore(t *testing.T) {
	d := newTill(t, "")
	d.install("1.1", shopFiles("two", ""))
	d.WriteFile(appbundle.KeysFile, "[]")
	d.Describe(d.config)
	d.sync()
	d.wantText(d.tryInstall(d.bundle("1.2", shopFiles("three", ""), "layer")).Err, "trusts no app key")
	d.wantWord("two")
}

func TestPlaceholdersThatExpandTooFarAreRefused(t *testing.T) {
	d, folder := newTill(t, ""), shopFiles("two", "values.a.default = '"+strings.Repeat("a", 1<<19)+"'")
	folder["long.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: '" +
		strings.Repeat("${keelson.value.a}", 65) + "'}}"
	d.wantText(d.tryInstall(d.bundle("1.1", folder, "layer")).Err, "its placeholders expand to more")
}
