package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	shutdownGrace = 5 * time.Second
	headerTimeout = 10 * time.Second
)

// Serve answers on listener until ctx ends, which also ends every open stream. secure is nil for plain HTTP.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, secure *tls.Config, log *slog.Logger) error {
	server := &http.Server{
		Handler:           handler,
		TLSConfig:         secure,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    128 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	// gRPC needs HTTP/2, with TLS or without.
	server.Protocols = &http.Protocols{}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	failed := make(chan error, 1)
	go func() {
		if secure != nil {
			failed <- server.ServeTLS(listener, "", "")
		} else {
			failed <- server.Serve(listener)
		}
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if err := server.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close()
}

// keyPair is a certificate whose files are renewed while Headway runs.
type keyPair struct {
	certFile, keyFile string
	log               *slog.Logger

	current atomic.Pointer[tls.Certificate]
	// readAt is in Unix nanoseconds.
	readAt atomic.Int64
}

// TLS returns a configuration that serves the certificate in these PEM files, and notices within seconds when they change.
func TLS(certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	pair := &keyPair{certFile: certFile, keyFile: keyFile, log: log}
	if err := pair.read(); err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: pair.certificate}, nil
}

func (p *keyPair) read() error {
	loaded, err := tls.LoadX509KeyPair(p.certFile, p.keyFile)
	if err != nil {
		return fmt.Errorf("read the certificate %s and its key %s: %w", p.certFile, p.keyFile, err)
	}
	p.current.Store(&loaded)
	return nil
}

func (p *keyPair) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if p.due() {
		if err := p.read(); err != nil {
			p.log.Warn("the last good certificate stays in use", "error", err)
		}
	}
	return p.current.Load(), nil
}

// due tells one caller in each period to read the files again.
func (p *keyPair) due() bool {
	last, now := p.readAt.Load(), time.Now().UnixNano()
	return now-last > int64(2*time.Second) && p.readAt.CompareAndSwap(last, now)
}
