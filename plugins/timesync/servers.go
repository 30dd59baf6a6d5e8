package timesync

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// Where DHCP clients leave a file of "server" lines for each lease.
const (
	networkManagerServers = "/run/chrony-dhcp"
	dhcpcdServers         = "/run/dhcpcd/time-servers"
)

// servers returns the configured ones or else DHCP's, sorted.
func (c config) servers(ctx context.Context, host *sdk.Host) (servers []string, err error) {
	named := c.Servers
	if len(named) == 0 {
		named, err = leasedServers(ctx, host)
	}
	for _, text := range named {
		if server, ok := parseServer(text); ok && !slices.Contains(servers, server) && len(servers) < maxServers {
			servers = append(servers, server)
		}
	}
	slices.Sort(servers)
	return servers, err
}

// leasedServers takes only the hosts from the files, whose text has come from the network.
func leasedServers(ctx context.Context, host *sdk.Host) (servers []string, err error) {
	for _, dir := range []string{networkManagerServers, dhcpcdServers} {
		if err := host.Watch.Paths(ctx, dir); err != nil {
			return nil, err
		}
		files, _ := filepath.Glob(host.Path(dir) + "/*.sources") // the pattern is valid
		for _, file := range files {
			text, _ := os.ReadFile(file) // its lease has just ended
			for line := range strings.Lines(string(text)) {
				if words := strings.Fields(line); len(words) > 1 && words[0] == "server" {
					servers = append(servers, words[1])
				}
			}
		}
	}
	return servers, nil
}
