package manifest

// StageAnnotation orders the objects of one manifests folder. Its value is a
// whole number, by default 0. A stage is applied once all lower ones are ready.
const StageAnnotation = "keelson.dev/stage"

// Annotations that the manifests plugin sets for the host.
const (
	// LateWebhookAnnotation, set to "true", marks a webhook configuration that cannot
	// answer before a later stage has run. It is made after its set's custom resources.
	LateWebhookAnnotation = "keelson.dev/after-resources"
	// RestartAnnotation contains a digest of what a pod reads when it starts. A pod is
	// replaced when it changes.
	RestartAnnotation = "keelson.dev/restart"
)
