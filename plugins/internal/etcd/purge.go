package etcd

import "context"

// Walk hands over each key in a folder, whose name has no slash at its end, with its value.
func (c Client) Walk(ctx context.Context, folder string, visit func(name string, value []byte)) error {
	const key, rangeEnd, limit, kvs, more, value, page = 1, 2, 3, 2, 3, 5, 32
	for from := folder + "/"; ; {
		request := message{}.withText(key, from).withText(rangeEnd, folder+"0").withNumber(limit, page)
		answer, err := c.call(ctx, "KV/Range", request)
		for _, found := range answer.parts(kvs) {
			visit(string(found.part(key)), found.part(value))
			from = string(found.part(key)) + "\x00"
		}
		if err != nil || answer.number(more) == 0 {
			return err
		}
	}
}

// Purge drops every value that has been replaced or deleted, and has this member write its database afresh.
func (c Client) Purge(ctx context.Context) error {
	const key, header, revision, compactTo, physical = 1, 1, 3, 1, 2
	// etcd refuses to compact twice to one revision, so this makes a new one.
	put, err := c.call(ctx, "KV/Put", message{}.withText(key, "/keelson/purged"))
	if err != nil {
		return err
	}
	// These two take as long as the disk needs.
	ignore := func(message) error { return nil }
	compaction := message{}.withNumber(compactTo, put.part(header).number(revision)).withFlag(physical, true)
	if err := c.stream(ctx, "KV/Compact", compaction, ignore); err != nil {
		return err
	}
	return c.stream(ctx, "Maintenance/Defragment", nil, ignore)
}
