package addon_test

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/plugintest/memhost"
	"keelson.dev/keelson/sdk/private/wellknown/nodetaint"
)

func TestPodsTolerateWhatWouldLeaveThemNoNode(t *testing.T) {
	const controlPlane, cordon = "node-role.kubernetes.io/control-plane", "node.kubernetes.io/unschedulable"
	for _, c := range []struct {
		// taints has one key for each node, or none.
		taints         []string
		services, jobs string
	}{
		{[]string{""}, controlPlane + " " + cordon, ""},
		{[]string{cordon}, controlPlane + " " + cordon, ""},
		{[]string{controlPlane}, controlPlane + " " + cordon, controlPlane},
		{[]string{"gateway", "witness"}, "gateway " + controlPlane + " " + cordon, "gateway"},
		{[]string{"gateway", ""}, controlPlane, ""},
		{[]string{"gateway", cordon}, controlPlane, ""},
		{[]string{"gateway", nodetaint.Fenced}, controlPlane, ""},
		{[]string{"gateway", "camera", "gateway"}, "camera gateway " + controlPlane, "camera gateway"},
	} {
		device := memhost.New(t.TempDir())
		var members []sdk.Member
		for i, key := range c.taints {
			member := sdk.Member{Name: fmt.Sprint("node-", i), Role: sdk.Worker}
			node := sdk.Object{"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": member.Name}}
			if key == "witness" {
				member.Role = sdk.Witness
			} else if key != "" {
				node.Set([]any{sdk.Object{"key": key, "value": member.Name, "effect": "NoSchedule"}}, "spec", "taints")
			}
			node.Set(string(member.Role), "metadata", "labels", sdk.RoleLabel)
			device.Kube.Put(node)
			members = append(members, member)
		}
		device.Facts.SetMembers(members...)
		site, err := addon.ObserveSite(t.Context(), &sdk.Host{Kube: device.Kube, Facts: device.Facts})
		services, jobs := tolerated(site.ServiceTolerations()), tolerated(site.JobTolerations())
		if err != nil || services != c.services || jobs != c.jobs {
			t.Errorf("with the taints %q services tolerate %q and jobs %q (%v)", c.taints, services, jobs, err)
		}
	}
}

func tolerated(tolerations []sdk.Object) string {
	var keys []string
	for _, toleration := range tolerations {
		keys = append(keys, toleration.String("key"))
	}
	return strings.Join(keys, " ")
}
