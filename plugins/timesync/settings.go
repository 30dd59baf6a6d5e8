package timesync

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/fileset"
)

// recordFile has what chronyd was last told, which it has no command to show.
const recordFile = sdk.RunDir + "/time/settings.json"

// settings are given to chronyd while it runs. A restart would make it forget what it has measured.
type settings struct {
	standing
	Servers []string `json:"servers"`
	// Clients may ask for the time.
	Clients []netip.Addr `json:"clients"`
}

func (s settings) equal(other settings) bool {
	return s.Rank == other.Rank && slices.Equal(s.Sources, other.Sources) &&
		slices.Equal(s.Servers, other.Servers) && slices.Equal(s.Clients, other.Clients)
}

func (s settings) files() []fileset.File {
	var servers, peers []byte
	for _, server := range s.Servers {
		// Without trust, peers that agree with each other would outvote a server.
		servers = fmt.Appendf(servers, "server %s iburst maxpoll 8 trust prefer\n", server)
	}
	for _, peer := range s.Sources {
		peers = fmt.Appendf(peers, "server %s iburst minpoll 0 maxpoll 6\n", peer)
	}
	return []fileset.File{{Path: serversFile, Content: servers}, {Path: peersFile, Content: peers}}
}

// commands sets the rank before it adds sources, since the rank decides which of them are ignored.
func (s settings) commands() []string {
	local := fmt.Sprint("local stratum ", s.Rank)
	if s.Rank.isOrphan() {
		local += " orphan"
	}
	// A node takes over once its error may have reached this many seconds. A distant server needs chrony's own 1.
	if len(s.Servers) == 0 {
		local += " distance 0.1"
	}
	commands := []string{local, "reload sources", "deny all"}
	if len(s.Clients) > 0 {
		commands = append(commands, "allow "+loopback().String())
	}
	for _, client := range s.Clients {
		commands = append(commands, "allow "+client.String())
	}
	return commands
}

func loopback() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// record is the settings of one run of chronyd.
type record struct {
	settings
	PID string `json:"pid"`
	// Uptime is when it got them.
	Uptime time.Duration `json:"uptime"`
}

// readRecord has no settings for a chronyd that has not been told any.
func readRecord(host *sdk.Host, pid string) (r record) {
	data, _ := os.ReadFile(host.Path(recordFile))
	if json.Unmarshal(data, &r) != nil || r.PID != pid {
		return record{PID: pid}
	}
	return r
}

// tell writes the record last, so that all of it is done again after a kill.
func (r record) tell(ctx context.Context, host *sdk.Host) error {
	for _, file := range r.files() {
		if err := host.WriteFile(file.Path, file.Content, 0o644); err != nil {
			return err
		}
	}
	// WriteFile leaves a folder's mode to the umask.
	if err := os.Chmod(host.Path(sourcesDir), 0o755); err != nil {
		return err
	}
	if _, err := host.Programs.Run(ctx, chronyc(r.commands()...)); err != nil {
		return err
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return host.WriteFile(recordFile, data, 0o600)
}
