package wellknown

// Storage is the capability of whatever provisions volumes.
const Storage = "storage"

// DefaultClassOwners names the contributions that the host itself makes, as [ClassOwners].
const DefaultClassOwners = "host.default-class-owners"

// ClassOwners tells a component whether the board has another use for claims that name no storage class. It is known
// before any class is in the cluster.
type ClassOwners struct {
	// Components provide [Storage], or define a default class or a volume of no class.
	Components []string `json:"components"`
}

// LonghornDisks is a Node's annotation. It maps each of Longhorn's folders to the ID of the disk that the node
// found there while all its filesystems were mounted, so a disk that is only missing does not count as replaced.
const LonghornDisks = "keelson.dev/longhorn-disks"
