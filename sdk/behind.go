package sdk

// OutputBehind is an output of [KubernetesVersion]. "true" says that the node is
// ready, but its control plane has yet to reach the image's version, as while it
// waits for a peer. The cluster's add-ons stay as they are until it has.
const OutputBehind = "behind"
