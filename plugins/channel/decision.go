package channel

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

const (
	// decisionKey is in a lone node's state, and in a cluster's ConfigMap.
	decisionKey = "decision"
	decisionMap = "keelson-channel"
)

// decision is the site's memory. Only the node that it names acts on the channel.
type decision struct {
	// Node has the channel at Serial. Blind means that it cannot read it now, so another may take over.
	Node   string `json:"node"`
	Serial int64  `json:"serial"`
	Blind  bool   `json:"blind,omitempty"`
	// Channel, Site and Labels are as in that node's config.
	Channel string            `json:"channel"`
	Site    string            `json:"site"`
	Labels  map[string]string `json:"labels,omitempty"`

	// Asked is the release that the site has been asked for, in the attempt with this number. It is set after the
	// request is made and cleared before it is withdrawn, so a request that is gone meanwhile was a person's doing.
	Asked   string `json:"asked,omitempty"`
	Attempt int    `json:"attempt,omitempty"`
	// Cancelled has the versions whose upgrade a person has cancelled.
	Cancelled []string `json:"cancelled,omitempty"`
	// Refused says why a version was, for as long as the channel and the site's releases are as in RefusedIn.
	Refused   map[string]string `json:"refused,omitempty"`
	RefusedIn string            `json:"refusedIn,omitempty"`
	// Retries counts how often a person has asked for a version again.
	Retries map[string]int `json:"retries,omitempty"`

	resourceVersion string
}

func decisionRef() sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: "kube-system", Name: decisionMap}
}

func (s *survey) readDecision(ctx context.Context) (err error) {
	if s.board.Node.Role != sdk.ControlPlane {
		return nil
	}
	if s.decision, err = store.LoadState[decision](ctx, s.host, decisionKey); err != nil || !s.inCluster() {
		return err
	}
	stored, err := s.host.Kube.Get(ctx, decisionRef())
	if err != nil { // the cluster starts from what this node knew on its own
		s.decision.Node, s.decision.Asked = "", ""
		return sdk.IgnoreNotFound(err)
	}
	s.decision = decision{resourceVersion: stored.String("metadata", "resourceVersion")}
	if err := json.Unmarshal([]byte(stored.String("data", decisionKey)), &s.decision); err != nil {
		return fmt.Errorf("%s is damaged; delete it, and a control plane makes it again", decisionRef())
	}
	return nil
}

// decide stores a change. It fails if another control plane has written since the survey.
func (s *survey) decide(ctx context.Context, change func(*decision)) error {
	if change(&s.decision); !s.inCluster() {
		return store.SaveState(ctx, s.host, decisionKey, s.decision)
	}
	text, _ := json.Marshal(s.decision) // it is plain data
	data := sdk.Object{decisionKey: string(text)}
	if s.decision.resourceVersion == "" {
		return s.host.Kube.Apply(ctx, kubeobject.ConfigMap(decisionRef().Namespace, decisionMap, data))
	}
	return s.host.MergePatch(ctx, decisionRef(), sdk.Object{
		"metadata": sdk.Object{"resourceVersion": s.decision.resourceVersion}, "data": data,
	})
}

// remember makes a change of the decision the next step.
func (s *survey) remember(ctx context.Context, change func(*decision), format string, args ...any) {
	s.fix(func() error { return s.decide(ctx, change) }, format, args...)
}

// site keeps its first name in a cluster, whichever node decides.
func (s *survey) site() channel.Site {
	return channel.Site{Name: cmp.Or(s.Site, s.decision.Site, s.self.Name), Labels: s.Labels}
}

// keepDecision says whether this node acts for the site.
func (s *survey) keepDecision(ctx context.Context) (decides bool) {
	if !s.inCluster() {
		s.forgetRefusals(ctx)
		return true
	}
	d, site := s.decision, s.site()
	alike := d.Channel == s.Name && d.Site == site.Name && maps.Equal(d.Labels, site.Labels)
	if s.board.Node.Role != sdk.ControlPlane || (d.Node != s.self.Name && !s.takesOver(alike)) {
		return false
	}
	if d.Node != s.self.Name || !alike || d.Serial != s.channel.Serial || d.Blind == s.view.Usable {
		s.remember(ctx, func(d *decision) {
			d.Node, d.Serial, d.Blind = s.self.Name, s.channel.Serial, !s.view.Usable
			d.Channel, d.Site, d.Labels = s.Name, site.Name, site.Labels
		}, "this node decides for the site, at serial %d", s.channel.Serial)
	}
	s.forgetRefusals(ctx)
	return true
}

// takesOver never lets an older copy of the channel undo what a newer one has begun, or has halted.
func (s *survey) takesOver(alike bool) bool {
	d := s.decision
	switch {
	case !alike && s.polls() && s.other(d.Node) != nil:
		s.result.warn("node %s decides for the site, and has another name, site or labels in [plugins.channel]; "+
			"make them alike, or delete the %s", d.Node, decisionRef())
		return false
	case !s.view.Usable:
		return false
	case d.Node == "", d.Channel != s.Name, s.channel.Serial > d.Serial:
		return true
	}
	return s.channel.Serial == d.Serial && (d.Blind || !s.isReady(d.Node))
}

// circumstances changes with whatever may cure a refusal: a new publication, another stick, or a release between.
func (s *survey) circumstances() string {
	versions := []string{s.standing.Release.Version}
	for _, node := range s.others {
		other, _ := standingOf(node)
		versions = append(versions, other.Release.Version)
	}
	slices.Sort(versions)
	return sdk.Fingerprint(fmt.Append(nil, s.channel.Serial, s.view.Stick.Folder, versions))[:12]
}

func (s *survey) forgetRefusals(ctx context.Context) {
	if len(s.decision.Refused) > 0 && s.decision.RefusedIn != s.circumstances() {
		s.remember(ctx, func(d *decision) { d.Refused, d.RefusedIn = nil, "" }, "what was refused may now do")
	}
}

func (s *survey) rememberRefusal(ctx context.Context, reason string) {
	s.remember(ctx, func(d *decision) {
		refused := map[string]string{d.Asked: reason}
		maps.Copy(refused, d.Refused)
		d.Asked, d.Refused, d.RefusedIn = "", refused, s.circumstances()
	}, "release %s was refused", s.decision.Asked)
}

func (s *survey) rememberCancel(ctx context.Context) {
	s.remember(ctx, func(d *decision) { d.Asked, d.Cancelled = "", append(d.Cancelled, d.Asked) },
		"someone has cancelled the upgrade to %s", s.decision.Asked)
}

func (s *survey) forgetRequest(ctx context.Context) {
	s.remember(ctx, func(d *decision) { d.Asked = "" }, "release %s is no longer asked for", s.decision.Asked)
}

// rememberRequest follows a request whose URL has the next attempt.
func (s *survey) rememberRequest(ctx context.Context, version string) error {
	return s.decide(ctx, func(d *decision) { d.Asked, d.Attempt = version, d.Attempt+1 })
}

// retryToken is as the control agent makes it of spec.retry.
func (d decision) retryToken(version string) string {
	if d.Retries[version] == 0 {
		return ""
	}
	return strconv.Itoa(d.Retries[version])
}
