package coreaddons

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

//go:embed objects/coredns.yaml
var coreDNSYAML string

// CoreDNSName is the name of the component, and of its Deployment.
const CoreDNSName = "coredns"

// CoreDNSConfig is an engine's "coredns" table.
type CoreDNSConfig struct {
	Upstreams []netip.Addr    `toml:"upstreams" doc:"Servers for names outside the cluster; by default the host's."`
	Patches   []manifest.Edit `toml:"patches" doc:"Changes to CoreDNS's objects, made in order."`
}

// CoreDNS is the cluster's DNS server.
type CoreDNS struct {
	API
	Config CoreDNSConfig
	// Image is empty where it is not known, as on a workstation.
	Image string
}

// Component fails with [sdk.Problems] if a patch cannot be made.
func (c CoreDNS) Component() (sdk.Component, error) {
	likely, err := c.objects(anyNode(), 1, c.Config.Upstreams)
	if problems, ok := errors.AsType[sdk.Problems](err); ok {
		for i := range problems {
			problems[i].Path = slices.Insert(problems[i].Path, 0, "coredns")
		}
	}
	return sdk.Component{
		Name:    CoreDNSName,
		Scope:   sdk.ClusterScope,
		Needs:   []string{sdk.PodNetwork},
		Images:  slices.DeleteFunc(manifest.Images(likely), func(image string) bool { return image == "" }),
		Objects: likely,
		Render:  c.render,
	}, err
}

func (c CoreDNS) render(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return nil, err
	}
	members, err := host.Facts.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	upstreams := c.Config.Upstreams
	if len(upstreams) == 0 {
		resolvConf, err := hostResolvConf(ctx, host)
		if err != nil {
			return nil, err
		}
		upstreams = slices.DeleteFunc(nameServers(resolvConf), func(a netip.Addr) bool { return a == c.Cluster.DNSAddress() })
	}
	site, err := addon.ObserveSite(ctx, host)
	if err != nil {
		return nil, err
	}
	// A second replica on the same node would add memory and no safety.
	objects, err := c.objects(node.Address, min(max(members.Size(), 1), 2), upstreams)
	// With a taint on every node, DNS would have nowhere to run.
	if pod := manifest.PodSpec(addon.Find(objects, "Deployment", CoreDNSName)); pod != nil && len(site.Taints) > 0 {
		pod["tolerations"] = append(pod.Objects("tolerations"), site.JobTolerations()...)
	}
	return objects, err
}

func (c CoreDNS) objects(node netip.Addr, replicas int, upstreams []netip.Addr) ([]sdk.Object, error) {
	apiHost, port, err := net.SplitHostPort(c.Endpoint(node))
	if err != nil {
		return nil, err
	}
	objects := manifest.MustParse("coredns.yaml", []byte(coreDNSYAML))
	ofKind(objects, "Service").Set(c.Cluster.DNSAddress().String(), "spec", "clusterIP")
	deployment := ofKind(objects, "Deployment")
	markVersion(deployment, c.Image)
	deployment.Set(replicas, "spec", "replicas")
	if _, err := netip.ParseAddr(apiHost); err == nil && c.Name != "" {
		manifest.PodSpec(deployment)["hostAliases"] = []sdk.Object{{"ip": apiHost, "hostnames": []string{c.Name}}}
		apiHost = c.Name
	}
	manifest.Containers(deployment)[0].Merge(sdk.Object{
		"image": c.Image,
		// After a reboot it starts beside kube-proxy, when the API's Service
		// still swallows connections. The endpoint answers from the start.
		"env": []sdk.Object{
			{"name": "KUBERNETES_SERVICE_HOST", "value": apiHost}, {"name": "KUBERNETES_SERVICE_PORT", "value": port},
		},
	})
	config := sdk.Object{"Corefile": corefile(c.Cluster.Domain, upstreams)}
	objects = append(objects, kubeobject.ConfigMap(kubeobject.SystemNamespace, CoreDNSName, config))
	return manifest.Patch(objects, c.Config.Patches)
}

// corefile names the upstreams itself, so that CoreDNS follows a change without
// a restart. With none, outside names fail at once. It leaves out "loop", whose
// answer to a bad upstream is to exit and take cluster names with it.
func corefile(domain string, upstreams []netip.Addr) string {
	lines := []string{
		"errors",
		"health {", "    lameduck 5s", "}",
		"ready",
		"reload 10s",
		"prometheus :9153",
		"loadbalance",
		"kubernetes " + domain + " in-addr.arpa ip6.arpa {",
		"    pods insecure", "    ttl 30", "    fallthrough in-addr.arpa ip6.arpa", "}",
		"cache 30 {", "    disable success " + domain, "    disable denial " + domain, "}",
	}
	if len(upstreams) > 0 {
		lines = append(lines, "forward . "+strings.Trim(fmt.Sprint(upstreams), "[]")+" {", "    max_concurrent 1000", "}")
	}
	return ".:53 {\n    " + strings.Join(lines, "\n    ") + "\n}\n"
}
