// Package sdk is the contract between Keelson and its plugins.
//
// A plugin reads its table of the board's config and describes components. The
// host puts every plugin's components into one graph, starts each as soon as
// what it needs is ready, and keeps it ready from then on. Most plugins are one
// [Definition] handed to serve.Plugin, and many components need no code at
// all: a [Component] can name the modules, images, services and Kubernetes
// objects that it consists of.
//
// Where code is needed, it reaches the device through [Host]. The host notes
// what a Check reads there and calls it again when any of that changes, so a
// plugin has no watches, polling loops, retries or deadlines of its own.
//
// Beside this package, a plugin needs serve for its main function and plugintest
// for its tests. Packages manifest, addon, cni, liveness and upgrade each help
// with one kind of plugin. Nothing under sdk/private is for vendors.
//
// The SDK grows by new fields, new functions and new methods on the interfaces
// in [Host], which only Keelson implements. Use field names in struct literals.
package sdk
