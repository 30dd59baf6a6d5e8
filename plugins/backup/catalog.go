package backup

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A backup is up to three of restic's snapshots, which have the same number and writer.
const (
	// foldersPart has all the folders, read while their pods ran.
	foldersPart = "folders"
	// pausedPart has again those that changed meanwhile, read while their pods were paused.
	pausedPart = "paused"
	// headPart has the cluster's state, if the node has that. It comes last, and makes the backup count.
	headPart = "head"
)

// The keys of a snapshot's tags, each of which is KEY=VALUE.
const (
	partTag = "keelson"
	// numberTag orders a repository's backups, as no clock could.
	numberTag = "number"
	// writerTag is the [state]'s Writer.
	writerTag = "writer"
	// clusterTag is the UID of the namespace kube-system, which a restore keeps and a reset does not.
	clusterTag = "cluster"

	// The rest are the head's. foldersTag counts the folders.
	foldersTag = "folders"
	// membersTag counts the control planes and witnesses, if the head has the cluster's state.
	membersTag = "members"
	// addressTag is each of the node's addresses.
	addressTag = "address"
	// hardwareTag is the MAC address of its interface.
	hardwareTag = "hardware"
	// mountTag is each mount point, other than the system's, that has folders.
	mountTag = "mount"
	// changingTag is each folder that changed while it was read.
	changingTag = "changing"
)

// tag escapes what restic would take for the end of one.
func tag(key, value string) string {
	return "--tag=" + key + "=" + strings.NewReplacer("%", "%25", ",", "%2C").Replace(value)
}

// snapshot is restic's.
type snapshot struct {
	ID       string    `json:"id"`
	Time     time.Time `json:"time"`
	Hostname string    `json:"hostname"`
	Paths    []string  `json:"paths"`
	Tags     []string  `json:"tags"`
	Summary  struct {
		Size  int64 `json:"total_bytes_processed"`
		Added int64 `json:"data_added_packed"`
	} `json:"summary"`
}

func (s snapshot) values(key string) (values []string) {
	for _, tag := range s.Tags {
		if escaped, found := strings.CutPrefix(tag, key+"="); found {
			value, _ := url.PathUnescape(escaped) // it is as the function tag made it
			values = append(values, value)
		}
	}
	return values
}

func (s snapshot) value(key string) string { return cmp.Or(s.values(key)...) }

func (s snapshot) count(key string) int {
	count, _ := strconv.Atoi(s.value(key)) // none is 0
	return count
}

// serial identifies a backup.
type serial struct {
	Number int    `json:"number"`
	Writer string `json:"writer"`
}

func (s snapshot) serial() serial { return serial{s.count(numberTag), s.value(writerTag)} }

// backup is a whole one. A part that it does not have is zero.
type backup struct{ head, folders, paused snapshot }

// sourceOf returns the part with the best copy of a folder.
func (b backup) sourceOf(folder string) snapshot {
	if slices.Contains(b.paused.Paths, folder) {
		return b.paused
	}
	return b.folders
}

// catalog lists Keelson's snapshots in a repository, oldest first. Any others are left alone.
type catalog []snapshot

// catalog also says whether there is a repository.
func (r repository) catalog(ctx context.Context) (_ catalog, exists bool, _ error) {
	out, err := r.ask(ctx, "snapshots")
	if exitStatus(err) == exitNoRepository {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	all, err := decodeLast[catalog](out)
	all = slices.DeleteFunc(all, func(s snapshot) bool { return s.value(partTag) == "" })
	slices.SortStableFunc(all, func(a, b snapshot) int { return cmp.Compare(a.count(numberTag), b.count(numberTag)) })
	return all, true, err
}

func (c catalog) part(of serial, part string) snapshot {
	if i := slices.IndexFunc(c, func(s snapshot) bool { return s.serial() == of && s.value(partTag) == part }); i >= 0 {
		return c[i]
	}
	return snapshot{}
}

// backups lists the whole ones, oldest first.
func (c catalog) backups() (all []backup) {
	for _, head := range c {
		if head.value(partTag) != headPart {
			continue
		}
		b := backup{head, c.part(head.serial(), foldersPart), c.part(head.serial(), pausedPart)}
		if b.folders.ID != "" || head.count(foldersTag) == 0 {
			all = append(all, b)
		}
	}
	return all
}

func (c catalog) newest() (_ backup, found bool) {
	all := c.backups()
	if len(all) == 0 {
		return backup{}, false
	}
	return all[len(all)-1], true
}

// highestNumber includes the backups that were never finished.
func (c catalog) highestNumber() int {
	if len(c) == 0 {
		return 0
	}
	return c[len(c)-1].count(numberTag)
}
