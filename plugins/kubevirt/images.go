package kubevirt

import (
	"path"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
)

// operand is an image that the operator starts and its manifest does not name.
type operand struct {
	image string
	// variable tells the operator where the image is.
	variable string
	// tag is empty for the operator's own.
	tag  string
	used bool
}

// operands says which images a resource leads to. It may be nil, to just name them.
func (i *install) operands(resource sdk.Object) []operand {
	version, configuration := i.release.Version, resource.Object("spec", "configuration")
	gate := func(name string) bool { return enables(configuration, name) }
	exports := version.AtLeast(1, 9) || gate("VMExport")
	reservations := gate("PersistentReservation") || configuration.Bool("persistentReservationConfiguration", "enabled")
	operands := []operand{
		{image: "virt-api", variable: "VIRT_API_IMAGE", used: true},
		{image: "virt-controller", variable: "VIRT_CONTROLLER_IMAGE", used: true},
		{image: "virt-handler", variable: "VIRT_HANDLER_IMAGE", used: true},
		{image: "virt-launcher", variable: "VIRT_LAUNCHER_IMAGE", used: true},
		{image: "virt-exportproxy", variable: "VIRT_EXPORTPROXY_IMAGE", used: exports},
		{image: "virt-exportserver", variable: "VIRT_EXPORTSERVER_IMAGE", used: exports},
		{
			image: "virt-synchronization-controller", variable: "VIRT_SYNCHRONIZATIONCONTROLLER_IMAGE",
			used: gate("DecentralizedLiveMigration"),
		},
		{image: "pr-helper", variable: "PR_HELPER_IMAGE", used: reservations},
		{image: "sidecar-shim", variable: "SIDECAR_SHIM_IMAGE", used: gate("Sidecar")},
		{image: "libguestfs-tools", variable: "GS_IMAGE", used: i.Guestfs},
	}
	if !version.AtLeast(1, 8) {
		return operands
	}
	// virt-template is a project of its own, whose tag is compiled into the operator.
	tag := "v0.1.8"
	if version.AtLeast(1, 9) {
		tag = "v0.2.2"
	}
	templates := configuration.Get("virtTemplateDeployment", "enabled") != false
	return append(operands,
		operand{image: "virt-template-apiserver", variable: "VIRT_TEMPLATE_APISERVER_IMAGE", tag: tag, used: templates},
		operand{image: "virt-template-controller", variable: "VIRT_TEMPLATE_CONTROLLER_IMAGE", tag: tag, used: templates})
}

// nameOperands spells out the images that the operator would derive, so that
// it runs exactly what is listed and the board can replace each.
func (i *install) nameOperands(operator sdk.Object) {
	repository, tag := addon.SplitImage(manifest.PodSpec(operator).Objects("containers")[0].String("image"))
	for _, o := range i.operands(nil) {
		if o.tag == "" {
			o.tag = tag
		}
		addon.SetEnv(operator, o.variable, path.Dir(repository)+"/"+o.image+":"+o.tag)
	}
}

// images reads the finished objects, so that it follows the board's patches.
func (i *install) images(objects []sdk.Object) []string {
	operator := addon.Find(objects, "Deployment", operatorRef().Name)
	images := append(manifest.Images(objects), addon.Env(operator, "VIRT_OPERATOR_IMAGE"))
	for _, o := range i.operands(addon.Find(objects, "KubeVirt", name)) {
		if o.used {
			images = append(images, addon.Env(operator, o.variable))
		}
	}
	slices.Sort(images)
	return slices.DeleteFunc(slices.Compact(images), func(image string) bool { return image == "" })
}
