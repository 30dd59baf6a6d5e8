package engine

// StopLast, set to "true" among a pod's annotations, has it stopped after all
// other pods. It is for the datastore, without which an API server hangs.
const StopLast = "keelson.dev/stop-last"
