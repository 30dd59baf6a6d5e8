package board

import (
	"slices"
	"strconv"

	"keelson.dev/keelson/sdk/private/agekey"
)

// Protections is what a whole root does about theft before its init system starts. No drop-in can change it.
type Protections struct {
	Require            []string `toml:"require" enum:"verified-root,secure-boot,encryption" doc:"The protections without which the device does not boot, and a release on trial falls back."`
	RecoveryRecipients []string `toml:"recovery_recipients" doc:"The fleet's public age keys, to which each device encrypts its recovery key. By default it is encrypted to build.keys, and the data's key is not sealed to Secure Boot."`
	Encrypt            bool     `toml:"encrypt" doc:"Whether a new disk's first boot encrypts it if there is a TPM. By default true."`
}

// The protections that a board can require.
const (
	VerifiedRoot = "verified-root"
	SecureBoot   = "secure-boot"
	Encryption   = "encryption"
)

// Requires says whether the board demands a protection.
func (p Protections) Requires(protection string) bool { return slices.Contains(p.Require, protection) }

func (c *checker) protections(s *Settings) {
	p, require := s.Protections, []string{"protections", "require"}
	for i, recipient := range p.RecoveryRecipients {
		if err := agekey.CheckRecipient(recipient); err != nil {
			c.add([]string{"protections", "recovery_recipients", strconv.Itoa(i)}, "%v", err)
		}
	}
	if p.Requires(SecureBoot) && s.OS.BootCertificate == "" {
		c.add(require, `secure-boot needs build.os.boot_certificate, which "keelson-image key --secure-boot" makes`)
	}
	if (p.Requires(VerifiedRoot) || p.Requires(SecureBoot)) && s.OS.Kernel == NoKernel {
		c.add(require, "a root with no kernel is not verified; set build.os.kernel to a Debian package")
	}
	switch {
	case !p.Requires(Encryption):
	case !p.Encrypt:
		c.add(require, "has encryption, which encrypt = false turns off; remove one of them")
	case len(p.RecoveryRecipients) == 0:
		c.add(require, `encryption needs recovery_recipients: make a key with "age-keygen", and name its public half`)
	}
}
