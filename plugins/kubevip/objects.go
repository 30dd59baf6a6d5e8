package kubevip

import (
	"strings"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

const (
	imageRepository = "ghcr.io/kube-vip/kube-vip"
	addressLease    = "plndr-cp-lock"
	// A survivor takes the address within the lease and two retries. The holder
	// has long enough to renew that an election in etcd does not cost it the Lease.
	leaseSeconds, renewSeconds, retrySeconds = "7", "5", "1"
)

func coreRef(kind, name string) sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: kind, Namespace: namespace, Name: name}
}

func accountRef() sdk.Ref { return coreRef("ServiceAccount", name) }

// tokenSecret is filled in by the controller manager. A static pod can have no
// projected token, and one that expires would not outlast a year on the shelf.
func tokenSecret() sdk.Object {
	secret := addonkit.NewObject(coreRef("Secret", tokenName), sdk.Object{"type": "kubernetes.io/service-account-token"})
	secret.Set(name, "metadata", "annotations", "kubernetes.io/service-account.name")
	return secret
}

// pool uses one key, since the cloud provider ignores ranges once it finds subnets.
func pool(ranges []addressRange) sdk.Object {
	var texts []string
	for _, r := range ranges {
		texts = append(texts, r.String())
	}
	return addonkit.NewObject(addon.ConfigMap(namespace, "kubevip"), sdk.Object{
		"data": sdk.Object{"range-global": strings.Join(texts, ",")},
	})
}

func variables(pairs ...string) []sdk.Object {
	var all []sdk.Object
	for i := 0; i < len(pairs); i += 2 {
		all = append(all, sdk.Object{"name": pairs[i], "value": pairs[i+1]})
	}
	return all
}

func podTemplate(c config, version addon.Version) sdk.Object {
	env := variables(
		"vip_arp", "true", "vip_leaderelection", "true", "cp_namespace", namespace,
		"vip_leaseduration", leaseSeconds, "vip_renewdeadline", renewSeconds, "vip_retryperiod", retrySeconds,
		// Its own API server, which needs no floating address.
		"kubernetes_addr", localServer,
		// Without this it exits while the cable is out, and is in back-off when the cable returns.
		"vip_allow_interface_not_up", "true",
		// One for each family, since services get their masks from it too.
		"vip_subnet", "32,128",
	)
	if c.Address.IsValid() {
		env = append(env, variables("cp_enable", "true", "address", c.Address.String(), "port", apiPort,
			"vip_leasename", addressLease)...)
	}
	if len(c.Ranges) > 0 {
		env = append(env, variables("svc_enable", "true", "svc_leasename", "plndr-svcs-lock")...)
	}
	return addonkit.NewObject(coreRef("Pod", name), sdk.Object{"spec": sdk.Object{
		"hostNetwork": true, "priorityClassName": "system-node-critical",
		"containers": []sdk.Object{{
			"name": name, "image": imageRepository + ":" + version.Tag(), "imagePullPolicy": "IfNotPresent",
			// By default it serves metrics on every address.
			"args": []string{"manager", "--prometheusHTTPServer="}, "env": env,
			"securityContext": sdk.Object{"capabilities": sdk.Object{
				"add": []string{"NET_ADMIN", "NET_RAW"}, "drop": []string{"ALL"},
			}},
			"volumeMounts": []sdk.Object{{"name": "kubeconfig", "mountPath": "/etc/kubernetes/admin.conf", "readOnly": true}},
		}},
		"volumes": []sdk.Object{{"name": "kubeconfig", "hostPath": sdk.Object{"path": kubeconfigFile, "type": "File"}}},
	}})
}
