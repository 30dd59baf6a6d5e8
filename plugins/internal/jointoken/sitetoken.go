package jointoken

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/nodeclock"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

const (
	// siteTokenLife counts from when the cluster first has the token, so that drop-ins keep in a warehouse.
	siteTokenLife    = 30 * 24 * time.Hour
	siteTokenPurpose = "the site's workers"
	// awaitTrueTime is how long a new token has no end on a node that has guessed the time. A step to the true
	// time could pass that end, and a token that has ended never comes back.
	awaitTrueTime = 24 * time.Hour
	// siteTokenFinalizer keeps a token's Secret once Kubernetes has deleted it for its age, or a person has.
	// The API server refuses such a token, and no node of any release takes it for one that is yet to be made.
	siteTokenFinalizer = "keelson.dev/site-token"
	// tokenEndKey, with the cluster's and the token's IDs, stores when a token ends. It outlasts a restore.
	tokenEndKey = "site-token-end"
)

// SiteTokenComponent has the cluster accept the token of the site's workers, once and for a limited
// time. Given no token it still sees to the end of any that another node has made.
func (g Group) SiteTokenComponent(token bootstrap.Token) sdk.Component {
	return plan.Planner(func(ctx context.Context, host *sdk.Host) (plan.Step, error) {
		return g.planSiteTokens(ctx, host, token, time.Now())
	}).Component("site-token", sdk.KubernetesAPI)
}

func (g Group) planSiteTokens(
	ctx context.Context, host *sdk.Host, own bootstrap.Token, now time.Time,
) (plan.Step, error) {
	secrets, err := tokenSecrets(ctx, host)
	if err != nil {
		return plan.Step{}, err
	}
	if own != "" && !slices.ContainsFunc(secrets, func(s sdk.Object) bool { return s.Ref() == tokenRef(own.ID()) }) {
		end, err := readTokenEnd(ctx, host, own.ID())
		expires := formatTime(end.notAfter(now.Add(siteTokenLife)))
		if end.mayWait(ctx, host, 0) {
			expires = ""
		}
		secret := g.tokenSecret(own, siteTokenPurpose, expires)
		secret.Set([]string{siteTokenFinalizer}, "metadata", "finalizers")
		create := func() error { return host.Kube.Apply(ctx, secret) }
		return plan.Fix(create, "the cluster does not know the site's token"), err
	}
	for _, secret := range secrets {
		if secretValue(secret, "description") != siteTokenPurpose {
			continue
		}
		if step, err := planTokenEnd(ctx, host, secret, now); step.Do != nil || err != nil {
			return step, err
		}
	}
	return plan.Done(), nil
}

// planTokenEnd has the cluster and this node agree on the earlier of their two ends.
func planTokenEnd(ctx context.Context, host *sdk.Host, secret sdk.Object, now time.Time) (plan.Step, error) {
	id, written := secretValue(secret, "token-id"), secretValue(secret, expirationKey)
	noted, err := readTokenEnd(ctx, host, id)
	if err != nil {
		return plan.Step{}, err
	}
	finalizers := secret.Strings("metadata", "finalizers")
	kept := slices.Contains(finalizers, siteTokenFinalizer)
	end, _ := time.Parse(time.RFC3339, written) // one that cannot be read has passed
	if written == "" {
		created, _ := time.Parse(time.RFC3339, secret.String("metadata", "creationTimestamp")) // the API server wrote it
		if kept && accepted(secret, now) && noted.mayWait(ctx, host, now.Sub(created)) {
			return plan.Done(), nil
		}
		if onTrial, err := sdk.OnTrial(ctx, host.Facts); onTrial || err != nil {
			return plan.Done(), err
		}
		end = now.Add(siteTokenLife)
	}
	if secretValue(secret, acceptedKey) != "true" || isDeleted(secret) {
		end = time.Unix(0, 0) // it stays ended, whatever the clock says later
	}
	end = noted.notAfter(end)
	switch {
	case !isDeleted(secret) && (!kept || written != formatTime(end)):
		if !kept {
			finalizers = append(finalizers, siteTokenFinalizer)
		}
		version := secret.String("metadata", "resourceVersion")
		patch := sdk.Object{
			"metadata": sdk.Object{"finalizers": finalizers, "resourceVersion": version},
			"data":     sdk.Object{expirationKey: []byte(formatTime(end))},
		}
		return plan.Fix(func() error {
			err := host.MergePatch(ctx, secret.Ref(), patch)
			if errors.Is(err, sdk.ErrConflict) {
				return nil // another node has been quicker
			}
			return err
		}, "the site's token %s has to end at %s", id, formatTime(end)), nil
	case noted.text != formatTime(end):
		return plan.Fix(func() error {
			return host.State.Put(ctx, noted.key, []byte(formatTime(end)))
		}, "the end of the site's token %s is not saved yet", id), nil
	}
	return plan.Done(), nil
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// tokenEnd is this node's note of when a token ends. Its text is empty if there is none.
type tokenEnd struct{ key, text string }

// readTokenEnd goes by the cluster too: one that is founded after a reset gives the token a new life.
func readTokenEnd(ctx context.Context, host *sdk.Host, id string) (tokenEnd, error) {
	system, err := host.Kube.Get(ctx, sdk.Ref{APIVersion: "v1", Kind: "Namespace", Name: kubeobject.SystemNamespace})
	if sdk.IgnoreNotFound(err) != nil { // without the namespace there is no token either
		return tokenEnd{}, fmt.Errorf("tell which cluster this is: %w", err)
	}
	key := tokenEndKey + "." + system.String("metadata", "uid") + "." + id
	text, err := host.State.Get(ctx, key)
	return tokenEnd{key, string(text)}, sdk.IgnoreNotFound(err)
}

// mayWait says whether a token of this age stays without an end. A large step either way ends the wait.
func (e tokenEnd) mayWait(ctx context.Context, host *sdk.Host, age time.Duration) bool {
	if e.text != "" || age.Abs() >= awaitTrueTime {
		return false
	}
	guessed, _ := host.Facts.Output(ctx, nodeclock.Component, nodeclock.OutputGuessed) // in doubt, it gets its end
	return guessed == "true"
}

// notAfter returns the earlier of the noted time and this one.
func (e tokenEnd) notAfter(other time.Time) time.Time {
	if noted, err := time.Parse(time.RFC3339, e.text); err == nil && noted.Before(other) {
		return noted
	}
	return other
}
