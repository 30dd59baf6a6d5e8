package login

import (
	"fmt"

	"keelson.dev/keelson/sdk"
)

const (
	runDir     = sdk.RunDir + "/login"
	configFile = runDir + "/sshd_config"
	pidFile    = runDir + "/sshd.pid"
)

// sshdConfig is the whole config: nothing in /etc/ssh or root's home adds a way in.
// It leaves PAM off, as OpenSSH does, so that a login needs no other daemon.
func sshdConfig(port int) []byte {
	return fmt.Appendf(nil, `# Written by Keelson from [plugins.login].
Port %d
PidFile %s
HostKey %s

AllowUsers root
PermitRootLogin prohibit-password
AuthenticationMethods publickey
PasswordAuthentication no
KbdInteractiveAuthentication no
AuthorizedKeysFile %s
TrustedUserCAKeys %s
AuthorizedPrincipalsFile %s
RevokedKeys %s

ClientAliveInterval 60
Subsystem sftp internal-sftp
`, port, pidFile, hostKeyFile, keysFile, authoritiesFile, principalsFile, revocationList)
}
