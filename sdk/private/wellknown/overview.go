package wellknown

// Device and OutputOverview name an output that the host answers for. Its value is an [Overview], as JSON.
const (
	Device         = "host.device"
	OutputOverview = "overview"
)

// ReportedPrefix begins the key of an output that is a fact for the device's reports.
const ReportedPrefix = "report."

// ReportedApp, followed by an app's name, is the fact whose value is that app's version.
const ReportedApp = "app."

// The facts of an OS upgrade, which are as in its status.
const (
	FactUpgradePhase   = "upgrade_phase"
	FactUpgradeVersion = "upgrade_version"
	FactUpgradeReason  = "upgrade_reason"
)

// Overview says how the whole device stands.
type Overview struct {
	// Ready and Sentence are what "keelson why" says.
	Ready    bool   `json:"ready"`
	Sentence string `json:"sentence"`
	// Cause names the component that the device waits for. On a ready device, that is a best-effort one, or none.
	Cause string `json:"cause,omitempty"`
	// Detail says what a ready device lacks.
	Detail string `json:"detail,omitempty"`
	// Reported has all components' facts, without [ReportedPrefix]. Of two with one name, the graph's first counts.
	Reported map[string]string `json:"reported,omitempty"`
}
