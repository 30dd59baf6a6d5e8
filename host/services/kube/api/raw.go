package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"keelson.dev/keelson/sdk"
)

// Do sends a request to any path and returns the body. A PATCH is a merge patch.
func (c *Conn) Do(ctx context.Context, request sdk.Request) ([]byte, error) {
	target, err := parsePath(request.Path)
	if err != nil {
		return nil, err
	}
	method := cmp.Or(request.Method, http.MethodGet)
	contentType := "application/json"
	if method == http.MethodPatch {
		contentType = string(sdk.MergePatch)
	}
	var body []byte
	about := subject{action: method + " " + target.Path, secret: strings.Contains(target.Path, "/secrets")}
	err = c.call(ctx, about, func(ctx context.Context) error {
		call := c.raw.Verb(method).RequestURI(request.Path).SetHeader("Accept", "application/json, */*").MaxRetries(0)
		if request.Body != nil {
			call.SetHeader("Content-Type", contentType).Body(request.Body)
		}
		result := call.Do(ctx)
		body, _ = result.Raw() // Error has the same failure, in the API's own words
		return result.Error()
	})
	if err == nil {
		return body, nil
	}
	if target.Path == "/readyz" && ctx.Err() == nil {
		c.markLost()
	}
	return nil, err
}

func parsePath(path string) (*url.URL, error) {
	target, err := url.Parse(path)
	if err != nil || target.Host != "" || !strings.HasPrefix(path, "/") {
		return nil, sdk.Permanent(fmt.Errorf("%q is not a path of the API, as \"/readyz\" is", path))
	}
	return target, nil
}

// Evict evicts a pod. A disruption budget's refusal is [sdk.ErrConflict].
func (c *Conn) Evict(ctx context.Context, namespace, pod string) error {
	ref := sdk.Ref{APIVersion: "v1", Kind: "Pod", Namespace: cmp.Or(namespace, "default"), Name: pod}
	if err := CheckName(ref); err != nil {
		return err
	}
	body, err := json.Marshal(sdk.Object{
		"apiVersion": "policy/v1", "kind": "Eviction",
		"metadata": sdk.Object{"namespace": ref.Namespace, "name": pod},
	})
	if err != nil {
		return err
	}
	return c.call(ctx, subject{action: "evict " + ref.String()}, func(ctx context.Context) error {
		return c.raw.Post().AbsPath("/api/v1/namespaces", ref.Namespace, "pods", pod, "eviction").Body(body).Do(ctx).Error()
	})
}
