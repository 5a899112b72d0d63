package worker

import (
	"crypto/sha3"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"
	"text/template"
	"time"
)

// PEMShape is the Shape of certificates and keys.
const PEMShape = `(?s)-----BEGIN [A-Z ]+-----.*?-----END [A-Z ]+-----`

const (
	pemStandInLength = 64
	// renewShare is the part of its life, at the end, in which a certificate is replaced.
	renewShare = 10
)

// certificate has no name of its own, which makes it assignable to and from Helm's type.
type certificate = struct{ Cert, Key string }

// certificateRequest is the arguments of one of the functions that make a certificate.
type certificateRequest struct {
	function, name string
	ips, hosts     []any
	days           int
	isCA           bool
	signer         *certificate
	key            *string
}

func (f *chartFuncs) certificateFuncs() template.FuncMap {
	return template.FuncMap{
		"genPrivateKey": f.privateKey, "buildCustomCert": f.customCertificate,
		"genCA": func(name string, days int) (certificate, error) {
			return f.certificate(certificateRequest{function: "genCA", name: name, days: days, isCA: true})
		},
		"genCAWithKey": func(name string, days int, key string) (certificate, error) {
			return f.certificate(certificateRequest{function: "genCAWithKey", name: name, days: days, isCA: true, key: &key})
		},
		"genSelfSignedCert": func(name string, ips, hosts []any, days int) (certificate, error) {
			return f.certificate(certificateRequest{function: "genSelfSignedCert", name: name, ips: ips, hosts: hosts, days: days})
		},
		"genSelfSignedCertWithKey": func(name string, ips, hosts []any, days int, key string) (certificate, error) {
			return f.certificate(certificateRequest{function: "genSelfSignedCertWithKey", name: name, ips: ips, hosts: hosts, days: days, key: &key})
		},
		"genSignedCert": func(name string, ips, hosts []any, days int, ca certificate) (certificate, error) {
			return f.certificate(certificateRequest{function: "genSignedCert", name: name, ips: ips, hosts: hosts, days: days, signer: &ca})
		},
		"genSignedCertWithKey": func(name string, ips, hosts []any, days int, ca certificate, key string) (certificate, error) {
			return f.certificate(certificateRequest{function: "genSignedCertWithKey", name: name, ips: ips, hosts: hosts, days: days, signer: &ca, key: &key})
		},
	}
}

// callOriginal calls one of Helm's functions that return a certificate, whose type cannot be named here.
func callOriginal(function string, args ...any) (certificate, error) {
	in := make([]reflect.Value, len(args))
	for i, arg := range args {
		in[i] = reflect.ValueOf(arg)
	}
	out := reflect.ValueOf(sprigFuncs()[function]).Call(in)
	err, _ := out[1].Interface().(error)
	return certificate{out[0].FieldByName("Cert").String(), out[0].FieldByName("Key").String()}, err
}

func (r certificateRequest) issue() ([]string, error) {
	args := []any{r.name, r.ips, r.hosts, r.days}
	if r.isCA {
		args = []any{r.name, r.days}
	}
	if r.signer != nil {
		args = append(args, *r.signer)
	}
	if r.key != nil {
		args = append(args, *r.key)
	}
	made, err := callOriginal(r.function, args...)
	return []string{strings.TrimSpace(made.Cert), strings.TrimSpace(made.Key)}, err
}

func (f *chartFuncs) privateKey(kind string) string {
	g := generator{name: "genPrivateKey", args: kind, shape: PEMShape}
	return f.text(g, lowercase, pemStandInLength, func() string { return strings.TrimSpace(original[func(string) string]("genPrivateKey")(kind)) }) + "\n"
}

func (f *chartFuncs) customCertificate(encodedCert, encodedKey string) (certificate, error) {
	cert, _ := base64.StdEncoding.DecodeString(encodedCert)
	key, _ := base64.StdEncoding.DecodeString(encodedKey)
	if f.Mode != Real && (len(cert) == pemStandInLength+1 || len(key) == pemStandInLength+1) {
		return certificate{string(cert), string(key)}, nil
	}
	return callOriginal("buildCustomCert", encodedCert, encodedKey)
}

func (f *chartFuncs) certificate(r certificateRequest) (certificate, error) {
	g := generator{
		name: r.function, args: fmt.Sprint(r.name, r.ips, r.hosts, r.days), shape: PEMShape, real: r.issue,
		standIn: func(stream *sha3.SHAKE) []string {
			return []string{letters(stream, lowercase, pemStandInLength), letters(stream, lowercase, pemStandInLength)}
		},
		fits: func(known Known) bool { return f.stillFits(r, known) },
	}
	if r.key != nil {
		g.args += *r.key
	}
	signer := f.drawOf(r.signer)
	if r.signer != nil && signer < 0 {
		g.args += r.signer.Cert
	}
	values, err := f.draw(g)
	if err != nil {
		if signer >= 0 && f.trace.Draws[signer].Kept {
			f.lostCA = &signer
		}
		return certificate{}, err
	}
	if cert := parseCertificate(values[0]); cert != nil && madeByHelm(cert) && (f.trace.RenewAt.IsZero() || renewAt(cert).Before(f.trace.RenewAt)) &&
		time.Now().Before(renewAt(cert)) {
		f.trace.RenewAt = renewAt(cert)
	}
	if r.key != nil {
		return certificate{values[0] + "\n", *r.key}, nil
	}
	return certificate{values[0] + "\n", values[1] + "\n"}, nil
}

// drawOf gives the index of the call that made a certificate, or -1.
func (f *chartFuncs) drawOf(made *certificate) int {
	return slices.IndexFunc(f.trace.Draws, func(draw Draw) bool {
		return made != nil && len(draw.Values) > 0 && draw.Values[0] == strings.TrimSpace(made.Cert)
	})
}

// stillFits is false for a certificate that is about to expire, is for other names, or is not from the CA beside it.
func (f *chartFuncs) stillFits(r certificateRequest, known Known) bool {
	cert := parseCertificate(known.Values[0])
	if cert == nil || !madeByHelm(cert) {
		return true // Someone has put it there on purpose.
	}
	if time.Now().After(renewAt(cert)) && r.days > 0 {
		return false
	}
	if r.signer != nil {
		signer := f.drawOf(r.signer)
		_, shown := f.Known[signer]
		if ca := parseCertificate(r.signer.Cert); (signer < 0 || shown) && ca != nil && cert.CheckSignatureFrom(ca) != nil {
			return false
		}
	}
	if !known.Check {
		return true
	}
	if r.key != nil {
		if _, err := tls.X509KeyPair([]byte(known.Values[0]), []byte(*r.key)); err != nil {
			return false
		}
	}
	return r.isCA || cert.Subject.CommonName == r.name &&
		!slices.ContainsFunc(r.hosts, func(host any) bool { return !slices.Contains(cert.DNSNames, fmt.Sprint(host)) }) &&
		!slices.ContainsFunc(r.ips, func(ip any) bool { return !slices.ContainsFunc(cert.IPAddresses, net.ParseIP(fmt.Sprint(ip)).Equal) }) &&
		len(cert.DNSNames) <= len(r.hosts) && len(cert.IPAddresses) <= len(r.ips)
}

func parseCertificate(text string) *x509.Certificate {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil
	}
	cert, _ := x509.ParseCertificate(block.Bytes)
	return cert
}

func madeByHelm(cert *x509.Certificate) bool {
	return len(cert.Subject.Names) <= 1 && len(cert.Issuer.Names) <= 1 &&
		slices.Equal(cert.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth})
}

func renewAt(cert *x509.Certificate) time.Time {
	return cert.NotAfter.Add(-cert.NotAfter.Sub(cert.NotBefore) / renewShare)
}
