package assetdir

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/kubeobject"
	"keelson.dev/keelson/sdk/private/podsecurity"
)

const (
	// secrets is where each container has its keys.
	secrets       = "/etc/kubernetes/secrets/"
	etcdClientURL = "https://127.0.0.1:2379"
	etcdPeerURL   = "https://127.0.0.1:2380"
	etcdDir       = "/var/lib/etcd"
)

// flags are without their leading dashes.
type flags map[string]string

// program is one of the control plane's, in both its forms.
type program struct {
	name, image, cpu string
	flags            flags
	// temporary and hosted are the flags of only one form.
	temporary, hosted flags
	// probe succeeds once the hosted one can take over.
	probe sdk.Object
	// env is the hosted one's.
	env []sdk.Object
}

func policy() controlplane.APIPolicy {
	return controlplane.APIPolicy{Dir: secrets, PodSecurity: podsecurity.Baseline}
}

// apiServer has both forms listen on one port. The temporary one takes the
// loopback address, and so this node's own clients, for as long as it runs.
func (o Options) apiServer() program {
	p := program{
		name: APIServer, image: o.Images[APIServer], cpu: "250m",
		flags: flags{
			"allow-privileged":                   "true",
			"authorization-mode":                 "Node,RBAC",
			"client-ca-file":                     secrets + "ca.crt",
			"enable-admission-plugins":           "NodeRestriction",
			"encryption-provider-config":         secrets + encryptionFile,
			"etcd-servers":                       cmp.Or(strings.Join(o.Etcd.Servers, ","), etcdClientURL),
			"kubelet-certificate-authority":      secrets + "ca.crt",
			"kubelet-client-certificate":         secrets + "apiserver-kubelet-client.crt",
			"kubelet-client-key":                 secrets + "apiserver-kubelet-client.key",
			"kubelet-preferred-address-types":    "InternalIP,ExternalIP,Hostname",
			"permit-port-sharing":                "true",
			"profiling":                          "false",
			"proxy-client-cert-file":             secrets + "front-proxy-client.crt",
			"proxy-client-key-file":              secrets + "front-proxy-client.key",
			"requestheader-allowed-names":        "front-proxy-client",
			"requestheader-client-ca-file":       secrets + "front-proxy-ca.crt",
			"requestheader-extra-headers-prefix": "X-Remote-Extra-",
			"requestheader-group-headers":        "X-Remote-Group",
			"requestheader-username-headers":     "X-Remote-User",
			"secure-port":                        fmt.Sprint(controlplane.APIPort),
			"service-account-issuer":             "https://kubernetes.default.svc." + o.Cluster.Domain,
			"service-account-key-file":           secrets + "sa.pub",
			"service-account-signing-key-file":   secrets + "sa.key",
			"service-cluster-ip-range":           o.Cluster.ServiceSubnets().String(),
			"tls-cert-file":                      secrets + "apiserver.crt",
			"tls-cipher-suites":                  strings.Join(controlplane.CipherSuites(), ","),
			"tls-private-key-file":               secrets + "apiserver.key",
		},
		// With a reconciler it would take the Service's endpoint with it as it goes.
		temporary: flags{"bind-address": "127.0.0.1", "advertise-address": "127.0.0.1", "endpoint-reconciler-type": "none"},
		hosted:    flags{"advertise-address": "$(POD_IP)"},
		env: []sdk.Object{{
			"name": "POD_IP", "valueFrom": sdk.Object{"fieldRef": sdk.Object{"apiVersion": "v1", "fieldPath": "status.podIP"}},
		}},
		probe: sdk.Object{"scheme": "HTTPS", "port": controlplane.APIPort, "path": "/readyz"},
	}
	maps.Copy(p.flags, policy().Flags())
	// Both run for a while, and each rotates its own log.
	p.temporary["audit-log-path"] = controlplane.AuditDir + "/bootstrap.log"
	if len(o.Etcd.Servers) == 0 || len(o.Etcd.CA) > 0 {
		maps.Copy(p.flags, flags{
			"etcd-cafile": secrets + "etcd-ca.crt", "etcd-certfile": secrets + "etcd-client.crt",
			"etcd-keyfile": secrets + "etcd-client.key",
		})
	}
	return p
}

// controller is a client of the API server, whose temporary form needs no port.
func (o Options) controller(name, cpu string, port int) program {
	kubeconfig := secrets + "kubeconfig-" + name
	return program{
		name: name, image: o.Images[name], cpu: cpu,
		flags:     flags{"kubeconfig": kubeconfig, "profiling": "false"},
		temporary: flags{"secure-port": "0"},
		hosted: flags{
			"bind-address": "127.0.0.1", "secure-port": fmt.Sprint(port),
			"authentication-kubeconfig": kubeconfig, "authorization-kubeconfig": kubeconfig,
		},
		probe: sdk.Object{"scheme": "HTTPS", "host": "127.0.0.1", "port": port, "path": "/healthz"},
	}
}

func (o Options) scheduler() program { return o.controller(Scheduler, "100m", 10259) }

func (o Options) controllerManager() program {
	p := o.controller(ControllerManager, "200m", 10257)
	maps.Copy(p.flags, flags{
		"allocate-node-cidrs":              "true",
		"cluster-cidr":                     o.Cluster.PodSubnets().String(),
		"cluster-signing-cert-file":        secrets + "ca.crt",
		"cluster-signing-key-file":         secrets + "ca.key",
		"root-ca-file":                     secrets + "ca.crt",
		"service-account-private-key-file": secrets + "sa.key",
		"service-cluster-ip-range":         o.Cluster.ServiceSubnets().String(),
		"use-service-account-credentials":  "true",
		// Each controller makes an account and a token as it starts, one after another.
		"kube-api-qps": "200", "kube-api-burst": "400",
	})
	return p
}

// etcdPod listens on the loopback address alone, so that the node's own may change.
func (o Options) etcdPod() sdk.Object {
	p := program{name: Etcd, image: o.Images[Etcd], flags: flags{
		"name": Etcd, "data-dir": etcdDir, "initial-cluster": Etcd + "=" + etcdPeerURL, "snapshot-count": "10000",
		"listen-client-urls": etcdClientURL, "advertise-client-urls": etcdClientURL,
		"listen-peer-urls": etcdPeerURL, "initial-advertise-peer-urls": etcdPeerURL,
	}}
	for _, side := range []string{"", "peer-"} {
		maps.Copy(p.flags, flags{
			side + "client-cert-auth": "true", side + "trusted-ca-file": secrets + "etcd-ca.crt",
			side + "cert-file": secrets + "etcd.crt", side + "key-file": secrets + "etcd.key",
		})
	}
	spec := p.podSpec(nil, bootstrapSecrets())
	container := spec.Objects("containers")[0]
	container["resources"] = sdk.Object{"requests": sdk.Object{"cpu": "100m", "memory": "100Mi"}}
	container["volumeMounts"] = append(container.Objects("volumeMounts"), sdk.Object{"name": "data", "mountPath": etcdDir})
	spec["volumes"] = append(spec.Objects("volumes"), sdk.Object{
		"name": "data", "hostPath": sdk.Object{"path": etcdDir, "type": "DirectoryOrCreate"},
	})
	return kubeobject.New("v1", "Pod", namespace, Etcd, sdk.Object{"spec": spec})
}
