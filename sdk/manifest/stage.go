package manifest

// StageAnnotation orders the objects of one manifests folder. Its value is a
// whole number, by default 0. A stage is applied once all lower ones are ready.
const StageAnnotation = "keelson.dev/stage"
