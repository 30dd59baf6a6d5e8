package upgrade

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// RollBack stages the other slot as it is. From there it is an upgrade like any other, with a drain and a trial.
func (u upgrader) RollBack(ctx context.Context, host *sdk.Host, request upgrade.Order) error {
	s, stateErr := loadState(ctx, host)
	b, bootErr := u.config.inspect(ctx, host)
	if err := cmp.Or(stateErr, bootErr); err != nil {
		return err
	}
	j := &job{upgrader: u, host: host, state: s, boot: b}
	previous, err := j.checkRollback(ctx, request)
	if err != nil {
		return fmt.Errorf("cannot roll back: %w", err)
	}
	request.Version = previous.Release.Version
	return u.update(ctx, host, func(s *state) error {
		if err := cmp.Or(s.checkUndisturbed(), s.checkKept(b.slot.other(), previous)); err != nil {
			return fmt.Errorf("cannot roll back: %w", err)
		}
		s.goal = goal{
			Request: request, RequestedIn: b.id, Phase: upgrade.Staged,
			Slot: b.slot.other(), Kubernetes: previous.Release.Kubernetes, Steps: previous.Release.KubernetesSteps,
		}
		return nil
	})
}

// checkRollback returns what the other slot has, if it is safe to boot.
func (j *job) checkRollback(ctx context.Context, request upgrade.Order) (contents, error) {
	other := j.boot.slot.other()
	previous, known := j.state.Slots[other]
	version := previous.Release.Version
	failure, failed := j.state.failure(version)
	switch busy := j.state.checkUndisturbed(); {
	case j.boot.onTrial:
		return previous, fmt.Errorf("release %s is on trial, and falls back by itself unless it gets ready; "+
			"wait until it has done either", j.boot.release.Version)
	case busy != nil:
		return previous, busy
	case !known:
		return previous, j.whyUnknown(ctx, other)
	case failed && !previous.Committed:
		return previous, fmt.Errorf("slot %s has release %s, which fell back: %s", other, version, failure.Reason)
	case !previous.Committed:
		return previous, fmt.Errorf("slot %s has release %s, which has never been committed on this node; %s",
			other, version, installInstead)
	case failed && request.Retry == "":
		return previous, fmt.Errorf("the last rollback to %s fell back: %s; --retry tries it again", version, failure.Reason)
	}
	if err := cmp.Or(j.checkSkew(ctx, artifact.Manifest{Release: previous.Release}), j.checkData(previous)); err != nil {
		return previous, fmt.Errorf("slot %s has release %s, but %w", other, version, err)
	}
	found, err := j.config.measureSlot(ctx, j.host, other, previous.Root.Size)
	if err == nil && found != previous.Root {
		err = fmt.Errorf("slot %s has changed since release %s ran from it; %s", other, version, installInstead)
	}
	return previous, err
}

const installInstead = "to go back, give an older release with --allow-downgrade"

// checkUndisturbed lets a rollback replace an earlier one, which may lack --allow-stop, but no upgrade.
func (s *state) checkUndisturbed() error {
	switch {
	case s.switching():
		return fmt.Errorf("release %s is about to be tried: wait until it is committed or has fallen back", s.Request.Version)
	case s.preparing() && !s.Request.Rollback:
		return fmt.Errorf("an upgrade to %s is under way: first run `keelson upgrade --cancel`, or delete its OSUpgrade",
			s.Request.Version)
	}
	return nil
}

func (s *state) checkKept(name slot, was contents) error {
	if now := s.Slots[name]; now.Root != was.Root || !now.Committed {
		return fmt.Errorf("slot %s has just been overwritten", name)
	}
	return nil
}

func (j *job) whyUnknown(ctx context.Context, other slot) error {
	const superblocks = 128 << 10 // every filesystem has written something by then
	start, err := j.config.measureSlot(ctx, j.host, other, superblocks)
	zeros, measuring := artifact.Measure(bytes.NewReader(make([]byte, start.Size)))
	if err := errors.Join(err, measuring); err != nil {
		return err
	} else if start == zeros {
		return fmt.Errorf("slot %s is empty; %s", other, installInstead)
	}
	return fmt.Errorf("this node has no record of a whole release in slot %s, as after an upgrade that was cut short "+
		"or made by an earlier Keelson; %s", other, installInstead)
}

// checkData goes by the releases' images, since etcd's minor version may move while that of Kubernetes stays,
// and a release with the board's own programs names no version of Kubernetes.
func (j *job) checkData(previous contents) error {
	programs := []string{"etcd"}
	if previous.Release.Kubernetes == "" || j.boot.release.Kubernetes == "" {
		programs = append(programs, "kube-apiserver")
	}
	for _, program := range programs {
		then, now := newestMinor(previous.Release, program), newestMinor(j.boot.release, program)
		if j.role != sdk.Worker && !then.IsZero() && then.Compare(now) < 0 {
			return fmt.Errorf("its %s %d.%d may not read what %d.%d has written: fix the fault in a newer release",
				program, then.Major, then.Minor, now.Major, now.Minor)
		}
	}
	return nil
}

func newestMinor(release upgrade.Release, program string) (newest addon.Version) {
	tag := regexp.MustCompile(`/` + program + `:v?(\d+\.\d+)\.`)
	for _, image := range release.Images {
		if match := tag.FindStringSubmatch(image); match != nil {
			if version, err := addon.ParseVersion(match[1] + ".0"); err == nil && version.Compare(newest) > 0 {
				newest = version
			}
		}
	}
	return newest
}
