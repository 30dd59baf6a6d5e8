// Package sshclient sets up OpenSSH's client to log in to one server, with one key, and to trust no other server.
package sshclient

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

// alias is the server's name in the known hosts, so that its keys hold under any address and port.
const alias = "pinned-server"

// ParseHostKey returns "TYPE KEY", without a host's name before it or a comment after it.
func ParseHostKey(line string) (string, error) {
	words := strings.Fields(strings.TrimPrefix(line, "\ufeff"))
	for i := 1; i < len(words) && !strings.Contains(strings.TrimSpace(line), "\n"); i++ {
		// A key begins with its type, after that word's length.
		start := append(binary.BigEndian.AppendUint32(nil, uint32(len(words[i-1]))), words[i-1]...)
		if key, err := base64.StdEncoding.DecodeString(words[i]); err == nil && bytes.HasPrefix(key, start) {
			return words[i-1] + " " + words[i], nil
		}
	}
	return "", errors.New(`must be one whole public key, such as "ssh-ed25519 AAAA…", and not its fingerprint`)
}

// KnownHosts returns the file for lines that [ParseHostKey] accepts.
func KnownHosts(lines []string) (file []byte) {
	for _, line := range lines {
		key, _ := ParseHostKey(line)
		file = fmt.Appendln(file, alias, key)
	}
	return file
}

// Config returns the lines of an ssh_config with which no other file of the device has a say, and nobody is asked.
func Config(keyFile, knownHostsFile string) string {
	return fmt.Sprintf(`IdentityFile %q
IdentitiesOnly yes
IdentityAgent none
BatchMode yes
UserKnownHostsFile %q
GlobalKnownHostsFile /dev/null
HostKeyAlias %s
StrictHostKeyChecking yes
UpdateHostKeys no
ConnectTimeout 20
`, keyFile, knownHostsFile, alias)
}
