package sdk

import "keelson.dev/keelson/sdk/private/wellknown"

// WithReported adds a fact to the device's reports, if it sends any: WithReported("acme_firmware", "2.1").
//
// The name has lower-case letters, digits and underscores, and should begin with the plugin's. The value has up to
// 200 bytes. It should seldom change, since each new one makes a new time series. The exception is a name that ends
// in "_time", whose value is a moment by the device's clock, in RFC 3339. An empty value is not reported.
//
// A fact is an output. So it is published while the component is ready, and the last one stays while it is not.
func (s Status) WithReported(name, value string) Status {
	return s.WithOutput(wellknown.ReportedPrefix+name, value)
}
