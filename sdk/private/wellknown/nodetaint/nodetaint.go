// Package nodetaint tells the taints of a node's passing state from those that say what it is for.
package nodetaint

import "strings"

// Fenced is on a node that failover has taken over, until it boots again.
const Fenced = "keelson.dev/fenced"

// Passing says whether a taint marks a state, such as a cordon. No pod should be placed or counted by one.
func Passing(key string) bool {
	return key == Fenced ||
		strings.HasPrefix(key, "node.kubernetes.io/") || strings.HasPrefix(key, "node.cloudprovider.kubernetes.io/")
}
