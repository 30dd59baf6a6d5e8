// Package osupgrade is the OSUpgrade API, and the rules by which every agent
// comes to the same view of a rollout. It does no I/O.
package osupgrade

import (
	"encoding/json"
	"time"

	"keelson.dev/keelson/sdk"
)

const (
	// APIVersion and Kind name the resource.
	APIVersion, Kind = "keelson.dev/v1alpha1", "OSUpgrade"
	// AgentLabel is "true" on the nodes that run the agent.
	AgentLabel = "keelson.dev/control-agent"
)

// Metadata is what the agent reads of any object's.
type Metadata struct {
	Name              string            `json:"name"`
	UID               string            `json:"uid"`
	ResourceVersion   string            `json:"resourceVersion"`
	Generation        int64             `json:"generation"`
	CreationTimestamp time.Time         `json:"creationTimestamp"`
	DeletionTimestamp time.Time         `json:"deletionTimestamp,omitzero"`
	Labels            map[string]string `json:"labels"`
}

// Upgrade is an OSUpgrade. Its fields are explained in the CRD.
type Upgrade struct {
	Metadata `json:"metadata"`
	Spec     Spec   `json:"spec"`
	Status   Status `json:"status"`
}

// Spec is what the operator asks for.
type Spec struct {
	Version      string   `json:"version"`
	Image        Image    `json:"image,omitzero"`
	Catalog      Catalog  `json:"catalog,omitzero"`
	NodeSelector Selector `json:"nodeSelector,omitzero"`
	Paused       bool     `json:"paused,omitempty"`
	AllowStop    bool     `json:"allowStop,omitempty"`
	AllowMetered bool     `json:"allowMetered,omitempty"`
	Retry        int      `json:"retry,omitempty"`
	Window       *Window  `json:"window,omitempty"`
}

// goal changes with whatever reopens a rollout that has succeeded. Nothing else
// may: an old OSUpgrade would pull the nodes back from a later release.
func (s Spec) goal() string {
	text, _ := json.Marshal([]any{s.Version, s.Retry, s.NodeSelector}) // plain data
	return sdk.Fingerprint(text)[:12]
}

// finished reports whether the rollout is over, whatever nodes come and go.
func (u Upgrade) finished() bool {
	return u.Status.Phase == Succeeded && u.Status.Goal == u.Spec.goal()
}

// Key is unique among the objects of a kind.
func (m Metadata) Key() string { return m.Name }
