package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
)

const (
	staleAddressesName = "node-stale-addresses"
	staleAddressesKey  = "stale-addresses"

	// host-local keeps a file per address in use, which contains its sandbox's ID.
	leaseDir = cni.LeaseDir + "/" + cni.Network
	// reservedLease is no sandbox's ID, so host-local never frees it.
	reservedLease = "held-by-keelson"

	// releasePeriod is polling in place of a watch, which would fire with every pod of a boot.
	releasePeriod = 15 * time.Second
)

// cursorFile has the address of a range after which host-local gives out the next free one.
func cursorFile(index int) string { return fmt.Sprint(leaseDir, "/last_reserved_ip.", index) }

// staleAddresses keeps the addresses of an earlier boot's pods from new pods, for as long as the
// cluster names them. Otherwise a Service would send one app's traffic to another's pod.
type staleAddresses struct{ podSubnets sdk.Subnets }

func (s staleAddresses) component() sdk.Component {
	return sdk.Component{
		Name:       staleAddressesName,
		Needs:      []string{sdk.KubernetesAPI},
		BestEffort: true,
		Reads:      []sdk.Rule{{APIGroups: []string{"discovery.k8s.io"}, Resources: []string{"endpointslices"}}},
		Apply:      s.apply,
		Check:      s.check,
	}
}

// reserveAtBoot runs before containerd, and so before any pod. It needs no API and writes only to memory,
// unless another pod network keeps its leases on disk.
func (s staleAddresses) reserveAtBoot(ctx context.Context, host *sdk.Host, store containerdStore) error {
	last, err := store.podAddresses(host)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		host.Log.Warn("cannot read the addresses of the last boot's pods; the API will name them", "cause", err)
	}
	earlier, err := host.State.Get(ctx, staleAddressesKey)
	if sdk.IgnoreNotFound(err) != nil {
		host.Log.Warn("cannot read which addresses the last boot reserved; the API will name them", "cause", err)
	}
	last = s.ofPods(last)
	older := s.ofPods(parseAddresses(strings.Fields(string(earlier))))
	if err := reserveAddresses(host, slices.Concat(last, older)); err != nil {
		return err
	}
	// As without a reboot, a freed address is the last to be used again, which lets caches run out.
	slices.Reverse(last)
	for i, subnet := range s.podSubnets {
		if newest := inFamilyOf(subnet, last); newest.IsValid() {
			if err := os.WriteFile(host.Path(cursorFile(i)), []byte(newest.String()), 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s staleAddresses) ofPods(addresses []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(addresses, func(address netip.Addr) bool { return !s.podSubnets.Contains(address) })
}

// foreignLeaseDirs are those of networks that run host-local with its defaults.
func foreignLeaseDirs(host *sdk.Host) []string {
	dirs, _ := filepath.Glob(host.Path(cniState) + "/networks/*") // the pattern is well-formed
	return dirs
}

// reserveAddresses keeps host-local from giving out the addresses. It skips an address that a pod has now.
func reserveAddresses(host *sdk.Host, addresses []netip.Addr) error {
	dirs := append(foreignLeaseDirs(host), host.Path(leaseDir))
	for _, address := range addresses {
		if slices.ContainsFunc(dirs, func(dir string) bool { return isLeased(dir, address) }) {
			continue
		}
		if err := os.MkdirAll(host.Path(leaseDir), 0o755); err != nil {
			return err
		}
		if err := takeLease(host.Path(leaseDir), address); err != nil {
			return err
		}
		for _, dir := range foreignLeaseDirs(host) {
			if err := takeLease(dir, address); err != nil { // a full disk must not stop the boot
				host.Log.Warn("cannot reserve a pod's former address", "cause", err)
			}
		}
	}
	return nil
}

func isLeased(dir string, address netip.Addr) bool {
	owner, err := os.ReadFile(filepath.Join(dir, address.String()))
	return err == nil && string(owner) != reservedLease
}

// takeLease links a finished file, so that a kill leaves no lease without an owner.
func takeLease(dir string, address netip.Addr) error {
	lease, draft := filepath.Join(dir, address.String()), filepath.Join(dir, "."+reservedLease)
	if _, err := os.Lstat(lease); err == nil {
		return nil
	}
	_ = os.Remove(draft) // if it stays, the write says why
	err := os.WriteFile(draft, []byte(reservedLease), 0o644)
	if err == nil {
		err = os.Link(draft, lease)
	}
	if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	return errors.Join(err, os.Remove(draft))
}

// reservedLeases maps the file of each reserved lease to its address.
func reservedLeases(host *sdk.Host) map[string]netip.Addr {
	reserved := map[string]netip.Addr{}
	for _, dir := range append(foreignLeaseDirs(host), host.Path(leaseDir)) {
		entries, _ := os.ReadDir(dir) // there is none before the first pod
		for _, entry := range entries {
			file := filepath.Join(dir, entry.Name())
			address, err := netip.ParseAddr(entry.Name())
			if owner, _ := os.ReadFile(file); err == nil && string(owner) == reservedLease {
				reserved[file] = address
			}
		}
	}
	return reserved
}

// apply also reserves what only the cluster remembers, as after damage to containerd's database.
func (s staleAddresses) apply(ctx context.Context, host *sdk.Host) error {
	named, err := s.named(ctx, host)
	if err != nil {
		return err
	}
	if err := reserveAddresses(host, named); err != nil {
		return err
	}
	var kept []string
	for file, address := range reservedLeases(host) {
		if slices.Contains(named, address) {
			kept = append(kept, address.String())
		} else if err := os.Remove(file); err != nil {
			return err
		}
	}
	// containerd soon forgets the old sandboxes, and the power may fail again before the cluster does.
	slices.Sort(kept)
	list := strings.Join(slices.Compact(kept), " ")
	if before, err := host.State.Get(ctx, staleAddressesKey); sdk.IgnoreNotFound(err) == nil && string(before) == list {
		return nil
	}
	return host.State.Put(ctx, staleAddressesKey, []byte(list))
}

func (s staleAddresses) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	reserved := reservedLeases(host)
	if len(reserved) == 0 {
		return sdk.Ready(), nil
	}
	named, err := s.named(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	for _, address := range reserved {
		if !slices.Contains(named, address) {
			return sdk.Drifted("the cluster no longer names some addresses of an earlier boot's pods"), nil
		}
	}
	return sdk.Ready().WithRecheck(releasePeriod), nil
}

// named returns the addresses that the cluster's Pods and EndpointSlices have for this node's pods.
func (s staleAddresses) named(ctx context.Context, host *sdk.Host) ([]netip.Addr, error) {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return nil, err
	}
	pods, err := listOnce(ctx, host, "/api/v1/pods?fieldSelector=spec.nodeName%3D"+node.Name)
	if err != nil {
		return nil, err
	}
	var named []string
	for _, pod := range pods {
		if phase := pod.String("status", "phase"); phase != "Succeeded" && phase != "Failed" {
			for _, entry := range pod.Objects("status", "podIPs") {
				named = append(named, entry.String("ip"))
			}
		}
	}
	endpointSlices, err := listOnce(ctx, host, "/apis/discovery.k8s.io/v1/endpointslices")
	for _, slice := range endpointSlices {
		for _, endpoint := range slice.Objects("endpoints") {
			if endpoint.String("nodeName") == node.Name {
				named = append(named, endpoint.Strings("addresses")...)
			}
		}
	}
	return s.ofPods(parseAddresses(named)), err
}

// listOnce reads a collection without watching it.
func listOnce(ctx context.Context, host *sdk.Host, path string) ([]sdk.Object, error) {
	var list sdk.Object
	data, err := host.Kube.Do(ctx, sdk.Request{Path: path})
	if err == nil {
		err = json.Unmarshal(data, &list)
	}
	if sdk.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("find the pod addresses that the cluster names: %w", err)
	}
	return list.Objects("items"), nil
}
