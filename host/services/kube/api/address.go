package api

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"keelson.dev/keelson/sdk"
)

// releaseOwnAddress says whether it has removed the cause of a refusal. The API
// server reserves a Service's address before it stores the Service, so a power
// cut in between leaves the address taken, for minutes, by a Service that does not exist.
func (c *Conn) releaseOwnAddress(ctx context.Context, service sdk.Object, refusal error) bool {
	ref, address := service.Ref(), service.String("spec", "clusterIP")
	if ref.Kind != "Service" || address == "" || !strings.Contains(refusal.Error(), "already allocated") {
		return false
	}
	reserved, err := c.Get(ctx, sdk.Ref{APIVersion: "networking.k8s.io/v1", Kind: "IPAddress", Name: address})
	parent := reserved.Object("spec", "parentRef")
	if err != nil || parent.String("resource") != "services" || parent.String("name") != ref.Name ||
		parent.String("namespace") != cmp.Or(ref.Namespace, "default") {
		return false
	}
	if _, err := c.Get(ctx, ref); !errors.Is(err, sdk.ErrNotFound) {
		return false
	}
	options := sdk.DeleteOptions{UID: reserved.String("metadata", "uid")}
	return c.Delete(ctx, reserved.Ref(), Deletion{DeleteOptions: options}) == nil
}
