package sets

import "keelson.dev/keelson/sdk"

// misclassed reports whether a claim that never got a volume is to have another
// storage class, as after a misspelt one. It holds no data yet.
func misclassed(live, wanted sdk.Object) bool {
	unbound := live.String("status", "phase") == "Pending" && live.String("spec", "volumeName") == ""
	return kindOf(live.Ref()) == claimKind && unbound &&
		live.String("spec", "storageClassName") != wanted.String("spec", "storageClassName")
}
