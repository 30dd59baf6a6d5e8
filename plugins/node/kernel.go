package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/sdk"
)

// sysctl is one kernel setting.
type sysctl struct {
	name, value string
	// optional ones may be absent from the kernel.
	optional bool
	// chosen ones come from the config. The node runs without one that the kernel does not take.
	chosen bool
}

// absentSysctlPeriod finds a sysctl that comes later, with its link or module.
const absentSysctlPeriod = 30 * time.Second

type kernel struct {
	sysctls []sysctl
	// refusals has, by name, the error of each chosen sysctl that could not be set.
	refusals *sync.Map
}

func kernelComponent(board sdk.Board, config config) sdk.Component {
	k := kernel{wantedSysctls(board, config), &sync.Map{}}
	return sdk.Component{
		Name: kernelName, Needs: []string{pathsName}, Modules: config.Modules, Apply: k.apply, Check: k.check,
	}
}

func wantedSysctls(board sdk.Board, config config) []sysctl {
	var needed []sysctl
	for _, subnet := range board.Cluster.PodSubnets() {
		forwarding := sysctl{name: "net.ipv4.ip_forward", value: "1"}
		if subnet.Addr().Is6() {
			forwarding.name = "net.ipv6.conf.all.forwarding"
		}
		needed = append(needed, forwarding, bridgeFiltering(subnet))
	}
	for _, name := range slices.Sorted(maps.Keys(config.Sysctls)) {
		chosen := sysctl{name: name, value: config.Sysctls[name], chosen: true}
		needed = slices.DeleteFunc(needed, func(s sysctl) bool { return s.path() == chosen.path() })
		needed = append(needed, chosen)
	}
	return needed
}

// bridgeFiltering has netfilter see the traffic between this node's pods.
func bridgeFiltering(podSubnet netip.Prefix) sysctl {
	if podSubnet.Addr().Is6() {
		return sysctl{name: "net.bridge.bridge-nf-call-ip6tables", value: "1", optional: true}
	}
	return sysctl{name: "net.bridge.bridge-nf-call-iptables", value: "1", optional: true}
}

// path takes a name with slashes as it is, since a link's name may contain a dot.
func (s sysctl) path() string {
	if strings.Contains(s.name, "/") {
		return "/proc/sys/" + s.name
	}
	return "/proc/sys/" + strings.ReplaceAll(s.name, ".", "/")
}

func (s sysctl) check(host *sdk.Host) (sdk.Status, error) {
	found, err := os.ReadFile(host.Path(s.path()))
	switch {
	case errors.Is(err, fs.ErrNotExist) && s.optional:
		return sdk.Ready().
			WithWarning("the kernel has no %s, so pods may not reach Services on this node: load br_netfilter", s.name), nil
	case errors.Is(err, fs.ErrNotExist):
		return sdk.Status{}, fmt.Errorf("the kernel has no sysctl %s: "+
			"correct its name, or add its module to plugins.node.modules", s.name)
	case err != nil:
		return sdk.Status{}, err
	case !slices.Equal(strings.Fields(string(found)), strings.Fields(s.value)):
		return sdk.Drifted("sysctl %s is %s and should be %s", s.name, strings.TrimSpace(string(found)), s.value), nil
	}
	return sdk.Ready(), nil
}

func (s sysctl) set(host *sdk.Host) error {
	if err := os.WriteFile(host.Path(s.path()), []byte(s.value+"\n"), 0o644); err != nil {
		return fmt.Errorf("set sysctl %s to %s: %w", s.name, s.value, err)
	}
	status, err := s.check(host)
	if err == nil && !status.Ready {
		return fmt.Errorf("the kernel does not keep what is written: %s", status.Message)
	}
	return err
}

// checkSysctl makes a warning of whatever is wrong with a chosen sysctl.
func (k kernel) checkSysctl(host *sdk.Host, s sysctl) (sdk.Status, error) {
	const ignored = "A SETTING IS IGNORED, in plugins.node.sysctls: %v"
	status, err := s.check(host)
	if err != nil && s.chosen {
		return sdk.Ready().WithWarning(ignored, err).WithRecheck(absentSysctlPeriod), nil
	}
	if refusal, refused := k.refusals.Load(s.name); refused && !status.Ready {
		return sdk.Ready().WithWarning(ignored, refusal), nil
	}
	return status, err
}

func (k kernel) apply(_ context.Context, host *sdk.Host) error {
	k.refusals.Clear()
	for _, s := range k.sysctls {
		status, err := k.checkSysctl(host, s)
		if err != nil {
			return err
		}
		if status.Ready {
			continue
		}
		if err := s.set(host); err != nil && s.chosen {
			k.refusals.Store(s.name, err)
		} else if err != nil {
			return err
		}
	}
	mounts, err := mounttable.Read(host)
	if err != nil {
		return err
	}
	if _, private := firstPrivate(mounts); private {
		return shareMounts(host)
	}
	return nil
}

func (k kernel) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	status, err := k.inspect(host)
	if err != nil || status.Ready {
		// Every pod changes the mount table, so it is watched only while it matters.
		return status, err
	}
	if err := host.Watch.Mounts(ctx); err != nil {
		return sdk.Status{}, err
	}
	return k.inspect(host)
}

func (k kernel) inspect(host *sdk.Host) (sdk.Status, error) {
	mounts, err := mounttable.Read(host)
	if err != nil {
		return sdk.Status{}, err
	}
	all, err := checkCgroups(host, mounts)
	if err != nil {
		return sdk.Status{}, err
	}
	if point, private := firstPrivate(mounts); private {
		all = sdk.All(all, sdk.Drifted("the mount at %s is not shared", point))
	}
	for _, s := range k.sysctls {
		status, err := k.checkSysctl(host, s)
		if err != nil {
			return sdk.Status{}, err
		}
		all = sdk.All(all, status)
	}
	return all, nil
}
