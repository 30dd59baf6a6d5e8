package coreaddons

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"strings"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/fileset"
)

const (
	// ResolverName is the name of [ResolverComponent], which the kubelet needs.
	ResolverName = "pod-resolver"
	// PodResolvConf is the file that it keeps, for the kubelet's resolvConf.
	PodResolvConf = sdk.RunDir + "/pod-resolv.conf"
)

// ResolverComponent keeps the resolv.conf that pods inherit. Unlike the host's
// it always exists: without one, the kubelet starts no pod at all.
func ResolverComponent() sdk.Component {
	files := plan.FileSet(func(ctx context.Context, host *sdk.Host) ([]fileset.File, error) {
		content, err := hostResolvConf(ctx, host)
		return []fileset.File{{Path: PodResolvConf, Content: content}}, err
	})
	return sdk.Component{Name: ResolverName, Apply: files.Apply, Check: files.Check}
}

// hostResolvConf looks behind systemd-resolved's stub, which pods cannot reach.
func hostResolvConf(ctx context.Context, host *sdk.Host) ([]byte, error) {
	// A built image mounts this file on /etc/resolv.conf, and the kernel reports a write only in the file's own folder.
	if err := host.Watch.Paths(ctx, "/run/resolv.conf"); err != nil {
		return nil, err
	}
	var first []byte
	for i, path := range []string{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"} {
		content, err := host.ReadFile(ctx, path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if len(nameServers(content)) > 0 {
			return content, nil
		}
		if i == 0 {
			first = content
		}
	}
	return first, nil
}

// nameServers lists those that a pod can reach.
func nameServers(resolvConf []byte) []netip.Addr {
	var servers []netip.Addr
	for line := range strings.Lines(string(resolvConf)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "nameserver" {
			address, err := netip.ParseAddr(fields[1])
			if err == nil && !address.IsLoopback() && !address.IsUnspecified() && address.Zone() == "" {
				servers = append(servers, address)
			}
		}
	}
	return servers
}
