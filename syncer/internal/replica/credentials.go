package replica

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
)

// SecretName is the Secret with the one key by which replicas know each other.
const SecretName = "headway-replicas"

// Credentials is safe for concurrent use. Until it has been loaded, it lets nobody in.
type Credentials struct {
	pair atomic.Pointer[tls.Certificate]
}

// Load reads the Secret, and makes it if it is missing.
func (c *Credentials) Load(ctx context.Context, client *control.Client, gate control.Gate, namespace string) error {
	key := kube.Key{Resource: control.Secrets, Namespace: namespace, Name: SecretName}
	obj, err := client.Get(ctx, key)
	if apierrors.IsNotFound(err) {
		secret := &corev1.Secret{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: SecretName},
			Type: corev1.SecretTypeTLS, Data: map[string][]byte{},
		}
		if secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey], err = cert.GenerateSelfSignedCertKey(SecretName, nil, nil); err != nil {
			return err
		}
		if obj, err = client.Create(ctx, gate, control.Secrets, secret); apierrors.IsAlreadyExists(err) {
			obj, err = client.Get(ctx, key)
		}
	}
	if err != nil {
		return fmt.Errorf("read the Secret %s: %w", SecretName, err)
	}
	secret, err := control.Decode[corev1.Secret](obj)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return fmt.Errorf("the Secret %s cannot be used, so delete it to have a new one made: %w", SecretName, err)
	}
	c.pair.Store(&pair)
	return nil
}

// Loaded reports whether there is a key.
func (c *Credentials) Loaded() bool { return c.pair.Load() != nil }

func (c *Credentials) own() (*tls.Certificate, error) {
	if pair := c.pair.Load(); pair != nil {
		return pair, nil
	}
	return nil, fmt.Errorf("the Secret %s has not been read yet", SecretName)
}

// config is for both ends. Each proves that it has the key, so neither names nor dates count.
func (c *Credentials) config() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, ClientAuth: tls.RequireAnyClientCert, NextProtos: []string{"h2"},
		InsecureSkipVerify:   true, //nolint:gosec // VerifyConnection accepts one certificate only.
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.own() },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.own() },
		VerifyConnection: func(state tls.ConnectionState) error {
			own, err := c.own()
			if err == nil && (len(state.PeerCertificates) == 0 || !bytes.Equal(state.PeerCertificates[0].Raw, own.Certificate[0])) {
				return fmt.Errorf("the other end does not have the key in the Secret %s", SecretName)
			}
			return err
		},
	}
}
