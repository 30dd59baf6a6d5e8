package assetdir

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

const (
	namespace = "kube-system"
	// account exists before the controller manager has made the default one.
	account = "control-plane"
)

func bootstrapSecrets() sdk.Object {
	return sdk.Object{"hostPath": sdk.Object{"path": SecretsPath, "type": "Directory"}}
}

func (p program) podSpec(more flags, secretsVolume sdk.Object) sdk.Object {
	all := maps.Clone(p.flags)
	maps.Copy(all, more)
	command := []string{p.name}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		command = append(command, "--"+name+"="+all[name])
	}
	secretsVolume["name"] = "secrets"
	volumes := []sdk.Object{secretsVolume}
	mounts := []sdk.Object{{"name": "secrets", "mountPath": strings.TrimSuffix(secrets, "/"), "readOnly": true}}
	if p.name == APIServer {
		folder := sdk.Object{"path": controlplane.AuditDir, "type": "DirectoryOrCreate"}
		volumes = append(volumes, sdk.Object{"name": "audit", "hostPath": folder})
		mounts = append(mounts, sdk.Object{"name": "audit", "mountPath": controlplane.AuditDir})
	}
	return sdk.Object{
		"hostNetwork":       true,
		"priorityClassName": "system-node-critical",
		"securityContext":   sdk.Object{"seccompProfile": sdk.Object{"type": "RuntimeDefault"}},
		"volumes":           volumes,
		"containers": []sdk.Object{{
			"name": p.name, "image": p.image, "imagePullPolicy": "IfNotPresent", "command": command,
			"volumeMounts": mounts,
		}},
	}
}

// temporaryPod asks for no CPU, since a small board has no room to grant it twice.
func (p program) temporaryPod() sdk.Object {
	spec := p.podSpec(p.temporary, bootstrapSecrets())
	// An API server would wait for every open watch to end, and none of them has data.
	spec["terminationGracePeriodSeconds"] = 1
	return kubeobject.New("v1", "Pod", namespace, "bootstrap-"+p.name, sdk.Object{"spec": spec})
}

func (p program) daemonSet() sdk.Object {
	spec := p.podSpec(p.hosted, sdk.Object{"secret": sdk.Object{"secretName": p.name, "defaultMode": 0o400}})
	spec.Merge(sdk.Object{
		"serviceAccountName": account, "automountServiceAccountToken": false, "terminationGracePeriodSeconds": 10,
		"nodeSelector": sdk.Object{controlplane.NodeLabel: ""}, "tolerations": []sdk.Object{{"operator": "Exists"}},
	})
	alive := p.probe.Clone()
	alive["path"] = strings.Replace(alive.String("path"), "readyz", "livez", 1)
	container := spec.Objects("containers")[0]
	container.Merge(sdk.Object{
		"resources":     sdk.Object{"requests": sdk.Object{"cpu": p.cpu, "memory": controlplane.MemoryRequests()[p.name]}},
		"startupProbe":  sdk.Object{"httpGet": p.probe, "periodSeconds": 1, "timeoutSeconds": 15, "failureThreshold": 600},
		"livenessProbe": sdk.Object{"httpGet": alive, "periodSeconds": 10, "timeoutSeconds": 15, "failureThreshold": 8},
	})
	if p.env != nil {
		container["env"] = p.env
	}
	labels := sdk.Object{"tier": "control-plane", "k8s-app": p.name}
	return kubeobject.New("apps/v1", "DaemonSet", namespace, p.name, sdk.Object{"spec": sdk.Object{
		"selector": sdk.Object{"matchLabels": labels},
		"template": sdk.Object{"metadata": sdk.Object{"labels": labels}, "spec": spec},
	}})
}

// secret contains the files that the program's flags name, and no others.
func (p program) secret(files Files) sdk.Object {
	data := sdk.Object{}
	for _, value := range p.flags {
		if name, isSecret := strings.CutPrefix(value, secrets); isSecret {
			data[name] = base64.StdEncoding.EncodeToString(files.secretFile(name))
		}
	}
	return kubeobject.New("v1", "Secret", namespace, p.name, sdk.Object{"data": data})
}
