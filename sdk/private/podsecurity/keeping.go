package podsecurity

import (
	"strings"

	"keelson.dev/keelson/sdk"
)

// Keeping adds the pods that the holder has been granted already, for one that never takes a workload away.
func (g Grant) Keeping(namespace sdk.Object, holder string) Grant {
	both := g.Pods + "|" + grantsOf(namespace).String(grantKey(holder))
	g.Pods = anyOf(strings.FieldsFunc(both, func(r rune) bool { return r == '|' }))
	return g
}
