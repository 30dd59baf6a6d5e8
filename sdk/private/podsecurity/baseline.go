package podsecurity

import (
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// What baseline allows in every supported version of Kubernetes.
const (
	safeCapabilities = `AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE
		SETFCAP SETGID SETPCAP SETUID SYS_CHROOT`
	safeSysctls = `kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.tcp_syncookies
		net.ipv4.ping_group_range net.ipv4.ip_unprivileged_port_start net.ipv4.ip_local_reserved_ports
		net.ipv4.tcp_keepalive_time net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_intvl
		net.ipv4.tcp_keepalive_probes net.ipv4.tcp_rmem net.ipv4.tcp_wmem`
	safeSELinuxTypes = "container_t container_init_t container_kvm_t container_engine_t"

	appArmorPrefix = "container.apparmor.security.beta.kubernetes.io/"
)

func among(list, word string) bool { return slices.Contains(strings.Fields(list), word) }

func exceeds(object sdk.Object) bool { return Excess(object) != "" }

// Excess names a field with which an object asks for more than baseline allows, if it has one. It goes by
// the names of fields, so that it also finds them in a custom resource that describes pods.
func Excess(object sdk.Object) string {
	return excessIn(sdk.Object{"spec": object.Get("spec"), "annotations": object.Get("metadata", "annotations")})
}

func excessIn(parent sdk.Object) (first string) {
	note := func(field string) {
		if field != "" && (first == "" || field < first) {
			first = field
		}
	}
	for key := range parent {
		if isExcess(parent, key) {
			note(key)
		}
		note(excessIn(parent.Object(key)))
		for _, element := range parent.Objects(key) {
			note(excessIn(element))
		}
	}
	return first
}

func isExcess(parent sdk.Object, key string) bool {
	field := parent.Object(key)
	switch key {
	case "hostNetwork", "hostPID", "hostIPC", "hostProcess", "privileged":
		return parent.Bool(key)
	case "hostPath", "hostDisk":
		return parent[key] != nil
	case "hostPort":
		return parent.Int(key) != 0
	case "httpGet", "tcpSocket":
		return field.String("host") != ""
	case "procMount":
		return parent.String(key) == "Unmasked"
	case "seccompProfile", "appArmorProfile":
		return field.String("type") == "Unconfined"
	case "seLinuxOptions":
		kind := field.String("type")
		return field.String("user")+field.String("role") != "" || (kind != "" && !among(safeSELinuxTypes, kind))
	case "capabilities":
		return slices.ContainsFunc(field.Strings("add"), func(name string) bool { return !among(safeCapabilities, name) })
	case "sysctls":
		return slices.ContainsFunc(parent.Objects(key), func(s sdk.Object) bool {
			return !among(safeSysctls, s.String("name"))
		})
	}
	return strings.HasPrefix(key, appArmorPrefix) && parent.String(key) == "unconfined"
}
