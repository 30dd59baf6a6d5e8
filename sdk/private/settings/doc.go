// Package settings decodes a config table into a struct, strictly, and
// describes that struct as a JSON Schema.
//
// A field takes these tags:
//
//	toml:"name"     the key; by default the field's name in snake_case, "-" for none
//	doc:"…"         the description, for editors and the reference
//	enum:"a,b"      the strings that the field, or each of its elements, may be
//	secret:"true"   the value, and all below it, never appears in a message
//	local:"true"    on a top-level key: the nodes of a cluster need not agree on it
//	provision:"…"   on a top-level key: what "keelson-image site new --csv" does for it; see [Provision]
//
// A field may be a string, boolean, number, struct, pointer, slice, map with
// string keys, [time.Duration], [Size] or [encoding.TextUnmarshaler]. A field of
// type any, and so a map[string]any, takes whatever is given. The keys of an
// embedded struct belong to the table that embeds it.
package settings
