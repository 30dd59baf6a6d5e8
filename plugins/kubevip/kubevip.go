// Package kubevip gives the Kubernetes API a floating address, and serves
// LoadBalancer services from a range.
package kubevip

import (
	"slices"
	"time"

	"github.com/vishvananda/netlink"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

const (
	name        = "kube-vip"
	podName     = name + "-pod"
	rbacName    = name + "-rights"
	tokenName   = name + "-token"
	rangesName  = name + "-ranges"
	cleanupName = name + "-cleanup"
	namespace   = "kube-system"
	apiPort     = "6443"
)

// New returns the plugin.
func New() sdk.Plugin { return definition(kernelNetwork{&netlink.Handle{}}) }

func definition(net network) sdk.Plugin {
	return sdk.Definition[config]{
		Name:      name,
		Summary:   "Provides a floating address for the API, and addresses for LoadBalancer Services",
		Stateless: true,
		Defaults:  config{TokenWait: 45 * time.Second},
		Components: func(setup *sdk.Setup, c config) ([]sdk.Component, error) {
			if err := c.resolve(setup.Board.Cluster); err != nil {
				return nil, err
			}
			return describe(setup, &staticPod{config: c, board: setup.Board, net: net})
		},
	}
}

func describe(setup *sdk.Setup, pod *staticPod) ([]sdk.Component, error) {
	controlPlane := []sdk.Role{sdk.ControlPlane}
	rbac := sdk.Component{Name: rbacName, Scope: sdk.ClusterScope, Roles: controlPlane}
	ranges := sdk.Component{
		Name: rangesName, Scope: sdk.ClusterScope, Roles: addon.WorkloadRoles(), After: []string{sdk.PodNetwork},
	}
	all, err := load(setup, pod.config)
	pod.template, rbac.Objects = all.pod, all.rbac
	ranges.Objects, ranges.Images = all.provider, addon.Images(all.provider)

	components := []sdk.Component{pod.component(), rbac, ranges}
	if !pod.config.idle() {
		components = append(components, addressCleaner{pod.config, pod.net}.component(),
			sdk.Component{
				Name: tokenName, Roles: controlPlane, Needs: []string{podName, rbacName}, Apply: saveToken, Check: checkToken,
			},
			sdk.Component{Name: name, Roles: controlPlane, Needs: []string{tokenName}, Check: pod.checkAnswer})
	}
	if err != nil {
		return addon.Failed(err, components...)
	}
	return components, nil
}

// parts are the plugin's objects, by where they go. An empty set prunes.
type parts struct {
	pod            sdk.Object
	rbac, provider []sdk.Object
}

func load(setup *sdk.Setup, c config) (parts, error) {
	release, err := c.Open(setup, name)
	if err != nil {
		return parts{}, err
	}
	rbac, err := release.Read("rbac.yaml")
	if err != nil {
		return parts{}, err
	}
	provider, err := release.Read("kube-vip-cloud-controller.yaml")
	if err != nil {
		return parts{}, err
	}
	deployment := sdk.DeploymentReady(namespace, "kube-vip-cloud-provider").Object
	if err := release.Expect(slices.Concat(rbac, provider), deployment, accountRef()); err != nil {
		return parts{}, err
	}
	addon.KeepOffWitness(addon.Find(provider, deployment.Kind, deployment.Name))
	rbac = append(rbac, tokenSecret())
	own := []sdk.Object{podTemplate(c, release.Version)}
	all, err := release.Finish(slices.Concat(own, rbac, provider, []sdk.Object{pool(c.Ranges)}))
	if err != nil {
		return parts{}, err
	}
	p := parts{rbac: []sdk.Object{}, provider: []sdk.Object{}}
	for _, object := range all {
		switch ref := object.Ref(); {
		case c.idle():
		case ref.Kind == "Pod":
			p.pod = object
		case addon.Find(rbac, ref.Kind, ref.Name) != nil:
			p.rbac = append(p.rbac, object)
		case len(c.Ranges) > 0:
			p.provider = append(p.provider, object)
		}
	}
	return p, nil
}
