package catalog

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// bestEffortGrace is how long a boot waits for best-effort plugins once it has
// the required ones, by which it has measured how slow the device is.
const bestEffortGrace = 3 * time.Second

// askAll asks the named plugins at once.
func (c *Catalog) askAll(ctx context.Context, names []string, wait Wait) {
	began, answers := time.Now(), map[string]<-chan *Plugin{}
	for _, name := range names {
		if old := c.entries[name]; old != nil {
			entry, answer := *old, make(chan *Plugin, 1) // snapshots still show the old one
			answers[name] = answer
			go func() {
				c.describe(ctx, &entry)
				answer <- &entry
			}()
		}
	}
	for name, answer := range answers {
		if wait == ForAll || c.config.Plugins[name].Required {
			c.entries[name] = <-answer
			delete(answers, name)
		}
	}
	grace, cancel := context.WithTimeout(ctx, max(bestEffortGrace, time.Since(began)))
	defer cancel()
	for name, answer := range answers {
		select {
		case c.entries[name] = <-answer:
		case <-grace.Done():
			c.leaveLate(name, answer)
		}
	}
}

func (c *Catalog) leaveLate(name string, answer <-chan *Plugin) {
	if len(answer) > 0 {
		c.entries[name] = <-answer
		return
	}
	entry := *c.entries[name]
	if entry.Inputs == "" {
		entry.Fault = fmt.Sprintf("plugin %s has not described itself yet, and the boot goes on without it", name)
	} else {
		entry.Stale = fmt.Sprintf("plugin %s has not answered yet", name)
	}
	c.entries[name], c.late[name] = &entry, answer
}

// collectLate waits for the answers that are owed, and returns the names that owed none.
func (c *Catalog) collectLate(names []string) (others []string) {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		answer, owed := c.late[name]
		if owed {
			c.entries[name] = <-answer
			delete(c.late, name)
		}
		return owed
	})
}
