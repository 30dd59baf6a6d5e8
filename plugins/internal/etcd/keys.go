package etcd

import "context"

// Key is a key without its value.
type Key struct {
	Name string
	// Expires says whether a lease will delete it.
	Expires bool
}

// Keys lists the keys in a folder, whose name has no slash at its end.
func (c Client) Keys(ctx context.Context, folder string) ([]Key, error) {
	const key, rangeEnd, kvs, lease = 1, 2, 2, 6
	// "0" is the character after "/". The values are read too, or etcd 3.7 would leave out the leases.
	answer, err := c.call(ctx, "KV/Range", message{}.withText(key, folder+"/").withText(rangeEnd, folder+"0"))
	var keys []Key
	for _, found := range answer.parts(kvs) {
		keys = append(keys, Key{Name: string(found.part(key)), Expires: found.number(lease) != 0})
	}
	return keys, err
}

// Delete deletes one key, if it is there.
func (c Client) Delete(ctx context.Context, name string) error {
	const key = 1
	_, err := c.call(ctx, "KV/DeleteRange", message{}.withText(key, name))
	return err
}
