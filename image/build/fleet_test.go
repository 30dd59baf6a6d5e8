package build

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"keelson.dev/keelson/host/config/media"
	sites "keelson.dev/keelson/image/build/site"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/tomlfile"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

const (
	fleetHeader = "Site,Node Name,Role,Endpoint,Address,Serial Number,MAC,NODE.LABELS.EXAMPLE.COM/GPU," +
		"plugins.manifests.values.app.port,plugins.kube-vip.ranges,images.pull,#owner\n"
	fleetRows = "Plant 1,a,Control Plane,192.0.2.5:6443,192.0.2.11,007,02-AB-00-00-00-01,TRUE,80," +
		"192.0.2.20-192.0.2.30,WAHR\n" +
		"Plant 1,b,control-plane,,192.0.2.12,S2,,,,,no,Ann\n" +
		"Plant 1,w,witness,,192.0.2.13\n" +
		"042,,,,,S4,,,81\n"
)

// fleetRig provisions into a folder of its own.
type fleetRig struct {
	site
	checker *DropInChecker
	out     string
}

func TestSitesFromASpreadsheet(t *testing.T) {
	private, public, err := artifact.NewKey()
	must(t, err)
	s := newRig(t).newSite(t, "build.addons.app = 'app'\n[plugins.kube-vip]\n", map[string]string{
		"app/component.toml": "[values.port]\ntype = 'integer'\n",
		"app/a.yaml":         "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {p: '${keelson.value.port}'}}\n",
		"release.key":        string(private), "release.pub": string(public),
	})
	must(t, os.Chmod(s.dir+"/release.key", 0o600))
	s.withManifests(t)
	checker, err := NewDropInChecker(t.Context(), s.cache, s.options())
	must(t, err)
	defer checker.Close()
	for name, test := range map[string]func(fleetRig, *testing.T){
		"each row gets its drop-in":   fleetRig.writesEachRow,
		"a second run keeps the keys": fleetRig.keepsKeys,
		"a lone device is grown":      fleetRig.growsALoneDevice,
		"a killed run is finished":    fleetRig.finishesAKilledRun,
		"every bad row is named":      fleetRig.namesBadRows,
		"a bad column is named":       fleetRig.namesBadColumns,
		"no site gets other keys":     fleetRig.refusesToLoseKeys,
	} {
		t.Run(name, func(t *testing.T) { test(fleetRig{s, checker, t.TempDir() + "/sites"}, t) })
	}
}

func (r fleetRig) run(t *testing.T, csv string) (sites.Outcome, error) {
	t.Helper()
	r.write(t, "sites.csv", csv)
	options := sites.Options{ConfigFile: r.options().Config, KeyFiles: []string{r.dir + "/release.key"}}
	fleet, err := sites.ReadFleet(r.dir+"/sites.csv", "", options)
	must(t, err)
	return fleet.Write(t.Context(), r.out, r.checker)
}

func (r fleetRig) succeeds(t *testing.T, rows string) sites.Outcome {
	t.Helper()
	outcome, err := r.run(t, fleetHeader+rows)
	must(t, err)
	return outcome
}

// fails wants each of the texts in the error, and the folder as it was.
func (r fleetRig) fails(t *testing.T, csv string, want ...string) {
	t.Helper()
	before := r.files(t)
	_, err := r.run(t, csv)
	for _, text := range want {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("want %q in:\n%v", text, err)
		}
	}
	if !maps.Equal(before, r.files(t)) {
		t.Error("a refused run changed the folder")
	}
}

func (r fleetRig) files(t *testing.T) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(r.out), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		content, _ := os.ReadFile(filepath.Join(r.out, name)) // a folder has none
		files[name] = string(content)
		info, err := entry.Info()
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", name, info.Mode())
		}
		return err
	})
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	return files
}

// dropIn reads a file as a device does from a USB stick.
func (r fleetRig) dropIn(t *testing.T, name string) sdk.Object {
	t.Helper()
	text, err := media.File{Source: name, Content: []byte(r.files(t)[name])}.VerifyIn(r.dir)
	must(t, err)
	file, err := tomlfile.Parse(name, text)
	must(t, err)
	return file.Table
}

func wantSame(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func (r fleetRig) index(t *testing.T) (index sites.Index) {
	t.Helper()
	must(t, json.Unmarshal([]byte(r.files(t)[sites.IndexFile]), &index))
	return index
}

func (r fleetRig) writesEachRow(t *testing.T) {
	wantSame(t, r.succeeds(t, fleetRows), sites.Outcome{Sites: 2, New: 4})
	a, b, lone := r.dropIn(t, "plant-1/a.toml"), r.dropIn(t, "plant-1/b.toml"), r.dropIn(t, "042/042.toml")
	wantSame(t, a.Get("node", "labels", "example.com/gpu"), "true")
	wantSame(t, []any{a.Get("images", "pull"), b.Get("images", "pull"), b.Get("node", "labels")}, []any{true, false, nil})
	wantSame(t, b.Get("cluster", "endpoint"), "192.0.2.5:6443")
	wantSame(t, b.Get("plugins", "manifests", "values", "app", "port"), "80")
	wantSame(t, b.Strings("plugins", "kube-vip", "ranges"), []string{"192.0.2.20-192.0.2.30"})
	wantSame(t, b.Strings("plugins", "kubeadm", "site", "peers"), []string{"192.0.2.11", "192.0.2.13"})
	wantSame(t, []any{lone.Get("node", "name"), lone.Get("plugins", "kubeadm")}, []any{"042", nil})
	wantSame(t, r.index(t).Devices[1],
		sites.IndexEntry{DropIn: "plant-1/a.toml", Serial: "007", MACs: []string{"02:ab:00:00:00:01"}})
}

func (r fleetRig) keepsKeys(t *testing.T) {
	r.succeeds(t, fleetRows)
	first, rows := r.files(t), strings.SplitAfter(fleetRows, "\n")
	keys := r.dropIn(t, "plant-1/a.toml").Object("plugins", "kubeadm", "site")
	wantSame(t, r.succeeds(t, rows[3]+rows[2]+rows[1]+rows[0]), sites.Outcome{Sites: 2, Unchanged: 4})
	wantSame(t, r.files(t), first)

	outcome := r.succeeds(t, "plant-1,c,control-plane\nplant-1,x,worker\nplant-2,,,192.0.2.5:6443,,,,,82\n"+
		strings.Replace(rows[0], ",80,", ",8080,", 1)+rows[1]+rows[2])
	wantSame(t, []int{outcome.New, outcome.Changed, len(outcome.Notes)}, []int{3, 3, 2})
	wantSame(t, r.dropIn(t, "plant-1/a.toml").Object("plugins", "kubeadm", "site"), keys)
	wantSame(t, r.dropIn(t, "plant-1/b.toml").Get("plugins", "manifests", "values", "app", "port"), "8080")
	site := func(name string) sdk.Object { return r.dropIn(t, name).Object("plugins", "kubeadm", "site") }
	c, x := site("plant-1/c.toml"), site("plant-1/x.toml")
	wantSame(t, []any{c["authorities"], c["founder"]}, []any{keys["authorities"], nil})
	wantSame(t, []any{x["ca"], x["token"], x["authorities"]}, []any{keys["ca"], keys["token"], nil})
	if other := site("plant-2/plant-2.toml"); other["ca"] == nil || other["ca"] == keys["ca"] {
		t.Error("the added site has no keys of its own")
	}
	wantSame(t, r.files(t)["042/042.toml"], first["042/042.toml"])
	wantSame(t, r.index(t).Devices[0], sites.IndexEntry{DropIn: "042/042.toml", Serial: "S4"})

	r.succeeds(t, "moved,,,,,s4,,,81\n")
	wantSame(t, r.index(t).Devices[:2],
		[]sites.IndexEntry{{DropIn: "042/042.toml"}, {DropIn: "moved/moved.toml", Serial: "s4"}})
}

func (r fleetRig) growsALoneDevice(t *testing.T) {
	r.succeeds(t, "shop,a,,,,,,,80\n")
	const grown = "shop,x,worker\nshop,a,control-plane,192.0.2.5:6443,,,,,80\n"
	if notes := r.succeeds(t, grown).Notes; len(notes) != 1 || !strings.Contains(notes[0], "invitation from a") {
		t.Errorf("got %q", notes)
	}
	wantSame(t, r.dropIn(t, "shop/a.toml").Get("plugins", "kubeadm"), nil)
	wantSame(t, r.dropIn(t, "shop/x.toml").Object("plugins", "kubeadm", "site"), sdk.Object{"required": true})
	wantSame(t, r.succeeds(t, grown), sites.Outcome{Sites: 1, Unchanged: 2})
}

func (r fleetRig) finishesAKilledRun(t *testing.T) {
	r.succeeds(t, fleetRows)
	whole := r.files(t)
	must(t, os.Rename(r.out+"/042", r.out+"/.keys-1"))
	must(t, os.Rename(r.out+"/plant-1/a.toml", r.out+"/plant-1/.a.toml.staged-1"))
	must(t, os.Remove(r.out+"/"+sites.IndexFile))
	r.succeeds(t, fleetRows)
	wantSame(t, r.files(t), whole)
}

func (r fleetRig) namesBadRows(t *testing.T) {
	r.fails(t, fleetHeader+fleetRows+`s1,,,,,1.23457E+11,,,80,,,"two
lines"
s2,,,,,s2,02ab.0000.0001,,80
s3,,,,,To be filled by O.E.M.,,,eighty
s4,,,,,,,,80,nonsense
s5,,,,,,,not a label,80,,perhaps
s6,a,control-plane,192.0.2.5:6443,,,,,80
s6,b,boss,192.0.2.6:6443
s7,a,control-plane,192.0.2.5:6443,,,,,80
s7,b,control-plane
s8,,,192.0.2.5:6443,192.0.2.5,,,,80
s9,,,,192168100200
,,,,,,,,80,,,,extra
Total,,,,,,,,"1,040"
`,
		"sites.csv:6: cell F6 (Serial Number): the spreadsheet has turned it into a number in scientific notation",
		"sites.csv:8: cell F7 (Serial Number): s2 is also in cell F3",
		`cell F8 (Serial Number): "To be filled by O.E.M." is what many devices report`,
		"cell G7 (MAC): 02:ab:00:00:00:01 is also in cell G2",
		"cell I8 (plugins.manifests.values.app.port): ", "must be a whole number",
		"cell J9 (plugins.kube-vip.ranges): ",
		"cell H10 (NODE.LABELS.EXAMPLE.COM/GPU): the value", "cell K10 (images.pull): must be true or false",
		"cell C12 (Role): the role must be", "cell D12 (Endpoint): cell D11 has another value",
		"cell A13 (Site): with two members",
		"cell E15 (Address): the endpoint is the address of s8",
		"cell E16 (Address): the spreadsheet seems to have taken it for a number", "cell I16 (", "has no default",
		"cell A17 (Site): every row needs its site", "cell M17: the column has no name",
		"cell A18 (Site): this looks like a row of totals", "cell I18 (plugins.manifests.values.app.port): the spreadsheet")
}

func (r fleetRig) namesBadColumns(t *testing.T) {
	r.fails(t, "site,endpont,node.lables.a,plugins.longhorn.replicas,plugins.kubeadm.site.token,"+
		"name,node,node.labels\na,b\n",
		`B1 (endpont): unknown column; it may be meant as "endpoint"`, `did you mean "labels"?`,
		"does not carry the plugin", "E1 (plugins.kubeadm.site.token): this command sets", "G1 (node): F1 is the same",
		"H1 (node.labels): this is a table")
}

func (r fleetRig) refusesToLoseKeys(t *testing.T) {
	r.succeeds(t, fleetRows)
	with := func(pairs ...string) string { return fleetHeader + strings.NewReplacer(pairs...).Replace(fleetRows) }
	r.fails(t, with("042", "42", "007", "7"), "A5 (Site): this was 042", "F2 (Serial Number): this was 007")
	r.fails(t, with(",w,", ",v,"), "the site's keys name w (witness)")
	r.fails(t, with(",a,", ",c,"), "a creates this site's cluster")
	must(t, os.WriteFile(r.out+"/plant-1/b.toml", nil, 0o600))
	r.fails(t, with(), "b.toml is empty")
	for _, name := range []string{"a", "b", "w"} {
		must(t, os.Remove(r.out+"/plant-1/"+name+".toml"))
	}
	r.fails(t, with(), "not the site's keys")
}
