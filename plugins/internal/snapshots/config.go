package snapshots

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/agekey"
)

// A snapshot's name ends in one of these.
const (
	plainSuffix      = ".tar.gz"
	encryptedSuffix  = plainSuffix + ".age"
	deviceOnlySuffix = ".needs-device-key" + encryptedSuffix
)

// Config is the "snapshots" table of an engine.
type Config struct {
	Every      time.Duration `toml:"every" doc:"The time between snapshots; 0s for none."`
	Keep       int           `toml:"keep" doc:"How many scheduled snapshots to keep."`
	Dir        string        `toml:"dir" doc:"The folder for snapshots. On a network share, give each device its own."`
	Recipients []string      `toml:"recipients" doc:"Public age keys to encrypt snapshots for, in addition to the device's own key. SSH and post-quantum keys are refused."`
}

// DefaultConfig keeps two days' worth.
func DefaultConfig() Config {
	return Config{Every: 12 * time.Hour, Keep: 4, Dir: sdk.StateDir + "/snapshots"}
}

// Check adds what is wrong with the table.
func (c Config) Check(problems *sdk.Problems) {
	if c.Every < 0 {
		problems.Add("snapshots.every", `must not be negative; "0s" turns them off`)
	}
	if c.Keep < 1 {
		problems.Add("snapshots.keep", "must be at least 1")
	}
	if !path.IsAbs(c.Dir) {
		problems.Add("snapshots.dir", "must be an absolute path")
	} else if store.IsWithin(path.Clean(c.Dir), deviceKeyDir) {
		problems.Add("snapshots.dir", "contains the key to the snapshots: give them a folder of their own")
	}
	for i, recipient := range c.Recipients {
		if err := agekey.CheckRecipient(recipient); err != nil {
			problems.Add(fmt.Sprint("snapshots.recipients.", i), "%v", err)
		}
	}
}

// List returns one kind of snapshot, oldest first: they are numbered, as clocks jump.
func (c Config) List(host *sdk.Host, kind string) []string {
	entries, _ := os.ReadDir(host.Path(c.Dir)) // taking one reports a bad folder
	var names []string
	for _, entry := range entries {
		if match, _ := path.Match(kind+"-[0-9]*"+plainSuffix, strings.TrimSuffix(entry.Name(), ".age")); match {
			names = append(names, path.Join(c.Dir, entry.Name()))
		}
	}
	return names
}

// nextName is that of a plain snapshot.
func (c Config) nextName(host *sdk.Host, kind string) string {
	var last int
	if names := c.List(host, kind); len(names) > 0 {
		_, _ = fmt.Sscanf(path.Base(names[len(names)-1]), kind+"-%d", &last) // it begins with a digit
	}
	date := time.Now().UTC().Format("20060102T150405Z")
	return path.Join(c.Dir, fmt.Sprintf("%s-%06d-%s%s", kind, last+1, date, plainSuffix))
}

// stem is a snapshot's name without folder and suffix.
func stem(file string) string {
	for _, suffix := range []string{deviceOnlySuffix, encryptedSuffix, plainSuffix} {
		if name, found := strings.CutSuffix(path.Base(file), suffix); found {
			return name
		}
	}
	return path.Base(file)
}

var ownStem = regexp.MustCompile(`-\d{6}-\d{8}T\d{6}Z$`)

// ownNames lists the snapshots that Keelson has named, in a folder that may contain other archives.
func ownNames(host *sdk.Host, dir string) []string {
	files := Config{Dir: dir}.List(host, "*")
	return slices.DeleteFunc(files, func(file string) bool { return !ownStem.MatchString(stem(file)) })
}

// snapshotDirs adds the default folder, which may contain snapshots from before another was configured.
func snapshotDirs(configured string) []string {
	if configured == "" {
		return []string{DefaultConfig().Dir}
	}
	return slices.Compact(slices.Sorted(slices.Values([]string{path.Clean(configured), DefaultConfig().Dir})))
}

// Files lists what Keelson has written to the configured folder and to the default one.
func Files(host *sdk.Host, configured string) []string {
	var files []string
	for _, dir := range snapshotDirs(configured) {
		files = append(append(files, ownNames(host, dir)...), path.Join(dir, unfinishedDir))
	}
	return files
}
