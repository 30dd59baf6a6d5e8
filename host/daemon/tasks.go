package daemon

import (
	"encoding/json"
	"slices"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/lifecycle"
)

// tasks turns the graph into the scheduler's work.
func (l *loop) tasks(v *view) []scheduler.Task {
	tasks := l.imageTasks(v)
	behind := behindKubelet(v.Graph)
	for _, node := range v.Graph.Nodes {
		task := scheduler.Task{
			Name: node.Name, Revision: v.revision(node), Stall: node.Stall, Ceiling: node.Ceiling,
			NotApplicable: node.NotApplicable, Fault: node.Fault, Driver: component{l.daemon, v, node},
		}
		if slices.Contains(behind, node) {
			task.Stopped = l.engineHold.reason()
		}
		if l.rebooting && hasStop(node) {
			task.Stopped = "stopped for the reboot"
		}
		for _, edge := range node.Edges {
			if l.holds[edge.On].Kind != removing {
				task.Waits = append(task.Waits, v.wait(edge))
			}
		}
		tasks = append(tasks, l.held(task, component{l.daemon, v, node}))
	}
	return tasks
}

func (v *view) wait(edge graph.Edge) scheduler.Wait {
	if edge.Soft {
		return scheduler.Wait{On: edge.On, Limit: max(v.Patience(edge.On), 1)}
	}
	return scheduler.Wait{On: edge.On}
}

// revision covers all that a component's Apply may act on, but for outputs,
// which the scheduler follows itself.
func (v *view) revision(node *graph.Node) string {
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
