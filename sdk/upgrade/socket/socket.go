// Package socket is the host's second socket, which offers upgrade calls and
// nothing else. A pod that mounts [Dir] can use it with no privilege at all.
//
// The calls are JSON over HTTP, each a POST to /v1/NAME. They only ever gain
// fields, since a vendor's agent may be of another release than the host.
package socket

import (
	"context"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	// Dir is open to all, inside a folder that is root's alone: only a mount leads to it.
	Dir = sdk.RunDir + "/upgrade"
	// Path is the socket's place on the device.
	Path = Dir + "/host.sock"
)

// Calls is all that the socket offers. [Client] implements it.
type Calls interface {
	// Device reports the device's readiness.
	Device(ctx context.Context) (Device, error)
	// Status is [upgrade.Client.Status].
	Status(ctx context.Context) (upgrade.Status, error)
	// Start is [upgrade.Client.Start].
	Start(ctx context.Context, request upgrade.Request) (upgrade.Status, error)
	// Pause is [upgrade.Client.Pause].
	Pause(ctx context.Context) (upgrade.Status, error)
	// Cancel is [upgrade.Client.Cancel].
	Cancel(ctx context.Context) (upgrade.Status, error)
}

// Device is what the host itself knows, with or without an upgrade plugin.
type Device struct {
	// Board is that of the running [upgrade.Release], and empty if the image has none.
	Board string `json:"board,omitempty"`
	// Arch is from the same place as Board.
	Arch string `json:"arch,omitempty"`
	// OnTrial means that the running slot is not committed yet. It is read before
	// Ready, so a device that is ready and not on trial has also finished what
	// its components postponed until the commit.
	OnTrial bool `json:"onTrial"`
	// Ready means that every required component is.
	Ready bool `json:"ready"`
	// Failing means that a required component has failed, and is not merely slow.
	Failing bool `json:"failing"`
	// AsBefore means that the release is committed, and the device is not ready
	// only for what was broken before it. That is no reason to halt a rollout.
	AsBefore bool `json:"asBefore,omitempty"`
	// Summary is the sentence of "keelson why".
	Summary string `json:"summary"`
}

// What the host publishes on its Node.
const (
	// ReadyCondition is true while every required component is ready.
	ReadyCondition = "KeelsonReady"
	// AsBeforeReason is its reason while the [Device] is AsBefore.
	AsBeforeReason = "AsBeforeRelease"

	// ReleaseAnnotation is the version of the OS image that runs.
	ReleaseAnnotation = "keelson.dev/release"
	// BoardAnnotation is the name of the board that the image was built for.
	BoardAnnotation = "keelson.dev/board"
	// VersionAnnotation is Keelson's own version.
	VersionAnnotation = "keelson.dev/version"
)
