package localstorage

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// folderPlan finds a node's work. A folder is made only for a claim that has no volume, and erased only for a volume
// that is discarded. Where the disk and the cluster disagree in any other way, both are left as they are.
type folderPlan struct {
	work
	cluster
	host  *sdk.Host
	disks disks
	node  sdk.Object
	// report has only what is on the disk already, so it takes a second round to tell of a repair.
	report report
}

func planFolders(ctx context.Context, host *sdk.Host) (_ work, err error) {
	p := folderPlan{host: host, report: report{Made: map[string]place{}}}
	if p.cluster, err = readCluster(ctx, host); err != nil {
		return work{}, err
	}
	handed, err := p.watchDisks(ctx)
	if err != nil {
		return work{}, err
	}
	used, _ := store.Exists(host, systemDir) // readDisks reports one that cannot be read
	if !used && len(handed)+len(p.waiting) == 0 && !slices.ContainsFunc(p.volumes, volume.isOurs) {
		return work{}, nil
	}
	if p.disks, err = readDisks(host); err != nil {
		return work{}, err
	}
	if p.node, err = host.OwnNode(ctx); err != nil {
		return work{}, err
	}
	p.clearPartial()
	for _, c := range p.waiting {
		p.serve(c, handed)
	}
	for _, v := range p.volumes {
		err = errors.Join(err, p.keep(ctx, v))
	}
	p.warnOfUnknown()
	p.publish()
	return p.work, err
}

// watchDisks returns the data disks that are for local volumes.
func (p *folderPlan) watchDisks(ctx context.Context) ([]string, error) {
	handed, err := datadisk.LocalStorage.Disks(ctx, p.host)
	if err == nil && len(handed) > 0 {
		err = p.host.Watch.Mounts(ctx)
	}
	return handed, err
}

func (p *folderPlan) clearPartial() {
	for _, partial := range p.disks.partial {
		p.repair(func(context.Context) error { return store.Erase(p.host, partial) }, "%s is left over", partial)
	}
	for _, err := range p.disks.unreadable {
		p.warn("cannot look at the volumes: %v", err)
	}
}

func (p *folderPlan) serve(c claim, handed []string) {
	if c.node() != p.node.Ref().Name || c.refusal() != "" {
		return
	}
	if at, made := p.disks.find(c.volumeName()); made {
		p.report.Made[c.volumeName()] = at
		return
	}
	at, err := p.disks.choose(p.host, handed, c.class.String("parameters", diskParameter))
	if err != nil {
		p.warn("%s gets no volume: %v", c.Ref(), err)
		return
	}
	p.repair(func(context.Context) error { return at.makeFolder(p.host, c.volumeName()) }, "%s has no folder", c.Ref())
}

func (p *folderPlan) keep(ctx context.Context, v volume) error {
	at, ours := v.place()
	switch exists := p.disks.has(at, v.name()); {
	case !ours:
	case !v.isOn(p.node) && exists:
		return p.adopt(ctx, v)
	case !v.isOn(p.node):
	case !p.disks.isPresent(at):
		p.warn("the volume of claim %s is in %s, whose disk is missing", v.claimName(), v.folder())
	case v.isDiscarded() && exists:
		p.repair(func(context.Context) error { return at.eraseFolder(p.host, v.name()) },
			"claim %s was deleted, and %s has yet to be erased", v.claimName(), v.folder())
	case v.isDiscarded():
		p.report.Erased = append(p.report.Erased, v.name())
	case !exists:
		p.warn("%s, the volume of claim %s, is gone: restore it, or delete the claim to start empty",
			v.folder(), v.claimName())
		return p.host.Watch.Paths(ctx, at.dir())
	}
	return nil
}

// adopt takes over a volume whose folder is here, as after the node was renamed or the disk was moved. While another
// node could have it, the folder may be a stale copy.
func (p *folderPlan) adopt(ctx context.Context, v volume) error {
	nodes, err := p.host.Kube.List(ctx, addonkit.Nodes())
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(nodes, v.isOn); i >= 0 {
		p.warn("%s is here, but claim %s has its volume on node %s: if that node is gone for good, delete its Node",
			v.folder(), v.claimName(), nodes[i].Ref().Name)
		return nil
	}
	label := sdk.Object{"metadata": sdk.Object{"labels": sdk.Object{adoptedPrefix + v.name(): "true"}}}
	p.repairs = append(p.repairs, addonkit.PatchRepair(p.host, p.node.Ref(), label,
		"%s is here, and its node %s is gone", v.folder(), v.firstNode()))
	return nil
}

// warnOfUnknown names the data that the cluster has forgotten, as it does when an older snapshot is restored.
func (p *folderPlan) warnOfUnknown() {
	var unknown []string
	for _, at := range p.disks.places() {
		for _, name := range p.disks.folders[at] {
			folder := at.folder(name)
			p.done = append(p.done, folder)
			_, awaited := p.report.Made[name]
			known := slices.ContainsFunc(p.volumes, func(v volume) bool { return v.folder() == folder })
			if !awaited && !known && !isEmpty(p.host, folder) {
				unknown = append(unknown, folder)
			}
		}
	}
	if len(unknown) > 0 {
		p.warn("no PersistentVolume has the data in %s: copy what you need, and delete the rest",
			kubeobject.Enumerate(unknown))
	}
}

func (p *folderPlan) publish() {
	text := p.report.String()
	p.done = append(p.done, text)
	if text == p.node.String("metadata", "annotations", reportAnnotation) {
		return
	}
	annotations := sdk.Object{reportAnnotation: nil}
	if text != "" {
		annotations[reportAnnotation] = text
	}
	p.repairs = append(p.repairs, addonkit.PatchRepair(p.host, p.node.Ref(),
		sdk.Object{"metadata": sdk.Object{"annotations": annotations}},
		"the control planes have yet to hear of this node's folders: %s", cmp.Or(text, "all are done")))
}
