package manifest_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

func resource(spec string) []sdk.Object {
	return manifest.MustParse("f", []byte("{apiVersion: a.io/v1, kind: Broker, metadata: {name: a}, spec: "+spec+"}"))
}

// mentioned puts a "?" after an image that a node would pull though it has it.
func mentioned(objects []sdk.Object) string {
	var images []string
	for _, m := range manifest.Mentions(objects) {
		if m.Pulled != "" {
			m.Image += "?"
		}
		images = append(images, m.Image)
	}
	slices.Sort(images)
	return strings.Join(images, " ")
}

func TestImagesOutsidePodSpecsAreFound(t *testing.T) {
	for _, test := range []struct{ spec, want string }{
		{`{image: "redis:7"}`, "redis:7"},
		{`{imageName: "a.io/pg:16", backup: {sidecarImage: "a/b:x"}}`, "a.io/pg:16 a/b:x"},
		{`{images: ["a:1", "b:2"], runs: "localhost:5000/c@sha256:ab"}`, "a:1 b:2 localhost:5000/c@sha256:ab"},
		{`{args: ["--x-image=a:1", "--y-image", "b:2", "--reloader=quay.io/c/d:main"]}`, "a:1 b:2 quay.io/c/d:main"},
		{`{command: [sh, -c, "run --helper-image a:1 --peer b:80 && AGENT=c/d:v1 run"]}`, "a:1 c/d:v1"},
		{`{env: [{name: RELATED_IMAGE_DB, value: "db:1"}, {name: DB, value: "db:5432"}]}`, "db:1"},
		{`{env: [{name: DB_IMAGES, value: "1.0=db:1\n2.0=db:2\n"}]}`, "db:1 db:2"},
		{`{config: "{\"image\":\"a:1\", \"initImage\": \"b:2\", \"host\": \"c:3\"}"}`, "a:1 b:2"},
		{`{pod: "- image: busybox\n  imagePullPolicy: IfNotPresent\n"}`, "busybox"},
		{`{image: {registry: a.io, repository: b/c, tag: 7}}`, "a.io/b/c:7"},
		{`{image: {name: a/b, digest: "sha256:ab"}}`, "a/b@sha256:ab"},
		{`{driver: {repository: a.io/b, image: c, version: v1}}`, "a.io/b/c:v1"},
		{`{image: "a.io/b:v1-slim", version: v1}`, "a.io/b:v1-slim"},
		{`{containerDisk: {image: "a/b:1"}, registry: {url: "docker://a/c:1", pullMethod: node}}`, "a/b:1 a/c:1"},

		{`{registry: {url: "docker://a/c:1"}}`, "a/c:1?"},
		{`{image: "a:1", imagePullPolicy: Always}`, "a:1?"},
		{`{image: redis, sidecarImage: "a/b:latest"}`, "a/b:latest? redis?"},
		{`{image: {repository: a/b}}`, "a/b?"},
		{`{values: "image:\n  repository: a/b\n  tag: v1\n"}`, "a/b?"},
		{`{image: "a/b:${keelson.value.tag}", pod: "image: a/c:{{ .Tag }}"}`, "a/b? a/c?"},

		{`{containers: [{name: a, image: "a:1"}], template: {spec: {containers: [{name: a, image: "a:1"}]}}}`, ""},
		{`{host: "redis:6379", url: "https://a.io/b:1", chart: "oci://a.io/b:1", peer: "a.io:443/b"}`, ""},
		{`{args: ["--taint=example.com/gpu:NoSchedule", "--use-image=true", "--bind=10.0.0.0/8:80"]}`, ""},
		{`{image: img/logo.png, backingImage: ubuntu, type: image/png, at: "12/31:10.5", imageID: "sha256:ab"}`, ""},
		{`{image: "a.io/*:1", expr: "sum(up{image!=\"\"}) by (image, job:rate5m)", note: "the image is a/b"}`, ""},
		{`{env: [{name: IMAGE_PULL_SECRET, value: ns/name}, {name: IMAGE_REGISTRY, value: a.io/team}]}`, ""},
	} {
		if got := mentioned(resource(test.spec)); got != test.want {
			t.Errorf("%s: got %q, want %q", test.spec, got, test.want)
		}
	}
	secret := `{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {login: "db.example.com/user:pass1"}}`
	if got := mentioned(manifest.MustParse("f", []byte(secret))); got != "" {
		t.Errorf("a Secret gave %s", got)
	}
}

func TestImagesOutsidePodSpecsAreReplaced(t *testing.T) {
	objects := resource(`{image: "a/b:1", args: ["--x-image=a/c:1", "--images=a/d:1,a/c:2"],` +
		` url: "docker://a/e:1", host: "a/b"}`)
	objects, err := manifest.ReplaceImages(objects, map[string]string{"a/b": "a/c:9", "a/c": "x/c:2", "a/e:1": "x/e:2"})
	const want = "map[args:[--x-image=x/c:2 --images=a/d:1,x/c:2] host:a/b image:a/c:9 url:docker://x/e:2]"
	if err != nil || fmt.Sprint(objects[0]["spec"]) != want {
		t.Errorf("got %v, %v", objects, err)
	}
	_, err = manifest.ReplaceImages(resource(`{image: {repository: a/b, tag: 1}}`), map[string]string{"a/b:1": "x/b:1"})
	if !strings.Contains(fmt.Sprint(err), "spec.image.repository") {
		t.Errorf("an image in parts gave %v", err)
	}
}
