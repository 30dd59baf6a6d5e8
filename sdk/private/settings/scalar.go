package settings

import (
	"encoding"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// expect asserts a value's type. Its message names types alone, never the value.
func expect[T any](d *decoder, at place, given any, want string) (T, bool) {
	value, ok := given.(T)
	if !ok {
		d.fail(at, "must be %s, not %s", want, typeName(given))
	}
	return value, ok
}

func typeName(given any) string {
	switch given.(type) {
	case string:
		return "a string"
	case bool:
		return "a boolean"
	case int64, float64:
		return "a number"
	case []any:
		return "an array"
	case map[string]any:
		return "a table"
	}
	return "null"
}

// show is how a message refers to a value.
func (p place) show(text string) string {
	if p.secret {
		return "the value"
	}
	return strconv.Quote(text)
}

func (d *decoder) scalar(at place, given any, into reflect.Value) {
	switch {
	case into.Kind() == reflect.String:
		if text, ok := expect[string](d, at, given, "a string in quotes"); ok && d.allowed(at, text) {
			into.SetString(text)
		}
	case into.Kind() == reflect.Bool:
		if truth, ok := expect[bool](d, at, given, "true or false"); ok {
			into.SetBool(truth)
		}
	case into.CanFloat():
		d.fraction(at, given, into)
	case into.CanInt(), into.CanUint():
		d.whole(at, given, into)
	default:
		d.fail(at, "cannot be set: the plugin declares it as %s", into.Type())
	}
}

func (d *decoder) allowed(at place, text string) bool {
	if at.enum == nil || slices.Contains(at.enum, text) {
		return true
	}
	advice := ""
	if nearest := Nearest(text, at.enum); nearest != "" && !at.secret {
		advice = "; did you mean " + strconv.Quote(nearest) + "?"
	}
	d.fail(at, "%s is not one of %s%s", at.show(text), strings.Join(at.enum, ", "), advice)
	return false
}

func (d *decoder) fraction(at place, given any, into reflect.Value) {
	if whole, isWhole := given.(int64); isWhole {
		given = float64(whole)
	}
	if number, ok := expect[float64](d, at, given, "a number"); ok && into.OverflowFloat(number) {
		d.fail(at, "is too large")
	} else if ok {
		into.SetFloat(number)
	}
}

func (d *decoder) whole(at place, given any, into reflect.Value) {
	if _, isFloat := given.(float64); isFloat {
		d.fail(at, "must be a whole number")
		return
	}
	number, ok := expect[int64](d, at, given, "a whole number")
	switch bits := into.Type().Bits(); {
	case !ok:
	case into.CanInt() && into.OverflowInt(number):
		d.fail(at, "must be from %d to %d", int64(-1)<<(bits-1), ^uint64(0)>>(65-bits))
	case into.CanInt():
		into.SetInt(number)
	case number < 0 || into.OverflowUint(uint64(number)):
		d.fail(at, "must be from 0 to %d", ^uint64(0)>>(64-bits))
	default:
		into.SetUint(uint64(number))
	}
}

func (d *decoder) duration(at place, given any, into reflect.Value) {
	const want = `a duration with a unit, such as "90s", "20m" or "1h30m"`
	text, ok := expect[string](d, at, given, want)
	if !ok {
		return
	}
	switch value, err := time.ParseDuration(strings.ReplaceAll(text, " ", "")); {
	case err != nil:
		d.fail(at, "%s is not %s", at.show(text), want)
	case value < 0:
		d.fail(at, "must not be negative")
	default:
		into.SetInt(int64(value))
	}
}

func (d *decoder) text(at place, given any, into reflect.Value) {
	want := "a string in quotes"
	if into.Type() == reflect.TypeFor[Size]() {
		want = sizeSyntax
	}
	text, ok := expect[string](d, at, given, want)
	if !ok || !d.allowed(at, text) {
		return
	}
	fresh := reflect.New(into.Type())
	parser, _ := reflect.TypeAssert[encoding.TextUnmarshaler](fresh)
	switch err := parser.UnmarshalText([]byte(text)); {
	case err == nil:
		into.Set(fresh.Elem())
	case at.secret: // parsers quote what they were given
		d.fail(at, "the value is not valid")
	case addressSyntax(into.Type()) != "":
		d.fail(at, "%q is not %s", text, addressSyntax(into.Type()))
	default:
		d.fail(at, "%v", err)
	}
}

// addressSyntax replaces package netip's errors, which name Go functions.
func addressSyntax(t reflect.Type) string {
	switch t.String() {
	case "netip.Addr":
		return `an IP address, such as "192.168.1.10"`
	case "netip.Prefix":
		return `a subnet, such as "10.244.0.0/16"`
	case "netip.AddrPort":
		return `an IP address and port, such as "192.168.1.10:6443"`
	}
	return ""
}
