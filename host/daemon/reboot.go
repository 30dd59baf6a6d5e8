package daemon

import (
	"context"
	"time"

	"keelson.dev/keelson/host/scheduler/progress"
)

// importPatience is not long, since an import that is cut off goes on in the next boot.
const importPatience = time.Minute

// afterImports is a plugin's way to reboot. It first lets imports in flight end,
// so that a node's state is at rest when an engine saves it.
type afterImports struct{ power }

func (p afterImports) Reboot(ctx context.Context, reason string) error {
	for began := time.Now(); time.Since(began) < importPatience && ctx.Err() == nil; time.Sleep(watchPeriod) {
		imports := p.daemon.view.Load().images.Imports()
		if len(imports) == 0 {
			break
		}
		progress.Report(ctx, "the import of "+imports[0].Image+" to end, before the reboot", imports[0].Image)
	}
	return p.power.Reboot(ctx, reason)
}
