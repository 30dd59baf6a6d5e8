package k3s

import (
	"cmp"
	"context"
	"os"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/private/k3srelease"
)

// imageList names the air-gap images of the image's k3s. It is empty where the binary came alone.
type imageList []string

func readImageList(setup *sdk.Setup) imageList {
	content, _ := os.ReadFile(setup.Path(k3srelease.ImageList)) // the defaults will do
	return strings.Fields(string(content))
}

// find goes by the end of a name, as the prefixes change between releases.
func (l imageList) find(name string) string {
	for _, image := range l {
		if repository, _, _ := strings.Cut(path.Base(image), ":"); strings.HasSuffix(repository, name) {
			return image
		}
	}
	return ""
}

func (l imageList) pause() string { return cmp.Or(l.find("pause"), "registry.k8s.io/pause:3.10.1") }

func (l imageList) coreDNS() string {
	return cmp.Or(l.find("coredns"), "registry.k8s.io/coredns/coredns:v1.12.1")
}

func imagesOfAddons() map[string][]string {
	return map[string][]string{
		"traefik": {"traefik", "klipper-helm"}, "servicelb": {"klipper-lb"}, "metrics-server": {"metrics-server"},
		"local-storage": {"local-path-provisioner", "busybox"}, "helm-controller": {"klipper-helm"},
		gatewayAPI: {"klipper-helm"},
	}
}

// addonsComponent only carries the images. k3s deploys its add-ons itself.
func (d *driver) addonsComponent() sdk.Component {
	var images []string
	status := sdk.Ready()
	for _, addon := range d.config.Addons {
		for _, name := range imagesOfAddons()[addon] {
			if image := d.images.find(name); image != "" {
				images = append(images, image)
			} else if !d.board.Images.Pull {
				status = status.WithWarning("%s needs the image of %s, which %s does not name", addon, name, k3srelease.ImageList)
			}
		}
	}
	var contributions []sdk.Contribution
	if slices.Contains(d.config.Addons, "network-policy") {
		contributions = append(contributions, cni.Enforcer{Name: engineName}.Contribution())
	}
	return sdk.Component{
		Name: "k3s-addons", BestEffort: true, Roles: []sdk.Role{sdk.ControlPlane, sdk.Worker},
		Images: slices.Compact(slices.Sorted(slices.Values(images))),
		Check:  func(context.Context, *sdk.Host) (sdk.Status, error) { return status, nil },

		Contributions: contributions,
	}
}
