package node

import (
	"encoding/json"
	"net/netip"
	"path/filepath"
	"slices"
	"time"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"keelson.dev/keelson/sdk"
)

// sandbox is a pod's sandbox, as containerd's database has it.
type sandbox struct {
	created   time.Time
	addresses []netip.Addr
}

// podAddresses returns the addresses of the sandboxes in meta.db, the newest last. containerd
// syncs each to meta.db before the kubelet hears of it, so a power cut loses none that the cluster knows.
func (s containerdStore) podAddresses(host *sdk.Host) (addresses []netip.Addr, err error) {
	path := []string{"v1", "k8s.io", "sandboxes"}
	opens := func(at []string) bool {
		shared := min(len(at), len(path))
		return slices.Equal(at[:shared], path[:shared])
	}
	var sandboxes []sandbox
	err = viewDatabase(filepath.Join(host.Path(string(s)), metadataDB), opens, func(all *bbolt.Bucket) error {
		for _, name := range path {
			if all = all.Bucket([]byte(name)); all == nil {
				return nil
			}
		}
		for _, entry := range copyBucket(all).Buckets {
			sandboxes = append(sandboxes, readSandbox(entry))
		}
		return nil
	})
	slices.SortFunc(sandboxes, func(a, b sandbox) int { return a.created.Compare(b.created) })
	for _, sandbox := range sandboxes {
		addresses = append(addresses, sandbox.addresses...)
	}
	return addresses, err
}

// readSandbox finds no address in an entry that it cannot read, or of a pod on the node's own network.
func readSandbox(entry *bucket) (s sandbox) {
	var (
		extension anypb.Any
		cri       struct {
			Metadata struct {
				IP            string
				AdditionalIPs []string
			}
		}
	)
	_ = s.created.UnmarshalBinary(entry.Values["createdat"])
	_ = proto.Unmarshal(entry.at("extensions").Values["metadata"], &extension)
	_ = json.Unmarshal(extension.GetValue(), &cri)
	s.addresses = parseAddresses(append(cri.Metadata.AdditionalIPs, cri.Metadata.IP))
	return s
}

// parseAddresses leaves out what is no address.
func parseAddresses(texts []string) (addresses []netip.Addr) {
	for _, text := range texts {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
