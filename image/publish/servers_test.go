package publish

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/fleet/fleettest"
)

// Each private server knows this one user.
const username, password = "desk", "its/secret+1"

// served is a location to publish to, and the one at which devices find it.
type served struct{ publisher, device string }

func program(t *testing.T, name, source string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		testenv.Skip(t, "this test needs %s on the PATH: install it from %s", name, source)
	}
	return path
}

func serveFolder(t *testing.T) served {
	dir := t.TempDir()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if knowsUser(w, r) {
			http.FileServer(http.Dir(dir)).ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return served{dir + "/fleet", server.URL + "/fleet"}
}

func knowsUser(w http.ResponseWriter, r *http.Request) bool {
	user, secret, _ := r.BasicAuth()
	if user != username || secret != password {
		w.WriteHeader(http.StatusUnauthorized)
	}
	return user == username && secret == password
}

func serveBucket(t *testing.T) served {
	dir, address, control := t.TempDir(), fleettest.FreeAddress(t), fleettest.FreeAddress(t)
	must(t, os.Mkdir(dir+"/bucket", 0o700))
	t.Setenv("AWS_ACCESS_KEY_ID", username)
	t.Setenv("AWS_SECRET_ACCESS_KEY", password)
	t.Setenv("AWS_SESSION_TOKEN", "")
	fleettest.Serve(t, exec.Command(program(t, "rclone", "conda-forge"), "serve", "s3", dir, "--addr="+address,
		"--config=/dev/null", "--auth-key="+username+","+password, "--metrics-addr="+control), "http://"+control+"/metrics")
	waitForPort(t, address)
	location := "s3:http://" + address + "/bucket/our fleet+1"
	return served{location, location}
}

// serveRegistry runs the real one, with a section "auth" of its config, and returns its address.
func serveRegistry(t *testing.T, auth string) string {
	dir, address := t.TempDir(), fleettest.FreeAddress(t)
	config := fmt.Sprintf("{version: 0.1, log: {level: error, accesslog: {disabled: true}}, http: {addr: %q}, "+
		"storage: {filesystem: {rootdirectory: %q}}, auth: %s}", address, dir, auth)
	must(t, os.WriteFile(dir+"/config.yaml", []byte(config), 0o600))
	server := exec.Command(program(t, "docker-registry", "Debian"), "serve", dir+"/config.yaml")
	fleettest.Serve(t, server, "http://"+address+"/")
	return address
}

// signIn does as `docker login`.
func signIn(t *testing.T, address string) served {
	dir := t.TempDir()
	login := fmt.Sprintf(`{"auths": {%q: {"username": %q, "password": %q}}}`, address, username, password)
	must(t, os.WriteFile(dir+"/config.json", []byte(login), 0o600))
	t.Setenv("HOME", dir)
	t.Setenv("DOCKER_CONFIG", dir)
	location := "oci:http://" + address + "/acme/fleet"
	return served{location, location}
}

func serveRegistryWithPasswords(t *testing.T) served {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	file := filepath.Join(t.TempDir(), "htpasswd")
	must(t, errors.Join(err, os.WriteFile(file, fmt.Appendf(nil, "%s:%s\n", username, hash), 0o600)))
	return signIn(t, serveRegistry(t, fmt.Sprintf("{htpasswd: {realm: test, path: %q}}", file)))
}

// serveRegistryWithTokens has a stand-in for the token service, at the same address as the registry,
// which verifies its tokens.
func serveRegistryWithTokens(t *testing.T) served {
	signer, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, signer.Public(), signer)
	file := filepath.Join(t.TempDir(), "issuer.pem")
	must(t, errors.Join(err,
		os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600)))
	encode := base64.RawURLEncoding.EncodeToString
	token := encode(fmt.Appendf(nil, `{"alg": "ES256", "x5c": [%q]}`, base64.StdEncoding.EncodeToString(certificate))) +
		"." + encode(fmt.Appendf(nil, `{"iss": "test", "aud": "registry", "exp": %d, "access": [
		{"type": "repository", "name": "acme/fleet", "actions": ["pull", "push"]}]}`, template.NotAfter.Unix()))
	sum := sha256.Sum256([]byte(token))
	r, s, err := ecdsa.Sign(rand.Reader, signer, sum[:])
	must(t, err)
	token += "." + encode(append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...))

	mux := http.NewServeMux()
	mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("service") != "registry" || r.FormValue("scope") == "" {
			w.WriteHeader(http.StatusBadRequest)
		} else if knowsUser(w, r) {
			_ = json.NewEncoder(w).Encode(map[string]string{"token": token})
		}
	})
	front := httptest.NewServer(mux)
	t.Cleanup(front.Close)
	registry := serveRegistry(t,
		fmt.Sprintf("{token: {realm: %q, service: registry, issuer: test, rootcertbundle: %q}}", front.URL+"/token", file))
	mux.Handle("/v2/", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry}))
	return signIn(t, front.Listener.Addr().String())
}

func waitForPort(t *testing.T, address string) {
	for range 3000 {
		if connection, err := net.Dial("tcp", address); err == nil {
			must(t, connection.Close())
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
	t.Fatalf("nothing listens on %s", address)
}
