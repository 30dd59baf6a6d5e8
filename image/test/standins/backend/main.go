//go:build e2e

// Backend is a user's workload for the scenarios. It serves a file of its volume
// over HTTP, and a validating webhook and an aggregated API over HTTPS.
//
//	backend serve         with tls.crt and tls.key in /tls, and a volume at /data
//	backend write TEXT    put TEXT on the volume
package main

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
)

const (
	textFile = "/data/text"
	group    = "lab.keelson.dev/v1"
)

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 1 && args[0] == "serve":
		log.Fatal(serve())
	case len(args) == 2 && args[0] == "write":
		if err := os.WriteFile(textFile, []byte(args[1]), 0o644); err != nil {
			log.Fatal(err)
		}
	default:
		log.Fatal("usage: backend serve, or backend write TEXT")
	}
}

func serve() error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /text", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, textFile) })
	mux.HandleFunc("POST /refuse", refuse)
	mux.HandleFunc("GET /apis/"+group, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": %q, "resources":
			[{"name": "callers", "singularName": "caller", "kind": "Caller", "verbs": ["get"]}]}`, group)
	})
	mux.HandleFunc("GET /apis/"+group+"/callers/me", func(w http.ResponseWriter, r *http.Request) {
		if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
			http.Error(w, "no client certificate", http.StatusUnauthorized)
			return
		}
		_, _ = fmt.Fprintf(w, "%s through %s", r.Header.Get("X-Remote-User"), r.TLS.PeerCertificates[0].Subject.CommonName)
	})
	failed := make(chan error)
	secure := http.Server{Addr: ":8443", Handler: mux, TLSConfig: &tls.Config{ClientAuth: tls.RequestClientCert}}
	go func() { failed <- secure.ListenAndServeTLS("/tls/tls.crt", "/tls/tls.key") }()
	go func() { failed <- http.ListenAndServe(":8080", mux) }()
	log.Println("serving")
	return <-failed
}

func refuse(w http.ResponseWriter, r *http.Request) {
	var review struct{ Request struct{ UID, Name string } }
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
		"response": {"uid": %q, "allowed": false, "status": {"message": %q}}}`, review.Request.UID,
		"the backend refuses "+review.Request.Name)
}
