package sitefiles

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"time"
)

// quietTimeout ends a connection on which nothing is asked.
const quietTimeout = 30 * time.Second

type server struct {
	http.Server
	address  netip.AddrPort
	listener net.Listener
}

func (e *Exchange) listeningAt() netip.AddrPort {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.server == nil {
		return netip.AddrPort{}
	}
	return e.server.address
}

// listen moves the server to an address. The zero address stops it.
func (e *Exchange) listen(address netip.AddrPort) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.server != nil && e.server.address != address {
		_, _ = e.server.listener.Close(), e.server.Close() // Serve may not have taken the listener yet
		e.server = nil
	}
	if e.server != nil || !address.IsValid() {
		return nil
	}
	config, err := e.tlsConfig(func(key string) bool { return slices.Contains(e.view().keys, key) })
	if err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", address.String(), config)
	if err != nil {
		return fmt.Errorf("serve files to the site's other nodes: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /sha256/{digest}", e.serveFile)
	s := &server{address: address, listener: listener, Server: http.Server{
		Handler: mux, ReadHeaderTimeout: quietTimeout, IdleTimeout: quietTimeout, ErrorLog: log.New(io.Discard, "", 0),
	}}
	e.server = s
	go func() { _ = s.Serve(listener) }() // it ends with Close
	return nil
}

func (e *Exchange) view() view {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.seen
}

func (e *Exchange) serveFile(w http.ResponseWriter, r *http.Request) {
	v := e.view()
	// A connection may be older than its node's removal.
	if !slices.Contains(v.keys, keyOf(r.TLS.PeerCertificates[0])) {
		http.Error(w, "this is not one of the site's nodes", http.StatusForbidden)
		return
	}
	at := slices.IndexFunc(v.files, func(file File) bool { return file.SHA256 == r.PathValue("digest") })
	if at < 0 {
		http.NotFound(w, r)
		return
	}
	file, err := os.Open(v.files[at].Path)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer func() { _ = file.Close() }()
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(file, 0, v.files[at].Size))
}
