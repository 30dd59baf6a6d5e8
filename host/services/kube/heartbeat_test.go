package kube_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"keelson.dev/keelson/sdk"
)

func TestAKubeletsRoutineReportWakesNobody(t *testing.T) {
	r := newRig(t)
	var answered atomic.Int64
	client := r.connect(r.server.Proxy(t, func(w http.ResponseWriter, request *http.Request, api http.Handler) {
		if api.ServeHTTP(w, request); strings.HasSuffix(request.URL.Path, "/nodes/"+r.id) {
			answered.Add(1)
		}
	}))
	report := func(ready string, second int) {
		r.status(node("$id"), fmt.Sprintf(
			`{conditions: [{type: Ready, status: %q, lastHeartbeatTime: "2020-01-01T00:00:%02dZ"}]}`, ready, second))
	}
	is := func(ready string) func(context.Context) bool {
		return func(ctx context.Context) bool {
			node, _ := client.For("plugin").Get(ctx, sdk.NodeRef(r.id))
			return node.Condition("Ready").String("status") == ready
		}
	}
	r.put(node("$id"))
	rd := r.reader()
	rd.after(func() { report("True", 0) }, is("True"))
	rd.after(func() {
		// The reader has read three times and the watch once. The second report shows that the first was compared.
		for second := range int64(3) {
			r.eventually("the node to be read", func() bool { return answered.Load() >= 4+second })
			if len(rd.woken) > 0 {
				t.Error("a heartbeat woke the reader")
			}
			report([]string{"True", "True", "False"}[second], int(second)+1)
		}
	}, is("False"))
}
