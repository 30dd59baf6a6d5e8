package cli

import (
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/lab"
)

func TestOptionsReplaceOnlyWhatTheyName(t *testing.T) {
	remembered := lab.Spec{Init: osimage.OpenRC, Checkout: "/src", Config: "/a.toml", Remove: []string{"/a"}}
	for args, want := range map[string]lab.Spec{
		"":                         remembered,
		"--config /b.toml":         {Init: osimage.OpenRC, Checkout: "/src", Config: "/b.toml", Remove: []string{"/a"}},
		"--config= --remove /b":    {Init: osimage.OpenRC, Checkout: "/src", Remove: []string{"/b"}},
		"--remove=":                {Init: osimage.OpenRC, Checkout: "/src", Config: "/a.toml", Remove: []string{}},
		"--forget --checkout /new": {Init: osimage.Systemd, Checkout: "/new"},
	} {
		var options upOptions
		flags := pflag.NewFlagSet("up", pflag.ContinueOnError)
		options.declare(flags)
		if err := flags.Parse(strings.Fields(args)); err != nil {
			t.Fatal(err)
		}
		if got, err := options.over(remembered, flags); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v and %v, want %+v", args, got, err, want)
		}
	}
}
