package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/lab"
	"keelson.dev/keelson/sdk/private/settings"
)

func upCommand() *cobra.Command {
	var options upOptions
	cmd := &cobra.Command{
		Use:   "up NAME",
		Short: "Build what is missing and boot a node",
		Long: "Build what is missing and boot a node. It returns once `lab exec` works.\n\n" +
			"A node remembers its options. An option given again replaces the remembered value, and an empty one,\n" +
			"such as --remove=, clears it. Each up builds from the files as they are now, and boots on the same disk.\n" +
			"A board that build would refuse boots all the same, and the node says what is wrong.",
		Args: withUsage(cobra.ExactArgs(1)),
		RunE: inLab(func(cmd *cobra.Command, l lab.Lab, args []string) error {
			remembered, err := l.Remembered(args[0])
			if err != nil {
				return err
			}
			spec, err := options.over(remembered, cmd.Flags())
			if err != nil {
				return err
			}
			c, err := cache.Default(cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			return l.Up(cmd.Context(), c, args[0], spec)
		}),
	}
	options.declare(cmd.Flags())
	options.declareMachine(cmd.Flags())
	return cmd
}

type upOptions struct {
	init, config, checkout, root, version string
	add, remove, disks                    []string
	programs                              programs.Options
	memory, share                         string
	forget, qemu, noAddress, watchdog     bool
}

func (o *upOptions) declare(flags *pflag.FlagSet) {
	flags.StringVar(&o.init, "init", "", initUsage)
	flags.StringVar(&o.config, "config", "", "the `FILE` that becomes /etc/keelson/config.toml")
	flags.StringArrayVar(&o.add, "add", nil, "add a file or folder to the image, as `SRC:DEST` (repeatable)")
	flags.StringArrayVar(&o.remove, "remove", nil, "take `PATH` out of the image (repeatable)")
	flags.StringVar(&o.checkout, "checkout", "", "Keelson's source `DIR` (default: the one this program was built in)")
	flags.StringVar(&o.root, "root", "", "boot the finished root in `DIR`, instead of building one")
	flags.StringVar(&o.version, "release", "", "the image's `VERSION` (default: build.version)")
	flags.BoolVar(&o.forget, "forget", false, "forget the node's remembered options first")
	addProgramFlags(flags, &o.programs)
}

func (o *upOptions) declareMachine(flags *pflag.FlagSet) {
	flags.BoolVar(&o.noAddress, "no-address", false, "give the node no address or route, so that it has to get its own")
	flags.BoolVar(&o.qemu, "qemu", false, "boot the whole disk, with its own kernel, under QEMU's software emulation")
	flags.StringArrayVar(&o.disks, "disk", nil, "plug in a data disk, blank when new, as `NAME=SIZE` (repeatable)")
	flags.BoolVar(&o.watchdog, "watchdog", false, "give the node a watchdog, which resets it alone")
	flags.StringVar(&o.share, "share", "", "let the node write to this machine's `DIR`, at /run/lab/share")
	flags.StringVar(&o.memory, "memory", "", "a QEMU node's memory, as a `SIZE` (default: 6GiB)")
}

// over returns spec with the given options laid over it. An empty value clears an option.
func (o *upOptions) over(spec lab.Spec, flags *pflag.FlagSet) (lab.Spec, error) {
	if o.forget {
		spec = lab.Spec{}
	}
	var failures []error
	flags.Visit(func(flag *pflag.Flag) { failures = append(failures, o.apply(&spec, flag.Name)) })
	spec, err := spec.WithDefaults()
	return spec, errors.Join(append(failures, err)...)
}

func (o *upOptions) apply(spec *lab.Spec, flag string) (err error) {
	switch flag {
	case "init":
		spec.Init, err = osimage.ParseInit(o.init)
	case "config":
		spec.Config, err = absolute(o.config)
	case "release":
		spec.Version = o.version
	case "root":
		spec.Root, err = absolute(o.root)
	case "checkout":
		spec.Checkout, err = absolute(o.checkout)
	case "programs-dir":
		spec.Programs.Dir, err = absolute(o.programs.Dir)
	case "kubernetes":
		spec.Programs.Kubernetes = o.programs.Kubernetes
	case "add":
		spec.Add, err = parseAdditions(nonEmpty(o.add))
	case "remove":
		spec.Remove = nonEmpty(o.remove)
	case "no-address":
		spec.NoAddress = o.noAddress
	case "watchdog":
		spec.Watchdog = o.watchdog
	case "share":
		spec.Share, err = absolute(o.share)
	case "qemu":
		spec.QEMU = o.qemu
	case "disk":
		spec.DataDisks, err = lab.ParseDataDisks(nonEmpty(o.disks))
	case "memory":
		spec.Memory, err = parseMemory(o.memory)
	}
	return err
}

func parseMemory(text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	var size settings.Size
	if err := size.UnmarshalText([]byte(text)); err != nil || size < settings.GiB/2 {
		return 0, fmt.Errorf("--memory %q is not a size of 512MiB or more, such as 4GiB", text)
	}
	return int64(size), nil
}

func parseAdditions(args []string) ([]lab.Addition, error) {
	var additions []lab.Addition
	for _, arg := range args {
		addition, err := lab.ParseAddition(arg)
		if err != nil {
			return nil, err
		}
		additions = append(additions, addition)
	}
	return additions, nil
}

func absolute(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	return filepath.Abs(path)
}

func nonEmpty(values []string) []string {
	return slices.DeleteFunc(values, func(v string) bool { return v == "" })
}
