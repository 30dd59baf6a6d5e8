package plugins

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"keelson.dev/keelson/sdk"
)

func TestHowLongAStatelessPluginStays(t *testing.T) {
	const brief, long = 5 * time.Second, 100 * time.Second
	for name, c := range map[string]struct{ unused, recheck, want time.Duration }{
		"called rarely":         {5 * time.Minute, 0, brief},
		"called often":          {time.Minute, 0, long},
		"with a recheck soon":   {5 * time.Minute, time.Minute, long},
		"with a recheck, later": {5 * time.Minute, 2 * time.Minute, brief},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newProcess(&Supervisor{options: Options{Timing: Timing{}.withDefaults()}}, "light", Limits{}, nil)
				wanted, running := make(chan struct{}), &instance{info: sdk.Info{Stateless: true}}
				running.life, running.end = context.WithCancelCause(t.Context())
				p.wanted, p.lastUsed = wanted, time.Now()
				go func() { <-wanted; p.setState(running, nil) }()
				component := sdk.Component{Check: func(context.Context, *sdk.Host) (sdk.Status, error) {
					return sdk.Ready().WithRecheck(c.recheck), nil
				}}
				p.stayForRecheck(&component)

				time.Sleep(c.unused)
				if _, err := component.Check(t.Context(), nil); err != nil {
					t.Fatal(err)
				}
				called := time.Now()
				for p.sleepIfUnused(running) == nil {
					time.Sleep(time.Second)
				}
				if stayed := time.Since(called); stayed != c.want {
					t.Errorf("it stayed for %s, want %s", stayed, c.want)
				}
			})
		})
	}
}
