package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

// bootWithSandboxes boots a device whose containerd has sandboxes with these addresses in its database, oldest first.
func bootWithSandboxes(t *testing.T, device *plugintest.Device, addresses ...string) {
	t.Helper()
	sandboxes := &bucket{Buckets: map[string]*bucket{}}
	for i, address := range addresses {
		created, timeErr := time.Unix(int64(i), 0).MarshalBinary()
		metadata, err := proto.Marshal(&anypb.Any{Value: fmt.Appendf(nil, `{"Version":"v1","Metadata":{"IP":%q}}`, address)})
		must(t, errors.Join(timeErr, err))
		sandboxes.Buckets[fmt.Sprint("id", -i)] = &bucket{
			Values:  map[string][]byte{"createdat": created},
			Buckets: map[string]*bucket{"extensions": {Values: map[string][]byte{"metadata": metadata}}},
		}
	}
	v1 := &bucket{Buckets: map[string]*bucket{"k8s.io": {Buckets: map[string]*bucket{"sandboxes": sandboxes}}}}
	must(t, errors.Join(v1.writeDatabase(device.Path(containerdRoot+"/"+metadataDB)), os.RemoveAll(device.Path("/run"))))
	must(t, sdk.IgnoreNotFound(device.Host().Services.Stop(t.Context(), containerdService)))
	device.Describe("")
	device.Converge("containerd")
}

// clusterNames has a running pod and an endpoint on this node at these addresses, and a pod that has ended at another.
func clusterNames(device *plugintest.Device, pod, endpoint string) {
	serve := func(path string, items ...sdk.Object) {
		device.Kube.Handle(path, func(sdk.Request) ([]byte, error) { return json.Marshal(sdk.Object{"items": items}) })
	}
	at := func(phase, address string) sdk.Object {
		return sdk.Object{"status": sdk.Object{"phase": phase, "podIPs": []sdk.Object{{"ip": address}}}}
	}
	serve("/api/v1/pods", at("Running", pod), at("Succeeded", "10.244.0.4"))
	serve("/apis/discovery.k8s.io/v1/endpointslices", sdk.Object{"endpoints": []sdk.Object{
		{"nodeName": "node-1", "addresses": []string{endpoint}}, {"nodeName": "peer", "addresses": []string{"10.244.1.2"}},
	}})
}

func wantLeases(t *testing.T, device *plugintest.Device, dir string, want ...string) {
	t.Helper()
	var got []string
	entries, _ := os.ReadDir(device.Path(dir))
	for _, entry := range entries {
		if entry.Name() != path.Base(cursorFile(0)) {
			got = append(got, entry.Name())
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s has the leases %q, want %q", dir, got, want)
	}
}

func TestAnAddressIsReservedThroughBootsWhileTheClusterNamesIt(t *testing.T) {
	const foreign = cniState + "/networks/theirs"
	device := newDevice(t)
	device.WriteFile(foreign+"/10.244.0.3", "")
	bootWithSandboxes(t, device, "10.244.0.4", "", "192.0.2.1", "10.244.0.2", "10.244.0.3")
	wantLeases(t, device, leaseDir, "10.244.0.2", "10.244.0.3", "10.244.0.4")
	wantLeases(t, device, foreign, "10.244.0.2", "10.244.0.3", "10.244.0.4")
	wantText(t, device.ReadFile(cursorFile(0)), "10.244.0.3")

	clusterNames(device, "10.244.0.2", "10.244.0.3")
	device.Converge(staleAddressesName)
	wantLeases(t, device, leaseDir, "10.244.0.2", "10.244.0.3")

	bootWithSandboxes(t, device, "10.244.0.5")
	wantLeases(t, device, leaseDir, "10.244.0.2", "10.244.0.3", "10.244.0.5")

	device.Fail("Kube.Do", errors.New("the API is away"))
	wantError(t, device.TryApply(staleAddressesName), "the API is away")
	wantLeases(t, device, leaseDir, "10.244.0.2", "10.244.0.3", "10.244.0.5")
	device.Fail("Kube.Do", nil)

	device.WriteFile(leaseDir+"/10.244.0.6", "a new sandbox")
	clusterNames(device, "10.244.0.6", "10.244.0.6")
	if status := device.Check(staleAddressesName); !status.Drifted {
		t.Fatalf("nothing would free the addresses: %+v", status)
	}
	device.Converge(staleAddressesName)
	wantLeases(t, device, leaseDir, "10.244.0.6")
	wantLeases(t, device, foreign)
	wantText(t, device.ReadFile(leaseDir+"/10.244.0.6"), "a new sandbox")
}

func TestAnAddressThatOnlyTheClusterNamesIsReserved(t *testing.T) {
	device := newDevice(t)
	device.WriteFile(containerdRoot+"/"+metadataDB, "damaged")
	device.Describe("")
	device.Converge("containerd")
	clusterNames(device, "10.244.0.2", "10.244.0.3")
	device.Converge(staleAddressesName)
	wantLeases(t, device, leaseDir, "10.244.0.2", "10.244.0.3")
}
