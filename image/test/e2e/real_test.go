//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/image/test/scenario"
)

// TestRealMachines is a site's life on the real Longhorn, KubeVirt, CDI and Multus.
func TestRealMachines(t *testing.T) {
	board := machinesBoard(t, "newest.toml")
	s := newRealSite(t, board)
	scenario.Step(t, "a claim binds", s.claimBinds)
	s.addWorker(t, board)
	scenario.Step(t, "a pod mounts it", s.podMounts)
	scenario.Step(t, "it has gained a replica", s.volumeHasTwoReplicas)
	scenario.Step(t, "its data outlasts a power cut", s.dataOutlastsACut)
	scenario.Step(t, "and keelson reboot", s.dataOutlastsAReboot)
	scenario.Step(t, "a containerDisk machine answers on the LAN", s.containerDiskAnswersOnTheLAN)
	scenario.Step(t, "a disk is imported", s.diskIsImported)
	scenario.Step(t, "a machine boots from it", s.machineBootsFromTheImport)
	scenario.Step(t, "a snapshot is taken", s.snapshotIsTaken)
	scenario.Step(t, "a shutdown reaches the guest", s.shutdownReachesTheGuest)
	scenario.Step(t, "the snapshot contains the disk", s.snapshotIsRestored)
	scenario.Step(t, "nothing changes at rest", s.nothingChangesAtRest)
	scenario.Step(t, "removal", s.addOnsAreRemoved)
}

// keelsonsObjects lists each object in which Keelson has a field, with all but its
// status as a checksum, so that a change shows whoever made it. A change that is
// undone at once shows in the generation, or in the time of the field's owner.
const keelsonsObjects = `
kinds=$(kubectl api-resources --verbs=list -o name |
	grep -Ev '^(events|leases|componentstatuses|endpoints$)' | paste -sd,)
kubectl get "$kinds" -A --show-managed-fields -o json |
	jq -r '.items[] | select(any(.metadata.managedFields[]?; .manager | startswith("keelson")))
		| del(.status, .metadata.resourceVersion, (.metadata.managedFields[] | select(.subresource == "status")))
		| if .kind == "Node" then .metadata.managedFields |= map(select(.manager | startswith("keelson")))
			| {kind, metadata: (.metadata | {name, managedFields})} else . end
		| "\(.kind)/\(.metadata.namespace)/\(.metadata.name) \(tojson | @base64)"' |
	while read -r name content; do echo "$name $(echo "$content" | cksum)"; done`

func (s *realSite) nothingChangesAtRest(t *testing.T) {
	const rest = 10 * time.Minute
	awaitReady(t, s.admin)
	awaitReady(t, s.worker)
	before := strings.Split(s.admin.Shell(t, keelsonsObjects), "\n")
	if !slices.ContainsFunc(before, func(line string) bool { return strings.HasPrefix(line, "KubeVirt/") }) {
		t.Fatalf("the list of Keelson's objects is wrong: %q", before)
	}
	time.Sleep(rest)
	wantSameLines(t, before, strings.Split(s.admin.Shell(t, keelsonsObjects), "\n"))
}

func (s *realSite) addOnsAreRemoved(t *testing.T) {
	wantRefused(t, s.admin, "keelson remove kubevirt", "default/stored")
	wantRefused(t, s.admin, "keelson remove longhorn", "--delete-data")
	s.admin.Shell(t, "kubectl delete statefulset user")
	s.removeAll(t)
}

func (s *realSite) removeAll(t *testing.T) {
	for _, name := range []string{"kubevirt", "cdi", "longhorn"} {
		await(t, s.admin, name+" to be removed", "keelson remove "+name+" --delete-data")
	}
	awaitValue(t, s.admin, addOnLeftovers, "")
	awaitReady(t, s.admin)
}
