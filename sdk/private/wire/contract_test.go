package wire_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wire"
	"keelson.dev/keelson/sdk/private/wire/loopback"
)

type describer func(*sdk.Setup) ([]sdk.Component, error)

func (describer) Info() (sdk.Info, error) { return filled[sdk.Info](), nil }

func (d describer) Describe(_ context.Context, setup *sdk.Setup) ([]sdk.Component, error) {
	return d(setup)
}

func connect(t *testing.T, plugin describer) *wire.Client {
	t.Helper()
	client, disconnect, err := loopback.Connect(plugin, hclog.NewNullLogger(), time.Minute)
	ok(t, err)
	t.Cleanup(disconnect)
	return client
}

// across returns a component as the host sees it.
func across(t *testing.T, component sdk.Component) sdk.Component {
	t.Helper()
	client := connect(t, func(*sdk.Setup) ([]sdk.Component, error) { return []sdk.Component{component}, nil })
	components, err := describe(t, client, &sdk.Setup{})
	ok(t, err)
	return components[0]
}

// inApply runs work at the plugin's end of the wire.
func inApply(ctx context.Context, t *testing.T, host *sdk.Host, work func(context.Context, *sdk.Host) error) error {
	t.Helper()
	return across(t, sdk.Component{Name: "c", Apply: work}).Apply(ctx, host)
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func second[T any](_ T, err error) error { return err }

// filled returns a value with something in every field but the functions, so
// that a field which is added to the contract and not to the wire fails a test.
func filled[T any]() (value T) {
	fill(reflect.ValueOf(&value).Elem(), "x")
	return value
}

func fill(value reflect.Value, name string) {
	for _, special := range []any{
		sdk.Object{"kind": name}, json.RawMessage(`{"a":1}`), sdk.ClusterScope,
		netip.MustParseAddr("192.0.2.1"), netip.PrefixFrom(netip.MustParseAddr("10.0.0.0"), len(name)%32),
	} {
		if value.Type() == reflect.TypeOf(special) {
			value.Set(reflect.ValueOf(special))
			return
		}
	}
	switch kind := value.Kind(); {
	case kind == reflect.String:
		value.SetString(name)
	case kind == reflect.Bool:
		value.SetBool(true)
	case value.CanInt():
		value.SetInt(int64(len(name)))
	case value.CanUint():
		value.SetUint(uint64(len(name)))
	case kind == reflect.Map:
		value.Set(reflect.ValueOf(map[string]string{name: name}))
	case kind == reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fill(value.Index(0), name)
	case kind == reflect.Struct:
		for field, part := range value.Fields() {
			if field.IsExported() {
				fill(part, name+"."+field.Name)
			}
		}
	}
}

func TestEveryFieldOfADescriptionCrosses(t *testing.T) {
	client := connect(t, func(setup *sdk.Setup) ([]sdk.Component, error) {
		same(t, *setup, filled[sdk.Setup]())
		setup.Watch("/etc/x")
		return []sdk.Component{filled[sdk.Component](), {Name: "bare"}, {Name: "empty", Objects: []sdk.Object{}}}, nil
	})
	info, err := client.Info(t.Context())
	ok(t, err)
	same(t, info, filled[sdk.Info]())
	setup := filled[sdk.Setup]()
	components, err := describe(t, client, &setup)
	ok(t, err)
	components[0].Commands[0].Run = nil
	same(t, components, []sdk.Component{filled[sdk.Component](), {Name: "bare"}, {Name: "empty", Objects: []sdk.Object{}}})
	same(t, setup.Watched(), []string{"/etc/x"})
}

func TestEveryCallCrosses(t *testing.T) {
	objects := []sdk.Object{
		{"big": int64(math.MaxInt64), "list": []any{0.5, int64(1)}},
	}
	c := across(t, sdk.Component{
		Render: func(context.Context, *sdk.Host) ([]sdk.Object, error) { return objects, nil },
		Check:  func(context.Context, *sdk.Host) (sdk.Status, error) { return filled[sdk.Status](), nil },
		Stop:   func(_ context.Context, host *sdk.Host) error { return errors.New(host.Root) },
		Remove: func(_ context.Context, _ *sdk.Host, removal sdk.Removal) (sdk.Status, error) {
			return sdk.Waiting("%+v \xff", removal), nil
		},
		Guard: func(_ context.Context, _ *sdk.Host, disruption sdk.Disruption) error {
			same(t, disruption, filled[sdk.Disruption]())
			return errors.New("no")
		},
	})
	ctx, host := t.Context(), &sdk.Host{Root: "/root"}
	rendered, renderErr := c.Render(ctx, host)
	checked, checkErr := c.Check(ctx, host)
	removed, removeErr := c.Remove(ctx, host, sdk.Removal{DryRun: true})
	ok(t, errors.Join(renderErr, checkErr, removeErr))
	same(t, rendered, objects)
	same(t, checked, filled[sdk.Status]())
	same(t, removed.Message, "{DeleteData:false DryRun:true} \uFFFD")
	same(t, fmt.Sprint(c.Stop(ctx, host)), "/root")
	same(t, fmt.Sprint(c.Guard(ctx, host, filled[sdk.Disruption]())), "no")
}

func TestADescriptionThatCannotBeSentDoesNotComeIntoForce(t *testing.T) {
	for want, bad := range map[string]sdk.Component{
		"as JSON":       {Objects: []sdk.Object{{"x": math.NaN()}}},
		"invalid UTF-8": {Name: "\xff"},
		"limit is 32":   {Name: strings.Repeat("x", wire.MaxMessage+1)},
	} {
		client := connect(t, func(setup *sdk.Setup) ([]sdk.Component, error) {
			if setup.Root == "bad" {
				return []sdk.Component{bad}, nil
			}
			return []sdk.Component{{Name: "good", Apply: func(context.Context, *sdk.Host) error { return nil }}}, nil
		})
		good, err := describe(t, client, &sdk.Setup{})
		ok(t, err)
		_, err = describe(t, client, &sdk.Setup{Root: "bad"})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		ok(t, good[0].Apply(t.Context(), &sdk.Host{}))
	}
}

// describe returns components whose calls all go to client.
func describe(t *testing.T, client *wire.Client, setup *sdk.Setup) ([]sdk.Component, error) {
	description, err := client.Describe(t.Context(), setup)
	if err != nil {
		return nil, err
	}
	return description.Components(func(_ context.Context, call func(*wire.Client) error) error { return call(client) })
}
