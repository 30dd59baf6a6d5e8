package controlplane

import (
	"errors"
	"fmt"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// ClusterSettings are the settings that a cluster's data depends on. Only the version may change.
type ClusterSettings struct {
	PodSubnet     string `json:"podSubnet"`
	ServiceSubnet string `json:"serviceSubnet"`
	Domain        string `json:"domain"`
	// Version is that of the Kubernetes that writes the data, which need not be the image's.
	Version string `json:"version"`
}

// NewClusterSettings returns those of a board's cluster.
func NewClusterSettings(cluster sdk.ClusterConfig, version string) ClusterSettings {
	return ClusterSettings{cluster.PodSubnets().String(), cluster.ServiceSubnets().String(), cluster.Domain, version}
}

// Allows says why the data cannot follow a change.
func (s ClusterSettings) Allows(next ClusterSettings) error {
	for _, setting := range []struct{ key, was, is string }{
		{"pod_subnet", s.PodSubnet, next.PodSubnet},
		{"service_subnet", s.ServiceSubnet, next.ServiceSubnet},
		{"domain", s.Domain, next.Domain},
	} {
		if setting.was != setting.is {
			return fmt.Errorf(`cluster.%s is %s, but this cluster was founded with %s and cannot change it: `+
				`set it back, or run "keelson reset" to found a new cluster`,
				setting.key, setting.is, setting.was)
		}
	}
	if s.Version == next.Version {
		return nil
	}
	from, fromErr := addon.ParseVersion(s.Version)
	to, toErr := addon.ParseVersion(next.Version)
	if err := errors.Join(fromErr, toErr); err != nil {
		return err
	}
	return CheckMove(from, to)
}
