package engine

import (
	"cmp"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/sdk"
)

// KubeletPortName is that of the port which every engine declares. Without it the firewall closes no undeclared
// port, since it would take Kubernetes's for such.
const KubeletPortName = "kubelet"

// KubeletPorts are those of a kubelet that has these fields of a KubeletConfiguration.
func KubeletPorts(config sdk.Object) sdk.Ports {
	return sdk.Ports{
		KubeletPortName: {Protocol: sdk.TCP, Number: cmp.Or(uint16(config.Int("port")), 10250), From: sdk.FromSite},
	}
}

// ServerPorts are those of a control plane or a witness whose API listens on this port.
func ServerPorts(api uint16) sdk.Ports {
	return sdk.Ports{
		"kubernetes-api": {Protocol: sdk.TCP, Number: api, From: sdk.FromAnywhere},
		"etcd":           {Protocol: sdk.TCP, Number: etcd.ClientPort, Last: etcd.PeerPort, From: sdk.FromSite},
	}
}

// WithPorts has a component declare ports.
func WithPorts(component sdk.Component, ports ...sdk.Ports) sdk.Component {
	for _, p := range ports {
		component.Contributions = append(component.Contributions, p.Contribution())
	}
	return component
}
