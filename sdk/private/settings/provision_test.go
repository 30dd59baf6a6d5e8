package settings

import (
	"fmt"
	"strings"
	"testing"
)

func schemaOrError[C any]() string {
	var defaults C
	text, err := Schema(defaults)
	return fmt.Sprint(string(text), err)
}

func TestTheTagProvisionIsChecked(t *testing.T) {
	type named struct {
		Key string `provision:"site"`
	}
	for want, got := range map[string]string{
		`"x-provision":"site"`: schemaOrError[named](),
		"only a top-level key": schemaOrError[struct{ Table named }](),
		"is not site, device": schemaOrError[struct {
			Key string `provision:"token"`
		}](),
		"is for a string": schemaOrError[struct {
			Key int `provision:"device"`
		}](),
		`needs secret:"true"`: schemaOrError[struct {
			Key string `provision:"password"`
		}](),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in %s", want, got)
		}
	}
}
