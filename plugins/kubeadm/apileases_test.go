package kubeadm

import (
	"encoding/json"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

func TestOnlyTheLeaseOfAnAPIServerThatLeftIsDeleted(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		device := memhost.New(t.TempDir())
		ref := func(name string) sdk.Ref { return apiLeaseRef(sdk.Object{"metadata": sdk.Object{"name": name}}) }
		renew := func(name, identity string) {
			lease := kubeobject.New(ref(name).APIVersion,
				"Lease", systemNamespace, name, sdk.Object{"spec": sdk.Object{"renewTime": time.Now().String()}})
			lease.Set(identity, "metadata", "labels", "apiserver.kubernetes.io/identity")
			device.Kube.Put(lease)
		}
		left := func() (leases []sdk.Object) {
			for _, name := range []string{"lives", "left", "other"} {
				leases = append(leases, device.Kube.Object(ref(name)))
			}
			return slices.DeleteFunc(leases, func(lease sdk.Object) bool { return lease == nil })
		}
		device.Kube.Handle(apiLeasesPath, func(sdk.Request) ([]byte, error) {
			return json.Marshal(sdk.Object{"items": left()})
		})
		renew("left", "kube-apiserver")
		renew("other", "")
		sweep := plan.Planner((&apiLeases{}).plan)
		for _, want := range []int{3, 3, 3, 2, 2} {
			renew("lives", "kube-apiserver")
			if must(t, sweep.Apply(t.Context(), device.Host())); len(left()) != want {
				t.Fatalf("want %d, got %v", want, left())
			}
			time.Sleep(10 * time.Second)
		}
		if device.Kube.Object(ref("left")) != nil {
			t.Fatal("the wrong Lease went")
		}
	})
}
