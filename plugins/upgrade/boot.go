package upgrade

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootargs"
	"keelson.dev/keelson/sdk/upgrade"
)

// The variables that the boot scripts read.
const (
	slotVariable  = "keelson_slot"
	trialVariable = "keelson_trial"
	triesVariable = "keelson_tries"
	limitVariable = "keelson_limit"
)

// slot is "a" or "b".
type slot string

func (s slot) other() slot { return map[slot]slot{"a": "b", "b": "a"}[s] }

// boot describes the running slot and its release.
type boot struct {
	id      string
	slot    slot
	release upgrade.Release
	// onTrial means that the next boot would be of the other slot.
	onTrial bool
	// timed means that the boot loader has given the trial a limit.
	timed bool
	limit time.Duration
	// armed means that the environment names a trial.
	armed bool
	// uncommitted means that the environment was lost, and the default slot that booted was never committed.
	uncommitted bool
}

// inspect describes this boot. Even with an error, onTrial is its best guess.
func (c config) inspect(ctx context.Context, host *sdk.Host) (boot, error) {
	b, err := readCommandLine(host)
	if err != nil {
		return b, err
	}
	variables, err := c.loader().read(ctx, host)
	if err != nil {
		_, absent := os.Stat(host.Path(committedFile))
		b.onTrial = b.timed && absent != nil
		return b, fmt.Errorf("read the boot loader's environment: %w", err)
	}
	// As in the boot scripts, anything but "b" means "a".
	b.onTrial, b.armed = (variables[slotVariable] == "b") != (b.slot == "b"), variables[trialVariable] != ""
	var idErr error
	b.id, idErr = bootID(host)
	b.release, err = running(host)
	if variables[slotVariable] == "" && !b.onTrial {
		s, _ := loadState(ctx, host) // whoever needs it reports that
		b.uncommitted = s.isUncommitted(b)
		b.onTrial = b.uncommitted
	}
	return b, errors.Join(idErr, err)
}

func bootID(host *sdk.Host) (string, error) {
	id, err := os.ReadFile(host.Path("/proc/sys/kernel/random/boot_id"))
	return strings.TrimSpace(string(id)), err
}

func readCommandLine(host *sdk.Host) (b boot, err error) {
	arguments, err := bootargs.Read(host.Path("/"))
	if err != nil {
		return b, err
	}
	for _, argument := range arguments {
		switch name, value, _ := strings.Cut(argument, "="); name {
		case "keelson.slot":
			b.slot = slot(value)
		case "keelson.trial":
			seconds, err := strconv.ParseUint(value, 10, 32)
			b.timed, b.limit = err == nil, time.Duration(seconds)*time.Second
		}
	}
	if b.slot.other() == "" {
		return boot{}, errors.New("the kernel's command line has no keelson.slot=a or b; " +
			"boot it with one of Keelson's boot scripts")
	}
	return b, nil
}

// setBootOrder makes the running slot the committed one, with one try of the
// other slot first if there is a limit for it. It is a single write.
func (j *job) setBootOrder(ctx context.Context, limit time.Duration) error {
	want := environment{slotVariable: string(j.boot.slot), trialVariable: "", triesVariable: "", limitVariable: ""}
	if limit > 0 {
		want[trialVariable], want[triesVariable] = string(j.boot.slot.other()), "1"
		want[limitVariable] = strconv.Itoa(int(limit.Seconds()))
	}
	return j.setVariables(ctx, want)
}

func (j *job) setVariables(ctx context.Context, want environment) (err error) {
	defer func() { j.unwritable = err != nil }()
	loader := j.config.loader()
	if err := loader.write(ctx, j.host, want); err != nil {
		return fmt.Errorf("write the boot loader's environment: %w", err)
	}
	found, err := loader.read(ctx, j.host)
	for name, value := range want {
		if err == nil && found[name] != value {
			err = fmt.Errorf("the boot loader's environment has %s=%q just after it was set to %q", name, found[name], value)
		}
	}
	return err
}
