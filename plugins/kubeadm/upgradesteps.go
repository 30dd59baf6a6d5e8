package kubeadm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"keelson.dev/keelson/plugins/internal/skew"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/controlplane"
)

// askSteps asks the kubeadm of each minor version on the way to the image's own.
func (d *driver) askSteps(ctx context.Context, setup *sdk.Setup) ([]release, error) {
	var steps []release
	for _, version := range skew.CarriedVersions(setup.Path(controlplane.StepsDir)) {
		program := setup.Path(path.Join(controlplane.StepsDir, version.String(), "kubeadm"))
		if _, err := os.Stat(program); err != nil {
			continue
		}
		// A step makes only static pods, so it need not know every field of the kubelet's.
		step, _, err := d.askProgram(ctx, program)
		if err != nil {
			return nil, fmt.Errorf("the step to Kubernetes %s: %w", version, err)
		} else if step.program != "" {
			steps = append(steps, step)
		}
	}
	return steps, nil
}

// after returns the release that a control plane of this version goes to next.
func (r release) after(running addon.Version) release {
	for _, step := range r.steps {
		if step.number.Minor > running.Minor {
			return step
		}
	}
	return r
}

func (r release) stepImages() (images []string) {
	for _, step := range r.steps {
		images = append(images, step.imagesOf(etcdPod, apiServer, controllerManager, scheduler)...)
	}
	return images
}

// podsOf returns the static pods of a step, or else the image's own.
func (d *driver) podsOf(ctx context.Context, host *sdk.Host, version addon.Version, image rendered) (podSet, error) {
	step := d.release.after(addon.Version{Minor: version.Minor - 1})
	if step.number != version || version == image.Version {
		return image.pods(), nil
	}
	at, err := readNodeInfo(ctx, host)
	if err != nil {
		return nil, err
	}
	at.address = image.Address // so that all pods move together
	s, err := d.stageIn(host.Path(stageDir+"-step"), step, at)
	if err != nil {
		return nil, fmt.Errorf("prepare a folder for kubeadm: %w", err)
	}
	defer s.discard()
	files, err := s.render(ctx, host.Path(pkiDir))
	return rendered{Version: version, Address: at.address, Files: files}.pods(), err
}

// pinKubelet goes by the files of the image that ran before.
func (d *driver) pinKubelet(host *sdk.Host) error {
	var before rendered
	data, err := os.ReadFile(host.Path(renderedFile))
	if errors.Is(err, fs.ErrNotExist) {
		before.Version = d.release.number
	}
	_ = json.Unmarshal(data, &before) // then the version is not known
	return skew.PinKubelet(host, before.Version)
}
