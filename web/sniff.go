package web

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/util/cert"
)

const (
	// tlsHandshake is the first byte of every TLS connection.
	tlsHandshake = 0x16
	madeUpHost   = "headway.invalid"
)

// IsMadeUp reports whether a certificate is one that AlsoTLS has made.
func IsMadeUp(certificate *x509.Certificate) bool {
	return slices.Contains(certificate.DNSNames, madeUpHost)
}

// sniffer is a listener for plain HTTP that takes TLS too.
type sniffer struct {
	net.Listener

	secure   *tls.Config
	accepted chan accepted
	closed   chan struct{}
	close    func()
}

type accepted struct {
	conn net.Conn
	err  error
}

// AlsoTLS lets a plain listener take TLS as well, with a certificate that is made up at the first use. Argo CD's server
// does so, and "argocd --port-forward" and "argocd --insecure" count on it. While refuse reports true, handshakes fail:
// "argocd login --plaintext" stops to ask if it finds TLS.
func AlsoTLS(plain net.Listener, refuse func() bool) net.Listener {
	certificate := sync.OnceValues(func() (*tls.Certificate, error) {
		chain, key, err := cert.GenerateSelfSignedCertKey(madeUpHost, nil, nil)
		if err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(chain, key)
		return &pair, err
	})
	s := &sniffer{Listener: plain, accepted: make(chan accepted), closed: make(chan struct{}), secure: &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			if refuse() {
				return nil, errors.New("server.insecure is set in argocd-cmd-params-cm")
			}
			return certificate()
		},
	}}
	s.close = sync.OnceFunc(func() { close(s.closed) })
	go s.run()
	return s
}

func (s *sniffer) run() {
	for {
		conn, err := s.Listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			s.close()
			return
		case err != nil:
			s.deliver(accepted{err: err}) // The server decides whether to go on, and how soon.
		default:
			go s.sniff(conn) // A client that is silent must hold up no other.
		}
	}
}

func (s *sniffer) sniff(conn net.Conn) {
	peeked := &peekedConn{Conn: conn, reader: bufio.NewReaderSize(conn, 16)}
	_ = conn.SetReadDeadline(time.Now().Add(headerTimeout))
	first, err := peeked.reader.Peek(1)
	if err == nil {
		err = conn.SetReadDeadline(time.Time{})
	}
	if conn = peeked; err == nil && first[0] == tlsHandshake {
		conn = tls.Server(peeked, s.secure)
	}
	if err != nil || !s.deliver(accepted{conn: conn}) {
		_ = peeked.Close()
	}
}

func (s *sniffer) deliver(a accepted) bool {
	select {
	case s.accepted <- a:
		return true
	case <-s.closed:
		return false
	}
}

func (s *sniffer) Accept() (net.Conn, error) {
	select {
	case a := <-s.accepted:
		return a.conn, a.err
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *sniffer) Close() error {
	s.close()
	return s.Listener.Close()
}

type peekedConn struct {
	net.Conn

	reader *bufio.Reader
}

func (c *peekedConn) Read(into []byte) (int, error) { return c.reader.Read(into) }

// CloseWrite lets the server's refusal reach a client that is still sending.
func (c *peekedConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}
