// Package appcall is how another plugin installs and lists apps through "keelson app", which the manifests plugin has.
package appcall

import (
	"context"
	"encoding/json"
	"fmt"

	"keelson.dev/keelson/sdk"
)

const (
	// InstallCall is the subcommand that takes a [Request] on its input, and prints an [Answer].
	InstallCall = "--call-install"

	// RecordsFile and UnfinishedFile change with the versions that the apps run, and with the install under way.
	RecordsFile    = sdk.StateDir + "/apps/records.json"
	UnfinishedFile = sdk.StateDir + "/apps/unfinished.json"
)

// Request asks for an install as with --if-new and --detach. Nothing resumes it but the same request.
type Request struct {
	URL string `json:"url"`
	// Name and Version are what the bundle must call itself.
	Name    string `json:"name"`
	Version string `json:"version"`
	// By names who asks, so that a program can tell its own install from a person's.
	By string `json:"by"`
}

// Answer is the end of a request. It is empty if the cluster has taken the version.
type Answer struct {
	// Passed says why there was nothing to do, and Refused why the bundle will not do.
	Passed  string `json:"passed,omitempty"`
	Refused string `json:"refused,omitempty"`
}

// App is one in "keelson app list --json".
type App struct {
	Name string `json:"name"`
	// Version is the one that is to run, and From is "bundle", "image" or "earlier-image".
	Version string `json:"version,omitempty"`
	From    string `json:"from,omitempty"`
	// Key names the one that signed the bundle.
	Key string `json:"key,omitempty"`
	// State is "ready", "settling", "waiting", "failed" or "removed", or "arriving" for an unfinished install.
	State string `json:"state"`
	// Fallback is the version that a rollback would go to.
	Fallback string `json:"fallback,omitempty"`
	// Image is the version in the OS image.
	Image   string `json:"image,omitempty"`
	Message string `json:"message,omitempty"`
	// Settled means that the version has passed its probation, whatever its state is now.
	Settled bool `json:"settled,omitempty"`
	// Left is the version that was last rolled back or removed, and LeftFailed means that no person asked for that.
	Left       string `json:"left,omitempty"`
	LeftFailed bool   `json:"leftFailed,omitempty"`
	// By is that of an unfinished install's [Request].
	By string `json:"by,omitempty"`
}

// Install returns an error only if trying again may help.
func Install(ctx context.Context, host *sdk.Host, request Request) (answer Answer, _ error) {
	input, _ := json.Marshal(request) // it is plain data
	output, err := host.Programs.Run(ctx, program(input, InstallCall))
	if err == nil {
		err = json.Unmarshal(output, &answer)
	}
	return answer, err
}

// Cancel gives up the unfinished install.
func Cancel(ctx context.Context, host *sdk.Host) error {
	_, err := host.Programs.Run(ctx, program(nil, "cancel"))
	return err
}

// List has a Check called again when an app changes its version or has settled.
func List(ctx context.Context, host *sdk.Host) (apps []App, _ error) {
	if err := host.Watch.Paths(ctx, RecordsFile, UnfinishedFile); err != nil {
		return nil, err
	}
	output, err := host.Programs.Query(ctx, program(nil, "list", "--json"))
	if err == nil {
		err = json.Unmarshal(output, &apps)
	}
	if err != nil {
		return nil, fmt.Errorf("list the apps: %w", err)
	}
	return apps, nil
}

func program(input []byte, args ...string) sdk.Program {
	return sdk.Program{Name: "keelson", Args: append([]string{"app"}, args...), Input: input}
}
