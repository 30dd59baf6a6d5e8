package manifests

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// maxStages keeps the components of a full manifests folder few enough to read.
const maxStages = 32

// stage is the objects of a folder that are applied together.
type stage struct {
	number  int
	objects []sdk.Object
}

// splitStages always has a stage 0, whose objects are nil only if all are.
func splitStages(objects []sdk.Object) ([]stage, error) {
	byNumber := map[int][]sdk.Object{0: objects[:0:0]}
	for _, object := range objects {
		number := 0
		if given := object.Get("metadata", "annotations", manifest.StageAnnotation); given != nil {
			text, _ := given.(string)
			var err error
			if number, err = strconv.Atoi(text); err != nil {
				return nil, fmt.Errorf(`%s: the annotation %s must be a whole number in quotes, such as "-1"`,
					object.Ref(), manifest.StageAnnotation)
			}
		}
		if kind := object.String("kind"); kind == "Namespace" || kind == "CustomResourceDefinition" {
			dropStage(object) // another folder may have the same one in another stage
		}
		byNumber[number] = append(byNumber[number], object)
	}
	if len(byNumber) > maxStages {
		return nil, fmt.Errorf("the folder has more than the limit of %d stages; merge some", maxStages)
	}
	var stages []stage
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		stages = append(stages, stage{number, byNumber[number]})
	}
	return stages, nil
}

func dropStage(object sdk.Object) {
	annotations := object.Object("metadata", "annotations")
	if delete(annotations, manifest.StageAnnotation); len(annotations) == 0 {
		delete(object.Object("metadata"), "annotations")
	}
}

// markLateWebhooks finds the webhooks that may get their caBundle from a Job of a
// later stage, as from a chart's post-install hook. Their own stage must do without them.
func markLateWebhooks(stages []stage) {
	isJob := func(object sdk.Object) bool { return object.String("kind") == "Job" }
	jobFollows := false
	for _, s := range slices.Backward(stages) {
		for _, object := range s.objects {
			if jobFollows && awaitsBundle(object) {
				object.Set("true", "metadata", "annotations", manifest.LateWebhookAnnotation)
			}
		}
		jobFollows = jobFollows || slices.ContainsFunc(s.objects, isJob)
	}
}

func awaitsBundle(object sdk.Object) bool {
	for key := range object.Object("metadata", "annotations") {
		if strings.HasPrefix(key, "cert-manager.io/inject-") {
			return false
		}
	}
	return slices.ContainsFunc(object.Objects("webhooks"), func(webhook sdk.Object) bool {
		const placeholder = "Cg=="
		bundle := webhook.String("clientConfig", "caBundle")
		return webhook.Get("clientConfig", "service") != nil && (bundle == "" || bundle == placeholder)
	})
}

// chain returns a component for each stage, each needing the one before.
//
// Stage 0 keeps the folder's name, so that its objects stay in one set however
// many stages a later release has. The last stage provides that name too, so
// that whoever needs the folder waits for all of it.
func chain(whole sdk.Component, stages []stage) []sdk.Component {
	main := slices.IndexFunc(stages, func(s stage) bool { return s.number == 0 })
	var components []sdk.Component
	needs := whole.Needs
	for i := range stages {
		c := whole
		c.Needs = needs
		switch {
		case i < main:
			c.Name = fmt.Sprintf("%s-pre-%d", whole.Name, i+1)
		case i > main:
			c.Name = fmt.Sprintf("%s-post-%d", whole.Name, i-main)
		}
		needs = []string{c.Name}
		if i > 0 {
			c.After, c.Modules, c.Services, c.Requires = nil, nil, nil, sdk.Requirements{}
		}
		switch last := i == len(stages)-1; {
		case last && i != main:
			c.Provides = append(slices.Clip(c.Provides), whole.Name)
		case !last && i == main:
			needs = []string{whole.Name + ".main"}
			c.Provides, c.Before = needs, nil
		case !last:
			c.Provides, c.Before = nil, nil
		}
		components = append(components, c)
	}
	return components
}

// stageFor returns the stage that contains an object, or else stage 0.
func stageFor(stages []stage, ref sdk.Ref) int {
	for i, s := range stages {
		if slices.ContainsFunc(s.objects, func(object sdk.Object) bool { return object.Ref() == ref }) {
			return i
		}
	}
	return slices.IndexFunc(stages, func(s stage) bool { return s.number == 0 })
}
