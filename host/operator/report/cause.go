package report

// Cause returns the name of the component that the device waits for, and its sentence. On a ready device, that is a
// best-effort one. Both are empty if nothing is outstanding.
func (d *Device) Cause() (name, sentence string) {
	awaited := d.outstanding()
	if len(awaited) == 0 {
		awaited = d.where(func(c Component) bool { return !c.Settled() })
	}
	if len(awaited) == 0 {
		return "", ""
	}
	cause := d.rootCause(awaited)
	return cause.Name, cause.sentence()
}
