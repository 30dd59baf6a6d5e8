//go:build e2e

package main

import (
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

const (
	longhornNamespace = "longhorn-system"
	longhornAPI       = "longhorn.io/v1beta2"
	longhornBackend   = "http://longhorn-backend:9500/v1"
)

func longhornRef(kind, name string) sdk.Ref {
	return sdk.Ref{APIVersion: longhornAPI, Kind: kind, Namespace: longhornNamespace, Name: name}
}

func longhornWorkload(kind, name string) sdk.Ref {
	return sdk.Ref{APIVersion: "apps/v1", Kind: kind, Namespace: longhornNamespace, Name: name}
}

func playLonghorn(args []string) error {
	flag := func(name string) string { return args[slices.Index(args, name)+1] }
	switch {
	case slices.Contains(args, "uninstall"):
		return uninstallLonghorn()
	case slices.Contains(args, "deploy-driver"):
		return operate(func(c *client) { deployDriver(c, flag("--manager-image")) })
	}
	go serve(":9500", healthy())
	go serveTLS(":9502", healthy())
	return operate(manager{
		node: os.Getenv("NODE_NAME"), version: tagOf(flag("--manager-image")),
		engineImage: flag("--engine-image"), instanceImage: flag("--instance-manager-image"),
	}.reconcile)
}

func tagOf(image string) string { return image[strings.LastIndex(image, ":")+1:] }

// awaitLonghorn does what the driver deployer's init script does, through the cluster's DNS.
func awaitLonghorn() {
	for ; ; time.Sleep(period) {
		request, _ := http.NewRequestWithContext(context.Background(), http.MethodGet, longhornBackend, nil) // a constant
		if response, err := (&http.Client{Timeout: time.Second}).Do(request); err == nil {
			_ = response.Body.Close()
			return
		}
	}
}

func csiSidecars() []string { return []string{"attacher", "provisioner", "resizer", "snapshotter"} }

// systemPlacement is where Longhorn puts the pods that it makes itself.
func systemPlacement(c *client) sdk.Object {
	key, value, selects := strings.Cut(c.get(longhornRef("Setting",
		"system-managed-components-node-selector")).String("value"), ":")
	if !selects {
		return sdk.Object{}
	}
	return sdk.Object{"nodeSelector": sdk.Object{key: value}}
}

// deployDriver makes the CSI plugin anew for each release, and so drops what others added to it.
func deployDriver(c *client, image string) {
	const releaseAnnotation = "driver.longhorn.io/version"
	version, _ := addon.ParseVersion(tagOf(image)) // a board may give it any tag
	placement := systemPlacement(c)
	for _, sidecar := range csiSidecars() {
		variable := "CSI_" + strings.ToUpper(sidecar)
		replicas, err := strconv.ParseInt(os.Getenv(variable+"_REPLICA_COUNT"), 10, 64)
		if err != nil {
			replicas = 3
		}
		wanted := workload{longhornNamespace, "csi-" + sidecar, os.Getenv(variable + "_IMAGE"), replicas,
			placement, ""}.object()
		wanted.Set(image, "metadata", "annotations", releaseAnnotation)
		// Before 1.12, only another release changes one that is there.
		if c.get(wanted.Ref()).String("metadata", "annotations", releaseAnnotation) != image || version.AtLeast(1, 12) {
			c.ensure(wanted)
		}
	}
	plugin := workload{longhornNamespace, "longhorn-csi-plugin", image, 0, placement, ""}.object()
	plugin.Set(image, "metadata", "annotations", releaseAnnotation)
	if live := c.get(plugin.Ref()); live == nil {
		c.ensure(plugin)
	} else if live.String("metadata", "annotations", releaseAnnotation) != image {
		c.delete(plugin.Ref())
	}
}

// uninstallLonghorn is the Job. Like the real one it leaves the settings.
func uninstallLonghorn() error {
	c, err := inCluster()
	if err != nil {
		return err
	}
	if c.get(longhornRef("Setting", "deleting-confirmation-flag")).String("value") != "true" {
		return errors.Join(c.err, errors.New("deleting-confirmation-flag is not set"))
	}
	c.delete(longhornWorkload("DaemonSet", "longhorn-manager"))
	c.delete(longhornWorkload("Deployment", "longhorn-driver-deployer"))
	for len(c.list(pods(longhornNamespace), "app+in+(longhorn-manager,longhorn-driver-deployer)")) > 0 {
		time.Sleep(period)
	}
	c.delete(longhornWorkload("DaemonSet", "longhorn-csi-plugin"))
	for _, sidecar := range csiSidecars() {
		c.delete(longhornWorkload("Deployment", "csi-"+sidecar))
	}
	for _, kind := range []string{"Volume", "InstanceManager", "EngineImage", "Node"} {
		for _, resource := range c.list(longhornRef(kind, ""), "") {
			c.patch(resource, "", finalizers())
			c.delete(resource.Ref())
		}
	}
	c.delete(sdk.Ref{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass", Name: "longhorn"})
	return c.err
}
