package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// policyDevice has an nft that keeps the names of tables.
type policyDevice struct {
	*plugintest.Device
	t      *testing.T
	tables map[string]bool
}

func aPolicy() sdk.Object {
	return kubeobject.New("networking.k8s.io/v1", "NetworkPolicy", "shop", "closed", nil)
}

func newPolicyDevice(t *testing.T, kernelQueues bool) policyDevice {
	d := policyDevice{newDevice(t), t, map[string]bool{}}
	d.Programs.Handle("nft", func(_ context.Context, nft sdk.Program) ([]byte, error) {
		ok, table := kernelQueues, nft.Args[len(nft.Args)-1]
		switch nft.Args[0] {
		case "--file":
			d.tables[queueTable] = ok
		case "list":
			ok = d.tables[table]
		case "delete":
			ok, d.tables[table] = d.tables[table], false
		}
		if !ok {
			return nil, &sdk.ExitError{Code: 1, Stderr: "No such file or directory"}
		}
		return nil, nil
	})
	d.Kube.Put(kubeobject.New("v1", "Node", "", "node-1", nil))
	d.Describe("")
	return d
}

// enforcing has a policy, the queue rules, and an enforcer that listens.
func (d policyDevice) enforcing() policyDevice {
	d.t.Helper()
	d.Converge(enforcerName)
	d.Kube.Put(aPolicy())
	d.Apply(policyName)
	d.want(true, enforced)
	wantWaiting(d.t, d.Check(policyName), "pods get no new connections")
	d.WriteFile(queuesFile, fmt.Sprintf("%5d 4021 0 2 128 0 0 0 1\n", policyQueue))
	d.tables[enforcerTable] = true
	d.Converge(policyName)
	return d
}

func (d policyDevice) want(installed bool, label string) {
	d.t.Helper()
	got := d.Kube.Object(sdk.NodeRef("node-1")).String("metadata", "labels", policyLabel)
	if d.tables[queueTable] != installed || got != label {
		d.t.Fatalf("the queue rules are installed: %t, and the label is %q; want %t and %q",
			d.tables[queueTable], got, installed, label)
	}
}

func (d policyDevice) wantWarning(part string) {
	d.t.Helper()
	d.Converge(policyName)
	wantText(d.t, strings.Join(d.Check(policyName).Warnings, "\n"), part)
}

func TestWithNoPolicyANodeChangesNothing(t *testing.T) {
	d := newPolicyDevice(t, true)
	d.Converge(enforcerName)
	if writes := slices.Concat(d.Converge(queueRulesName), d.Converge(policyName)); len(writes) > 0 {
		t.Fatalf("wrote %q", writes)
	}
}

func TestTheQueueRulesAreBackBeforeTheKubeletWithoutTheAPI(t *testing.T) {
	d := newPolicyDevice(t, true).enforcing()
	clear(d.tables)
	d.Fail("Kube.List", errors.New("the API is away"))
	d.Converge(queueRulesName)
	wantError(t, d.TryApply(policyName), "the API is away")
	d.want(true, enforced)
	if !slices.Contains(d.Component(queueRulesName).Before, sdk.Kubelet) {
		t.Fatal("the kubelet does not wait for the queue rules")
	}
}

func TestTheQueueRulesOutlastTheEnforcerAndAreRepaired(t *testing.T) {
	d := newPolicyDevice(t, true).enforcing()
	d.Kube.Drop(enforcerRuns().Object)
	d.WriteFile(queuesFile, "")
	clear(d.tables)
	d.Apply(policyName)
	d.want(true, enforced)
	wantWaiting(t, d.Check(policyName), "pods get no new connections")
}

func TestNoRuleOutlastsEnforcement(t *testing.T) {
	for situation, end := range map[string]func(policyDevice){
		"the last policy is deleted": func(d policyDevice) { d.Kube.Drop(aPolicy().Ref()) },
		"it is turned off":           func(d policyDevice) { d.Describe("network_policy = false") },
		"the board brings a network": func(d policyDevice) { d.Describe("network = 'none'") },
		"a plugin brings a network": func(d policyDevice) {
			d.Facts.Contribute(cni.Choice{Provider: "theirs"}.Contribution())
		},
		"k3s enforces": func(d policyDevice) { d.Facts.Contribute(cni.Enforcer{Name: "k3s"}.Contribution()) },
	} {
		t.Run(situation, func(t *testing.T) {
			d := newPolicyDevice(t, true).enforcing()
			end(d)
			d.Converge(policyName)
			d.want(false, "")
			d.WriteFile(queuesFile, "")
			d.Converge(policyName)
			d.Converge(queueRulesName)
			if d.want(false, ""); d.tables[enforcerTable] || d.State.Value(enforcingKey) != "" {
				t.Fatalf("left the tables %v and the state %q", d.tables, d.State.Value(enforcingKey))
			}
		})
	}
}

func TestFlannelIsEnforcedOnToo(t *testing.T) {
	d := newPolicyDevice(t, true)
	d.Facts.Contribute(cni.Choice{Provider: "flannel"}.Contribution())
	d.enforcing().Describe("network = 'none'")
	d.WriteFile(queuesFile, "")
	d.wantWarning("NOT ENFORCED on flannel")
}

func TestATrialLosesNoTrafficToAnEnforcerThatIsNotInstalled(t *testing.T) {
	d := newPolicyDevice(t, true)
	d.Kube.Put(aPolicy())
	d.wantWarning("NOT ENFORCED on this node (1 in all, such as shop/closed): the cluster has yet to install")
	d.want(false, "")
	d.Fail("Kube.List", errors.New("forbidden"))
	d.wantWarning("unknown whether there is a NetworkPolicy")
}

func TestANodeThatCannotEnforceSaysWhyAndIsReady(t *testing.T) {
	unfiltered := newPolicyDevice(t, true)
	unfiltered.WriteFile("/proc/sys/net/bridge/bridge-nf-call-iptables", "0\n")
	for cause, d := range map[string]policyDevice{
		"CONFIG_NFT_QUEUE": newPolicyDevice(t, false), "br_netfilter": unfiltered,
	} {
		d.State.Set(enforcingKey, enforced) // by the kernel of the boot before
		d.Converge(queueRulesName)
		d.Converge(enforcerName)
		d.wantWarning(cause)
		d.Kube.Put(aPolicy())
		d.wantWarning("NOT ENFORCED")
		d.want(false, unsupported)
		wantText(t, d.Kube.Object(sdk.NodeRef("node-1")).String("metadata", "annotations", causeAnnotation), cause)
	}
}

func TestAnEnforcerThatOutlivesContainerdIsReplaced(t *testing.T) {
	d := newPolicyDevice(t, true).enforcing()
	pod := kubeobject.New("v1", "Pod", enforcerNamespace, enforcerDaemonSet+"-x7k2p", nil)
	d.Kube.Put(pod)
	d.Runtime.SetRunning(sdk.Container{ID: "1", Pod: pod.Ref().Name, Namespace: enforcerNamespace})
	d.WriteFile(nriSocket, "")
	if d.Converge(policyName); d.Kube.Object(pod.Ref()) == nil {
		t.Fatal("a connected enforcer was deleted")
	}
	must(t, os.Chtimes(d.Path(nriSocket), time.Time{}, time.Unix(1, 0)))
	if d.Converge(policyName); d.Kube.Object(pod.Ref()) != nil {
		t.Fatal("the enforcer stays")
	}
}
