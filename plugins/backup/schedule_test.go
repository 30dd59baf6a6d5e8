package backup

import (
	"fmt"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
)

func TestTheScheduleOutlastsWrongClocks(t *testing.T) {
	const hour, tooOld = time.Hour, "[the last good backup, number 7, is older than 12h0m0s]"
	n := node{config: defaults()}
	n.Repository = "disk:BACKUP"
	then := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	last := lastBackup{Number: 7, Repository: n.Repository, Began: moment{then, "first", hour}}
	for name, c := range map[string]struct {
		now      moment
		left     time.Duration
		warnings string
	}{
		"a step forward":              {moment{then.AddDate(40, 0, 0), "first", 2 * hour}, 5 * hour, "[]"},
		"a step back":                 {moment{time.Unix(0, 0), "first", 7 * hour}, 0, "[]"},
		"a step back, and no backups": {moment{time.Unix(0, 0), "first", 14 * hour}, 0, tooOld},
		"a reboot":                    {moment{then.Add(2 * hour), "next", hour}, 4 * hour, "[]"},
		"a week off":                  {moment{then.AddDate(0, 0, 7), "next", 0}, afterStart, tooOld},
		"a boot in 1970":              {moment{time.Unix(60, 0), "next", time.Minute}, afterStart - time.Minute, "[]"},
		"1970, and no backups":        {moment{time.Unix(60, 0), "next", 13 * hour}, 0, tooOld},
		"each boot at the same date":  {moment{then.Add(time.Minute), "next", afterStart}, 0, "[]"},
	} {
		left, status := n.assess(last, boot{}, c.now)
		if max(left, 0) != c.left || fmt.Sprint(status.Warnings) != c.warnings {
			t.Errorf("%s: due in %s with %v, want %s with %s", name, left, status.Warnings, c.left, c.warnings)
		}
	}
}

func TestAFailureIsAWarningUntilABackupSucceeds(t *testing.T) {
	t.Parallel()
	b := newBox(t, onUSB)
	b.Converge(sdk.Backup)
	b.wantNumbers()
	b.WriteFile(mountsFile, rootMount)
	b.setUptime(13 * 3600)
	b.Converge(sdk.Backup)
	wantText(t, b.Check(sdk.Backup).Warnings, "[this node has no backup in /mnt/usb/repository the backup failed: ")

	b.WriteFile(mountsFile, rootMount+usbMount)
	b.setUptime(14 * 3600)
	b.Converge(sdk.Backup)
	if status := b.Check(sdk.Backup); len(status.Warnings) > 0 || status.RecheckIn != 6*time.Hour {
		t.Errorf("after a backup: %+v", status)
	}
	b.wantNumbers(1)
}

func TestTheLastBackupIsReported(t *testing.T) {
	n := node{config: defaults()}
	n.Repository = "disk:BACKUP"
	then := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	last := lastBackup{Number: 7, Repository: n.Repository, Began: moment{then, "first", time.Hour}}
	for want, c := range map[string]struct {
		last lastBackup
		boot boot
		now  moment
	}{
		"none ":                        {now: moment{then, "first", time.Hour}},
		"overdue ":                     {now: moment{then, "first", 13 * time.Hour}},
		"ok 2027-01-01T00:00:00Z":      {last, boot{}, moment{then.AddDate(1, 0, 0).Add(time.Hour), "first", 2 * time.Hour}},
		"failed 2026-01-01T00:00:00Z":  {last, boot{Problem: "no disk"}, moment{then.Add(7 * time.Hour), "next", time.Hour}},
		"overdue 2026-01-01T00:00:00Z": {last, boot{}, moment{then.AddDate(0, 0, 7), "next", 0}},
	} {
		facts := n.reported(c.last, c.boot, c.now).Outputs
		if got := facts["report.backup"] + " " + facts["report.backup_time"]; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
