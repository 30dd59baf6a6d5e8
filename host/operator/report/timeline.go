package report

import (
	"cmp"
	"slices"
)

// Timeline is the components that have started, in that order. Times are
// seconds since the host started.
type Timeline struct {
	Spans []Span
	End   float64
}

// Span is the time from a component's start until it was first ready.
type Span struct {
	Name                string
	Start, Applied, End float64
	// Unfinished spans end now.
	Unfinished bool
	// Critical spans are those that the device's readiness waited for, one after another.
	Critical bool

	waitsFor []Edge
	required bool
}

// Timeline returns where the time of this boot went.
func (d *Device) Timeline() Timeline {
	var t Timeline
	for _, c := range d.Components {
		if c.StartedAt == 0 {
			continue
		}
		end := cmp.Or(c.ReadyAt, d.Now)
		t.End = max(t.End, end)
		t.Spans = append(t.Spans, Span{
			Name: c.Name, Start: c.StartedAt, Applied: min(cmp.Or(c.AppliedAt, end), end), End: end,
			Unfinished: c.ReadyAt == 0, waitsFor: c.Edges, required: c.Required,
		})
	}
	slices.SortStableFunc(t.Spans, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	t.markCriticalPath()
	return t
}

// markCriticalPath goes back from the last required component, each time to
// the last that it waited for.
func (t Timeline) markCriticalPath() {
	for span := t.last(func(s Span) bool { return s.required }); span != nil; {
		span.Critical = true
		edges := span.waitsFor
		span = t.last(func(s Span) bool {
			return !s.Critical && slices.ContainsFunc(edges, func(e Edge) bool { return e.On == s.Name })
		})
	}
}

func (t Timeline) last(among func(Span) bool) *Span {
	var last *Span
	for i, span := range t.Spans {
		if among(span) && (last == nil || span.End >= last.End) {
			last = &t.Spans[i]
		}
	}
	return last
}

func (t Timeline) nameWidth() int {
	width := 0
	for _, span := range t.Spans {
		width = max(width, len(span.Name))
	}
	return width
}
