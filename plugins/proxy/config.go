package proxy

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
)

type config struct {
	URL           string     `toml:"url" secret:"true" doc:"The proxy for both HTTP and HTTPS, as SCHEME://[USER:PASSWORD@]HOST[:PORT]. The scheme is http, https or socks5. Percent-encode punctuation in the password. By default there is no proxy."`
	NoProxy       []string   `toml:"no_proxy" doc:"Hosts, domains and CIDR ranges to reach directly, in addition to the cluster's own. A form that would never match, such as \"10.*\", is refused."`
	BridgeAddress netip.Addr `toml:"bridge_address" doc:"An IPv4 address to keep on the pod bridge cni0, the same on every node. Pods reach a proxy that runs on the node at this address. By default there is none."`
}

var (
	domain   = regexp.MustCompile(`^(\*?\.)?([\w-]+\.)*[\w-]*[A-Za-z_][\w-]*\.?$`)
	hostPort = regexp.MustCompile(`^([\w.-]+|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?$`)
)

// Validate reports every mistake in the table, and quotes no part of the URL.
func (c config) Validate() error {
	var problems sdk.Problems
	if _, ok := parseURL(c.URL); c.URL != "" && !ok {
		problems.Add("url", "must be SCHEME://[USER:PASSWORD@]HOST[:PORT], with http, https or socks5, "+
			"and punctuation in the password percent-encoded")
	}
	for i, entry := range c.NoProxy {
		if !isExemption(entry) {
			problems.Add(fmt.Sprint("no_proxy.", i),
				`must be one host, domain or range, such as ".example.com" or "192.168.0.0/16"`)
		}
	}
	if a := c.BridgeAddress; a.IsValid() && (!a.Is4() || (!a.IsGlobalUnicast() && !a.IsLinkLocalUnicast())) {
		problems.Add("bridge_address", `must be an IPv4 address that nothing else uses, such as "169.254.100.1"`)
	}
	return problems.Err()
}

// isExemption takes the forms that Go's programs, containerd among them, read. They skip any other without a word.
func isExemption(entry string) bool {
	if _, _, err := net.ParseCIDR(entry); err == nil || entry == "*" {
		return true
	}
	if host, port, err := net.SplitHostPort(entry); err == nil {
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return false
		}
		entry = host
	}
	return net.ParseIP(entry) != nil || domain.MatchString(entry)
}

// parseURL gives no reason, since url.Parse's would quote the password. It
// refuses a path, which is what half of a password with a slash becomes.
func parseURL(text string) (*url.URL, bool) {
	proxy, err := url.Parse(strings.TrimSuffix(text, "/"))
	return proxy, err == nil && slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme) &&
		hostPort.MatchString(proxy.Host) && proxy.Path+proxy.RawQuery+proxy.Fragment == ""
}
