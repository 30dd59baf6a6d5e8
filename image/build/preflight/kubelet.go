package preflight

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/sdk"
)

func (t tables) kubeletSettings() []setting {
	settings := slices.Concat(t.contributedToKubelet, t.fields(kubelet), t.patched[kubelet], t.flags(kubelet))
	// With tracing it would call a collector, and cgroup v1 is about the device's kernel.
	return slices.DeleteFunc(settings, func(s setting) bool {
		return isOutward(s.Flag) || s.Flag == "fail-cgroupv1" || (s.Field != nil && s.Field[0] == "tracing")
	})
}

func kubeletConfig(settings []setting) sdk.Object {
	config := fieldsOf(settings)
	config.Merge(sdk.Object{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"})
	return config
}

// kubeletArgs stops it at its lock file, which it takes after validating and before looking at the machine.
func kubeletArgs(box *sandbox, settings []setting) ([]string, error) {
	config := kubeletConfig(settings)
	config.Merge(sdk.Object{
		"failCgroupV1": false, "tlsCertFile": nil, "tlsPrivateKeyFile": nil, "authentication": sdk.Object{"x509": nil},
	})
	file, err := box.writeJSON("kubelet.json", config)
	return append(argsOf(settings), "--config="+file,
		"--root-dir="+box.dir, "--cert-dir="+box.dir, "--lock-file="+impossibleFile), err
}

// lateKubeletProblems covers the values that the kubelet reads only once it has
// a container runtime and the machine's cgroups, which it cannot be given here.
func lateKubeletProblems(settings []setting) (problems sdk.Problems) {
	config := fieldsOf(settings)
	for _, s := range settings {
		text, isText := s.Value.(string) // the kubelet refuses any other type
		if s.Field == nil || !isText {
			continue
		}
		if reason := lateProblem(config, s.Field[0], s.name(), text); reason != "" {
			problems = append(problems, sdk.Problem{Path: s.Key, Message: "the kubelet would not start: " + reason})
		}
	}
	return problems
}

func lateProblem(config sdk.Object, field, name, value string) string {
	switch field {
	case "systemReserved", "kubeReserved":
		if reason := oneOf(name, "cpu", "memory", "ephemeral-storage", "pid"); reason != "" {
			return reason
		}
		return quantity(value)
	case "evictionHard", "evictionSoft", "evictionMinimumReclaim", "evictionSoftGracePeriod":
		return evictionProblem(config, field, name, value)
	case "containerLogMaxSize":
		return quantity(value)
	case "memoryManagerPolicy":
		return oneOf(value, "None", "Static")
	case "cpuManagerPolicy":
		reserved := config.String("kubeReserved", "cpu") + config.String("systemReserved", "cpu")
		if value == "static" && reserved+config.String("reservedSystemCPUs") == "" {
			return "the static policy needs reserved processors; set reservedSystemCPUs, or cpu in kubeReserved"
		}
		return oneOf(value, "none", "static")
	}
	return ""
}

func evictionProblem(config sdk.Object, field, signal, value string) string {
	if reason := oneOf(signal, "memory.available", "allocatableMemory.available", "pid.available",
		"nodefs.available", "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree",
		"containerfs.available", "containerfs.inodesFree"); reason != "" {
		return reason
	}
	number, isShare := strings.CutSuffix(value, "%")
	switch {
	case field == "evictionSoftGracePeriod":
		if period, err := time.ParseDuration(value); err != nil || period < 0 {
			return fmt.Sprintf(`%q is not a time such as "90s"`, value)
		}
	case field == "evictionSoft" && value != "0%" && value != "100%" &&
		config.Get("evictionSoftGracePeriod", signal) == nil:
		return "a soft threshold needs its time in evictionSoftGracePeriod"
	case isShare:
		if share, err := strconv.ParseFloat(number, 64); err != nil || share < 0 || share > 100 {
			return fmt.Sprintf("%q is not from 0%% to 100%%", value)
		}
	default:
		return quantity(value)
	}
	return ""
}

func oneOf(word string, known ...string) string {
	if word == "" || slices.Contains(known, word) {
		return ""
	}
	return fmt.Sprintf("%q is not one of %s", word, strings.Join(known, ", "))
}

func quantity(text string) string {
	if parsed, err := resource.ParseQuantity(text); err != nil || parsed.Sign() < 0 {
		return fmt.Sprintf(`%q is not a quantity such as "500Mi"`, text)
	}
	return ""
}
