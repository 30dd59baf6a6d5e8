package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/nodeclock"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	// clockStartFile is in memory, so it lasts for one boot.
	clockStartFile = sdk.RunDir + "/node/clock.json"
	lastTimeKey    = "last-time"
	// containerFolders matches one for each sandbox and container that the kubelet has made.
	containerFolders = "/var/lib/containerd/io.containerd.grpc.v1.cri/*/*"
	// savePeriod trades writes to flash against the time that a power cut loses.
	savePeriod = time.Hour
	// A hardware clock that has lost its power may be read as 2070. It takes both of these to doubt a clock, since the
	// floor alone can be very old: after a factory reset, it is the age of the image.
	firstDoubtfulYear = 2060
	mostYearsOff      = 15
)

// timeSource is the kernel's clock.
type timeSource interface {
	now() time.Time
	// uptime never jumps, and is the same for every process of one boot.
	uptime() time.Duration
	synchronised() bool
	set(host *sdk.Host, to time.Time) error
}

// clock keeps the time from being earlier than it is known to be.
type clock struct {
	source timeSource
	wait   time.Duration
}

// clockStart is what this boot has done about the clock.
type clockStart struct {
	// Uptime is when the wait for a time server began.
	Uptime time.Duration `json:"uptime"`
	// Guess says how the clock was set, if it had to be.
	Guess string `json:"guess,omitempty"`
}

// floor is a time that has certainly passed, and so a lower bound for the clock.
type floor struct {
	time time.Time
	what string
}

func (f floor) String() string { return stamp(f.time) + ", " + f.what }

// contradiction says why the clock cannot be right, or is empty if it can.
func (f floor) contradiction(now time.Time) string {
	switch {
	case now.Before(f.time):
		return "before " + f.String()
	case isFarAhead(now, f.time):
		return fmt.Sprintf("more than %d years after %s", mostYearsOff, f)
	}
	return ""
}

func isFarAhead(said, known time.Time) bool {
	return said.Year() >= firstDoubtfulYear && said.After(known.AddDate(mostYearsOff, 0, 0))
}

func stamp(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

func (c clock) component() sdk.Component {
	return sdk.Component{Name: clockName, Stall: longStall + c.wait, Apply: c.apply, Check: c.check}
}

// saveComponent saves the time. It is best-effort, because it drifts once an hour.
func (c clock) saveComponent() sdk.Component {
	return sdk.Component{
		Name: "node-clock-record", Needs: []string{clockName}, BestEffort: true, Apply: c.save, Check: c.checkSaved,
	}
}

func imageFloor(host *sdk.Host) floor {
	earliest := floor{nodeclock.Earliest(), "the earliest that Keelson takes for true"}
	// A root that keelson-image did not build has no such file.
	release, err := upgrade.ReadRelease(host.Path(upgrade.ReleaseFile))
	if err == nil && release.Built.After(earliest.time) {
		return floor{release.Built, "when the image was built"}
	}
	return earliest
}

// lastTime is zero if there is none, or none that can be read.
func lastTime(ctx context.Context, host *sdk.Host) (time.Time, error) {
	data, err := host.State.Get(ctx, lastTimeKey)
	if err != nil && !errors.Is(err, sdk.ErrNotFound) {
		return time.Time{}, err
	}
	last, _ := time.Parse(time.RFC3339, string(data))
	return last, nil
}

// lastContainerChange makes up for the age of the saved time. The kubelet orders a
// pod's sandboxes by date, and never starts one that seems older than a dead one.
func lastContainerChange(host *sdk.Host, notAfter time.Time) (latest time.Time) {
	folders, _ := filepath.Glob(host.Path(containerFolders)) // the pattern is valid
	for _, folder := range folders {
		if info, err := os.Stat(folder); err == nil && info.ModTime().After(latest) && !info.ModTime().After(notAfter) {
			latest = info.ModTime()
		}
	}
	return latest
}

func readClockStart(host *sdk.Host) (start clockStart, started bool) {
	data, err := os.ReadFile(host.Path(clockStartFile))
	return start, err == nil && json.Unmarshal(data, &start) == nil
}

// violated returns the floor if the clock is below it, or absurdly far above. A time server overrules
// the floor. So does whoever sets the clock to a possible time once the
// node has started: a last known time from a faulty clock must not last for ever.
func (c clock) violated(ctx context.Context, host *sdk.Host, started bool) (*floor, error) {
	now, lowest := c.source.now(), imageFloor(host)
	lowest = lowest.orRestored(ctx, host)
	if c.source.synchronised() || (started && !now.Before(lowest.time)) {
		return nil, nil
	}
	last, err := lastTime(ctx, host)
	if last.After(lowest.time) {
		lowest = floor{last, "the last time that this device knew"}
	}
	// The bound keeps containers that a faulty clock dated from setting the floor.
	if changed := lastContainerChange(host, last.Add(2*savePeriod)); changed.After(lowest.time) {
		lowest = floor{changed, "when a container last changed"}
	}
	if err != nil || lowest.contradiction(now) == "" {
		return nil, err
	}
	return &lowest, nil
}

func (c clock) apply(ctx context.Context, host *sdk.Host) error {
	start, started := readClockStart(host)
	if !started {
		start.Uptime = c.source.uptime()
	}
	lowest, err := c.violated(ctx, host, started)
	if err != nil {
		return err
	}
	if lowest != nil {
		said := c.source.now()
		if err := c.source.set(host, lowest.time); err != nil {
			return fmt.Errorf("the clock says %s, which is %s, and Keelson cannot set it (%w): set the clock",
				stamp(said), lowest.contradiction(said), err)
		}
		start.Guess = fmt.Sprintf("it said %s, and was set to %s", stamp(said), lowest)
		host.Log.Warn("the clock was wrong: " + start.Guess)
	}
	data, err := json.Marshal(start)
	if err != nil {
		return err
	}
	return host.WriteFile(clockStartFile, data, 0o600)
}

func (c clock) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	start, started := readClockStart(host)
	lowest, err := c.violated(ctx, host, started)
	switch {
	case err != nil:
		return sdk.Status{}, err
	case lowest != nil:
		return sdk.Drifted("the clock is %s", lowest.contradiction(c.source.now())), nil
	case !started:
		return sdk.Drifted("the clock has not been looked at in this boot"), nil
	}
	present, unset := c.hardwareClock(host)
	guessed := start.Guess != "" || !present || unset
	return c.synchronisation(start, unset).WithOutput(nodeclock.OutputGuessed, strconv.FormatBool(guessed)), nil
}

func (c clock) synchronisation(start clockStart, hardwareUnset bool) sdk.Status {
	switch {
	case c.source.synchronised():
		return sdk.Ready()
	case c.source.uptime()-start.Uptime < c.wait:
		// A time server that finds the clock nearly right does not step it, so nothing would wake this Check.
		return sdk.Waiting("a time server to synchronise the clock, for at most %s", c.wait).
			WithRecheck(250 * time.Millisecond)
	case start.Guess != "":
		return sdk.Ready().WithWarning("the clock is not synchronised and may be behind: %s", start.Guess)
	case hardwareUnset:
		return sdk.Ready().WithWarning("the clock is not synchronised and may be behind: the hardware clock is not set")
	case c.wait > 0:
		return sdk.Ready().WithWarning("the clock is not synchronised: no time server has answered")
	}
	return sdk.Ready()
}

// hardwareClock finds an unset clock even if the init system has moved the system clock to a likelier time.
func (c clock) hardwareClock(host *sdk.Host) (present, unset bool) {
	text, _ := os.ReadFile(host.Path("/sys/class/rtc/rtc0/since_epoch"))
	seconds, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if err != nil {
		return false, false
	}
	said := time.Unix(seconds, 0)
	return true, said.Before(imageFloor(host).time) || isFarAhead(said, c.source.now())
}

func (c clock) save(ctx context.Context, host *sdk.Host) error {
	if status, err := c.checkSaved(ctx, host); status.Ready || err != nil {
		return err
	}
	return host.State.Put(ctx, lastTimeKey, []byte(c.source.now().UTC().Format(time.RFC3339)))
}

func (c clock) checkSaved(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	last, err := lastTime(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	now := c.source.now()
	// A clock that has fallen below the image's time is about to be set from the saved time.
	if age := now.Sub(last); (age < 0 || age >= savePeriod) && !now.Before(imageFloor(host).time) {
		return sdk.Drifted("the time is due to be recorded"), nil
	}
	return sdk.Ready(), nil
}
