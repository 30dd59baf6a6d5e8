package cdi

import (
	"context"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

func (i *install) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	resource, err := addon.Lookup(ctx, host, resourceRef())
	if resource == nil {
		return sdk.Waiting("%s to exist", resourceRef()), err
	}
	proxied, err := checkProxy(ctx, host, resource)
	if err != nil {
		return sdk.Status{}, err
	}
	deployed, err := checkDeployed(ctx, host, resource)
	if err != nil {
		return sdk.Status{}, err
	}
	reported, err := i.release.Reports(ctx, host, resource, "operatorVersion", "targetVersion", "observedVersion")
	return sdk.All(reported, deployed, proxied), err
}

// checkDeployed accepts Degraded while another node is down, since CDI sets it for any replica that is not
// ready. ReadyWhen makes sure that each service still runs.
func checkDeployed(ctx context.Context, host *sdk.Host, resource sdk.Object) (sdk.Status, error) {
	status := addon.Deployed(resource)
	working := sdk.All(addon.Condition(resource, "Available", "True"), addon.Condition(resource, "Progressing", "False"))
	if status.Ready || !working.Ready || resource.String("status", "phase") != "Deployed" {
		return status, nil
	}
	peer, err := addon.AbsentPeer(ctx, host)
	if peer == "" {
		return status, err
	}
	return sdk.Ready().WithWarning("CDI reports Degraded because node %s is down", peer), nil
}

// checkProxy looks where importers take their proxy from, since the resource
// does not say which of its generations is in force. It quotes no address,
// which may contain a password.
func checkProxy(ctx context.Context, host *sdk.Host, resource sdk.Object) (sdk.Status, error) {
	ref := sdk.Ref{APIVersion: apiVersion, Kind: "CDIConfig", Name: "config"}
	inForce, err := addon.Lookup(ctx, host, ref)
	if inForce == nil {
		return sdk.Waiting("%s to exist", ref), err
	}
	for _, key := range []string{"HTTPProxy", "HTTPSProxy", "noProxy"} {
		if inForce.String("status", "importProxy", key) != resource.String("spec", "config", "importProxy", key) {
			return sdk.Waiting("%s to show the new import proxy setting %s", ref, key), nil
		}
	}
	return sdk.Ready(), nil
}
