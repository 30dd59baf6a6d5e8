package wire

import (
	"fmt"

	"google.golang.org/protobuf/types/known/durationpb"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

func encodeComponent(c sdk.Component) (*pb.Component, error) {
	encoded := &pb.Component{
		Name: c.Name, Provides: c.Provides, Needs: c.Needs, After: c.After, Before: c.Before,
		Scope:         pb.Scope_SCOPE_NODE,
		Roles:         each(c.Roles, func(role sdk.Role) string { return string(role) }),
		NotApplicable: text(c.NotApplicable), Invalid: text(c.Invalid), BestEffort: c.BestEffort,
		Stall: durationpb.New(c.Stall), Ceiling: durationpb.New(c.Ceiling),
		Modules: c.Modules, Images: c.Images, Services: c.Services,
		ReadyWhen: each(c.ReadyWhen, encodeCondition),
		Contributions: each(c.Contributions, func(c sdk.Contribution) *pb.Contribution {
			return &pb.Contribution{To: c.To, Settings: c.Settings}
		}),
		Reads: each(c.Reads, func(r sdk.Rule) *pb.Rule {
			return &pb.Rule{ApiGroups: r.APIGroups, Resources: r.Resources}
		}),
		Requires: &pb.Requirements{
			Programs: c.Requires.Programs, KernelOptions: c.Requires.KernelOptions,
			Writable: c.Requires.Writable, Disabled: c.Requires.Disabled, ServiceConfigs: c.Requires.ServiceConfigs,
		},
		Calls: &pb.Calls{
			Apply: c.Apply != nil, Render: c.Render != nil, Check: c.Check != nil,
			Stop: c.Stop != nil, Remove: c.Remove != nil, Guard: c.Guard != nil,
		},
		Commands: each(c.Commands, func(c sdk.Command) *pb.Command {
			return &pb.Command{Name: c.Name, Usage: c.Usage, Summary: c.Summary}
		}),
	}
	if c.Scope == sdk.ClusterScope {
		encoded.Scope = pb.Scope_SCOPE_CLUSTER
	}
	if c.Objects != nil {
		objects, err := tryEach(c.Objects, encodeObject)
		if err != nil {
			return nil, fmt.Errorf("component %s: %w", c.Name, err)
		}
		encoded.Objects = &pb.ObjectSet{Objects: objects}
	}
	return encoded, nil
}

// decodeComponent returns the declarations; a stub adds the functions.
func decodeComponent(c *pb.Component) (sdk.Component, error) {
	decoded := sdk.Component{
		Name: c.GetName(), Provides: c.GetProvides(), Needs: c.GetNeeds(), After: c.GetAfter(), Before: c.GetBefore(),
		Roles:         each(c.GetRoles(), func(role string) sdk.Role { return sdk.Role(role) }),
		NotApplicable: c.GetNotApplicable(), Invalid: c.GetInvalid(), BestEffort: c.GetBestEffort(),
		Stall: c.GetStall().AsDuration(), Ceiling: c.GetCeiling().AsDuration(),
		Modules: c.GetModules(), Images: c.GetImages(), Services: c.GetServices(),
		ReadyWhen: each(c.GetReadyWhen(), decodeCondition),
		Contributions: each(c.GetContributions(), func(c *pb.Contribution) sdk.Contribution {
			return sdk.Contribution{To: c.GetTo(), Settings: c.GetSettings()}
		}),
		Reads: each(c.GetReads(), func(r *pb.Rule) sdk.Rule {
			return sdk.Rule{APIGroups: r.GetApiGroups(), Resources: r.GetResources()}
		}),
		Requires: sdk.Requirements{
			Programs: c.GetRequires().GetPrograms(), KernelOptions: c.GetRequires().GetKernelOptions(),
			Writable: c.GetRequires().GetWritable(), Disabled: c.GetRequires().GetDisabled(),
			ServiceConfigs: c.GetRequires().GetServiceConfigs(),
		},
	}
	if c.GetScope() == pb.Scope_SCOPE_CLUSTER {
		decoded.Scope = sdk.ClusterScope
	}
	if set := c.GetObjects(); set != nil {
		objects, err := tryEach(set.GetObjects(), DecodeObject)
		if err != nil {
			return decoded, fmt.Errorf("component %s: %w", c.GetName(), err)
		}
		decoded.Objects = append([]sdk.Object{}, objects...) // an empty set is not nil
	}
	return decoded, nil
}
