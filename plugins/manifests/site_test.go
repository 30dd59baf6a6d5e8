package manifests_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
)

func secretRef(namespace, name string) sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "Secret", Namespace: namespace, Name: name}
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func withSecret(t *testing.T) *plugintest.Device {
	t.Helper()
	return start(t, files{
		"app/component.toml": "[secrets.db]\nlength = 40\n[values.user]\ndefault = 'app'",
		"app/a.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: default},
  stringData: {password: "${keelson.secret.db}"},
  data: {other: eA==, url: ` + encode("${keelson.value.user}:${keelson.secret.db}@db") + `}}`,
	})
}

func password(device *plugintest.Device) string {
	return device.Render("app")[0].String("stringData", "password")
}

func TestASecretIsMadeOnceAndShownNowhere(t *testing.T) {
	device := withSecret(t)
	before := device.Check("app")
	writes := device.Converge("app")
	made := password(device)
	if data := device.Render("app")[0].Object("data"); !regexp.MustCompile(`^[A-Z2-7]{40}$`).MatchString(made) ||
		data.String("url") != encode("app:"+made+"@db") || data.String("other") != "eA==" {
		t.Fatalf("made %q and %v", made, data)
	}
	shown := fmt.Sprint(before, writes, device.Check("app"), device.Log(), device.Describe(""))
	if !before.Drifted || strings.Contains(shown, made) || strings.Contains(shown, encode(made)) {
		t.Errorf("shown: %s", shown)
	}
	other := withSecret(t)
	if other.Converge("app"); password(other) == made {
		t.Error("two clusters share a secret")
	}

	for _, text := range []string{"# nothing\n", device.ReadFile(dir + "app/a.yaml")} {
		device.WriteFile(dir+"app/a.yaml", text)
		device.Describe("")
		device.Converge("app")
	}
	if password(device) != made {
		t.Error("the secret did not outlive a release that lacked it")
	}
}

func TestALostSecretIsNotSilentlyReplaced(t *testing.T) {
	device := withSecret(t)
	device.Converge("app")
	made := password(device)
	device.Kube.Drop(secretRef("kube-system", "keelson-secret.app.db"))
	err := device.TryApply("app")
	if err == nil || !strings.Contains(err.Error(), "Secret default/login still contains its value") {
		t.Fatalf("got %v", err)
	}
	device.Kube.Drop(secretRef("default", "login"))
	if device.Converge("app"); password(device) == made {
		t.Error("deleting both gave no new secret")
	}
}

func TestASiteMayGiveTheSecret(t *testing.T) {
	device := withSecret(t)
	described := device.Describe("secrets.app.db = 'from-the-site'")
	device.Converge("app")
	if password(device) != "from-the-site" || strings.Contains(fmt.Sprint(described), "from-the-site") ||
		len(device.Kube.Objects()) != 1 {
		t.Errorf("described %v and applied %v", described, device.Kube.Objects())
	}
}

const widget = `{apiVersion: example.com/v1, kind: Widget,
  metadata: {name: w, namespace: default, labels: {port: "${keelson.value.port}"}},
  spec: {text: "${keelson.value.text}", port: "${keelson.value.port}",
    url: ["${HOME}:${keelson.value.port}"], tls: "${keelson.value.tls}"}}`

const widgetValues = "[values.text]\n[values.port]\ntype = 'integer'\ndefault = '80'\n" +
	"[values.tls]\ntype = 'boolean'\ndefault = 'false'"

func TestSiteTextStaysText(t *testing.T) {
	device := start(t, files{"app/a.yaml": widget, "app/component.toml": widgetValues})
	for _, text := range []string{
		"", "yes", "0644", "1.10", "a: b\n---\n# c", `"}], '$1\`, "${keelson.value.port}", "${keelson.secret.db}",
	} {
		quoted, _ := json.Marshal(text)
		device.Describe(fmt.Sprintf("[values.app]\nport = '1883'\ntext = %s", quoted))
		got := device.Render("app")[0]
		if spec := got.Object("spec"); spec["text"] != text || spec.Int("port") != 1883 || spec["tls"] != false ||
			spec.Strings("url")[0] != "${HOME}:1883" || got.String("metadata", "labels", "port") != "1883" {
			t.Errorf("%q gave %v", text, got)
		}
	}
}

func TestAnUnsetValueIsValidAndWaits(t *testing.T) {
	device := start(t, files{"app/a.yaml": widget, "app/component.toml": widgetValues})
	const key = "plugins.manifests.values.app.text"
	err := device.TryApply("app")
	if status := device.Check("app"); device.Component("app").Invalid != "" || !strings.Contains(status.Message, key) ||
		!strings.Contains(fmt.Sprint(err), key) || len(device.Kube.Objects()) > 0 {
		t.Errorf("got %+v, %v and %v", status, err, device.Kube.Objects())
	}
	device.Describe("values.app.text = 'a'\nvalues.app.txet = 'b'\nsecrets.gone.key = 'c'")
	device.Converge("app")
	ignored := device.Component("stray-manifests")
	if !ignored.BestEffort || !strings.Contains(ignored.Invalid, "values.app.txet") ||
		!strings.Contains(ignored.Invalid, "secrets.gone") {
		t.Errorf("got %+v", ignored)
	}
	device.Describe("values.app.port = 'http'")
	got := device.Component("app").Invalid
	if !strings.Contains(got, "plugins.manifests.values.app.port must be a whole number") {
		t.Errorf("got %q", got)
	}
}

func TestMisplacedPlaceholders(t *testing.T) {
	for fields, want := range map[string]string{
		`metadata: {name: c}, data: {a: "${keelson.secret.db}"}`: "ConfigMap c: data.a: ${keelson.secret.db} " +
			"may be used only in a Secret's data",
		`metadata: {name: c}, data: {a: "${keelson.secret.other}"}`:             "add [secrets.other]",
		`metadata: {name: c}, data: {a: "${keelson.value.other}"}`:              "add [values.other]",
		`metadata: {name: c}, data: {a: "${keelson.values.v}"}`:                 "a placeholder must be",
		`metadata: {name: c}, data: {"${keelson.value.v}": a}`:                  "a key cannot",
		`metadata: {name: "${keelson.value.v}"}`:                                "name, namespace or image cannot",
		`metadata: {name: c, annotations: {keelson.dev/stage: "first of all"}}`: "must be a whole number",
	} {
		app := start(t, files{
			"app/a.yaml": "{apiVersion: v1, kind: ConfigMap, " + fields + "}", "app/component.toml": "[secrets.db]\n[values.v]",
		}).Component("app")
		if !strings.Contains(app.Invalid, want) || app.Objects != nil {
			t.Errorf("%s: got %q, want %q", fields, app.Invalid, want)
		}
	}
}

func TestStagesAreAChainOfComponents(t *testing.T) {
	contents := files{
		"app/component.toml": "needs = ['storage']\nprovides = ['queue']\nbefore = ['gateway']\n" +
			"[[ready]]\nkind = 'ConfigMap'\nname = 'c5'",
	}
	for _, number := range []int{-10, -2, 0, 5, 40} {
		contents[fmt.Sprintf("app/%d.yaml", number)] = fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap,
  metadata: {name: c%d, annotations: {keelson.dev/stage: "%[1]d"}}}`, number)
	}
	device := start(t, contents)
	var got []string
	for _, c := range device.Describe("")[:5] {
		got = append(got, fmt.Sprintln(c.Name, c.Objects[0].Ref().Name, c.Needs, declared(c), c.Before, len(c.ReadyWhen)))
	}
	const want = `app-pre-1 c-10 [storage] [] [] 0
app-pre-2 c-2 [app-pre-1] [] [] 0
app c0 [app-pre-2] [app.main] [] 0
app-post-1 c5 [app.main] [] [] 1
app-post-2 c40 [app-post-1] [queue app] [gateway] 0
`
	if strings.Join(got, "") != want {
		t.Errorf("got\n%s", strings.Join(got, ""))
	}
	if err := os.Remove(device.Path(dir + "app/0.yaml")); err != nil {
		t.Fatal(err)
	}
	if main := device.Describe("")[2]; main.Objects == nil || len(main.Objects) > 0 {
		t.Errorf("an emptied stage 0 must prune, but has %v", main.Objects)
	}
}

func TestANumberIsTextWhereKubernetesTakesOnlyText(t *testing.T) {
	const crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: tills.example.com},
  spec: {group: example.com, names: {kind: Till},
  versions: [{name: v1, schema: {openAPIV3Schema: {properties: {spec: {properties: {
    shops: {type: array, items: {type: string}}, env: {additionalProperties: {type: integer}}}}}}}}]}}`
	for kind, fields := range map[string]string{
		"v1, kind: Service": `spec: {selector: {shop: TEXT},
  ports: [{name: TEXT, port: NUMBER, targetPort: NUMBER}]}`,
		"storage.k8s.io/v1, kind: StorageClass":         `parameters: {replicas: TEXT}`,
		"scheduling.k8s.io/v1, kind: PriorityClass":     `value: NUMBER`,
		"autoscaling/v2, kind: HorizontalPodAutoscaler": `spec: {behavior: {scaleUp: {policies: [{value: NUMBER}]}}}`,
		"example.com/v1, kind: Till":                    `spec: {shops: [TEXT], env: {a: NUMBER}}`,
		"apps/v1, kind: Deployment": `spec: {replicas: NUMBER, selector: {matchExpressions: [{values: [TEXT]}]},
  template: {spec: {
  tolerations: [{value: TEXT, tolerationSeconds: NUMBER}],
  securityContext: {supplementalGroups: [NUMBER], sysctls: [{value: TEXT}]},
  containers: [{image: "a:1", args: [TEXT], env: [{value: TEXT}], volumeMounts: [{subPath: TEXT}],
  livenessProbe: {httpGet: {port: NUMBER, httpHeaders: [{value: TEXT}]}}}]}}}`,
	} {
		object := "{apiVersion: " + kind + ", metadata: {name: a}, " + fields + "}"
		written := strings.NewReplacer("TEXT", `"${keelson.value.n}"`, "NUMBER", `"${keelson.value.n}"`).Replace(object)
		want := manifest.MustParse("want", []byte(strings.NewReplacer("TEXT", `"7"`, "NUMBER", "7").Replace(object)))[0]
		device := start(t, files{
			"app/a.yaml": written, "app/b.yaml": crd,
			"app/component.toml": "[values.n]\ntype = 'integer'\ndefault = '7'",
		})
		if got := device.Render("app")[0]; !reflect.DeepEqual(got, want) {
			t.Errorf("got  %#v\nwant %#v", got, want)
		}
	}
}

func TestAPodsAnnotationTellsNothingOfASiteSecret(t *testing.T) {
	// The workload is in a later stage than its Secret.
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: reads, annotations: {` + manifest.StageAnnotation + `: "1"}},
  spec: {containers: [{name: main, image: example.com/app}], volumes: [{secret: {secretName: login}}]}}`
	var digests []string
	for range 2 {
		device := withSecret(t)
		device.WriteFile(dir+"app/b.yaml", pod)
		device.Describe("secrets.app.db = '1234'")
		digest := func() string {
			device.Apply("app-post-1")
			return device.Render("app-post-1")[0].String("metadata", "annotations", manifest.RestartAnnotation)
		}
		first := digest()
		if device.Describe("secrets.app.db = '1234'"); digest() != first {
			t.Error("the digest changes though the secret does not")
		}
		device.Kube.Drop(secretRef("kube-system", "keelson-restart-key.app"))
		if !device.Check("app-post-1").Drifted {
			t.Error("a lost key is not made anew")
		}
		digests = append(digests, first)
	}
	if digests[0] == digests[1] {
		t.Errorf("the digest %q can be worked out without the cluster's key", digests[0])
	}
}

func TestPodsRestartWhenASiteSecretOrValueThatTheyReadChanges(t *testing.T) {
	device := withSecret(t)
	for name, text := range (files{
		"b.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings},
  data: {user: "${keelson.value.user}"}}`,
		"c.yaml": workload("mounts", "volumes: [{secret: {secretName: login}}]"),
		"d.yaml": workload("reads", "initContainers: [{env: [{valueFrom: {secretKeyRef: {name: login}}}]}]"),
		"e.yaml": workload("configured", "volumes: [{projected: {sources: [{configMap: {name: settings}}]}}]"),
		"f.yaml": workload("unrelated", "volumes: [{secret: {secretName: settings}}]"),
	}) {
		device.WriteFile(dir+"app/"+name, text)
	}
	device.Describe("secrets.app.db = 'first'")
	device.Apply("app")
	for _, c := range []struct{ config, want string }{
		{"secrets.app.db = 'first'", "[]"},
		{"secrets.app.db = 'second'", "[mounts reads]"},
		{"secrets.app.db = 'second'\nvalues.app.user = 'other'", "[mounts reads configured]"},
	} {
		before := device.Render("app")
		device.Describe(c.config)
		var restarted []string
		for i, object := range device.Render("app") {
			if !reflect.DeepEqual(object.Get("spec", "template"), before[i].Get("spec", "template")) {
				restarted = append(restarted, object.Ref().Name)
			}
		}
		if fmt.Sprint(restarted) != c.want {
			t.Errorf("%q restarted %v", c.config, restarted)
		}
	}
}
