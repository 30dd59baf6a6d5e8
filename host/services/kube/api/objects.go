package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/sdk"
)

// Write says how to write an object.
type Write struct {
	Manager string
	DryRun  bool
	// Unforced has an apply fail with [OwnedError] rather than take a field.
	Unforced bool
}

func (w Write) dryRun() []string {
	if w.DryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// IsSecret reports whether an object's values must stay out of all messages.
func IsSecret(ref sdk.Ref) bool { return ref.APIVersion == "v1" && ref.Kind == "Secret" }

// CheckName refuses a name or a namespace that cannot be part of a URL.
func CheckName(ref sdk.Ref) error {
	if ref.Name == "" {
		return sdk.Permanent(fmt.Errorf("a %s has no metadata.name", cmp.Or(ref.Kind, "document")))
	}
	faults := append(rest.IsValidPathSegmentName(ref.Name), rest.IsValidPathSegmentName(ref.Namespace)...)
	if len(faults) > 0 {
		return sdk.Permanent(fmt.Errorf("%s: a name %s", ref, strings.Join(faults, " and ")))
	}
	return nil
}

// target is an object, with its namespace settled, and the client for its kind.
type target struct {
	dynamic.ResourceInterface
	ref sdk.Ref
}

type result = unstructured.Unstructured

type objectCall func(context.Context, target) (*result, error)

func (c *Conn) onObject(ctx context.Context, verb string, ref sdk.Ref, send objectCall) (sdk.Object, error) {
	if err := CheckName(ref); err != nil {
		return nil, err
	}
	resource, err := c.Resolve(ctx, ref.APIVersion, ref.Kind)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", verb, ref, err)
	}
	ref = resource.Ref(ref.Namespace, ref.Name)
	client := c.dynamic.Resource(resource.GroupVersionResource).Namespace(ref.Namespace)
	var answer *result
	about := subject{action: verb + " " + ref.String(), secret: IsSecret(ref), resource: &resource}
	err = c.call(ctx, about, func(ctx context.Context) (err error) {
		answer, err = send(ctx, target{client, ref})
		return err
	})
	if err != nil || answer == nil {
		return nil, err
	}
	return answer.Object, nil
}

// Get reads an object.
func (c *Conn) Get(ctx context.Context, ref sdk.Ref) (sdk.Object, error) {
	return c.onObject(ctx, "read", ref, func(ctx context.Context, t target) (*result, error) {
		return t.Get(ctx, t.ref.Name, metav1.GetOptions{})
	})
}

// Apply applies an object, server-side, and returns the result.
func (c *Conn) Apply(ctx context.Context, object sdk.Object, how Write) (sdk.Object, error) {
	applied, err := c.apply(ctx, object, how)
	if err != nil && strings.Contains(err.Error(), "duplicate entries for key") {
		return c.applyRepeats(ctx, object, how)
	}
	if err != nil && !how.DryRun && c.releaseOwnAddress(ctx, object, err) {
		return c.apply(ctx, object, how)
	}
	return applied, err
}

func (c *Conn) apply(ctx context.Context, object sdk.Object, how Write) (sdk.Object, error) {
	options := metav1.PatchOptions{
		FieldManager: how.Manager, Force: new(!how.Unforced), DryRun: how.dryRun(),
		FieldValidation: metav1.FieldValidationStrict,
	}
	return c.onObject(ctx, "apply", object.Ref(), func(ctx context.Context, t target) (*result, error) {
		body, err := json.Marshal(placed(object, t.ref).Object)
		if err != nil {
			return nil, sdk.Permanent(err)
		}
		return t.Patch(ctx, t.ref.Name, types.ApplyPatchType, body, options)
	})
}

// Create makes an object. One that exists already is [sdk.ErrConflict].
func (c *Conn) Create(ctx context.Context, object sdk.Object, how Write) (sdk.Object, error) {
	options := metav1.CreateOptions{
		FieldManager: how.Manager, DryRun: how.dryRun(), FieldValidation: metav1.FieldValidationStrict,
	}
	return c.onObject(ctx, "create", object.Ref(), func(ctx context.Context, t target) (*result, error) {
		return t.Create(ctx, placed(object, t.ref), options)
	})
}

// Update replaces an object that still has the given resource version.
func (c *Conn) Update(ctx context.Context, object sdk.Object, manager string) (sdk.Object, error) {
	return c.onObject(ctx, "update", object.Ref(), func(ctx context.Context, t target) (*result, error) {
		return t.Update(ctx, placed(object, t.ref), metav1.UpdateOptions{FieldManager: manager})
	})
}

// placed returns a copy of object, fit to be sent to where ref says.
func placed(object sdk.Object, ref sdk.Ref) *unstructured.Unstructured {
	sent := &unstructured.Unstructured{Object: object.Clone()}
	sent.SetNamespace(ref.Namespace)
	sent.SetManagedFields(nil)
	return sent
}

// Patch changes part of an object and returns the result.
func (c *Conn) Patch(ctx context.Context, ref sdk.Ref, patch sdk.Patch, manager string) (sdk.Object, error) {
	var subresources []string
	if patch.Subresource != "" {
		subresources = []string{patch.Subresource}
	}
	patchType := types.PatchType(cmp.Or(patch.Type, sdk.MergePatch))
	return c.onObject(ctx, "patch", ref, func(ctx context.Context, t target) (*result, error) {
		return t.Patch(ctx, t.ref.Name, patchType, patch.Body, metav1.PatchOptions{FieldManager: manager}, subresources...)
	})
}

// Deletion says how to delete an object.
type Deletion struct {
	sdk.DeleteOptions
	// Foreground keeps the object until what it owns is gone.
	Foreground bool
}

// Delete starts deleting an object, and what it owns. It need not be there.
func (c *Conn) Delete(ctx context.Context, ref sdk.Ref, how Deletion) error {
	// Left to its default, a Job would orphan its pods.
	options := metav1.DeleteOptions{
		PropagationPolicy: new(metav1.DeletePropagationBackground), Preconditions: &metav1.Preconditions{},
	}
	if how.Foreground {
		options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	}
	if how.UID != "" {
		options.Preconditions.UID = new(types.UID(how.UID))
	}
	if how.ResourceVersion != "" {
		options.Preconditions.ResourceVersion = &how.ResourceVersion
	}
	_, err := c.onObject(ctx, "delete", ref, func(ctx context.Context, t target) (*result, error) {
		return nil, t.Delete(ctx, t.ref.Name, options)
	})
	if errors.Is(err, sdk.ErrNotFound) {
		return nil
	}
	return err
}
