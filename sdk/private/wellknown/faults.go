package wellknown

// Faults is a source of outputs that the host answers for. Each key is a component that applies to this node, or a
// [PluginNode], and its value is why that is excluded, or "". It tells one that is broken from one that is not there.
const Faults = "host.faults"

// PluginNode names what stands for an enabled plugin that has no description.
func PluginNode(plugin string) string { return "plugin/" + plugin }
