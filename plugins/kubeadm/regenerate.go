package kubeadm

import (
	"context"
	"fmt"
	"time"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

// regenerate has kubeadm make everything afresh on a stage, and takes from
// there what the disk lacks. A setting that kubeadm refuses changes nothing.
func (d *driver) regenerate(ctx context.Context, host *sdk.Host, at nodeInfo) error {
	s, err := d.newStage(host, at)
	if err != nil {
		return fmt.Errorf("prepare a folder for kubeadm: %w", err)
	}
	defer s.discard()
	if err := copyAuthorities(host, s.Host); err != nil {
		return err
	}
	if err := s.issue(ctx); err != nil {
		return err
	}
	r := rendered{Version: d.release.number, Address: at.address}
	if r.Files, err = s.render(ctx, host.Path(pkiDir)); err != nil {
		return err
	}
	if err := copyAuthorities(s.Host, host); err != nil {
		return err
	}
	if r.Subjects, err = installCredentials(s, host); err != nil {
		return err
	}
	if r.Inputs, err = d.inputs(at); err != nil {
		return err
	}
	return store.WriteJSON(host, renderedFile, r)
}

// copyAuthorities copies those that are whole, and never over one that is.
func copyAuthorities(from, to *sdk.Host) error {
	for _, a := range authorities() {
		if a.verify(from.Path(pkiDir)) == nil && a.verify(to.Path(pkiDir)) != nil {
			if err := a.copy(from.Path(pkiDir), to.Path(pkiDir)); err != nil {
				return err
			}
		}
	}
	return nil
}

func installCredentials(s stage, host *sdk.Host) (subjects map[string]string, err error) {
	subjects = map[string]string{}
	for _, c := range credentials() {
		if subjects[c.file], err = c.inspect(s.Host, time.Now()); err != nil {
			return nil, fmt.Errorf("the %s that kubeadm made is unusable: %w", c.file, err)
		}
		cause := c.needsReplacing(host, subjects[c.file], time.Now())
		if cause == nil {
			continue
		}
		host.Log.Debug("issuing", "file", c.file, "because", cause)
		if err := copyFiles(s.Path("/"), host.Path("/"), c.files()...); err != nil {
			return nil, err
		}
	}
	return subjects, nil
}
