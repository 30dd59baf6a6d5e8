package manifest_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	kubeyaml "sigs.k8s.io/yaml"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

// canonical spells values as JSON, with all numbers read the same way.
func canonical(t *testing.T, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	var plain any
	if err != nil || json.Unmarshal(data, &plain) != nil {
		t.Fatalf("%v is not JSON: %v", value, err)
	}
	data, _ = json.Marshal(plain)
	return string(data)
}

func TestValuesAreWhatKubectlReads(t *testing.T) {
	for _, value := range []string{
		"[yes, No, on, OFF, y, n, true, 'yes', \"no\", !!str on, !!bool yes, yEs]",
		"[0644, 0o644, 0x1F, 0b11, 1_000, 089, +1, -0, 1e3, 1.10, .5, 1:30, 18446744073709551615, 1e30, 1.2.3]",
		"[2026-01-02, 2026-01-02T03:04:05Z, 2026-01-02 03:04:05, ~, null, Null, '', =, !!binary aGk=, !custom x, !!float 1]",
		"{1: a, 0x10: b, on: c, 1.50: d, 2026-01-02: e, '<<': f}",
		"{a: &a {x: 1, z: 1}, b: &b {x: 2, w: 2}, c: {<<: [*a, *b], z: 3}, d: {x: 4, <<: *a}, e: {k: 1, k: 1}}",
		"|\n  yes\n  two\n",
		">-\n  on\n",
	} {
		text := configMap("a") + "value: " + value
		want, err := kubeyaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		objects, err := manifest.Parse("f", []byte(text))
		if err != nil {
			t.Errorf("%s: %v", value, err)
		} else if got, want := canonical(t, objects[0]), canonical(t, json.RawMessage(want)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestEveryFormGivesTheSameObjects(t *testing.T) {
	const a = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"}}`
	const b = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"b"}}`
	clean := configMap("a") + "---\n" + configMap("b")
	for name, text := range map[string]string{
		"clean":           clean,
		"Windows":         "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"empty documents": "---\n# none\n---\n{}\n--- # here\n" + clean + "...\n---\nnull\n---\n",
		"JSON stream":     a + "\n\t" + b,
		"JSON documents":  a + "\n---\n" + b,
		"nested lists":    "kind: List\nitems:\n- " + a + "\n- {kind: List, items: [" + b + "]}\n- {kind: List, items: null}",
		"typed list":      `{"apiVersion":"v1","kind":"ConfigMapList","items":[{"metadata":{"name":"a"}},` + b + `]}`,
	} {
		objects, err := manifest.Parse("f", []byte(text))
		if got := canonical(t, objects); err != nil || got != "["+a+","+b+"]" {
			t.Errorf("%s gave %s, %v", name, got, err)
		}
	}
}

func aliasBomb(leaf string) string {
	text := "a0: &a0 " + leaf + "\n"
	for i := range 30 {
		text += fmt.Sprintf("a%d: &a%d [*a%d, *a%d, *a%d]\n", i+1, i+1, i, i, i)
	}
	return text
}

func TestMistakesNameFileLineAndCause(t *testing.T) {
	a := configMap("a")
	for _, c := range []struct{ text, place, cause string }{
		{a + "data:\n  a: b\n  c: d\n e: f\ng: h\n", "f.json:8:", "not valid YAML"},
		{a + "data:\n\ta: b\n", "f.json:6:", "spaces, not tabs"},
		{a + "data:\n  a: \"open\n  b: c\n", "f.json:6:", "not valid YAML"},
		{a + "password: *hunter\n", "f.json:5:", "an alias has no anchor"},
		{a + "data: {{ .Values.data }}\n", "f.json:5:", "template"},
		{a + "ratio: .inf\n", "f.json:5:", "no such number"},
		{a + "  labels:\n    version: 1.10\n", "f.json:6:", "metadata.labels.version must be text"},
		{a + configMap("b"), "f.json:7:", `"metadata" is already set on line 3`},
		{a + "---\n" + a, "f.json:6:", "ConfigMap a is already defined at f.json:1"},
		{"kind: List\nitems:\n- {}\n- {kind: Pod}\n", "f.json:4:", "no apiVersion"},
		{"apiVersion: v1\nkind: Pod\nmetadata: {generateName: a}", "f.json:1:", "generateName"},
		{"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization", "f.json:1:", "kubectl kustomize"},
		{"%YAML 1.2\n---\n" + a, "f.json:1:", "remove the %YAML line"},
		{"```yaml\n" + a, "f.json:1:", "Markdown"},
		{"// note\n{\n\"a\": 1}", "f.json:1:", `a comment starts with "#"`},
		{"apiVersion:\u00a0v1\nkind: Pod", "f.json:2:", "no-break spaces"},
		{"apiVersion: v1\nkind: Ｐｏｄ", "f.json:2:", "not a valid kind"},
		{"apiVersion: v1\nkind: LIST\nitems: []", "f.json:1:", `its kind must be "List"`},
		{"{}\n1 2 3", "f.json:2:", "not valid JSON: expected an object"},
		{"404: Not Found", "f.json:1:", "no apiVersion"},
		{"\n<html>", "f.json:2:", "expected a Kubernetes object"},
		{"{\n\"a\": 1\n\"b\": 2}", "f.json:3:", "not valid JSON"},
		{"a: &a [*a]", "f.json:1:", "deeper than the limit"},
		{"a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200), "f.json:1:", "deeper than the limit"},
		{aliasBomb("[]"), "f.json:", "aliases expand"},
		{aliasBomb(strings.Repeat("x", 1<<16)), "f.json:", "aliases expand"},
		{"a: [" + strings.Repeat("1,", manifest.MaxValues+1) + "]", "f.json:", "more than the limit"},
		{a + "---\n" + configMap("b") + "data:\n\ta: b\n", "f.json:11:", "spaces, not tabs"},
		{a + "data: {~: hunter}\n", "f.json:5:", "a key must be text"},
		{a + "data: {a: !!int hunter}\n", "f.json:5:", "not a valid !!int"},
		{a + "...\n" + configMap("b"), "f.json:6:", "not valid YAML"},
		{strings.Repeat("#", int(manifest.MaxFileSize)+1), "f.json:", "larger than the limit of 32MiB"},
	} {
		_, err := manifest.Parse("f.json", []byte(c.text))
		got := fmt.Sprint(err)
		if !strings.HasPrefix(got, c.place) || !strings.Contains(got, c.cause) || strings.Contains(got, "hunter") {
			t.Errorf("%.90q gave %s; want %s and %s", c.text, got, c.place, c.cause)
		}
	}
}

func TestMarshalWritesPlainYAML(t *testing.T) {
	got, err := manifest.Marshal(sdk.Object{
		"port": json.Number("80"), "size": 1e6, "args": []string{"--a=b", "on", "0644"},
	}, sdk.Object{"text": "a\nb\n"})
	const want = "args:\n  - --a=b\n  - \"on\"\n  - \"0644\"\nport: 80\nsize: 1000000\n---\ntext: |\n  a\n  b\n"
	if err != nil || string(got) != want {
		t.Errorf("got %v:\n%s", err, got)
	}
}

func FuzzMarshalKeepsTextAsText(f *testing.F) {
	for _, text := range []string{
		"", "yes", "Null", "1:30", "<<", "a: b", "a:", " a\n\tb\n\n", "a\n---\n b ", "2026-01-02", "\ufeff\u2028\r🚢",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		object := manifest.MustParse("f", []byte(configMap("a")))[0]
		object["data"] = map[string]any{text: []any{text}}
		data, err := manifest.Marshal(object)
		if err != nil {
			t.Fatal(err)
		}
		ours, ourErr := manifest.Parse("f", data)
		theirs, theirErr := kubeyaml.YAMLToJSON(data)
		want := canonical(t, object)
		if ourErr != nil || theirErr != nil || canonical(t, ours[0]) != want ||
			canonical(t, json.RawMessage(theirs)) != want {
			t.Errorf("%q was written as\n%s(%v, %v)", text, data, ourErr, theirErr)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(configMap("a") + "a: &a {b: [0644, no]}\nc: {<<: *a}\n---\n")
	f.Add(`{"kind":"PodList","apiVersion":"v1","items":[{"metadata":{"name":"\ud83d\udea2"}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		objects, err := manifest.Parse("f", []byte(text))
		if err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("the error names no file: %v", err)
		}
		if _, err := manifest.Marshal(objects...); err != nil {
			t.Error(err)
		}
	})
}

func TestALastLineKeepsItsBreakAsWithKubectl(t *testing.T) {
	for block, want := range map[string]string{"|": "key\n", "|+": "key\n", ">": "key\n", "|-": "key"} {
		objects, err := manifest.Parse("f", []byte(configMap("a")+"data:\n  id: "+block+"\n    key"))
		if err != nil || objects[0].String("data", "id") != want {
			t.Errorf("%s gave %q, %v", block, objects, err)
		}
	}
}

func TestCommasInTextAreNoValues(t *testing.T) {
	rows := strings.Repeat("1,2,3,4,5,6,7,8,9,0,1,2\n", manifest.MaxValues/10)
	quoted, _ := json.Marshal(rows)
	for _, csv := range []string{"|\n    " + strings.ReplaceAll(rows, "\n", "\n    "), string(quoted)} {
		objects, err := manifest.Parse("f", []byte(configMap("a")+"data:\n  table.csv: "+csv))
		if err != nil || objects[0].String("data", "table.csv") != rows {
			t.Errorf("%.20q gave %v", csv, err)
		}
	}
}
