package longhorn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

const classMap = "longhorn-storageclass"

func (c config) replicas(clusterSize int) int { return cmp.Or(c.Replicas, max(1, min(clusterSize, 3))) }

// classes writes the class "longhorn" into the ConfigMap that Longhorn keeps it
// from, and returns the board's other classes, which start as copies of upstream's.
func (c config) classes(configMap sdk.Object, clusterSize int) ([]sdk.Object, error) {
	const key = "storageclass.yaml"
	upstream, err := manifest.Parse(key, []byte(configMap.String("data", key)))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", configMap.Ref(), err)
	} else if len(upstream) != 1 {
		return nil, fmt.Errorf("%s must contain one class under %s; restore upstream's file", configMap.Ref(), key)
	}
	var others []sdk.Object
	for _, className := range slices.Sorted(maps.Keys(c.StorageClasses)) {
		if className != name {
			others = append(others, c.class(upstream[0], className, clusterSize))
		}
	}
	text, err := manifest.Marshal(c.class(upstream[0], name, clusterSize))
	configMap.Set(string(text), "data", key)
	return others, err
}

func (c config) class(upstream sdk.Object, className string, clusterSize int) sdk.Object {
	class, wanted := upstream.Clone(), c.StorageClasses[className]
	class.Set(className, "metadata", "name")
	isDefault := strconv.FormatBool(className == c.defaultClass())
	class.Set(isDefault, "metadata", "annotations", "storageclass.kubernetes.io/is-default-class")
	class.Set(strconv.Itoa(cmp.Or(wanted.Replicas, c.replicas(clusterSize))), "parameters", "numberOfReplicas")
	// Given a snapshot class, CDI would clone through a snapshot that it deletes once the new claim
	// is bound, which is before Longhorn has copied from it.
	class.Set("copy", "metadata", "annotations", "cdi.kubevirt.io/clone-strategy")
	if wanted.Migratable {
		class.Set("true", "parameters", "migratable")
	}
	if wanted.Retain {
		class.Set("Retain", "reclaimPolicy")
	}
	for key, value := range wanted.Parameters {
		class.Set(value, "parameters", key)
	}
	return class
}
