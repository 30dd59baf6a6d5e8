package kubeadm

import (
	"regexp"
	"slices"
	"strings"
)

// etcd has no way to be asked about data that it cannot open, so its log is
// read. Only words that blame the data count: whatever else stops it, such as a
// flag or a full disk, would stop it again on any other data.
var (
	fatalLine = regexp.MustCompile(`^(panic|fatal error|unexpected fault)|"level":"(fatal|panic)"`)
	dataFault = regexp.MustCompile(`failed to recover v3 backend from snapshot|invalid database|checksum error` +
		`|file size too small|unexpected fault address|Page expected to be|invalid page type|page \d+ already freed` +
		`|failed to get all reachable pages|cannot use none as id` +
		`|wal(pb)?: (crc mismatch|file not found|snapshot not found|snapshot mismatch|max entry size|slice bounds)` +
		`|is out of range \[lastIndex|does not match with snapshot|of the backend is missing` +
		`|cannot parse invalid wire-format data|proto: (\w+: )?(illegal|wrong wireType|wiretype end group)`)
	// etcd checks the version of the storage, and then that of the cluster.
	newerData = regexp.MustCompile(`version \\"[\d.]+\\" is not supported|invalid downgrade`)
	// etcd 3.7 has no message for a log that lacks its first records: it crashes in this function.
	emptyLogCrash = regexp.MustCompile(`(?m)^panic: runtime error: .*nil pointer.*\n(.*\n){0,2}` +
		`goroutine .*\n\S+/etcdserver\.bootstrap\(`)
)

const (
	newerFormat = "a later version of etcd has converted it"
	// behindLog is a lone member whose log ends before its database does. It
	// runs, but takes all that it is told for done already.
	behindLog = "its log is behind its database"
	// failedPublishes takes a minute, which is long for a leader's first write to its own disk.
	failedPublishes = 8
)

// damageIn quotes what one start's log says against the data, if anything.
func damageIn(lines []string, alone bool) string {
	for _, line := range lines {
		if !fatalLine.MatchString(line) {
			continue
		}
		if newerData.MatchString(line) {
			return newerFormat
		}
		if fault := dataFault.FindString(line); fault != "" {
			return fault
		}
	}
	if emptyLogCrash.MatchString(strings.Join(lines, "\n")) {
		return "its log is empty"
	}
	count := func(words string) int {
		return len(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !strings.Contains(line, words) }))
	}
	if alone && count("became leader") > 0 && count("ready to serve client requests") == 0 &&
		count("failed to publish local member") >= failedPublishes {
		return behindLog
	}
	return ""
}
