//go:build e2e

package main

import (
	"context"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/gorilla/websocket"

	"keelson.dev/keelson/sdk"
)

func healthy() http.Handler { return http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}) }

func serve(address string, handler http.Handler) {
	log.Fatal((&http.Server{Addr: address, Handler: handler, ReadHeaderTimeout: time.Minute}).ListenAndServe())
}

// serveTLS uses httptest's certificate, which neither a probe nor the APIServices here verify.
func serveTLS(address string, handler http.Handler) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		log.Fatal(err)
	}
	(&httptest.Server{
		Listener: listener, Config: &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute},
	}).StartTLS()
	log.Fatal(idle())
}

// aggregatedAPI answers discovery, and greets a VNC viewer as a machine's screen does.
func aggregatedAPI(groupVersion string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/apis/"+groupVersion, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(encode(sdk.Object{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": groupVersion,
			"resources": []sdk.Object{
				{"name": "standins/vnc", "singularName": "", "kind": "", "namespaced": true, "verbs": []string{}},
			}})))
	})
	mux.HandleFunc("/apis/"+groupVersion+"/namespaces/{namespace}/virtualmachineinstances/{name}/vnc",
		func(w http.ResponseWriter, r *http.Request) {
			upgrader := websocket.Upgrader{Subprotocols: []string{"plain.kubevirt.io"}, CheckOrigin: func(*http.Request) bool {
				return true
			}}
			viewer, err := upgrader.Upgrade(w, r, nil)
			if err != nil {
				return // Upgrade has answered
			}
			defer func() { _ = viewer.Close() }()
			for err = viewer.WriteMessage(websocket.BinaryMessage, []byte("RFB 003.008\n")); err == nil; {
				_, _, err = viewer.ReadMessage()
			}
		})
	return mux
}
