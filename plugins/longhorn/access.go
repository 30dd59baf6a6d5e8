package longhorn

import (
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
)

// uiCommand is the image's own, less the line of its template that listens on every IPv6 address.
const uiCommand = `set -e
mkdir -p /var/config/nginx
cp -r /etc/nginx/* /var/config/nginx
grep -vi ipv6 /etc/nginx/nginx.conf.template |
  envsubst '${LONGHORN_MANAGER_IP},${LONGHORN_UI_PORT}' >/var/config/nginx/nginx.conf
exec nginx -c /var/config/nginx/nginx.conf -g 'daemon off;'`

// keepOnLoopback has the web interface, which has no login, listen only inside its pod. That needs
// nothing of the kernel, and "kubectl port-forward" still reaches it, for those whom RBAC allows.
func keepOnLoopback(ui sdk.Object) {
	addon.SetEnv(ui, "LONGHORN_UI_PORT", "127.0.0.1:8000") // nginx's "listen" gets it as it is
	manifest.PodSpec(ui).Objects("containers")[0]["command"] = []any{"bash", "-c", uiCommand}
}

// policies keeps other namespaces from Longhorn's APIs, none of which has a login. From 1.12.1 on
// upstream has policies of its own. These select the same pods, and admit all that those do.
func policies(upstream []sdk.Object) []sdk.Object {
	if addon.Find(upstream, "NetworkPolicy", managerRef().Name) != nil {
		return nil
	}
	// The API server calls the webhooks from any control-plane node.
	toWebhooks := sdk.Object{"ports": []any{
		sdk.Object{"protocol": "TCP", "port": 9501}, sdk.Object{"protocol": "TCP", "port": 9502},
	}}
	managers := sdk.Object{"matchLabels": sdk.Object{"app": managerRef().Name}}
	dataPlane := sdk.Object{"matchExpressions": []any{sdk.Object{
		"key": group + "/component", "operator": "In",
		"values": []any{"instance-manager", "backing-image-manager", "backing-image-data-source"},
	}}}
	return []sdk.Object{
		policy("keelson-longhorn-manager", managers, fromLonghorn(), toWebhooks),
		policy("keelson-longhorn-data", dataPlane, fromLonghorn()),
	}
}

func fromLonghorn() sdk.Object {
	return sdk.Object{"from": []any{sdk.Object{"podSelector": sdk.Object{}}}}
}

func policy(name string, pods sdk.Object, ingress ...any) sdk.Object {
	return sdk.Object{
		"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
		"metadata": sdk.Object{"namespace": namespace, "name": name},
		"spec":     sdk.Object{"podSelector": pods, "policyTypes": []any{"Ingress"}, "ingress": ingress},
	}
}
