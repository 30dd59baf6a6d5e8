package build

import (
	"io"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/image/build/sitekeys"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/assetdir"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

func plannedDropIns(t *testing.T) (founder, worker string) {
	dropIns, err := bootstrap.Plan{Engine: kubeadm, Endpoint: "192.0.2.5:6443", Nodes: []bootstrap.PlannedNode{
		{Name: "a", Role: sdk.ControlPlane}, {Name: "x", Role: sdk.Worker},
	}}.DropIns(time.Now())
	must(t, err)
	first, err := dropIns[0].Marshal()
	must(t, err)
	second, err := dropIns[1].Marshal()
	must(t, err)
	return string(first), string(second)
}

func TestAssetsStayOutUnlessAskedFor(t *testing.T) {
	for _, asked := range []bool{false, true} {
		c, err := cache.New(t.TempDir(), io.Discard)
		must(t, err)
		b := &Builder{cache: c, Parts: Parts{Board: tree.Tree{}}}
		if asked {
			b.Settings.Files = map[string]string{assetdir.ImageDir: "assets"}
		}
		b.Parts.Board.Text(assetdir.ImageDir+"/tls/ca.key", "secret")
		if b.leaveOutAssets(); (len(b.Parts.Board) > 0) != asked {
			t.Errorf("asked for: %t, but the image has %v", asked, b.Parts.Board.Paths())
		}
	}
}

func (r rig) keepsSiteKeysOut(t *testing.T) {
	founder, worker := plannedDropIns(t)
	const refusal = " contains one site's keys"
	r.newSite(t, "", map[string]string{"config.d/a.toml": founder}).wantRefused(t, "config.d/a.toml"+refusal)
	r.newSite(t, worker, nil).wantRefused(t, "board.toml"+refusal)
	plant := map[string]string{"plant/a.toml": founder}
	r.newSite(t, "build.files.'/root/spare' = 'plant'", plant).wantRefused(t, "plant/a.toml"+refusal)
	r.newSite(t, "build.addons.app = 'plant'", plant).wantRefused(t, "plant/a.toml"+refusal)
	r.newSite(t, "node.drop_in_label = 'KEELSON'", nil).wantRefused(t, "no key to sign a drop-in")

	// Below the assets' folder, a key is left out even though nothing in it says whose it is.
	board := "build.files.'" + assetdir.ImageDir + "/tls' = 'tls'"
	files := r.newSite(t, board, map[string]string{"tls/ca.key": "secret"}).built(t)
	if _, carried := files[assetdir.ImageDir+"/tls/ca.key"]; carried {
		t.Error("the image contains the assets' key")
	}
}

func (r rig) validatesADropIn(t *testing.T) {
	founder, _ := plannedDropIns(t)
	_, public, err := artifact.NewKey()
	must(t, err)
	s := r.newSite(t, "node.drop_in_label = 'KEELSON'\nbuild.keys = ['release.pub']", map[string]string{
		"release.pub": string(public),
		"a.toml":      founder,
		"role.toml":   strings.Replace(founder, `"control-plane"`, `"worker"`, 1),
		"vip.toml":    founder + "[plugins.kube-vip]\n",
		"forged.toml": "# keelson-signature: AAAA\n" + founder,
	})
	validate := func(names ...string) error {
		options := s.options()
		for _, name := range names {
			options.DropIns = append(options.DropIns, s.dir+"/"+name)
		}
		return Validate(t.Context(), s.cache, options)
	}
	must(t, validate("a.toml"))
	for name, want := range map[string]string{
		"role.toml": "site.founder", "vip.toml": "does not carry", "forged.toml": "no key in the image",
	} {
		err := validate(name)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}

func TestSiteKeysAreFoundInAnyForm(t *testing.T) {
	founder, worker := plannedDropIns(t)
	_, keysAlone, _ := strings.Cut(founder, "[plugins.kubeadm.site.authorities]")
	for name, text := range map[string]string{
		"/a.toml":                    founder,
		"/x.toml.bak":                worker,
		"/commented":                 strings.ReplaceAll(worker, "\n", "\n# "),
		"/keys-alone":                keysAlone,
		"/utf-16":                    "\xff\xfe" + strings.Join(strings.Split(worker, ""), "\x00") + "\x00",
		"/a.tar":                     "a.toml\x00\x00\x00" + founder + "\x00\x00",
		"/etc/default/keelson":       "KEELSON_PLUGINS_KUBEADM_SITE_TOKEN=" + string(bootstrap.NewToken()),
		"/key-alone":                 "plugins.k3s.site = { ca = 'x', key = 'y' }",
		"/etc/kubernetes/pki/ca.key": "any",
	} {
		if sitekeys.Refuse(tree.Tree{name: {Mode: 0o600, Text: text}}) == nil {
			t.Errorf("%s would go into an image", name)
		}
	}
	must(t, sitekeys.Refuse(tree.Tree{
		"/board.toml":                {Mode: 0o644, Text: "[plugins.kubeadm.site]\n[plugins.app]\ntoken = 'x'\n"},
		"/etc/kubernetes/pki/ca.crt": {Mode: 0o644, Text: "public"},
	}))
}
