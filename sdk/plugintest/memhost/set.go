package memhost

import (
	"context"
	"reflect"
	"slices"

	"keelson.dev/keelson/sdk"
)

// Set returns a component's set of objects.
func (k *Kube) Set(component string) ObjectSet { return ObjectSet{k, component} }

// ObjectSet keeps one component's objects applied, as the host does with [sdk.Component.Objects].
type ObjectSet struct {
	kube      *Kube
	component string
}

func annotated(object sdk.Object, annotation string) bool {
	return object.String("metadata", "annotations", annotation) == "true"
}

// Apply applies the objects, and deletes those that have left the set.
func (s ObjectSet) Apply(ctx context.Context, objects []sdk.Object) error {
	k := s.kube
	return k.core.do(ctx, "Kube.Apply", func() error {
		var refs []sdk.Ref
		for _, object := range objects {
			refs = append(refs, object.Ref())
			if annotated(object, sdk.CreateOnly) && k.objects[keyOf(object.Ref())] != nil {
				continue
			}
			if err := k.apply(object); err != nil {
				return err
			}
		}
		for _, ref := range s.leftOver(objects) {
			k.remove("delete", ref)
		}
		k.sets[s.component] = refs
		return nil
	})
}

// leftOver lists what is no longer in the set, except for the kinds that contain data.
func (s ObjectSet) leftOver(objects []sdk.Object) []sdk.Ref {
	neverPruned := []string{"CustomResourceDefinition", "Namespace", "PersistentVolume", "PersistentVolumeClaim"}
	return slices.DeleteFunc(slices.Clone(s.kube.sets[s.component]), func(ref sdk.Ref) bool {
		return slices.Contains(neverPruned, ref.Kind) ||
			slices.ContainsFunc(objects, func(object sdk.Object) bool { return keyOf(object.Ref()) == keyOf(ref) })
	})
}

// Check is ready when the objects are in place and ready, and none that is no longer in the set remains.
func (s ObjectSet) Check(ctx context.Context, objects []sdk.Object) (sdk.Status, error) {
	return read(ctx, s.kube.core, "Kube.Check", func() (sdk.Status, error) {
		var statuses []sdk.Status
		for _, object := range objects {
			status, err := s.check(object)
			if err != nil {
				return sdk.Status{}, err
			}
			statuses = append(statuses, status)
		}
		for _, ref := range s.leftOver(objects) {
			statuses = append(statuses, sdk.Drifted("%s is no longer part of the component, and has not been pruned yet", ref))
		}
		return sdk.All(statuses...), nil
	})
}

func (s ObjectSet) check(object sdk.Object) (sdk.Status, error) {
	want, err := admit(object)
	if err != nil {
		return sdk.Status{}, err
	}
	live := s.kube.objects[keyOf(want.Ref())]
	if live == nil {
		return sdk.Drifted("%s is missing", want.Ref()), nil
	}
	delete(want, "status")
	repaired := live.Clone()
	repaired.Merge(want)
	if !annotated(want, sdk.CreateOnly) && !reflect.DeepEqual(repaired, live) {
		return sdk.Drifted("%s differs from its manifest", want.Ref()), nil
	}
	if annotated(want, sdk.SkipReadiness) {
		return sdk.Ready(), nil
	}
	return checkCondition(live, sdk.Condition{Object: want.Ref()})
}
