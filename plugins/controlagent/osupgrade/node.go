package osupgrade

import (
	"cmp"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

// Node is what a rollout reads of one.
type Node struct {
	Metadata `json:"metadata"`
	Status   struct {
		Conditions []Condition `json:"conditions"`
	} `json:"status"`
}

// upgradeOrder puts the control plane first, since no kubelet may be ahead of it.
func upgradeOrder(a, b Node) int {
	return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Name, b.Name))
}

func (n Node) rank() int {
	switch _, controls := n.Labels["node-role.kubernetes.io/control-plane"]; {
	case n.Labels[sdk.RoleLabel] == string(sdk.Witness):
		return 1
	case controls:
		return 0
	}
	return 2
}

// unreadyReason is empty if both the kubelet and Keelson call the node ready.
// What was already broken before its release does not count.
func (n Node) unreadyReason() string {
	if find(n.Status.Conditions, "Ready").Status != "True" {
		return "its Node is not Ready"
	}
	if c := find(n.Status.Conditions, socket.ReadyCondition); c.Status == "False" && c.Reason != socket.AsBeforeReason {
		return c.Message
	}
	return ""
}

func find(conditions []Condition, conditionType string) Condition {
	if i := slices.IndexFunc(conditions, func(c Condition) bool { return c.Type == conditionType }); i >= 0 {
		return conditions[i]
	}
	return Condition{}
}

// Selector is a Kubernetes label selector.
type Selector struct {
	MatchLabels      map[string]string `json:"matchLabels,omitempty"`
	MatchExpressions []Expression      `json:"matchExpressions,omitempty"`
}

// Expression is one requirement of a Selector.
type Expression struct {
	Key      string   `json:"key"`
	Operator string   `json:"operator"`
	Values   []string `json:"values,omitempty"`
}

func (s Selector) matches(labels map[string]string) bool {
	for key, wanted := range s.MatchLabels {
		if value, has := labels[key]; !has || value != wanted {
			return false
		}
	}
	return !slices.ContainsFunc(s.MatchExpressions, func(e Expression) bool { return !e.matches(labels) })
}

func (e Expression) matches(labels map[string]string) bool {
	value, has := labels[e.Key]
	switch e.Operator {
	case "In":
		return has && slices.Contains(e.Values, value)
	case "NotIn":
		return !has || !slices.Contains(e.Values, value)
	case "Exists":
		return has
	case "DoesNotExist":
		return !has
	}
	return false
}
