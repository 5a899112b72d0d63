package kube

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"headway/syncer/changes"
	"headway/syncer/model"
)

// name is what messages call the cluster.
func (c *Cluster) name() string { return "cluster " + cmp.Or(c.config.Name, c.config.Server) }

func (c *Cluster) fault(err error) *model.Fault {
	return &model.Fault{Kind: model.FaultCluster, Subject: c.name(), Err: c.client.describe(err)}
}

// usable returns why no call is tried now, or nil.
func (c *Cluster) usable() error {
	if fault := c.unusable.Load(); fault != nil {
		return fault
	}
	return nil
}

// explain turns a failure that is not about the object into a fault of the cluster, and has the cluster probed.
func (c *Cluster) explain(ctx context.Context, err error) error {
	switch code := statusOf(err).Code; {
	case err == nil, errors.Is(err, errDryRunWrite):
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case code != 0 && code != http.StatusUnauthorized && code < http.StatusBadGateway:
		return err
	case code >= http.StatusBadGateway:
		changes.Wake(c.probeNow)
		return err // It may be one aggregated API alone.
	}
	changes.Wake(c.probeNow)
	return cmp.Or[error](c.usable(), c.fault(err))
}

// reworded is an error under another text.
type reworded struct {
	text string
	err  error
}

func (e reworded) Error() string { return e.text }

func (e reworded) Unwrap() error { return e.err }

// cutHTTP2 matches the ends of a connection for which net/http exports no type.
var cutHTTP2 = regexp.MustCompile(`stream error: stream ID|http2: (server sent GOAWAY|client connection)|server closed idle connection`)

// describe words a failure to reach the cluster. Go's own words hold a port, a stream
// or a time that differs with each try, and each new text is a write to every app's status.
func (c *Client) describe(err error) error {
	host := c.base.Host
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	network, isNetwork := errors.AsType[net.Error](err)
	var text string
	switch {
	case apierrors.IsUnauthorized(err):
		text = "the credentials were refused"
	case statusOf(err).Code != 0:
		return err
	case isLookup && lookup.IsNotFound:
		text = "the host name " + lookup.Name + " was not found"
	case isLookup:
		text = "the host name " + lookup.Name + " cannot be looked up"
	case isInvalid && invalid.Reason == x509.Expired:
		text = "the certificate of " + host + " has expired, or is not valid yet"
	case errors.Is(err, syscall.ECONNREFUSED):
		text = "the connection to " + host + " was refused"
	case errors.Is(err, syscall.EHOSTUNREACH), errors.Is(err, syscall.ENETUNREACH):
		text = "there is no route to " + host
	case isNetwork && network.Timeout():
		text = "the connection to " + host + " timed out"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, net.ErrClosed),
		errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE), cutHTTP2.MatchString(err.Error()):
		text = "the connection to " + host + " was cut"
	default:
		return err
	}
	return reworded{text, err}
}
