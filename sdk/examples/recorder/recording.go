package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"keelson.dev/keelson/sdk"
)

// titleKey is in the host's state, because an operator's intent cannot be
// observed and has to outlast a power cut.
const titleKey = "title"

// current returns "" when nothing is being recorded.
func current(ctx context.Context, host *sdk.Host) (string, error) {
	title, err := host.State.Get(ctx, titleKey)
	if errors.Is(err, sdk.ErrNotFound) {
		return "", nil
	}
	return string(title), err
}

// check adds to the readiness of the objects, which the host checks.
func check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	title, err := current(ctx, host)
	if title == "" {
		return sdk.Ready(), err
	}
	return sdk.Ready().WithWarning("%q is being recorded", title), nil
}

// guard also refuses when the answer is unknown.
func guard(ctx context.Context, host *sdk.Host, disruption sdk.Disruption) error {
	title, err := current(ctx, host)
	if title == "" || disruption.AllowStop {
		return err
	}
	return fmt.Errorf(`%q is being recorded: run "keelson recording stop" before the %s`, title, disruption.Action)
}

func recording(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
	switch args := call.Args; {
	case len(args) == 2 && args[0] == "start" && args[1] != "":
		return host.State.Put(ctx, titleKey, []byte(args[1]))
	case len(args) == 1 && args[0] == "stop":
		return host.State.Delete(ctx, titleKey)
	case len(args) == 1 && args[0] == "show":
		title, err := current(ctx, host)
		if err == nil {
			_, err = fmt.Fprintln(call.Stdout, cmp.Or(title, "nothing is being recorded"))
		}
		return err
	}
	return errors.New("usage: keelson recording start TITLE | stop | show")
}
