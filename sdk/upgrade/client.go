package upgrade

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"keelson.dev/keelson/sdk"
)

// A program calls "keelson upgrade --call NAME", with a [Request] as JSON on
// the input, and gets a [Status] as JSON on the output.
const (
	callFlag = "--call"

	callStart  = "start"
	callPause  = "pause"
	callCancel = "cancel"
	callStatus = "status"
)

// Client reaches whichever plugin provides "keelson upgrade". Every call returns
// the status after it.
type Client struct {
	// Invoke runs a plugin's command.
	Invoke func(ctx context.Context, name string, call sdk.Invocation) error
}

// Start is [Upgrader.Start].
func (c Client) Start(ctx context.Context, request Request) (Status, error) {
	return c.call(ctx, callStart, request)
}

// Pause is [Upgrader.Pause].
func (c Client) Pause(ctx context.Context) (Status, error) { return c.call(ctx, callPause, Request{}) }

// Cancel is [Upgrader.Cancel].
func (c Client) Cancel(ctx context.Context) (Status, error) {
	return c.call(ctx, callCancel, Request{})
}

// Status is [Upgrader.Status].
func (c Client) Status(ctx context.Context) (Status, error) {
	return c.call(ctx, callStatus, Request{})
}

func (c Client) call(ctx context.Context, name string, request Request) (Status, error) {
	input, err := json.Marshal(request)
	if err != nil {
		return Status{}, err
	}
	var output bytes.Buffer
	call := sdk.Invocation{
		Args: []string{callFlag, name}, Stdin: bytes.NewReader(input), Stdout: &output, Stderr: io.Discard,
	}
	if err := c.Invoke(ctx, commandName, call); err != nil {
		return Status{}, err
	}
	var status Status
	if err := json.Unmarshal(output.Bytes(), &status); err != nil {
		return Status{}, fmt.Errorf("read the upgrade plugin's answer to %q: %w", name, err)
	}
	return status, nil
}

// serveCall is the plugin's side of a [Client]'s call.
func serveCall(ctx context.Context, upgrader Upgrader, host *sdk.Host, name string, call sdk.Invocation) error {
	var err error
	switch name {
	case callStart:
		var request Request
		if err := json.NewDecoder(call.Stdin).Decode(&request); err != nil {
			return fmt.Errorf("read the request: %w", err)
		}
		if err = request.Validate(); err == nil {
			err = upgrader.Start(ctx, host, request)
		}
	case callPause:
		err = upgrader.Pause(ctx, host)
	case callCancel:
		err = upgrader.Cancel(ctx, host)
	case callStatus:
	default:
		err = fmt.Errorf("there is no call %q", name)
	}
	if err != nil {
		return err
	}
	status, err := upgrader.Status(ctx, host)
	if err != nil {
		return err
	}
	return json.NewEncoder(call.Stdout).Encode(status)
}
