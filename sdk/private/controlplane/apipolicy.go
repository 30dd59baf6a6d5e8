package controlplane

import (
	_ "embed"
	"maps"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/fileset"
	"keelson.dev/keelson/sdk/private/podsecurity"
)

// AuditDir contains the API server's audit log.
const AuditDir = "/var/log/keelson-audit"

const (
	admissionFlag, admissionFile = "admission-control-config-file", "keelson-admission.yaml"
	auditFlag, auditFile         = "audit-policy-file", "keelson-audit.yaml"
)

//go:embed audit-policy.yaml
var auditPolicy string

// APIPolicy is what every engine has its API server refuse and record.
type APIPolicy struct {
	// Dir is where the server finds the policy's files.
	Dir string
	// PodSecurity is the level of a namespace that has none of its own.
	PodSecurity string
	// Own are the board's flags for the server. They win.
	Own map[string]string
}

// Files returns those that the flags may name.
func (p APIPolicy) Files() []fileset.File {
	return []fileset.File{
		{Path: path.Join(p.Dir, admissionFile), Content: []byte(podsecurity.AdmissionConfig)},
		{Path: path.Join(p.Dir, auditFile), Content: []byte(auditPolicy)},
	}
}

// Flags returns the server's, without those that the board sets.
func (p APIPolicy) Flags() map[string]string {
	flags := map[string]string{}
	if p.enforcesBaseline() {
		flags[admissionFlag] = path.Join(p.Dir, admissionFile)
	}
	// Another policy would overrun so small a log.
	if _, own := p.Own[auditFlag]; !own {
		maps.Copy(flags, map[string]string{
			auditFlag: path.Join(p.Dir, auditFile), "audit-log-path": AuditDir + "/audit.log",
			"audit-log-maxsize": "1", "audit-log-maxbackup": "10", "audit-log-maxage": "365",
		})
	}
	maps.DeleteFunc(flags, func(name, _ string) bool {
		_, own := p.Own[name]
		return own
	})
	return flags
}

func (p APIPolicy) enforcesBaseline() bool {
	file, own := p.Own[admissionFlag]
	disabled := slices.Contains(strings.Split(p.Own["disable-admission-plugins"], ","), "PodSecurity")
	return p.PodSecurity == podsecurity.Baseline && !disabled && (!own || path.Base(file) == admissionFile)
}

// Components keep what Pod Security needs in the cluster.
func (p APIPolicy) Components() []sdk.Component {
	return podsecurity.Components(p.enforcesBaseline())
}

// CipherSuites are those of TLS 1.2 that have forward secrecy and authenticated encryption.
func CipherSuites() []string {
	return []string{
		"TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
		"TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
		"TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305", "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",
	}
}
