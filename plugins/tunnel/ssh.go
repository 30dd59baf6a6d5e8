package tunnel

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/sshclient"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/fileset"
	"keelson.dev/keelson/sdk/private/textfile"
)

const (
	runDir     = sdk.RunDir + "/tunnel"
	configFile = runDir + "/ssh_config"
	keyFile    = runDir + "/key"
	hostsFile  = runDir + "/known_hosts"
)

// socket is one in the device's folder on the server, and the port of the device that it leads to.
type socket struct {
	name string
	port int
}

func (c config) sockets() []socket {
	return slices.DeleteFunc([]socket{{"ssh", c.SSHPort}, {"api", c.APIPort}}, func(s socket) bool { return s.port == 0 })
}

// account is the device's on the server. sshd cannot limit a key to certain sockets, so the folders' owners do.
// It is a hash, since a device's name may be too long for an account, or be that of a person's.
func account(name string) string {
	hash := sha256.Sum256([]byte(name))
	return fmt.Sprintf("site-%x", hash[:8])
}

// files are for a config that is valid and lacks nothing.
func (c config) files() []fileset.File {
	return []fileset.File{
		{Path: keyFile, Content: []byte(textfile.Unindent(c.PrivateKey))},
		{Path: hostsFile, Content: sshclient.KnownHosts(c.HostKeys)},
		{Path: configFile, Content: c.sshConfig()},
	}
}

// sshConfig has the two hosts that the service uses: "link" logs in, and "sockets" then asks for the sockets over it.
func (c config) sshConfig() []byte {
	host, port, _ := parseServer(c.Server) // validated
	text := fmt.Appendf(nil, `# Written by Keelson from [plugins.tunnel].
%sHostName %s
Port %d
User %s
PreferredAuthentications publickey
ServerAliveInterval %d
ServerAliveCountMax 3
TCPKeepAlive no

Host sockets
`, sshclient.Config(keyFile, hostsFile), host, port, account(c.Name), c.Keepalive/time.Second)
	for _, s := range c.sockets() {
		text = fmt.Appendf(text, "\tRemoteForward /%s/%s 127.0.0.1:%d\n", c.Name, s.name, s.port)
	}
	return text
}
