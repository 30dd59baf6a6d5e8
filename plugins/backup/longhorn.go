package backup

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/kubeobject"
	"keelson.dev/keelson/sdk/private/textfile"
)

const (
	longhornAPI       = "longhorn.io/v1beta2"
	longhornNamespace = "longhorn-system"
	// longhornName is that of the recurring job, and of the Secret.
	longhornName = "keelson-backup"
	// defaultTarget is the BackupTarget that Longhorn makes, and that a volume has unless its class names another.
	defaultTarget = "default"
	// detachedSetting has the job also take a volume that nothing uses, such as a stopped machine's disk.
	detachedSetting = "allow-recurring-job-while-volume-detached"
)

func longhornRef(kind, name string) sdk.Ref {
	return sdk.Ref{APIVersion: longhornAPI, Kind: kind, Namespace: longhornNamespace, Name: name}
}

func listLonghorn(ctx context.Context, host *sdk.Host, kind string) ([]sdk.Object, error) {
	return host.Kube.List(ctx, sdk.Query{APIVersion: longhornAPI, Kind: kind, Namespace: longhornNamespace})
}

// longhornTarget is a place in Longhorn's terms. Only S3 has an endpoint.
type longhornTarget struct{ url, endpoint string }

func parseLonghornTarget(text, region string) (longhornTarget, error) {
	text = strings.TrimSpace(text)
	if strings.ContainsAny(text, "{}") {
		return longhornTarget{}, errors.New("is for the whole cluster, so it cannot contain a placeholder")
	}
	if rest, isS3 := strings.CutPrefix(text, "s3:"); isS3 {
		address, err := parseS3(rest)
		bucket, folder, _ := strings.Cut(strings.TrimPrefix(address.Path, "/"), "/")
		return longhornTarget{
			url:      fmt.Sprintf("s3://%s@%s/%s", bucket, cmp.Or(region, "us-east-1"), folder),
			endpoint: address.Scheme + "://" + address.Host,
		}, err
	}
	if address, err := url.Parse(text); err != nil || address.Scheme != "nfs" || address.Host == "" || address.Path == "" {
		return longhornTarget{}, errors.New(`must be "s3:https://HOST/BUCKET/FOLDER" or "nfs://HOST:/FOLDER": ` +
			`Longhorn cannot back up to SFTP or to a disk`)
	}
	return longhornTarget{url: text}, nil
}

func (n node) longhornTarget() longhornTarget {
	target, _ := parseLonghornTarget(n.Longhorn, n.S3.Region) // it is valid, or empty
	return target
}

// longhornComponents are there even with no target, so that the job is pruned when one is taken away.
func (n node) longhornComponents() []sdk.Component {
	p, roles := plan.Planner(n.planLonghorn), []sdk.Role{sdk.ControlPlane}
	job := sdk.Component{
		Name: "backup-longhorn", Needs: []string{sdk.KubernetesAPI}, After: []string{"longhorn"}, BestEffort: true,
		Scope: sdk.ClusterScope, Roles: roles, Apply: p.Apply, Check: p.Check, Render: n.renderLonghorn,
	}
	if n.Longhorn == "" {
		return []sdk.Component{job}
	}
	job.Objects = []sdk.Object{n.recurringJob(true)}
	// It cannot wait for Longhorn to be ready, which that is not while a volume is lost.
	restore := plan.Planner(planLonghornRestore).BestEffort("backup-longhorn-restore", sdk.KubernetesAPI)
	restore.Roles = roles
	return []sdk.Component{job, restore}
}

func (n node) renderLonghorn(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	if n.Longhorn == "" {
		return nil, nil
	}
	job, target := n.recurringJob(n.Metered || !isMetered(ctx, host)), n.longhornTarget()
	if target.endpoint == "" {
		return []sdk.Object{job}, nil
	}
	id, key, err := n.S3.keys(host)
	data := sdk.Object{}
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": id, "AWS_SECRET_ACCESS_KEY": key, "AWS_ENDPOINTS": target.endpoint,
		"AWS_CERT": strings.TrimSpace(textfile.Unindent(n.S3.CA)),
	} {
		if value != "" {
			data[name] = base64.StdEncoding.EncodeToString([]byte(value))
		}
	}
	return []sdk.Object{disposable(kubeobject.New("v1", "Secret", longhornNamespace, longhornName,
		sdk.Object{"data": data})), job}, err
}

func disposable(object sdk.Object) sdk.Object {
	object.Set("true", "metadata", "annotations", "keelson.dev/disposable")
	return object
}

// recurringJob takes the group "default", which has every volume that names no job of its own.
func (n node) recurringJob(active bool) sdk.Object {
	// Longhorn refuses to retain more.
	const mostRetained = 100
	group := "default"
	if !active {
		group = "keelson-no-volume"
	}
	return disposable(kubeobject.New(longhornAPI, "RecurringJob", longhornNamespace, longhornName, sdk.Object{
		"spec": sdk.Object{
			"name": longhornName, "task": "backup", "groups": []string{group}, "cron": cron(n.Every),
			"retain": min(n.Keep, mostRetained), "concurrency": 1,
		},
	}))
}

// cron runs at least as often as asked, but at most once a minute.
func cron(every time.Duration) string {
	switch {
	case every < time.Hour:
		return fmt.Sprintf("*/%d * * * *", max(1, int(every.Minutes())))
	case every < 24*time.Hour:
		return fmt.Sprintf("0 */%d * * *", int(every.Hours()))
	}
	return fmt.Sprintf("0 0 */%d * *", min(28, int(every.Hours()/24)))
}

// planLonghorn patches two objects that are Longhorn's own, and that must never be pruned.
func (n node) planLonghorn(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	volumes, err := listLonghorn(ctx, host, "Volume")
	if n.Longhorn == "" {
		return planWithoutTarget(ctx, host, volumes), err
	}
	target, targetErr := addon.Lookup(ctx, host, longhornRef("BackupTarget", defaultTarget))
	setting, settingErr := addon.Lookup(ctx, host, longhornRef("Setting", detachedSetting))
	wanted, secret := n.longhornTarget(), ""
	if wanted.endpoint != "" {
		secret = longhornName
	}
	patch := func(object, change sdk.Object) func() error {
		return func() error { return host.MergePatch(ctx, object.Ref(), change) }
	}
	switch err := errors.Join(err, targetErr, settingErr); {
	case err != nil:
		return plan.Step{}, err
	case target == nil || setting == nil:
		return plan.Report(sdk.Waiting("Longhorn to make its default backup target and its settings")), nil
	case target.String("spec", "backupTargetURL") != wanted.url || target.String("spec", "credentialSecret") != secret:
		change := sdk.Object{"spec": sdk.Object{"backupTargetURL": wanted.url, "credentialSecret": secret}}
		return plan.Fix(patch(target, change), "Longhorn has another backup target"), nil
	case setting.String("value") != "true":
		return plan.Fix(patch(setting, sdk.Object{"value": "true"}), "Longhorn skips the volumes that are not in use"), nil
	}
	return plan.Report(n.longhornStatus(target, volumes)), nil
}

func planWithoutTarget(ctx context.Context, host *sdk.Host, volumes []sdk.Object) plan.Step {
	target, _ := addon.Lookup(ctx, host, longhornRef("BackupTarget", defaultTarget)) // if in doubt, it warns
	if len(volumes) > 0 && !target.Bool("status", "available") {
		return plan.Report(sdk.Ready().WithWarning("Longhorn's volumes are not backed up: set plugins.backup.longhorn"))
	}
	return plan.Done()
}

// longhornStatus has only Longhorn's dates to go by, so it does no more than warn.
func (n node) longhornStatus(target sdk.Object, volumes []sdk.Object) sdk.Status {
	status := sdk.Ready()
	if !target.Bool("status", "available") {
		status = status.WithWarning("Longhorn has not reached %s: %.200s", target.String("spec", "backupTargetURL"),
			cmp.Or(target.Condition("Unavailable").String("message"), "it has not said why"))
	}
	var overdue []string
	for _, volume := range volumes {
		date := cmp.Or(volume.String("status", "lastBackupAt"), volume.String("metadata", "creationTimestamp"))
		if last, err := time.Parse(time.RFC3339, date); err == nil && time.Since(last) > n.tooOld() {
			overdue = append(overdue, volume.Ref().Name)
		}
	}
	if len(overdue) > 0 {
		status = status.WithWarning("Longhorn has made no backup of %s for over %s",
			kubeobject.Enumerate(overdue), n.tooOld())
	}
	return status
}
