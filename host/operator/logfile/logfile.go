// Package logfile opens the host's log file.
package logfile

import "keelson.dev/keelson/host/operator/logs"

// New is [logs.NewWriter].
func New(path string, limit int64) *logs.Writer { return logs.NewWriter(path, limit) }
