package membership

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// A blank founder asks whether the site is new. Its blank peers find it over UDP, which proves nothing, and then
// confirm it over TLS, which cannot be replayed: a member with a certificate from the
// site's CA, and a worker with the site's token.
const (
	pollPort = 6442
	// founderHost is the name in the founder's certificate, whatever its address.
	founderHost = "founder.keelson.invalid"
	blankPath   = "/blank/"
	// blankMember, with a node's name, is the subject of a member's certificate. No kubelet can get one.
	blankMember = "keelson:blank:"
	// maxDatagram is more than a question or an answer takes.
	maxDatagram = 128
)

// pollTLS trusts the site's CA by that CA's own calendar, since a new device's clock may not be set.
// The template, if any, is for a certificate to show.
func pollTLS(s bootstrap.Site, template *x509.Certificate) (*tls.Config, error) {
	ca, err := bootstrap.ParseCertificate(s.CA)
	if err != nil {
		return nil, err
	}
	config := bootstrap.Trusting(s.CA)
	config.MinVersion, config.ServerName = tls.VersionTLS13, founderHost
	config.ClientCAs, config.ClientAuth = config.RootCAs, tls.VerifyClientCertIfGiven
	config.Time = func() time.Time { return ca.NotBefore }
	if template == nil {
		return config, nil
	}
	certificate, key, err := s.Authorities.Sign(bootstrap.ClusterCA, template)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	config.Certificates = []tls.Certificate{pair}
	return config, err
}

// founderQuestion tells this site's founder from others on the link.
func founderQuestion(s bootstrap.Site) (string, error) {
	ca, err := bootstrap.ParseCertificate(s.CA)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("keelson founder %x", sha256.Sum256(ca.RawSubjectPublicKeyInfo)), nil
}

// listenForReplies listens at the founder's address until stop is called.
func listenForReplies(
	ctx context.Context, s bootstrap.Site, address netip.Addr, hear func(reply),
) (stop func(), err error) {
	config, configErr := pollTLS(s, &x509.Certificate{
		DNSNames: []string{founderHost}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	question, questionErr := founderQuestion(s)
	if err := errors.Join(configErr, questionErr); err != nil {
		return nil, err
	}
	sockets := net.ListenConfig{Control: sharePort}
	questions, err := sockets.ListenPacket(ctx, udpFor(address), fmt.Sprint(":", pollPort))
	if err != nil {
		return nil, err
	}
	replies, err := sockets.Listen(ctx, "tcp", netip.AddrPortFrom(address, pollPort).String())
	if err != nil {
		return nil, errors.Join(err, questions.Close())
	}
	server := &http.Server{
		Handler: replyHandler(s, hear), ReadTimeout: engine.AnswerWithin, ErrorLog: log.New(io.Discard, "", 0),
	}
	go func() { _ = server.Serve(tls.NewListener(replies, config)) }() // it ends with stop
	go answerEach(questions, question, address.String())
	return func() { _, _, _ = questions.Close(), replies.Close(), server.Close() }, nil
}

// sharePort lets the engine that a reload makes listen before the last one has timed out.
func sharePort(_, _ string, socket syscall.RawConn) error {
	var optionErr error
	err := socket.Control(func(fd uintptr) {
		optionErr = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)
	})
	return errors.Join(err, optionErr)
}

func udpFor(address netip.Addr) string {
	if address.Is4() {
		return "udp4"
	}
	return "udp6"
}

func answerEach(socket net.PacketConn, question, answer string) {
	datagram := make([]byte, maxDatagram)
	for {
		size, from, err := socket.ReadFrom(datagram)
		if err != nil {
			return
		}
		if string(datagram[:size]) == question {
			_, _ = socket.WriteTo([]byte(answer), from) // it asks again
		}
	}
}

func replyHandler(s bootstrap.Site, hear func(reply)) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+blankPath+"{name}", func(w http.ResponseWriter, r *http.Request) {
		name, chains := r.PathValue("name"), r.TLS.VerifiedChains
		shown, token := []byte(r.Header.Get("Authorization")), []byte("Bearer "+s.Token)
		switch {
		case len(chains) > 0 && chains[0][0].Subject.CommonName == blankMember+name:
			hear(reply{name, true})
		case s.Token != "" && subtle.ConstantTimeCompare(shown, token) == 1 && s.PlannedNodes().Has(name):
			hear(reply{name, false})
		default:
			http.Error(w, "the founder does not ask this node", http.StatusForbidden)
		}
	})
	return mux
}
