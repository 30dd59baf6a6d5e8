package tunnel

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"keelson.dev/keelson/plugins/internal/sshclient"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/textfile"
)

type config struct {
	Server     string        `toml:"server" local:"true" doc:"Your SSH server, as HOST or HOST:PORT."`
	HostKeys   []string      `toml:"host_keys" local:"true" doc:"The server's public keys, as in its ssh_host_*_key.pub or from ssh-keyscan. No other server is trusted."`
	Name       string        `toml:"name" local:"true" provision:"device" doc:"This device's name on the server, which no other device may have."`
	PrivateKey string        `toml:"private_key" local:"true" secret:"true" provision:"ssh-key" doc:"This device's own SSH key, which has no passphrase."`
	Keepalive  time.Duration `toml:"keepalive" local:"true" doc:"How often an idle link is tested, which also keeps a NAT from forgetting it."`
	SSHPort    int           `toml:"ssh_port" local:"true" doc:"The device's port that the server's socket \"ssh\" leads to. With 0, there is no such socket."`
	APIPort    int           `toml:"api_port" local:"true" doc:"The device's port that the server's socket \"api\" leads to. With 0, there is no such socket."`
}

func defaults() config { return config{Keepalive: time.Minute, SSHPort: 22, APIPort: 6443} }

// nameLimit is what a socket's path of 107 bytes has left beside /srv/sites/ and /ssh.
const nameLimit = 92

var (
	deviceName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*$`)
	hostName   = regexp.MustCompile(`^\w[\w.-]*$`)
)

// Validate asks for no name or key, since a board is checked without its devices' drop-ins.
func (c config) Validate() error {
	var problems sdk.Problems
	c.validateServer(&problems)
	if c.Name != "" && (!deviceName.MatchString(c.Name) || len(c.Name) > nameLimit) {
		problems.Add("name", `must be at most %d lower-case letters, digits, dashes and dots, such as "berlin.a"`, nameLimit)
	}
	if err := checkPrivateKey(c.PrivateKey); c.PrivateKey != "" && err != nil {
		problems.Add("private_key", "%v", err)
	}
	if c.Keepalive < time.Second || c.Keepalive > time.Hour {
		problems.Add("keepalive", `must be from "1s" to "1h"`)
	}
	for _, s := range c.sockets() {
		if s.port < 0 || s.port > math.MaxUint16 {
			problems.Add(s.name+"_port", "must be from 0 to 65535")
		}
	}
	if len(c.sockets()) == 0 {
		problems.Add("ssh_port", "and api_port are both 0, so nothing could be reached: set one, or enabled = false")
	}
	return problems.Err()
}

func (c config) validateServer(problems *sdk.Problems) {
	if _, _, err := parseServer(c.Server); c.Server != "" && err != nil {
		problems.Add("server", "%v", err)
	}
	if c.Server != "" && len(c.HostKeys) == 0 {
		problems.Add("host_keys", "must name the server's key: copy its /etc/ssh/ssh_host_ed25519_key.pub")
	}
	for i, line := range c.HostKeys {
		if err := checkHostKey(line); err != nil {
			problems.Add(fmt.Sprint("host_keys.", i), "%v", err)
		}
	}
}

func parseServer(text string) (host string, port uint64, _ error) {
	text = strings.TrimSpace(text)
	if strings.Contains(text, "@") {
		return "", 0, errors.New("must name no user, since each device has an account of its own: give HOST or HOST:PORT")
	}
	host, number, err := net.SplitHostPort(text)
	if err != nil {
		host = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")
	}
	port, err = strconv.ParseUint(cmp.Or(number, "22"), 10, 16)
	address, _ := netip.ParseAddr(host) // it may be a name
	if isAddress := address.IsValid() && address.Zone() == ""; err != nil || port == 0 ||
		(!isAddress && !hostName.MatchString(host)) {
		return "", 0, errors.New(`must be HOST or HOST:PORT, such as "hub.example.com" or "[2001:db8::1]:443"`)
	}
	return host, port, nil
}

// checkHostKey reads all of the key, since one that is cut short would lock every device out.
func checkHostKey(line string) error {
	text, err := sshclient.ParseHostKey(line)
	if err != nil {
		return err
	}
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text))
	_, isCertificate := key.(*ssh.Certificate)
	isMarked := strings.Contains(line, "@cert-authority") || strings.Contains(line, "@revoked")
	if err != nil || isCertificate || isMarked {
		return errors.New("is cut short, or is not the server's plain key: copy its /etc/ssh/ssh_host_ed25519_key.pub")
	}
	return nil
}

func checkPrivateKey(text string) error {
	text = textfile.Unindent(text)
	_, err := ssh.ParsePrivateKey([]byte(text))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return errors.New(`has a passphrase, which nobody is there to type: remove it with "ssh-keygen -p"`)
	} else if err != nil || !strings.HasPrefix(text, "-----BEGIN OPENSSH") {
		return errors.New(`must be the private half as ssh-keygen writes it, from "-----BEGIN OPENSSH" to its end`)
	}
	return nil
}

// lacks names the first key that a link needs and does not have, if any.
func (c config) lacks() string {
	switch {
	case c.Server == "":
		return "server"
	case c.Name == "":
		return "name"
	case c.PrivateKey == "":
		return "private_key"
	}
	return ""
}
