package memhost

import (
	"context"
	"reflect"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/lifecycle"
)

// Set returns what keeps a component's objects in this cluster.
func (k *Kube) Set(component string) lifecycle.Set { return objectSet{k, component} }

type objectSet struct {
	kube      *Kube
	component string
}

func annotated(object sdk.Object, annotation string) bool {
	return object.String("metadata", "annotations", annotation) == "true"
}

func (s objectSet) Apply(ctx context.Context, objects []sdk.Object) error {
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

// leftOver lists what has left the set, but for the kinds that hold data.
func (s objectSet) leftOver(objects []sdk.Object) []sdk.Ref {
	neverPruned := []string{"CustomResourceDefinition", "Namespace", "PersistentVolume", "PersistentVolumeClaim"}
	return slices.DeleteFunc(slices.Clone(s.kube.sets[s.component]), func(ref sdk.Ref) bool {
		return slices.Contains(neverPruned, ref.Kind) ||
			slices.ContainsFunc(objects, func(object sdk.Object) bool { return keyOf(object.Ref()) == keyOf(ref) })
	})
}

func (s objectSet) Check(ctx context.Context, objects []sdk.Object) (sdk.Status, error) {
	return ask(ctx, s.kube.core, "Kube.Check", func() (sdk.Status, error) {
		var statuses []sdk.Status
		for _, object := range objects {
			status, err := s.check(object)
			if err != nil {
				return sdk.Status{}, err
			}
			statuses = append(statuses, status)
		}
		for _, ref := range s.leftOver(objects) {
			statuses = append(statuses, sdk.Drifted("%s has left the set", ref))
		}
		return sdk.All(statuses...), nil
	})
}

func (s objectSet) check(object sdk.Object) (sdk.Status, error) {
	want, err := admit(object)
	if err != nil {
		return sdk.Status{}, err
	}
	live := s.kube.objects[keyOf(want.Ref())]
	if live == nil {
		return sdk.Drifted("%s is missing", want.Ref()), nil
	}
	delete(want, "status")
	mended := live.Clone()
	mended.Merge(want)
	if !annotated(want, sdk.CreateOnly) && !reflect.DeepEqual(mended, live) {
		return sdk.Drifted("%s differs from its manifest", want.Ref()), nil
	}
	if annotated(want, sdk.SkipReadiness) {
		return sdk.Ready(), nil
	}
	return judge(live, sdk.Condition{Object: want.Ref()})
}
