package assets

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
)

const (
	foundationName = "cluster-membership"
	recordFile     = ownDir + "/foundation.json"
)

// record is what the cluster's data was last run with.
type record struct {
	controlplane.Foundation
	// Pods are the bootstrap manifests, which stay in force while a new OS slot is on trial.
	Pods []sdk.Object `json:"pods"`
}

func (n *node) foundationComponent() sdk.Component {
	component := n.changer.First(n.planFoundation).Component(foundationName, sdk.Identity)
	component.After = []string{sdk.Slot}
	component.Commands = engine.Commands(operator{n})
	return component
}

func (n *node) planFoundation(ctx context.Context, host *sdk.Host) (engine.Step, error) {
	held, _ := os.ReadFile(host.Path(adminFile))
	if config, err := bootstrap.ParseKubeconfig(held); err == nil && len(config.Authority) > 0 && len(n.admin.Authority) > 0 &&
		!bootstrap.SameAuthority(string(config.Authority), string(n.admin.Authority)) {
		return engine.Refuse(`the disk belongs to a cluster with another CA than that of %s: go back to the assets or the engine that made it, or erase it with "keelson reset"`, n.dir), nil
	}
	before, err := engine.ReadJSON[*record](ctx, host, recordFile)
	if err != nil {
		return engine.Step{}, err
	}
	now := record{controlplane.NewFoundation(n.board.Cluster, n.version()), n.bootstrap}
	if before != nil {
		if cause := before.allows(now); cause != nil {
			return engine.Refuse("%v", cause), nil
		}
	}
	onTrial, err := sdk.OnTrial(ctx, host.Facts)
	if err != nil || (before != nil && (onTrial || before.equal(now))) {
		return engine.Done(), err
	}
	return engine.Mend(func() error { return engine.WriteJSON(host, recordFile, now) }, "the assets in %s are new", n.dir), nil
}

// version is empty if the API server's tag does not say.
func (f *folder) version() string {
	_, tag := f.api.image()
	if _, err := addon.ParseVersion(tag); err != nil {
		return ""
	}
	return tag
}

func (r record) allows(next record) error {
	if r.Version == "" || next.Version == "" {
		next.Version = r.Version
	}
	return r.Allows(next.Foundation)
}

func (r record) equal(other record) bool {
	mine, _ := json.Marshal(r) // it came from JSON
	theirs, _ := json.Marshal(other)
	return string(mine) == string(theirs)
}

// podsInForce returns the bootstrap manifests on record, apart from etcd's and then etcd's.
func podsInForce(ctx context.Context, host *sdk.Host) (temporary []sdk.Object, etcd *program, err error) {
	r, err := engine.ReadJSON[*record](ctx, host, recordFile)
	if err != nil {
		return nil, nil, err
	} else if r == nil {
		return nil, nil, fmt.Errorf("%s is gone: %s writes it again", recordFile, foundationName)
	}
	temporary, etcd = splitEtcd(r.Pods)
	return temporary, etcd, nil
}

// disk lists what a reset erases.
func (n *node) disk() engine.Disk {
	state := map[string][]string{
		kubernetesDir: {path.Base(adminFile), path.Base(hostFile), path.Base(kubeletFile), "pki"},
		kubeletDir:    {"pki", "pods"},
		ownDir:        {path.Base(recordFile)},
	}
	if dir := n.etcdDir(); dir != "" {
		state[dir] = []string{"member"}
	}
	return engine.Disk{Engine: path.Base(ownDir), Service: kubeletService, Program: "the kubelet", State: state}
}
