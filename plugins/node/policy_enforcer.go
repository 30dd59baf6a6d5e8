package node

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/kubeobject"
	"keelson.dev/keelson/sdk/private/wellknown"
)

//go:embed policy_objects.yaml
var policyYAML []byte

const (
	enforcerName      = "network-policy"
	enforcerDaemonSet = "keelson-network-policy"
	enforcerNamespace = kubeobject.SystemNamespace

	nriSocket = "/run/nri/nri.sock"
	// connectedFile names the enforcer's container, and the containerd that it found.
	connectedFile = sdk.RunDir + "/node/enforcer"
	// The kernel does not say when a queue gains or loses its listener.
	listenerPeriod = 200 * time.Millisecond
)

func enforcerRuns() sdk.Condition { return sdk.DaemonSetReady(enforcerNamespace, enforcerDaemonSet) }

// enforcerComponent installs kube-network-policies, and refuses new policies while a node cannot
// enforce them. Both follow the label that each node gives itself.
func (p *policies) enforcerComponent() sdk.Component {
	return sdk.Component{
		Name:    enforcerName,
		Scope:   sdk.ClusterScope,
		Roles:   addon.WorkloadRoles(),
		Images:  []string{wellknown.PolicyImage},
		Objects: enforcerObjects(addonkit.DirectAPI{}),
		Requires: sdk.Requirements{
			Programs: []string{"nft"},
			KernelOptions: []string{
				"CONFIG_NF_TABLES_INET", "CONFIG_NFT_CT", "CONFIG_NFT_QUEUE", "CONFIG_NETFILTER_NETLINK_QUEUE",
			},
		},
		Render: func(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
			// It has to reach the API before any pod gets traffic, so it cannot wait for kube-proxy.
			api, err := addonkit.FindDirectAPI(ctx, host, p.cluster, "127.0.0.1")
			return enforcerObjects(api), err
		},
	}
}

func enforcerObjects(api addonkit.DirectAPI) []sdk.Object {
	objects := manifest.MustParse("policy_objects.yaml", policyYAML)
	daemonSet := addon.Find(objects, "DaemonSet", enforcerDaemonSet)
	manifest.Containers(daemonSet)[0].Merge(sdk.Object{
		"image":   wellknown.PolicyImage,
		"command": []string{wellknown.PolicyProgram, fmt.Sprint("--nfqueue-id=", policyQueue)},
	})
	api.Point(daemonSet)
	return objects
}

func awaitListener(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	// This also has the host look again when the pod changes.
	status, err := host.Kube.Check(ctx, enforcerRuns())
	switch {
	case enforcerListens(host):
		return keepConnected(ctx, host)
	case status.Ready:
		status = sdk.Waiting("kube-network-policies to read the pods and policies").WithRecheck(listenerPeriod)
	}
	status.Message += "; pods get no new connections until then"
	return plan.Step{Status: status}, err
}

// keepConnected replaces an enforcer that has outlived containerd. It connects to NRI only as it
// starts, and without that does not recognise a new pod until the API has the pod's address.
func keepConnected(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	ready := plan.Step{Status: sdk.Ready().WithRecheck(plan.WhileReady)}
	running, err := host.Runtime.Running(ctx, enforcerNamespace)
	i := slices.IndexFunc(running, func(c sdk.Container) bool { return strings.HasPrefix(c.Pod, enforcerDaemonSet+"-") })
	socket, noSocket := os.Stat(host.Path(nriSocket))
	if err != nil || i < 0 || noSocket != nil {
		return ready, err
	}
	// The socket's date only tells one containerd from the next.
	pair := fmt.Sprint(running[i].ID, " ", socket.ModTime().UnixNano())
	saved, _ := os.ReadFile(host.Path(connectedFile)) // there is none at first
	save := func() error { return host.WriteFile(connectedFile, []byte(pair), 0o600) }
	switch {
	case string(saved) == pair:
		return ready, nil
	case !strings.HasPrefix(string(saved), running[i].ID+" "):
		return plan.Fix(save, "the enforcer has just started"), nil
	}
	return plan.Fix(func() error {
		pod := sdk.Ref{APIVersion: "v1", Kind: "Pod", Namespace: enforcerNamespace, Name: running[i].Pod}
		if err := host.Kube.Delete(ctx, pod, sdk.DeleteOptions{}); err != nil {
			return err
		}
		return save()
	}, "containerd has restarted, and no longer tells the enforcer of new pods"), nil
}
