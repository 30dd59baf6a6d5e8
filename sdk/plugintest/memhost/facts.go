package memhost

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
	"keelson.dev/keelson/sdk/private/wire"
)

// Facts implements [sdk.Facts]. The node starts as "node-1" at 192.0.2.10 on
// eth0, the cluster's only member, with the outputs that kubeadm would publish.
type Facts struct {
	core          *core
	node          sdk.NodeFacts
	members       sdk.Members
	readiness     sdk.Readiness
	outputs       map[output]string
	contributions []sdk.Contribution
	described     []sdk.Contribution
}

type output struct{ from, key string }

func newFacts(c *core) *Facts {
	facts := &Facts{core: c, readiness: sdk.Readiness{Ready: true}, outputs: map[output]string{
		{sdk.Runtime, sdk.OutputCgroupDriver}:     "systemd",
		{sdk.EngineFiles, sdk.OutputKubeconfig}:   "/etc/kubernetes/admin.conf",
		{sdk.EngineFiles, sdk.OutputCNIConfigDir}: "/etc/cni/net.d",
		{sdk.EngineFiles, sdk.OutputCNIBinDir}:    "/opt/cni/bin",
		{sdk.EngineFiles, sdk.OutputStaticPodDir}: "/etc/kubernetes/manifests",
		{sdk.EngineFiles, sdk.OutputKubeletDir}:   "/var/lib/kubelet",
	}}
	facts.SetNode(sdk.NodeFacts{
		Name: "node-1", Address: netip.MustParseAddr("192.0.2.10"),
		Interface: "eth0", Role: sdk.ControlPlane, BootID: "boot-1",
	})
	return facts
}

// SetNode replaces the node's facts, and the outputs of [sdk.Identity] with them.
func (f *Facts) SetNode(node sdk.NodeFacts) {
	defer f.core.lock()()
	f.node = node
	f.outputs[output{sdk.Identity, sdk.OutputNodeName}] = node.Name
	f.outputs[output{sdk.Identity, sdk.OutputNodeAddress}] = node.Address.String()
	f.outputs[output{sdk.Identity, sdk.OutputNodeInterface}] = node.Interface
}

// SetMembers replaces the cluster's members.
func (f *Facts) SetMembers(members ...sdk.Member) {
	defer f.core.lock()()
	f.members = append(sdk.Members{}, members...)
	slices.SortFunc(f.members, func(a, b sdk.Member) int { return strings.Compare(a.Name, b.Name) })
}

// SetReadiness replaces the readiness of the whole device, which starts out ready.
func (f *Facts) SetReadiness(readiness sdk.Readiness) {
	defer f.core.lock()()
	f.readiness = readiness
}

// SetOutput publishes an output of a component or capability.
func (f *Facts) SetOutput(from, key, value string) {
	defer f.core.lock()()
	f.outputs[output{from, key}] = value
}

// SetDiffers sets the answer of [sdk.Differs].
func (f *Facts) SetDiffers(differs bool) {
	f.SetOutput(wellknown.Inventory, wellknown.OutputDiffers, strconv.FormatBool(differs))
}

// DeleteOutput withdraws an output.
func (f *Facts) DeleteOutput(from, key string) {
	defer f.core.lock()()
	delete(f.outputs, output{from, key})
}

// Contribute adds contributions, as from other plugins.
func (f *Facts) Contribute(contributions ...sdk.Contribution) {
	defer f.core.lock()()
	f.contributions = append(f.contributions, contributions...)
}

// SetComponents takes up the contributions of a description, in place of the last one's.
func (f *Facts) SetComponents(components []sdk.Component) {
	defer f.core.lock()()
	f.described = nil
	for _, component := range components {
		if component.NotApplicable == "" {
			f.described = append(f.described, component.Contributions...)
		}
	}
}

// Node returns the node's facts.
func (f *Facts) Node(ctx context.Context) (sdk.NodeFacts, error) {
	return read(ctx, f.core, "Facts.Node", func() (sdk.NodeFacts, error) { return f.node, nil })
}

// Cluster returns the members.
func (f *Facts) Cluster(ctx context.Context) (sdk.Members, error) {
	return read(ctx, f.core, "Facts.Cluster", func() (sdk.Members, error) {
		if f.members == nil {
			return sdk.Members{{Name: f.node.Name, Role: f.node.Role, Ready: true}}, nil
		}
		return slices.Clone(f.members), nil
	})
}

// Readiness returns the readiness of the whole device.
func (f *Facts) Readiness(ctx context.Context) (sdk.Readiness, error) {
	return read(ctx, f.core, "Facts.Readiness", func() (sdk.Readiness, error) { return f.readiness, nil })
}

// Output returns a published output.
func (f *Facts) Output(ctx context.Context, from, key string) (string, error) {
	return read(ctx, f.core, "Facts.Output", func() (string, error) {
		if from == wellknown.Device && key == wellknown.OutputOverview {
			return f.overview()
		}
		value, found := f.outputs[output{from, key}]
		if !found {
			return "", fmt.Errorf("output %s of %s: %w", key, from, sdk.ErrNotFound)
		}
		return value, nil
	})
}

// Contributions merges what was contributed to a capability.
func (f *Facts) Contributions(ctx context.Context, capability string) (json.RawMessage, error) {
	return read(ctx, f.core, "Facts.Contributions", func() (json.RawMessage, error) {
		merged := sdk.Object{}
		for _, contribution := range slices.Concat(f.described, f.contributions) {
			if contribution.To != capability {
				continue
			}
			settings, err := wire.DecodeObject(contribution.Settings)
			if err == nil {
				err = unite(merged, settings)
			}
			if err != nil {
				return nil, fmt.Errorf("merge the contributions to %s: %w", capability, err)
			}
		}
		return json.Marshal(merged)
	})
}

func unite(into, from sdk.Object) error {
	for key, value := range from {
		had, wasArray := into[key].([]any)
		more, isArray := value.([]any)
		switch {
		case into[key] == nil:
			into[key] = value
		case into.Object(key) != nil && from.Object(key) != nil:
			if err := unite(into.Object(key), from.Object(key)); err != nil {
				return fmt.Errorf("%s.%w", key, err)
			}
		case wasArray && isArray:
			into[key] = union(had, more)
		case !reflect.DeepEqual(into[key], value):
			return fmt.Errorf("%s is both %v and %v", key, into[key], value)
		}
	}
	return nil
}

func union(elements, more []any) []any {
	for _, element := range more {
		if !slices.ContainsFunc(elements, func(e any) bool { return reflect.DeepEqual(e, element) }) {
			elements = append(elements, element)
		}
	}
	return elements
}
