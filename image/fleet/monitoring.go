package fleet

import _ "embed" // for the two files

// Alerts is a file of Prometheus alert rules.
//
//go:embed alerts.yaml
var Alerts string

// Dashboard is a Grafana dashboard, as JSON.
//
//go:embed dashboard.json
var Dashboard string
