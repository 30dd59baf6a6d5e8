package charts

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

const (
	hookAnnotation   = "helm.sh/hook"
	weightAnnotation = "helm.sh/hook-weight"
	// maxJobName is what fits in the label that a Job gives its pods.
	maxJobName = 63
)

func (r *release) addHook(hook sdk.Object) {
	if prefix := hook.String("metadata", "generateName"); hook.Ref().Name == "" && prefix != "" {
		hook.Set(strings.TrimRight(prefix, "-."), "metadata", "name")
		delete(hook.Object("metadata"), "generateName")
	}
	list := strings.ToLower(hook.String("metadata", "annotations", hookAnnotation))
	events := strings.FieldsFunc(list, func(c rune) bool { return c == ',' || c == ' ' })
	pre, post := slices.Contains(events, "pre-install"), slices.Contains(events, "post-install")
	if !pre && !post {
		r.dropped = append(r.dropped, fmt.Sprintf("%s, a %s hook", hook.Ref(), strings.Join(events, " and ")))
		return
	}
	if hook.String("apiVersion") == "v1" && hook.String("kind") == "Pod" {
		hook = asJob(hook)
	}
	if !isJob(hook) && hook.String("kind") != "CustomResourceDefinition" {
		// Helm waits for no other kind, and it may well depend on what comes later.
		hook.Set("true", "metadata", "annotations", sdk.SkipReadiness)
	}
	if pre {
		r.pre = append(r.pre, hook)
	}
	if post {
		r.post = append(r.post, hook.Clone())
	}
}

func isJob(object sdk.Object) bool {
	return object.String("apiVersion") == "batch/v1" && object.String("kind") == "Job"
}

// asJob is needed because a Pod counts as ready once it runs, and a Job only once it has ended.
func asJob(pod sdk.Object) sdk.Object {
	template := sdk.Object{"spec": pod["spec"], "metadata": pod.Object("metadata").Clone()}
	delete(template.Object("metadata"), "name")
	delete(template.Object("metadata"), "namespace")
	if template.String("spec", "restartPolicy") != "OnFailure" {
		template.Set("Never", "spec", "restartPolicy")
	}
	return sdk.Object{
		"apiVersion": "batch/v1", "kind": "Job", "metadata": pod["metadata"], "spec": sdk.Object{"template": template},
	}
}

// weight is 0 if it is no number, as for Helm.
func weight(hook sdk.Object) int {
	number, _ := strconv.Atoi(hook.String("metadata", "annotations", weightAnnotation))
	return number
}

// inStages orders one phase's hooks by weight. Within a weight the Jobs run one
// after another, by name, and all else comes with the first.
func inStages(hooks []sdk.Object) [][]sdk.Object {
	slices.SortStableFunc(hooks, func(a, b sdk.Object) int {
		return cmp.Or(cmp.Compare(weight(a), weight(b)), cmp.Compare(a.Ref().Name, b.Ref().Name))
	})
	var stages [][]sdk.Object
	first := 0 // the first stage of the current weight
	for i, hook := range hooks {
		switch {
		case i == 0 || weight(hook) != weight(hooks[i-1]):
			first, stages = len(stages), append(stages, []sdk.Object{hook})
		case isJob(hook) && slices.ContainsFunc(stages[first], isJob):
			stages = append(stages, []sdk.Object{hook})
		default:
			stages[first] = append(stages[first], hook)
		}
	}
	return stages
}

// separatePhases leaves each object in one place. Helm would delete a hook and
// make it again; here a Job runs again under another name, and for other kinds
// the ordinary object, else the earlier hook, stays.
func (r *release) separatePhases() {
	var post []sdk.Object
	for _, hook := range r.post {
		repeated := slices.ContainsFunc(r.pre, sameAs(hook)) || slices.ContainsFunc(r.ordinary, sameAs(hook))
		if name := hook.Ref().Name; repeated && isJob(hook) {
			const suffix = "-post"
			hook.Set(name[:min(len(name), maxJobName-len(suffix))]+suffix, "metadata", "name")
		} else if repeated {
			continue
		}
		post = append(post, hook)
	}
	r.post = post
	for i, hook := range r.pre {
		if twin := slices.IndexFunc(r.ordinary, sameAs(hook)); twin >= 0 {
			r.pre[i] = r.ordinary[twin]
			r.pre[i].Set(strconv.Itoa(weight(hook)), "metadata", "annotations", weightAnnotation)
			r.ordinary = slices.Delete(r.ordinary, twin, twin+1)
		}
	}
}

// arrange returns the objects in the order of their stages, marked with them.
func (r *release) arrange() []sdk.Object {
	r.placeInNamespace()
	r.separatePhases()
	pre := inStages(r.pre)
	stages := slices.Concat(pre, [][]sdk.Object{r.ordinary}, inStages(r.post))
	stages[0] = slices.Concat(r.prerequisites, stages[0])
	for i, stage := range stages {
		for _, object := range stage {
			if number := i - len(pre); number != 0 {
				object.Set(strconv.Itoa(number), "metadata", "annotations", manifest.StageAnnotation)
			}
		}
	}
	return slices.Concat(stages...)
}
