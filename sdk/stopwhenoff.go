package sdk

// PluginOff takes contributions of [StopWhenOff]. The host itself reads them.
const PluginOff = "plugin-off"

// StopWhenOff names services that must not run once the config has turned their plugin off, such as one that lets
// people in. Any other service is left running. A plugin that only crashes or fails to start keeps these too.
type StopWhenOff struct {
	// Services are names in the init system.
	Services []string `json:"services"`
}

// Contribution addresses the services to [PluginOff].
func (s StopWhenOff) Contribution() Contribution { return Contribute(PluginOff, s) }
