package multus

import (
	"cmp"
	"context"
	"encoding/json"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/cni"
)

const attachmentGroup = "k8s.cni.cncf.io"

type attachments []attachment

// component is there even with no attachment, so that the last one is pruned.
func (all attachments) component() sdk.Component {
	return sdk.Component{
		Name:    "multus-attachments",
		Scope:   sdk.ClusterScope,
		Roles:   addon.WorkloadRoles(),
		Needs:   []string{name, localName},
		After:   []string{dhcpName},
		Objects: all.objects(nil),
		Render:  all.render,
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			folders, err := cni.EngineFolders(ctx, host)
			if err != nil {
				return sdk.Status{}, err
			}
			return folders.CheckPlugins(ctx, host, all.plugins()...)
		},
	}
}

func (all attachments) plugins() []string {
	var plugins []string
	for _, a := range all {
		plugins = append(plugins, a.plugins()...)
	}
	return plugins
}

func (all attachments) render(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	members, err := host.Facts.Cluster(ctx)
	if err != nil || members.Size() > 1 {
		return all.objects(nil), err
	}
	node, err := host.Facts.Node(ctx)
	return all.objects(&node), err
}

// objects fills in the facts of a cluster's only node. With several, no one
// config is right for all; an attachment that has none makes Multus read the
// node's own file.
func (all attachments) objects(only *sdk.NodeFacts) []sdk.Object {
	objects := []sdk.Object{}
	for _, a := range all {
		object := addonkit.NewObject(a.ref(), nil)
		if a.Resource != "" {
			object.Set(a.Resource, "metadata", "annotations", "k8s.v1.cni.cncf.io/resourceName")
		}
		switch {
		case only != nil:
			object.Set(a.text(*only), "spec", "config")
		case !a.perNode():
			object.Set(a.text(sdk.NodeFacts{}), "spec", "config")
		}
		objects = append(objects, object)
	}
	return objects
}

func (a attachment) ref() sdk.Ref {
	return sdk.Ref{
		APIVersion: attachmentGroup + "/v1", Kind: "NetworkAttachmentDefinition", Namespace: cmp.Or(a.Namespace, "default"),
		Name: a.Name,
	}
}

// text is the attachment's CNI config on one node.
func (a attachment) text(node sdk.NodeFacts) string {
	// 0.3.1 is the version that every plugin speaks.
	config := sdk.Object{"cniVersion": "0.3.1", "name": a.Name}
	config.Merge(a.Config)
	text, _ := json.Marshal(config) // it was decoded from JSON
	return placeholder.ReplaceAllStringFunc(string(text), func(found string) string {
		quoted, _ := json.Marshal(values(node)[found]) // a string always marshals
		return string(quoted[1 : len(quoted)-1])
	})
}
