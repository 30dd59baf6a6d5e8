package channel

import (
	"context"
	"encoding/json"
	"slices"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	standingKey = "standing"
	// standingAnnotation tells the node that decides. It also shows that this one has the plugin.
	standingAnnotation = "keelson.dev/channel"
	// maxLeft bounds the state and the annotation.
	maxLeft = 20
)

// standing is what one node runs, and which releases it will not take.
type standing struct {
	// Release is the committed one, so a trial changes nothing here.
	Release upgrade.Release `json:"release"`
	// Left has the versions that a person has gone back from.
	Left   []string          `json:"left,omitempty"`
	Failed []upgrade.Failure `json:"failed,omitempty"`
}

func (s standing) String() string {
	text, _ := json.Marshal(s) // it is plain data
	return string(text)
}

func standingOf(node sdk.Object) (found standing, ok bool) {
	err := json.Unmarshal([]byte(node.String("metadata", "annotations", standingAnnotation)), &found)
	return found, err == nil
}

// after returns the standing once the node has committed a release.
func (s standing) after(running upgrade.Release, byChannel bool) standing {
	left := slices.DeleteFunc(slices.Clone(s.Left), func(version string) bool { return version == running.Version })
	order, _ := running.Compare(s.Release)
	if order < 0 && !byChannel && s.Release.Version != running.Version && s.Release.Version != "" {
		left = append(left, s.Release.Version)
	}
	s.Left = left[max(0, len(left)-maxLeft):]
	s.Release = upgrade.Release{
		Board: running.Board, Arch: running.Arch, Version: running.Version, Built: running.Built,
		Kubernetes: running.Kubernetes,
	}
	return s
}

func (s *survey) keepStanding(ctx context.Context) {
	stored := s.standing
	running, err := upgrade.ReadRelease(s.host.Path(upgrade.ReleaseFile))
	if err != nil {
		s.note(waiting, "%v", err)
	} else if !s.onTrial {
		s.standing = stored.after(running, s.upgrade.By == name || s.upgrade.By == rolloutKind+" "+rolloutName)
	}
	if s.upgradeErr == nil {
		s.standing.Failed = s.upgrade.Failed
	}
	text := s.standing.String()
	if text != stored.String() {
		save := func() error { return store.SaveState(ctx, s.host, standingKey, s.standing) }
		s.fix(save, "this node's releases have changed")
	}
	if !s.isSet() {
		text = "" // it could not download a release
	}
	if s.inCluster() && s.own != nil && text != s.own.String("metadata", "annotations", standingAnnotation) {
		publish := func() error { return kubeobject.Annotate(ctx, s.host, s.self.Name, standingAnnotation, text) }
		s.fix(publish, "the site has not been told of this node's releases")
	}
}
