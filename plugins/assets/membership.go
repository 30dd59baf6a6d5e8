package assets

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"

	"keelson.dev/keelson/plugins/internal/clustercmd"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
)

const (
	membershipName = "cluster-membership"
	stateFile      = ownDir + "/foundation.json"
)

// clusterState is the immutable cluster settings and the pods that the cluster's data was last run with.
type clusterState struct {
	controlplane.ClusterSettings
	// Pods are the bootstrap manifests, which stay in force while a new OS slot is on trial.
	Pods []sdk.Object `json:"pods"`
}

func (n *node) membershipComponent() sdk.Component {
	component := n.changer.First(n.planMembership).Component(membershipName, sdk.Identity)
	component.After = []string{sdk.Slot}
	component.Commands = clustercmd.Commands(operator{n})
	return component
}

func (n *node) planMembership(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	onDisk, _ := os.ReadFile(host.Path(adminFile))
	config, err := bootstrap.ParseKubeconfig(onDisk)
	if err == nil && len(config.Authority) > 0 && len(n.admin.Authority) > 0 &&
		!bootstrap.SameAuthority(string(config.Authority), string(n.admin.Authority)) {
		return plan.Refuse(`the disk belongs to a cluster with another CA than that of %s: `+
			`go back to the assets or the engine that made it, or erase it with "keelson reset"`, n.dir), nil
	}
	before, err := store.ReadJSON[*clusterState](ctx, host, stateFile)
	if err != nil {
		return plan.Step{}, err
	}
	now := clusterState{controlplane.NewClusterSettings(n.board.Cluster, n.version()), n.bootstrap}
	if before != nil {
		if cause := before.allows(now); cause != nil {
			return plan.Refuse("%v", cause), nil
		}
	}
	onTrial, err := sdk.OnTrial(ctx, host.Facts)
	if err != nil || (before != nil && (onTrial || before.equal(now))) {
		return plan.Done(), err
	}
	save := func() error { return store.WriteJSON(host, stateFile, now) }
	return plan.Fix(save, "the assets in %s are new", n.dir), nil
}

// version is empty if the API server's tag does not say.
func (f *folder) version() string {
	_, tag := f.api.image()
	if _, err := addon.ParseVersion(tag); err != nil {
		return ""
	}
	return tag
}

func (s clusterState) allows(next clusterState) error {
	if s.Version == "" || next.Version == "" {
		next.Version = s.Version
	}
	return s.Allows(next.ClusterSettings)
}

func (s clusterState) equal(other clusterState) bool {
	mine, _ := json.Marshal(s) // it came from JSON
	theirs, _ := json.Marshal(other)
	return string(mine) == string(theirs)
}

// podsInForce returns the bootstrap manifests that were last saved: first the others, and then etcd's.
func podsInForce(ctx context.Context, host *sdk.Host) (temporary []sdk.Object, etcd *program, err error) {
	s, err := store.ReadJSON[*clusterState](ctx, host, stateFile)
	if err != nil {
		return nil, nil, err
	} else if s == nil {
		return nil, nil, fmt.Errorf("%s is gone: %s writes it again", stateFile, membershipName)
	}
	temporary, etcd = splitEtcd(s.Pods)
	return temporary, etcd, nil
}

// disk lists what a reset erases.
func (n *node) disk() nodestate.Disk {
	state := map[string][]string{
		kubernetesDir: {path.Base(adminFile), path.Base(hostFile), path.Base(kubeletFile), "pki"},
		kubeletDir:    {"pki", "pods"},
		ownDir:        {path.Base(stateFile)},
	}
	if dir := n.etcdDir(); dir != "" {
		state[dir] = []string{"member"}
	}
	return nodestate.Disk{Engine: path.Base(ownDir), Service: kubeletService, Program: "the kubelet", State: state}
}
