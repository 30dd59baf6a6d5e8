package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"keelson.dev/keelson/sdk"
)

const (
	// AskPeersEvery paces a wait for another node.
	AskPeersEvery = 500 * time.Millisecond
	// forPeers is no limit: a site's nodes may be powered on months apart.
	forPeers = 10 * 365 * 24 * time.Hour
	// maxSteps ends an Apply whose steps do not take effect.
	maxSteps = 12
)

// Step is what to do next or, if there is nothing to do, how things stand.
type Step struct {
	Status sdk.Status
	Do     func() error
}

// Done says that all is as it should be.
func Done() Step { return Step{Status: sdk.Ready()} }

// Await waits for another node.
func Await(format string, args ...any) Step {
	return Step{Status: sdk.Waiting(format, args...).WithRecheck(AskPeersEvery)}
}

// Mend is the answer to what the message says is wrong.
func Mend(do func() error, format string, args ...any) Step {
	return Step{Status: sdk.Drifted(format, args...), Do: do}
}

// Refuse fails until someone changes something.
func Refuse(format string, args ...any) Step {
	return Mend(func() error { return sdk.Permanent(fmt.Errorf(format, args...)) }, format, args...)
}

// Planner looks at the disk and the cluster, and changes neither. Since it starts
// from what it finds, work that was cut off anywhere goes on where it stopped.
type Planner func(ctx context.Context, host *sdk.Host) (Step, error)

// Component follows the planner, and waits without limit.
func (p Planner) Component(name string, needs ...string) sdk.Component {
	return sdk.Component{Name: name, Needs: needs, Stall: forPeers, Ceiling: forPeers, Apply: p.Apply, Check: p.Check}
}

// Apply takes steps until there is none to take.
func (p Planner) Apply(ctx context.Context, host *sdk.Host) error {
	for range maxSteps {
		next, err := p(ctx, host)
		if err != nil || next.Do == nil {
			return err
		}
		host.Log.Info("taking a step", "because", next.Status.Message)
		if err := next.Do(); err != nil {
			return err
		}
	}
	return nil
}

// Check reports the next step.
func (p Planner) Check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	next, err := p(ctx, host)
	return next.Status, err
}

// ReadJSON takes a missing file for the zero value.
func ReadJSON[T any](ctx context.Context, host *sdk.Host, file string) (value T, err error) {
	data, err := host.ReadFile(ctx, file)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	} else if err != nil {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("%s is damaged (%w): move it away", file, err)
	}
	return value, nil
}

// WriteJSON writes a file that is for root alone.
func WriteJSON[T any](host *sdk.Host, file string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return host.WriteFile(file, data, 0o600)
}

// Exists says whether a device path is there.
func Exists(host *sdk.Host, path string) (bool, error) {
	_, err := os.Stat(host.Path(path))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
