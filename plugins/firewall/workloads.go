package firewall

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// workloadOpenings are those of Services, and of this node's pods on the host's network.
//
// The rules admit whatever kube-proxy or the pod network has translated, so most Services work before they are listed
// here. The list is for what arrives untranslated: health checks, and everything under IPVS.
func workloadOpenings(ctx context.Context, host *sdk.Host, node string) (all []opening, err error) {
	pods, err := livePods(ctx, host, "spec.nodeName="+node+",spec.hostNetwork=true")
	if err != nil {
		return nil, err
	}
	services, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Service"})
	if err != nil {
		return nil, err
	}
	for _, pod := range pods {
		all = append(all, podOpenings(pod)...)
	}
	for _, service := range services {
		all = append(all, serviceOpenings(service)...)
		if slices.ContainsFunc(pods, func(pod sdk.Object) bool { return selects(service, pod) }) {
			all = append(all, targetOpenings(service)...)
		}
	}
	return all, nil
}

func livePods(ctx context.Context, host *sdk.Host, fields string) ([]sdk.Object, error) {
	pods, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Pod", Fields: fields})
	return slices.DeleteFunc(pods, func(pod sdk.Object) bool {
		return pod.String("status", "phase") == "Succeeded" || pod.String("status", "phase") == "Failed"
	}), err
}

// podOpenings are a pod's host ports. On the host's network, the API makes one of every container port.
func podOpenings(pod sdk.Object) (all []opening) {
	// The control plane and the pod network declare ports for their probes and their peers, not for the LAN.
	system := pod.Bool("spec", "hostNetwork") && pod.String("spec", "priorityClassName") == "system-node-critical"
	for _, container := range slices.Concat(pod.Objects("spec", "initContainers"), pod.Objects("spec", "containers")) {
		for _, port := range container.Objects("ports") {
			o := opening{For: pod.Ref().String(), Anywhere: !system, Site: system}
			if address, err := netip.ParseAddr(port.String("hostIP")); err == nil && !address.IsUnspecified() {
				o.At = single(address)
			}
			if !o.At.Addr().IsLoopback() {
				all = append(all, o.on(port, "hostPort")...)
			}
		}
	}
	return all
}

func serviceOpenings(service sdk.Object) (all []opening) {
	addresses := parseAddresses(service.Strings("spec", "externalIPs")...)
	for _, ingress := range service.Objects("status", "loadBalancer", "ingress") {
		addresses = append(addresses, parseAddresses(ingress.String("ip"))...)
	}
	o := opening{For: service.Ref().String(), Anywhere: true}
	for _, port := range service.Objects("spec", "ports") {
		all = append(all, o.on(port, "nodePort")...)
		for _, address := range addresses {
			all = append(all, opening{For: o.For, At: address, Anywhere: true}.on(port, "port")...)
		}
	}
	return append(all, o.on(service.Object("spec"), "healthCheckNodePort")...)
}

// targetOpenings let other nodes pass a Service's traffic on to a pod here that has not declared its port.
func targetOpenings(service sdk.Object) (all []opening) {
	for _, port := range service.Objects("spec", "ports") {
		all = append(all, opening{For: service.Ref().String(), Site: true}.on(port, "targetPort")...)
	}
	return all
}

func selects(service, pod sdk.Object) bool {
	selector := service.Object("spec", "selector")
	for key := range selector {
		if pod.String("metadata", "labels", key) != selector.String(key) {
			return false
		}
	}
	return len(selector) > 0 && service.Ref().Namespace == pod.Ref().Namespace
}

// on returns the opening for the number in a field of a port, and none if the field has no number.
func (o opening) on(port sdk.Object, field string) []opening {
	text := fmt.Sprintf("%d/%s", port.Int(field), strings.ToLower(cmp.Or(port.String("protocol"), "TCP")))
	if o.Ports.UnmarshalText([]byte(text)) != nil {
		return nil
	}
	return []opening{o}
}
