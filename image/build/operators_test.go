package build

import (
	"strings"
	"testing"
)

func (r rig) carriesOperatorsImages(t *testing.T) {
	const objects = `
{apiVersion: v1, kind: Pod, metadata: {name: operator, namespace: default}, spec: {containers: [
  {name: operator, image: "example.com/app:1", args: ["--sidecar-image=example.com/sidecar:1"]}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: default}, data: {
  brokerImage: example.com/broker, toolImage: "example.com/tool:1"}}`
	s := r.newSite(t, "[build]\naddons.app = 'app'\nimages.archives = ['images']\n", map[string]string{
		"app/all.yaml":       objects,
		"images/app.tar":     imageArchive(t, appImage, "one"),
		"images/sidecar.tar": imageArchive(t, "example.com/sidecar:1", "two"),
		"images/broker.tar":  imageArchive(t, "example.com/broker:2", "three"),
	})
	s.wantRefused(t, "example.com/broker, in app: ConfigMap default/settings: data.brokerImage: it names no version")
	s.write(t, "app/component.toml", "replace_images.'example.com/broker' = 'example.com/broker:2'")
	s.wantRefused(t, "data.toolImage; if that is never run, add it to build.images.omit")
	s.write(t, "config.d/10-omit.toml", "build.images.omit = ['registry.k8s.io/*', 'example.com/tool*']")
	index := s.built(t)[layoutPath+"/index.json"]
	for _, image := range []string{appImage, "example.com/sidecar:1", "example.com/broker:2"} {
		if !strings.Contains(index, image) {
			t.Errorf("%s is not in the layout: %s", image, index)
		}
	}
}
