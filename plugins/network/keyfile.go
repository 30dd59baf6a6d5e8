package network

import (
	"fmt"
	"strings"
)

// keyfile is the format of NetworkManager's profiles and config. It is written one section after another.
type keyfile struct{ strings.Builder }

func (k *keyfile) section(name string) {
	if k.Len() > 0 {
		k.WriteString("\n")
	}
	k.WriteString("[" + name + "]\n")
}

// set leaves out an empty value, and escapes any other so that it stays text.
func (k *keyfile) set(key, value string) {
	if value != "" {
		escape := strings.NewReplacer(`\`, `\\`, " ", `\s`, "\n", `\n`, "\r", `\r`, "\t", `\t`)
		k.WriteString(key + "=" + escape.Replace(value) + "\n")
	}
}

func (k *keyfile) bytes() []byte { return []byte(k.String()) }

// list is a keyfile's value for elements that contain no semicolon.
func list[T any](elements []T) (text string) {
	for _, element := range elements {
		text += fmt.Sprint(element, ";")
	}
	return text
}
