package running

import (
	"encoding/json"
	"slices"
	"time"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/lifecycle"
)

// ManyFailures in a row take the scheduler up to half a minute, which no race at boot does.
// A component that has failed so often counts as broken.
const ManyFailures = 8

// wakingPeriod is the time between routine Checks that may each cost the start of a plugin's process.
const wakingPeriod = 30 * time.Minute

// NewView returns a view with a task for each component. The tasks have no Driver yet.
func NewView(snapshot *catalog.Snapshot) *View {
	v := &View{Snapshot: snapshot, Tasks: map[string]*scheduler.Task{}, Overrides: map[string]Override{}}
	for _, node := range v.Graph.Nodes {
		task := &scheduler.Task{
			Name: node.Name, Revision: v.Revision(node), Stall: node.Stall, Ceiling: node.Ceiling,
			NotApplicable: node.NotApplicable, Fault: node.Fault,
		}
		if plugin := v.Plugins[node.Plugin]; plugin.Info.Stateless && (node.Check != nil || node.Render != nil) {
			task.ReadyPeriod = wakingPeriod
		}
		for _, edge := range node.Edges {
			wait := scheduler.Wait{On: edge.On}
			if edge.Soft {
				wait.Limit = max(v.WaitLimit(edge.On), 1)
			}
			task.Waits = append(task.Waits, wait)
		}
		v.Tasks[node.Name] = task
	}
	return v
}

func (v *View) allTasks() []scheduler.Task {
	tasks := slices.Clone(v.HostTasks)
	for _, node := range v.Graph.Nodes {
		tasks = append(tasks, *v.Tasks[node.Name])
	}
	return tasks
}

// Revision covers all that a component's Apply may act on, but for outputs,
// which the scheduler follows itself.
func (v *View) Revision(node *graph.Node) string {
	declared, _ := json.Marshal(struct { // it all came in as JSON
		Modules, Images, Services []string
		HasObjects                bool
		Objects                   []sdk.Object
	}{node.Modules, node.Images, node.Services, lifecycle.HasObjects(node.Component), node.Objects})
	parts := [][]byte{[]byte(v.Plugins[node.Plugin].Inputs), declared, v.Graph.Contributions(node.Name)}
	for _, capability := range node.Provides {
		parts = append(parts, v.Graph.Contributions(capability))
	}
	return sdk.Fingerprint(parts...)
}
