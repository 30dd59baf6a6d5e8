package settings

import (
	"errors"
	"fmt"
)

// Provision is what "keelson-image site new --csv" does for a key, for each device that has the plugin on.
type Provision string

// The values of the tag "provision".
const (
	// ProvisionSite gives the key the site's name.
	ProvisionSite Provision = "site"
	// ProvisionDevice gives it a name that no other device of the fleet has, by which a server knows the device.
	ProvisionDevice Provision = "device"
	// ProvisionPassword gives it a random password, and lists that in PLUGIN.htpasswd.
	ProvisionPassword Provision = "password"
	// ProvisionSSHKey gives it a private key, and lists the public one in PLUGIN.authorized_keys.
	ProvisionSSHKey Provision = "ssh-key"
	// ProvisionSiteWide makes nothing. A value in one row is for all of the site's devices.
	ProvisionSiteWide Provision = "site-wide"
)

// IsSecret says whether the value is a credential.
func (p Provision) IsSecret() bool { return p == ProvisionPassword || p == ProvisionSSHKey }

func (p Provision) check(key *schema, topLevel bool) error {
	switch {
	case p == "":
	case !topLevel:
		return errors.New("only a top-level key can have the tag provision")
	case p == ProvisionSiteWide:
	case p != ProvisionSite && p != ProvisionDevice && !p.IsSecret():
		return fmt.Errorf("provision:%q is not site, device, password, ssh-key or site-wide", p)
	case key.Type != "string":
		return fmt.Errorf("provision:%q is for a string", p)
	case p.IsSecret() && !key.WriteOnly:
		return fmt.Errorf(`provision:%q needs secret:"true" too`, p)
	}
	return nil
}
