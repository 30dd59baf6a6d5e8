package access

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"reflect"
	"slices"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/textfile"
)

// appliedAnnotation identifies the text that an object was last given.
const appliedAnnotation = "keelson.dev/registration"

// registration applies a file that another program writes. Nothing tells a
// file that was cut short from a whole one, so it only adds and changes. The host does
// not manage its objects either, since a fleet's agent goes on to edit its own
// objects, which is not drift.
type registration struct {
	path  string
	quiet func() <-chan time.Time
}

func (r registration) component() sdk.Component {
	return sdk.Component{
		Name: "access-registration", Needs: []string{sdk.KubernetesAPI}, BestEffort: true, Apply: r.apply, Check: r.check,
	}
}

// contents is a registration file, with each object annotated.
type contents struct {
	objects []sdk.Object
	// incomplete names the last object of a file that ends in the middle of a line.
	// Some writers end so, and it is created; but it changes none that exists.
	incomplete sdk.Ref
}

// read returns no object if there is no file.
func (r registration) read(host *sdk.Host) (contents, error) {
	info, err := os.Stat(host.Path(r.path))
	if errors.Is(err, fs.ErrNotExist) {
		return contents{}, nil
	} else if err == nil && info.Mode().Perm()&0o002 != 0 {
		return contents{}, fmt.Errorf("%s: anyone may write it, and it would be applied as admin; run chmod o-w", r.path)
	}
	text, err := textfile.Read(os.DirFS(host.Path(path.Dir(r.path))), path.Base(r.path), r.path, manifest.MaxFileSize)
	if err != nil {
		return contents{}, err
	}
	objects, err := manifest.Parse(r.path, text)
	if err != nil || len(objects) == 0 {
		return contents{}, err
	}
	for _, object := range objects {
		body, _ := json.Marshal(object) // parsed objects always marshal
		object.Set(sdk.Fingerprint(body)[:16], "metadata", "annotations", appliedAnnotation)
		allowUnenforced(object)
	}
	file := contents{objects: objects}
	if last := text[len(text)-1]; last != '\n' && last != '}' {
		file.incomplete = objects[len(objects)-1].Ref()
	}
	return file, nil
}

// outstanding returns the objects that the cluster lacks or has from another
// text, and whether the possibly incomplete one was skipped.
func (c contents) outstanding(ctx context.Context, host *sdk.Host) (todo []sdk.Object, skipped bool, err error) {
	for _, object := range c.objects {
		live, err := host.Kube.Get(ctx, object.Ref())
		switch at := []string{"metadata", "annotations", appliedAnnotation}; {
		case sdk.IgnoreNotFound(err) != nil:
			return nil, false, err
		case live.String(at...) == object.String(at...):
		case err == nil && object.Ref() == c.incomplete:
			skipped = true
		default:
			todo = append(todo, object)
		}
	}
	return todo, skipped, nil
}

func (r registration) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if err := host.Watch.Paths(ctx, r.path); err != nil {
		return sdk.Status{}, err
	}
	file, err := r.read(host)
	if err != nil {
		return sdk.Waiting("a complete and valid registration manifest (%v)", err), nil
	}
	restricted, restrictedErr := file.restrictedNamespaces(ctx, host)
	switch todo, skipped, err := file.outstanding(ctx, host); {
	case len(todo) > 0:
		return sdk.Drifted("%s of %s is not applied", todo[0].Ref(), r.path), nil
	case len(restricted) > 0:
		return sdk.Drifted("Namespace %s lacks the Pod Security labels for the pods of %s", restricted[0], r.path), nil
	case skipped:
		return sdk.Waiting("%s to end with a line break; until then it may be incomplete, so %s is not changed",
			r.path, file.incomplete), nil
	default:
		return sdk.Ready(), errors.Join(restrictedErr, err)
	}
}

func (r registration) apply(ctx context.Context, host *sdk.Host) error {
	file := r.settled(ctx, host)
	todo, _, err := file.outstanding(ctx, host)
	if err != nil {
		return err
	}
	slices.SortStableFunc(todo, func(a, b sdk.Object) int { return rank(a) - rank(b) })
	var failures []error
	add := func(objects []sdk.Object) {
		for _, object := range objects {
			failures = append(failures, addOrChange(ctx, host, object))
		}
	}
	// The namespaces have to be there, and to be opened before anything makes a pod.
	rest := slices.DeleteFunc(slices.Clone(todo), func(object sdk.Object) bool { return rank(object) == 0 })
	add(todo[:len(todo)-len(rest)])
	failures = append(failures, file.admitPods(ctx, host))
	add(rest)
	return errors.Join(failures...)
}

// settled reads the file once it has stopped changing. Check reports a bad one.
func (r registration) settled(ctx context.Context, host *sdk.Host) contents {
	var before contents
	for {
		now, err := r.read(host)
		if err != nil || reflect.DeepEqual(now, before) {
			return now
		}
		select {
		case <-ctx.Done():
			return contents{}
		case <-r.quiet():
			before = now
		}
	}
}

// rank puts what others depend on first, and workloads last.
func rank(object sdk.Object) int {
	switch kind := object.String("kind"); {
	case kind == "Namespace" || kind == "CustomResourceDefinition":
		return 0
	case manifest.PodSpec(object) == nil:
		return 1
	}
	return 2
}

// addOrChange merges, since an apply would drop the fields that the text lacks.
func addOrChange(ctx context.Context, host *sdk.Host, object sdk.Object) error {
	// This drops the nulls, which would delete: a text that ends after "data:" has one.
	withoutNulls := sdk.Object{}
	withoutNulls.Merge(object)
	err := host.MergePatch(ctx, object.Ref(), withoutNulls)
	if errors.Is(err, sdk.ErrNotFound) {
		return host.Kube.Apply(ctx, object)
	}
	return err
}
