package api

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"keelson.dev/keelson/sdk"
)

// pageSize bounds what the API server keeps in memory for one answer.
const pageSize = 500

// watchSpan is the least that a watch is asked to last. A dead connection is
// noticed much sooner, by HTTP/2 pings.
const watchSpan = 30 * time.Minute

// ErrExpired means that a watch cannot resume from where it was.
var ErrExpired = errors.New("the resource version has expired")

// Selection is some objects of one resource.
type Selection struct {
	Resource Resource
	// Namespace is empty for all of them.
	Namespace      string
	Labels, Fields string
}

func (s Selection) options(limit int64) metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: s.Labels, FieldSelector: s.Fields, Limit: limit}
}

func (s Selection) subject(verb string) subject {
	return subject{action: verb + " " + s.Resource.GroupResource().String(), resource: &s.Resource}
}

// List reads the selected objects, sorted by namespace and name.
func (c *Conn) List(ctx context.Context, selection Selection) ([]sdk.Object, error) {
	client := c.dynamic.Resource(selection.Resource.GroupVersionResource).Namespace(selection.Namespace)
	var objects []sdk.Object
	for options := selection.options(pageSize); ; {
		var page *unstructured.UnstructuredList
		err := c.call(ctx, selection.subject("list"), func(ctx context.Context) (err error) {
			page, err = client.List(ctx, options)
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, item := range page.Items {
			objects = append(objects, item.Object)
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			break
		}
	}
	slices.SortFunc(objects, func(a, b sdk.Object) int {
		first, second := a.Ref(), b.Ref()
		return cmp.Or(cmp.Compare(first.Namespace, second.Namespace), cmp.Compare(first.Name, second.Name))
	})
	return objects, nil
}

// Scan shows visit the metadata of each selected object until it returns false,
// and returns the resource version to watch from. A nil visit asks for that alone.
func (c *Conn) Scan(ctx context.Context, selection Selection, visit func(*metav1.ObjectMeta) bool) (string, error) {
	client := c.metadata.Resource(selection.Resource.GroupVersionResource).Namespace(selection.Namespace)
	options := selection.options(pageSize)
	if visit == nil {
		options.Limit = 1
	}
	for {
		var page *metav1.PartialObjectMetadataList
		err := c.call(ctx, selection.subject("list"), func(ctx context.Context) (err error) {
			page, err = client.List(ctx, options)
			return err
		})
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			if visit == nil || !visit(&page.Items[i].ObjectMeta) {
				return page.ResourceVersion, nil
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return page.ResourceVersion, nil
		}
	}
}

// Watch reports each change to the selected objects after a resource version.
// When the watch ends, as all do, it returns the version to resume from.
func (c *Conn) Watch(
	ctx context.Context, selection Selection, from string, changed func(object *metav1.ObjectMeta, gone bool),
) (string, error) {
	span := watchSpan + rand.N(watchSpan) //nolint:gosec // only spreads the load
	ctx, cancel := context.WithTimeout(ctx, span+callTimeout)
	defer cancel()
	options := selection.options(0)
	options.ResourceVersion, options.AllowWatchBookmarks, options.TimeoutSeconds = from, true, new(int64(span.Seconds()))
	client := c.metadata.Resource(selection.Resource.GroupVersionResource).Namespace(selection.Namespace)
	stream, err := client.Watch(ctx, options)
	if err != nil {
		return from, c.watchFailure(ctx, selection, err)
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		object, ok := event.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			return from, c.watchFailure(ctx, selection, apierrors.FromObject(event.Object))
		}
		from = object.ResourceVersion
		if event.Type != watch.Bookmark {
			changed(&object.ObjectMeta, event.Type == watch.Deleted)
		}
	}
	return from, nil
}

func (c *Conn) watchFailure(ctx context.Context, selection Selection, err error) error {
	if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		return ErrExpired
	}
	return c.explain(ctx, selection.subject("watch"), err)
}
