// Package contract tests that the host in memory, which plugins are tested
// against, behaves like the real one. The contract is written once, as steps that
// a plugin takes, and that plugin runs on both hosts. The package has only tests.
//
// The real host has a real API server here, but no containerd, kubelet or init
// system. So Runtime, Services, Kube.Stream, the readiness of workloads and changes
// to the network, mounts and devices are left to their own packages' tests.
package contract
