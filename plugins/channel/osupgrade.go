package channel

import (
	"context"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

const (
	rolloutKind = "OSUpgrade"
	rolloutName = "keelson-channel"
	// agentLabel is "true" on the nodes that run the control agent.
	agentLabel = "keelson.dev/control-agent"

	// termsAnnotation identifies what the plugin last put in the spec, so that a person's change of it stays.
	termsAnnotation = "keelson.dev/channel-terms"
	// pausedAnnotation marks a pause as the plugin's own.
	pausedAnnotation = "keelson.dev/channel-paused"
)

// The phases that the control agent adds to those of package upgrade.
const (
	pending   upgrade.Phase = "Pending"
	starting  upgrade.Phase = "Starting"
	settling  upgrade.Phase = "Settling"
	stuck     upgrade.Phase = "Stuck"
	succeeded upgrade.Phase = "Succeeded"
)

// rollout is what the plugin reads of its OSUpgrade.
type rollout struct {
	Metadata struct {
		UID         string            `json:"uid"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Version      string `json:"version"`
		Paused       bool   `json:"paused"`
		AllowMetered bool   `json:"allowMetered"`
		Catalog      struct {
			Images []listing `json:"images"`
		} `json:"catalog"`
	} `json:"spec"`
	Status struct {
		Phase  upgrade.Phase `json:"phase"`
		Reason string        `json:"reason"`
		Nodes  []entry       `json:"nodes"`
	} `json:"status"`
}

// listing is a release in an OSUpgrade's catalog.
type listing struct {
	Version string `json:"version"`
	Board   string `json:"board"`
	Arch    string `json:"arch"`
	URL     string `json:"url"`
	SHA256  string `json:"sha256"`
}

// offer has all that is needed to find the file.
func (l listing) offer() channel.Offer {
	return channel.Offer{Board: l.Board, Arch: l.Arch, Version: l.Version, File: artifact.Blob{SHA256: l.SHA256}}
}

// entry is one node's progress.
type entry struct {
	Name   string        `json:"name"`
	Phase  upgrade.Phase `json:"phase"`
	Reason string        `json:"reason"`
}

func rolloutRef() sdk.Ref {
	return sdk.Ref{APIVersion: "keelson.dev/v1alpha1", Kind: rolloutKind, Name: rolloutName}
}

// readRollout returns nil if there is none.
func readRollout(ctx context.Context, host *sdk.Host) (*rollout, error) {
	object, err := host.Kube.Get(ctx, rolloutRef())
	if err != nil {
		return nil, sdk.IgnoreNotFound(err)
	}
	r := &rollout{}
	return r, object.Decode(r)
}

func (r *rollout) succeeded() bool { return r.Status.Phase == succeeded }

// nodeIn returns the first node that is in one of the phases.
func (r *rollout) nodeIn(phases ...upgrade.Phase) (_ entry, found bool) {
	at := slices.IndexFunc(r.Status.Nodes, func(e entry) bool { return isIn(e.Phase, phases...) })
	if at < 0 {
		return entry{}, false
	}
	return r.Status.Nodes[at], true
}

func (r *rollout) delete(ctx context.Context, host *sdk.Host) error {
	return host.Kube.Delete(ctx, rolloutRef(), sdk.DeleteOptions{UID: r.Metadata.UID})
}
