package controlplane

import (
	"errors"
	"fmt"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// Foundation is what a cluster's data is built on.
type Foundation struct {
	PodSubnet     string `json:"podSubnet"`
	ServiceSubnet string `json:"serviceSubnet"`
	Domain        string `json:"domain"`
	// Version is that of the Kubernetes that writes the data, which need not be the image's.
	Version string `json:"version"`
}

// NewFoundation returns that of a board's cluster.
func NewFoundation(cluster sdk.ClusterConfig, version string) Foundation {
	return Foundation{cluster.PodSubnet.String(), cluster.ServiceSubnet.String(), cluster.Domain, version}
}

// Allows says why the data cannot follow a change.
func (f Foundation) Allows(next Foundation) error {
	for _, setting := range []struct{ key, was, is string }{
		{"pod_subnet", f.PodSubnet, next.PodSubnet},
		{"service_subnet", f.ServiceSubnet, next.ServiceSubnet},
		{"domain", f.Domain, next.Domain},
	} {
		if setting.was != setting.is {
			return fmt.Errorf(`cluster.%s is %s, but this cluster was founded with %s and cannot change it: `+
				`set it back, or run "keelson reset" to found a new cluster`,
				setting.key, setting.is, setting.was)
		}
	}
	if f.Version == next.Version {
		return nil
	}
	from, fromErr := addon.ParseVersion(f.Version)
	to, toErr := addon.ParseVersion(next.Version)
	if err := errors.Join(fromErr, toErr); err != nil {
		return err
	}
	return CheckMove(from, to)
}
