package kubeadm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// rendered is what kubeadm made of its config. It saves running kubeadm on a
// boot where nothing has changed, and is made again if it is lost.
type rendered struct {
	// Inputs is a fingerprint of all that kubeadm was given.
	Inputs string `json:"inputs"`
	// Version and Address are among them.
	Version addon.Version `json:"version"`
	Address netip.Addr    `json:"address"`
	// Subjects says whom each credential must be for.
	Subjects map[string]string `json:"holders"`
	Files    map[string]string `json:"files"`
}

func readRendered(ctx context.Context, host *sdk.Host) (rendered, error) {
	var r rendered
	data, err := host.ReadFile(ctx, renderedFile)
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err != nil {
		return r, fmt.Errorf("read %s: %w", renderedFile, err)
	}
	return r, nil
}

func (d *driver) filesComponent() sdk.Component {
	metadata := sdk.Object{"labels": sdk.Object{controlPlaneRole: ""}, "taints": d.roleTaints()}
	apply, check := d.applyFiles, d.checkFiles
	if d.isWorker() {
		metadata, apply, check = sdk.Object{}, d.applyWorkerFiles, plan.Planner(d.planWorkerFiles).Check
	}
	return sdk.Component{
		Name:     "kubeadm-files",
		Provides: []string{sdk.EngineFiles},
		Needs:    []string{sdk.Identity, membershipName},
		Contributions: []sdk.Contribution{
			sdk.RuntimeSettings{
				SandboxImage: d.release.images["pause"], CNIConfigDir: cniConfigDir, CNIBinDirs: []string{cniBinDir},
			}.Contribution(),
			sdk.Contribute(sdk.NodeMetadata, metadata),
		},
		Apply: apply,
		Check: check,
	}
}

func (d *driver) inputs(at nodeInfo) (string, error) {
	data, err := json.Marshal([]any{d.documents(d.release.version, at), d.config.Patches})
	return sdk.Fingerprint(data), err
}

func (d *driver) applyFiles(ctx context.Context, host *sdk.Host) error {
	at, err := readNodeInfo(ctx, host)
	if err != nil {
		return err
	}
	if err := d.prepareDisk(ctx, host); err != nil {
		return err
	}
	if cause := d.outdated(ctx, host, at); cause != nil {
		host.Log.Info("running kubeadm", "because", cause)
		if err := d.regenerate(ctx, host, at); err != nil {
			return err
		}
	}
	for _, a := range authorities() {
		if err := a.copy(host.Path(pkiDir), host.Path(backupDir)); err != nil {
			return err
		}
	}
	return plan.FileSet(derivedFiles).Apply(ctx, host)
}

func (d *driver) requireKubeadm() error {
	if d.release.program == "" {
		return sdk.Permanent(errors.New("the image has no kubeadm that runs on this device: add it as /usr/bin/kubeadm"))
	}
	return nil
}

// prepareDisk refuses what must be refused, and repairs the authorities.
func (d *driver) prepareDisk(ctx context.Context, host *sdk.Host) error {
	if err := d.requireKubeadm(); err != nil {
		return err
	}
	state, err := lookAtDisk(host)
	if err != nil {
		return err
	}
	host.Log.Debug("looked at the disk", "found", state)
	if state == worker {
		return sdk.Permanent(fmt.Errorf("%s belongs to a worker of another cluster: empty %s and %s to found a cluster here",
			kubeletKubeconfig, kubernetesDir, kubeletDir))
	}
	if err := d.keepClusterSettings(ctx, host, state == controlPlane); err != nil {
		return err
	}
	if err := disk().MarkInUse(ctx, host); err != nil {
		return err
	}
	if err := prepareFolders(host, d.board.Node.Role); err != nil {
		return err
	}
	if err := installNext(ctx, host); err != nil {
		return err
	}
	for _, a := range authorities() {
		if err := a.repair(host, state == controlPlane); err != nil {
			return err
		}
	}
	return checkClock(host, time.Now())
}

// outdated says why kubeadm has to run, if it has to.
func (d *driver) outdated(ctx context.Context, host *sdk.Host, at nodeInfo) error {
	if pending, _ := store.Exists(host, nextFile); pending {
		return errors.New("the authorities are being replaced")
	}
	for _, a := range authorities() {
		if err := a.verify(host.Path(pkiDir)); err != nil {
			return fmt.Errorf("%s/%s is not usable: %w", pkiDir, a.key, err)
		}
	}
	r, err := readRendered(ctx, host)
	if err != nil {
		return err
	}
	if inputs, err := d.inputs(at); err != nil {
		return err
	} else if inputs != r.Inputs {
		return errors.New("the config, the node's address or the Kubernetes version has changed")
	}
	for _, c := range credentials() {
		if err := c.needsReplacing(host, r.Subjects[c.file], time.Now()); err != nil {
			return fmt.Errorf("%s must be issued again: %w", c.file, err)
		}
	}
	return nil
}

func (d *driver) checkFiles(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	at, err := readNodeInfo(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	if err := host.Watch.Paths(ctx, kubernetesDir, pkiDir, pkiDir+"/etcd",
		path.Dir(kubeletServerCert), renderedFile); err != nil {
		return sdk.Status{}, err
	}
	if cause := cmp.Or(checkClock(host, time.Now()), d.outdated(ctx, host, at)); cause != nil {
		return sdk.Drifted("%v", cause), nil
	}
	if status, err := plan.FileSet(derivedFiles).Check(ctx, host); !status.Ready {
		return status, err
	}
	status := folders().Ready(hostKubeconfig).WithOutput(wellknown.OutputAdminKubeconfig, kubernetesDir+"/admin.conf")
	if ca, err := clusterCA().load(host.Path(pkiDir)); err == nil && time.Now().AddDate(1, 0, 0).After(ca.Leaf.NotAfter) {
		status = status.WithWarning(`%s/ca.crt expires on %s: run "keelson cluster rotate-ca" before then`,
			pkiDir, ca.Leaf.NotAfter.Format(time.DateOnly))
	}
	return status, nil
}
