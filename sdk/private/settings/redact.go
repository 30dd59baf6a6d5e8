package settings

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Redacted stands for a secret.
const Redacted = "(secret)"

// shortestSecret keeps a secret such as "a" from blanking out ordinary words,
// which would also give it away.
const shortestSecret = 4

// Redact replaces config's secrets in a message, as they are or as %q prints them.
func Redact[C any](message string, config C) string {
	secrets := secretsIn(reflect.ValueOf(&config), false)
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			pairs = append(pairs, strconv.Quote(secret), Redacted, secret, Redacted)
		}
	}
	return strings.NewReplacer(pairs...).Replace(message)
}

func secretsIn(value reflect.Value, secret bool) []string {
	var found []string
	switch kind := value.Kind(); {
	case kind == reflect.Invalid:
	case kind == reflect.Pointer, kind == reflect.Interface:
		return secretsIn(value.Elem(), secret)
	case kind == reflect.String, isText(value.Type()):
		if secret {
			return []string{textOf(value)}
		}
	case kind == reflect.Struct:
		for _, f := range fieldsOf(value.Type()) {
			if member, err := value.FieldByIndexErr(f.index); err == nil {
				found = append(found, secretsIn(member, secret || f.secret)...)
			}
		}
	case kind == reflect.Map, kind == reflect.Slice:
		for _, element := range value.Seq2() {
			found = append(found, secretsIn(element, secret)...)
		}
	}
	return found
}
