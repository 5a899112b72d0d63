package sandbox

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// KeyPair is a certificate and its private key, in PEM.
type KeyPair struct{ Cert, Key []byte }

// TLS returns the pair as a server or client presents it.
func (p KeyPair) TLS() (tls.Certificate, error) { return tls.X509KeyPair(p.Cert, p.Key) }

func newAuthority() (KeyPair, error) {
	return sign(nil, &x509.Certificate{
		Subject:               pkix.Name{CommonName: "headway sandbox"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
}

// Certificate issues a certificate that the cluster's clients trust for a server on loopback, such
// as an admission webhook, and that the API server accepts from a client as this user and groups.
func (c *Cluster) Certificate(user string, groups ...string) (KeyPair, error) {
	ca, err := c.access.Authority.TLS()
	if err != nil {
		return KeyPair{}, err
	}
	return sign(&ca, &x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

// sign makes a key and a certificate for it, signed by ca or, if that is nil, by itself.
func sign(ca *tls.Certificate, cert *x509.Certificate) (KeyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return KeyPair{}, err
	}
	if ca == nil {
		ca = &tls.Certificate{Leaf: cert, PrivateKey: key}
	}
	cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	certDER, err := x509.CreateCertificate(rand.Reader, cert, ca.Leaf, key.Public(), ca.PrivateKey)
	if err != nil {
		return KeyPair{}, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return KeyPair{}, err
	}
	return KeyPair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}),
	}, nil
}
