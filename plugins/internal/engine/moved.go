package engine

import (
	"context"

	"keelson.dev/keelson/plugins/internal/clustercmd"
	"keelson.dev/keelson/plugins/internal/coreaddons"
	"keelson.dev/keelson/plugins/internal/election"
	"keelson.dev/keelson/plugins/internal/factoryreset"
	"keelson.dev/keelson/plugins/internal/jointoken"
	"keelson.dev/keelson/plugins/internal/memory"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/skew"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// These names have moved. They stay here only until the other plugins import the new packages.

//nolint:revive // each is documented where it now lives
type (
	Step          = plan.Step
	Planner       = plan.Planner
	FileSet       = plan.FileSet
	Changer       = nodestate.Changer
	Disk          = nodestate.Disk
	ResetOptions  = nodestate.ResetOptions
	Cluster       = clustercmd.Cluster
	Member        = clustercmd.Member
	Invitation    = jointoken.Invitation
	API           = coreaddons.API
	CoreDNS       = coreaddons.CoreDNS
	CoreDNSConfig = coreaddons.CoreDNSConfig
	KubeProxy     = coreaddons.KubeProxy
	Leaders       = election.Leaders
	Leases        = election.Leases
	MemoryReserve = memory.Adopter
)

//nolint:revive // as above
const (
	WhileReady         = plan.WhileReady
	WhileWaiting       = plan.WhileWaiting
	LeasesPath         = election.LeasesPath
	PodResolvConf      = coreaddons.PodResolvConf
	ResolverName       = coreaddons.ResolverName
	RevisionAnnotation = kubeobject.RevisionAnnotation
)

//nolint:revive,gochecknoglobals // as above
var (
	Done                    = plan.Done
	Mend                    = plan.Fix
	Refuse                  = plan.Refuse
	Exists                  = store.Exists
	Commands                = clustercmd.Commands
	RegisteredMembers       = clustercmd.RegisteredMembers
	DeadLeasesComponent     = election.DeadLeasesComponent
	EraseIdentity           = factoryreset.EraseIdentity
	KubeletData             = factoryreset.KubeletData
	KeepReserving           = memory.KeepReserving
	ReserveMemoryIfDue      = memory.ReserveIfDue
	LookupComponent         = coreaddons.LookupComponent
	ResolverComponent       = coreaddons.ResolverComponent
	ReservedKubeProxyFields = coreaddons.ReservedKubeProxyFields
	Nearest                 = skew.Nearest
	APIVersion              = skew.APIVersion
	RegisterWithTaints      = CompleteKubeletConfig
)

// ReadJSON is [store.ReadJSON].
func ReadJSON[T any](ctx context.Context, host *sdk.Host, file string) (T, error) {
	return store.ReadJSON[T](ctx, host, file)
}

// WriteJSON is [store.WriteJSON].
func WriteJSON[T any](host *sdk.Host, file string, value T) error {
	return store.WriteJSON(host, file, value)
}
