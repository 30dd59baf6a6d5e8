//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk/private/appbundle"
)

const (
	// quickSettle spares a scenario most of the wait. quickStall is for versions that are meant to fail.
	quickSettle = "settle = '1s'\n"
	quickStall  = "settle = '8s'\nstall = '8s'\n"

	// appState is all that a refused bundle must leave as it was.
	appState = `kubectl -n kube-system get configmap keelson-apps -o jsonpath='{.metadata.resourceVersion}'
		find /var/lib/keelson/apps -type f | sort | sha256sum`
	shopImageID = `kubectl -n shop get pods -o json |
		jq -r '[.items[] | select(.metadata.deletionTimestamp == null) | .status.containerStatuses[0].imageID] | join(" ")'`
)

// shop is a board with one app, which starts as version 1.0.
type shop struct{ fixture.App }

func newShop(t *testing.T, tables string) shop {
	t.Helper()
	app, err := fixture.Folder(scenario.BigFolder(t)).NewApp(t.Context(), tables)
	scenario.Must(t, err)
	scenario.Must(t, app.Edit(fixture.AppVersion{Word: "one", Layer: "1", Component: "version = '1.0'\n" + quickSettle}))
	return shop{app}
}

// freeze copies the source as it is now for `lab up`, which builds the image again at each boot.
func (s shop) freeze(t *testing.T) []string {
	t.Helper()
	dir := scenario.BigFolder(t)
	inCheckout(t, "cp", "-a", string(s.Folder)+"/.", dir)
	return []string{"--config", filepath.Join(dir, "board.toml")}
}

func (s shop) pack(t *testing.T, v fixture.AppVersion, version, key string, options ...string) string {
	t.Helper()
	scenario.Must(t, s.Edit(v))
	bundle, err := s.Pack(t.Context(), version, key, options...)
	scenario.Must(t, err)
	return bundle
}

func (s shop) forge(t *testing.T, base string, v fixture.AppVersion, version string) string {
	t.Helper()
	scenario.Must(t, s.Edit(v))
	bundle, err := s.Forge(base, version, "supplier", nil)
	scenario.Must(t, err)
	return bundle
}

// put copies a bundle to a node, and returns its path there.
func put(t *testing.T, node scenario.Node, bundle string) string {
	t.Helper()
	content, err := os.ReadFile(bundle)
	scenario.Must(t, err)
	path := "/var/bundles/" + filepath.Base(bundle)
	send(t, node, string(content), path)
	node.Run(t, "sync", "-f", path)
	return path
}

func installApp(t *testing.T, node scenario.Node, bundle string) {
	t.Helper()
	out := node.Run(t, "timeout", "120", "keelson", "app", "install", put(t, node, bundle))
	if !strings.HasSuffix(out, " is ready") {
		t.Fatalf("the install printed %q", out)
	}
}

// awaitShop wants "VERSION FROM STATE" in the node's list, and the word from the app itself.
func awaitShop(t *testing.T, node scenario.Node, listed, word string) {
	t.Helper()
	node.Await(t, "shop to be "+listed, `keelson app list >&2
		test "$(keelson app list --json | jq -r 'map([.version, .from, .state] | join(" "))[]')" = "`+listed+`"`)
	node.Await(t, "the word "+word,
		"curl -s -m 2 telnet://"+firstAddress+":"+fixture.AppPort+" </dev/null | grep -x "+word)
}

// TestApp is the life of one app on one node.
func TestApp(t *testing.T) {
	s := newShop(t, "")
	node := scenario.Up(t, scenario.NewLab(t), "n1", s.freeze(t)...)
	second := s.pack(t, fixture.AppVersion{Word: "two", Layer: "2", Component: quickSettle}, "1.1", "supplier")
	awaitShop(t, node, "1.0 image ready", "one")
	boot, firstImage := node.BootID(t), node.Shell(t, shopImageID)

	scenario.Step(t, "a bundle installs, with a new image under the old tag", func(t *testing.T) {
		installApp(t, node, second)
		awaitShop(t, node, "1.1 bundle ready", "two")
		if node.Shell(t, shopImageID) == firstImage || node.BootID(t) != boot {
			t.Error("the pod has the old image, or the node has rebooted")
		}
		wantOutput(t, node, "ctr -n k8s.io images ls | awk '$1 == \"example.com/shop:stable\" {print $3}'",
			firstImage[strings.Index(firstImage, "@")+1:])
		wantRefused(t, node, "kubectl -n shop run root --image=example.com/shop:stable --privileged", "violates PodSecurity")
	})
	scenario.Step(t, "bad bundles change nothing", func(t *testing.T) { s.refuses(t, node, second) })
	scenario.Step(t, "a version that does not get ready goes back", func(t *testing.T) {
		broken := put(t, node, s.forge(t, second, fixture.AppVersion{Component: quickStall}, "1.2"))
		wantRefused(t, node, "timeout 120 keelson app install "+broken, "shop went back to 1.1, since 1.2 did not get ready")
		awaitShop(t, node, "1.1 bundle ready", "two")
		t.Log(node.Shell(t, "keelson status | grep 'shop went back to 1.1.*Deployment shop/shop'"))
		wantOutput(t, node, "keelson app install --if-new "+broken, "nothing to do: shop 1.2 was rolled back")
	})
	scenario.Step(t, "an install outlasts a power cut", func(t *testing.T) {
		third := s.forge(t, second, fixture.AppVersion{Word: "three", Component: quickSettle}, "1.3")
		cutInstall(t, node, numberFrom(t, "SEED", "0"), third, 2*time.Second)
		awaitShop(t, node, "1.3 bundle ready", "three")
	})
	scenario.Step(t, "rollback and remove", func(t *testing.T) {
		wantOutput(t, node, "timeout 120 keelson app rollback shop", "shop 1.1 is ready")
		awaitShop(t, node, "1.1 bundle ready", "two")
		node.Run(t, "timeout", "120", "keelson", "app", "remove", "shop")
		wantOutput(t, node, "kubectl -n shop get deployments,services -o name; keelson app list --json | jq -r .[].state",
			"removed")
		node.Await(t, "its files to go", `test -z "$(ls /var/lib/keelson/apps/blobs)"`)
		node.Wait(t)
	})
}

func (s shop) refuses(t *testing.T, node scenario.Node, good string) {
	inCheckout(t, "bin/keelson-image", "key", filepath.Join(string(s.Folder), "stranger"))
	before := node.Shell(t, appState)
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: root}, spec: {%s containers: [{name: a, image: b}]}}"
	for _, c := range []struct {
		want, key, version string
		source             fixture.AppVersion
		edit               func(*appbundle.Manifest)
	}{
		{want: "none of the keys", key: "stranger"},
		{want: "may sign only shop", edit: func(m *appbundle.Manifest) { m.Name = "bank" }},
		{want: `for the board "kiosk"`, edit: func(m *appbundle.Manifest) { m.Board = "kiosk" }},
		{want: `for "riscv64"`, edit: func(m *appbundle.Manifest) { m.Arch = "riscv64" }},
		{want: "older than the running 1.1", version: "1.0.5"},
		{want: "leaves out what shop 1.1 has", edit: func(m *appbundle.Manifest) {
			m.Images[0].Blobs = append(m.Images[0].Blobs, appbundle.Identify([]byte("absent")))
		}},
		{want: "hostPID", source: fixture.AppVersion{More: fmt.Sprintf(pod, "hostPID: true,")}},
		{want: "belongs to the whole cluster", source: fixture.AppVersion{
			More: "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: shop}}",
		}},
		{want: `"sshd" under services`, source: fixture.AppVersion{Component: "services = ['sshd']\n"}},
	} {
		scenario.Must(t, s.Edit(c.source))
		bundle, err := s.Forge(good, cmp.Or(c.version, "9"), cmp.Or(c.key, "supplier"), c.edit)
		scenario.Must(t, err)
		wantRefused(t, node, "keelson app install "+put(t, node, bundle), c.want)
	}
	node.Shell(t, "head -c 100000 /var/bundles/"+filepath.Base(good)+" >/var/bundles/cut")
	wantRefused(t, node, "keelson app install /var/bundles/cut", "is truncated")
	wantOutput(t, node, appState, before)
}

// cutInstall cuts the power at a moment within span that follows from the seed. The node then finishes the install by
// itself, unless the cut came before it had accepted the bundle.
func cutInstall(t *testing.T, node scenario.Node, seed uint64, bundle string, span time.Duration) {
	t.Helper()
	path := put(t, node, bundle)
	// Squared, since most of the writes come early.
	fraction := rand.New(rand.NewPCG(seed, 0)).Float64()
	delay := time.Duration(fraction * fraction * float64(span))
	install := node.Rig.Command(t.Context(), "keelson", "app", "install", path)
	scenario.Must(t, install.Start())
	time.Sleep(delay)
	node.Cut(t)
	_ = install.Wait() // it went with the node
	node.Up(t)
	node.Wait(t)
	node.Wait(t, "app-installer")
	t.Logf("seed %d: cut after %s; then %s", seed, delay.Round(time.Millisecond),
		node.Run(t, "timeout", "120", "keelson", "app", "install", "--if-new", path))
	wantOutput(t, node, "keelson status | grep -e 'went back' -e 'cannot finish' || true", "")
}

// TestAppCuts cuts the power during CUTS installs, each of a new layer, with the seeds from SEED on.
func TestAppCuts(t *testing.T) {
	scenario.Soak(t)
	first, count := numberFrom(t, "SEED", "1"), numberFrom(t, "CUTS", "5")
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		s := newShop(t, "")
		node := scenario.Up(t, scenario.NewLab(t), "n1", append(s.freeze(t), "--init", string(init))...)
		awaitShop(t, node, "1.0 image ready", "one")
		for seed := first; seed < first+count; seed++ {
			version, layer := fmt.Sprint("2.", seed), make([]byte, 24<<20)
			_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(layer) // it cannot fail
			source := fixture.AppVersion{Word: "seed", Layer: string(layer), Component: quickSettle}
			cutInstall(t, node, seed, s.pack(t, source, version, "supplier"), 3*time.Second)
			awaitShop(t, node, version+" bundle ready", "seed")
			node.Shell(t, `cd /var/lib/keelson/apps/blobs; for blob in *; do echo "$blob  $blob"; done | sha256sum -c --quiet`)
		}
	})
}
