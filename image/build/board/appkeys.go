package board

import (
	"regexp"
	"strconv"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/builtin"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// AppKey may sign the bundles of some apps.
type AppKey struct {
	Key         string   `toml:"key" doc:"The public key's file. It must not be one of build.keys."`
	Apps        []string `toml:"apps" doc:"The names of the apps that it may sign."`
	Cluster     bool     `toml:"cluster" doc:"Let its apps do all that an add-on of the OS image may, which amounts to root on every node. Set it only for your own key."`
	Namespaces  []string `toml:"namespaces" doc:"The namespaces that its apps may use. By default each has the one with its own name."`
	Kinds       []string `toml:"kinds" doc:"Further kinds that its apps may have in their namespaces, each as KIND.GROUP, such as Ingress.networking.k8s.io."`
	Annotations []string `toml:"annotations" doc:"Further prefixes that its apps' annotations may have, such as example.com."`
}

var (
	validKind   = regexp.MustCompile(`^([A-Z]\w*)(?:\.([a-z0-9.-]+))?$`)
	validPrefix = regexp.MustCompile(`^[a-z0-9.-]+$`)
)

func (c *checker) appKeys(s *Settings) {
	for name, key := range s.AppKeys {
		at := c.name("app_keys", name)
		key.Key = c.appKeyFile(key.Key, s.Keys, append(at, "key"))
		if len(key.Apps) == 0 {
			c.add(at, `may sign nothing; name its apps, as in apps = ["shop"]`)
		}
		if key.Cluster && len(key.Namespaces)+len(key.Kinds)+len(key.Annotations) > 0 {
			c.add(append(at, "cluster"), "lifts every limit; remove it, or else namespaces, kinds and annotations")
		}
		c.appKeyLists(key, at)
		s.AppKeys[name] = key
	}
}

func (c *checker) appKeyFile(given string, releaseKeys, at []string) string {
	before := len(c.problems)
	file := c.file(given, at...)
	public, err := artifact.ReadPublicKey(file)
	if err != nil && len(c.problems) == before {
		c.add(at, "%v", err)
	}
	for _, other := range releaseKeys {
		if release, err := artifact.ReadPublicKey(other); err == nil && release.Equal(public) {
			c.add(at, "is in build.keys too, so it could replace the OS; make another with `keelson-image key`")
		}
	}
	return file
}

func (c *checker) appKeyLists(key AppKey, at []string) {
	each := func(list string, values []string, valid func(string) bool, want string) {
		for i, value := range values {
			if !valid(value) {
				c.add([]string{at[0], at[1], list, strconv.Itoa(i)}, "%q is not %s", value, want)
			}
		}
	}
	each("apps", key.Apps, validName.MatchString, "a name of lower-case letters, digits and dashes")
	each("namespaces", key.Namespaces, func(name string) bool {
		return validName.MatchString(name) && !builtin.IsNamespace(name)
	}, "a namespace that an app can have to itself")
	each("kinds", key.Kinds, isNamespacedKind,
		"a kind in a namespace, such as Ingress.networking.k8s.io; one of the whole cluster takes cluster = true")
	each("annotations", key.Annotations, validPrefix.MatchString, "what comes before an annotation's slash")
}

func isNamespacedKind(kind string) bool {
	parts := validKind.FindStringSubmatch(kind)
	return parts != nil && !builtin.IsClusterScoped(sdk.Ref{APIVersion: parts[2] + "/v1", Kind: parts[1]})
}
