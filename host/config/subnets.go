package config

import (
	"fmt"
	"net/netip"
	"strings"

	"keelson.dev/keelson/sdk"
)

// subnets is written as kubeadm and k3s take it: one subnet, or one of each IP family with a comma between them.
type subnets struct{ primary, secondary netip.Prefix }

func (s subnets) list() sdk.Subnets {
	return sdk.ClusterConfig{PodSubnet: s.primary, SecondaryPodSubnet: s.secondary}.PodSubnets()
}

func (s subnets) MarshalText() ([]byte, error) { return []byte(s.list().String()), nil }

func (s *subnets) UnmarshalText(text []byte) (err error) {
	if len(text) == 0 {
		return nil // the checker refuses it
	}
	first, second, dual := strings.Cut(string(text), ",")
	if s.primary, err = netip.ParsePrefix(strings.TrimSpace(first)); err == nil && dual {
		s.secondary, err = netip.ParsePrefix(strings.TrimSpace(second))
	}
	if err != nil || (dual && s.primary.Addr().Is4() == s.secondary.Addr().Is4()) {
		return fmt.Errorf(`%q is not a subnet, such as "10.244.0.0/16", or one of each IP family, such as `+
			`"10.244.0.0/16,fd00:10:244::/56"`, text)
	}
	return nil
}

func (t clusterTable) published() sdk.ClusterConfig {
	return sdk.ClusterConfig{
		Engine: t.Engine, Domain: t.Domain, Endpoint: t.Endpoint,
		PodSubnet: t.PodSubnet.primary, SecondaryPodSubnet: t.PodSubnet.secondary,
		ServiceSubnet: t.ServiceSubnet.primary, SecondaryServiceSubnet: t.ServiceSubnet.secondary,
	}
}
