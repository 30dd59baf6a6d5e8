package settings_test

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk/private/settings"
)

type common struct {
	Namespace string `toml:"namespace"`
}

type disk struct {
	Path string        `toml:"path"`
	Size settings.Size `toml:"size"`
	Key  string        `toml:"key" secret:"true"`
}

type config struct {
	common
	Mode      string          `toml:"mode" enum:"arp,bgp" doc:"How to announce."`
	Port      uint16          `toml:"port"`
	Nice      int8            `toml:"nice"`
	Ratio     float64         `toml:"ratio"`
	Debug     *bool           `toml:"debug"`
	Timeout   time.Duration   `toml:"timeout"`
	Address   netip.Addr      `toml:"address"`
	Disks     []disk          `toml:"disks"`
	Pools     map[string]disk `toml:"pools"`
	Extra     map[string]any  `toml:"extra"`
	Peer      netip.Addr      `toml:"peer" secret:"true"`
	Cipher    string          `toml:"cipher" secret:"true" enum:"aes"`
	Next      *config         `toml:"next"`
	Hidden    string          `toml:"-"`
	CNIBinDir string
}

func defaults() config {
	return config{
		Mode: "arp", Cipher: "aes", Debug: new(false), Timeout: time.Minute,
		Disks: []disk{{Path: "/a", Key: "hunter2"}, {Path: "/b"}},
		Pools: map[string]disk{"fast": {Path: "/fast"}},
		Extra: map[string]any{"nested": map[string]any{"kept": true}},
	}
}

func TestDecodeLaysATableOverTheDefaults(t *testing.T) {
	base := defaults()
	got, problems := settings.Decode([]byte(`{"namespace":"n","mode":"bgp","port":179,"ratio":2,"debug":true,
		"timeout":"1h 30m","address":"fd00::1","disks":[{"size":"1.5Gi"}],"pools":{"fast":{"size":"2GB"}},
		"extra":{"nested":{"big":9007199254740993,"list":[0.5]}},"next":{"nice":-128},"cni_bin_dir":"/opt"}`), base)
	want := config{
		common: common{"n"}, Mode: "bgp", Cipher: "aes", Port: 179, Ratio: 2, Debug: new(true), Timeout: 90 * time.Minute,
		Address: netip.MustParseAddr("fd00::1"), Disks: []disk{{Size: 1536 * settings.MiB}},
		Pools: map[string]disk{"fast": {Path: "/fast", Size: 2e9}},
		Extra: map[string]any{"nested": map[string]any{"kept": true, "big": int64(9007199254740993), "list": []any{0.5}}},
		Next:  &config{Nice: -128}, CNIBinDir: "/opt",
	}
	if problems != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v, %v\nwant %+v", got, problems, want)
	}
	if !reflect.DeepEqual(base, defaults()) {
		t.Errorf("the defaults became %+v", base)
	}
}

func TestDecodeReportsEveryMistake(t *testing.T) {
	_, problems := settings.Decode([]byte(`{"Mode":"arp","address":"1.2.3","cipher":"hunter2","debug":"yes",
		"disks":[{},{"colour":1,"size":512}],"mode":"BGP","nice":128,"peer":"hunter2","pools":"x","port":-1,
		"next":{"port":1.5,"timeout":"30"},"timeout":30}`), defaults())
	var got []string
	for _, problem := range problems {
		got = append(got, strings.Join(problem.Path, ".")+": "+problem.Message)
	}
	want := `Mode: unknown key; did you mean "mode"?
address: "1.2.3" is not an IP address, such as "192.168.1.10"
cipher: the value is not one of aes
debug: must be true or false, not a string
disks.1.colour: unknown key; the keys here are key, path, size
disks.1.size: must be a size with a unit, such as "512MiB" or "2GB", not a number
mode: "BGP" is not one of arp, bgp; did you mean "bgp"?
next.port: must be a whole number
next.timeout: "30" is not a duration with a unit, such as "90s", "20m" or "1h30m"
nice: must be from -128 to 127
peer: the value is not valid
pools: must be a table, not a string
port: must be from 0 to 65535
timeout: must be a duration with a unit, such as "90s", "20m" or "1h30m", not a number`
	if strings.Join(got, "\n") != want {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), want)
	}
}

func TestSchemaDescribesTheFieldThatHidesAnEmbeddedOne(t *testing.T) {
	type shared struct{ Key int }
	data, err := settings.Schema(struct {
		Key string `secret:"true"`
		shared
	}{shared: shared{Key: 1}})
	if want := `"key":{"type":"string","writeOnly":true}`; err != nil || !strings.Contains(string(data), want) {
		t.Errorf("got %s, %v; want %s", data, err, want)
	}
}

func TestSchemaShowsDefaultsButNoSecret(t *testing.T) {
	data, err := settings.Schema(defaults())
	var schema struct{ Properties map[string]json.RawMessage }
	if err != nil || json.Unmarshal(data, &schema) != nil || strings.Contains(string(data), "hunter2") {
		t.Fatalf("got %s, %v", data, err)
	}
	for key, want := range map[string]string{
		"namespace": `{"type":"string"}`,
		"mode":      `{"type":"string","description":"How to announce.","enum":["arp","bgp"],"default":"arp"}`,
		"debug":     `{"type":"boolean","default":false}`,
		"timeout":   `{"type":"string","default":"1m0s","x-format":"duration"}`,
		"cipher":    `{"type":"string","enum":["aes"],"writeOnly":true}`,
		"extra":     `{"type":"object","default":{"nested":{"kept":true}},"additionalProperties":{}}`,
		"hidden":    ``,
	} {
		if got := string(schema.Properties[key]); got != want {
			t.Errorf("%s is %s, want %s", key, got, want)
		}
	}
	if _, err := settings.Schema(struct{ Hook func() }{}); err == nil || !strings.HasPrefix(err.Error(), "hook: ") {
		t.Errorf("a function gave %v", err)
	}
}

func TestSize(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0B", "512MiB": "512MiB", "1024 Mi": "1GiB", "1kB": "1000B", "0.5TiB": "512GiB",
		"512": "", "512M": "", "-1MiB": "", "1,5GiB": "", "9999999TiB": "",
	} {
		var size settings.Size
		if err := size.UnmarshalText([]byte(text)); (err != nil) != (want == "") || (err == nil && size.String() != want) {
			t.Errorf("%q gave %s, %v; want %q", text, size, err, want)
		}
	}
}

func TestNearest(t *testing.T) {
	keys := []string{"name", "role", "pod_subnet", "service_subnet"}
	for typed, want := range map[string]string{
		"nmae": "name", "podSubnet": "pod_subnet", "pod-subnets": "pod_subnet", "zone": "", "": "",
	} {
		if got := settings.Nearest(typed, keys); got != want {
			t.Errorf("%q gave %q, want %q", typed, got, want)
		}
	}
}

func FuzzDecodeLeavesTheDefaultsAlone(f *testing.F) {
	f.Add(`{"disks":[{"size":"1Ki"}],"extra":{"nested":{"kept":null}},"pools":{"fast":{"path":"/"}},"debug":true}`)
	f.Fuzz(func(t *testing.T, table string) {
		base := defaults()
		if settings.Decode([]byte(table), base); !reflect.DeepEqual(base, defaults()) {
			t.Errorf("the defaults became %+v", base)
		}
	})
}
