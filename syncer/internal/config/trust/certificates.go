// Package trust reads and edits the data of the ConfigMaps that hold hosts' certificates, SSH keys and GPG keys. It does no I/O.
package trust

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"maps"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/util/validation"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/syncer/pattern"
)

// The types of certificate.
const (
	HTTPS = "https"
	SSH   = "ssh"
)

const knownHostsKey = "ssh_known_hosts"

func passes(f model.CertificateFilter, c api.Certificate) bool {
	fits := func(wanted, value string) bool { return wanted == "" || wanted == "*" || wanted == value }
	// The name of a host with a port has brackets, which a glob would read as a class.
	return (fits(f.Host, c.ServerName) || pattern.Match(f.Host, c.ServerName)) &&
		fits(strings.Replace(f.Type, "tls", HTTPS, 1), c.Type) && fits(f.SubType, c.SubType)
}

// ListTLS returns the certificates in the data of argocd-tls-certs-cm that pass the filter.
func ListTLS(data map[string]string, f model.CertificateFilter) (found []api.Certificate) {
	for _, host := range slices.Sorted(maps.Keys(data)) {
		all, _ := describeTLS(host, []byte(data[host])) // One that cannot be read is listed as invalid.
		found = append(found, slices.DeleteFunc(all, func(c api.Certificate) bool { return !passes(f, c) })...)
	}
	return found
}

func describeTLS(host string, text []byte) (all []api.Certificate, err error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		described := api.Certificate{ServerName: host, Type: HTTPS, SubType: "invalid"}
		if parsed, unreadable := x509.ParseCertificate(block.Bytes); unreadable != nil {
			described.Info, err = unreadable.Error(), unreadable
		} else {
			described.SubType, described.Info = strings.ToLower(parsed.PublicKeyAlgorithm.String()), parsed.Subject.String()
		}
		all = append(all, described)
	}
	if len(all) == 0 {
		err = errors.New("it holds no PEM block")
	}
	return all, err
}

// AddTLS puts a host's certificates into the data. It returns them, unless they were there.
func AddTLS(data map[string]string, c api.Certificate, upsert bool) ([]api.Certificate, error) {
	if len(validation.IsDNS1123Subdomain(strings.ToLower(c.ServerName))) > 0 {
		return nil, model.Errorf(model.Invalid, "invalid hostname in request: %q", c.ServerName)
	}
	added, err := describeTLS(c.ServerName, c.Data)
	switch old, exists := data[c.ServerName]; {
	case err != nil:
		return nil, model.Errorf(model.Invalid, "no valid PEM data received for %s: %w", c.ServerName, err)
	case strings.TrimSpace(old) == strings.TrimSpace(string(c.Data)):
		return nil, nil
	case exists && !upsert:
		return nil, model.Errorf(model.Invalid, "TLS certificate for server '%s' already exists, and upsert was not specified", c.ServerName)
	}
	data[c.ServerName] = string(c.Data)
	return added, nil
}

// RemoveTLS takes out all the certificates of each host that has one which passes the filter, and returns them.
func RemoveTLS(data map[string]string, f model.CertificateFilter) (removed []api.Certificate) {
	before := maps.Clone(data)
	for _, c := range ListTLS(before, f) {
		delete(data, c.ServerName)
	}
	return slices.DeleteFunc(ListTLS(before, model.CertificateFilter{}), func(c api.Certificate) bool { return data[c.ServerName] != "" })
}

// describeSSH returns false for a comment, a marked line such as @revoked, and whatever is no key.
func describeSSH(line string) (api.Certificate, bool) {
	marker, hosts, key, _, _, err := ssh.ParseKnownHosts([]byte(line))
	if err != nil || marker != "" {
		return api.Certificate{}, false
	}
	return api.Certificate{ServerName: strings.Join(hosts, ","), Type: SSH, SubType: key.Type(), Info: ssh.FingerprintSHA256(key)}, true
}

// ListSSH returns the keys in the data of argocd-ssh-known-hosts-cm that pass the filter.
func ListSSH(data map[string]string, f model.CertificateFilter) (found []api.Certificate) {
	for line := range strings.Lines(data[knownHostsKey]) {
		if c, ok := describeSSH(line); ok && passes(f, c) {
			found = append(found, c)
		}
	}
	return found
}

// AddSSH puts a host's key into the data. It returns the key, unless it was there.
func AddSSH(data map[string]string, c api.Certificate, upsert bool) ([]api.Certificate, error) {
	line := strings.Join([]string{c.ServerName, c.SubType, strings.TrimSpace(string(c.Data))}, " ")
	added, ok := describeSSH(line)
	if !ok || added.ServerName != c.ServerName || strings.ContainsAny(line, "\r\n") {
		return nil, model.Errorf(model.Invalid, "the SSH key of %q is not a host name, a key type and a key in base64", c.ServerName)
	}
	same := func(other api.Certificate) bool {
		return other.ServerName == added.ServerName && other.SubType == added.SubType
	}
	known := slices.DeleteFunc(ListSSH(data, model.CertificateFilter{}), func(other api.Certificate) bool { return !same(other) })
	switch {
	case slices.ContainsFunc(known, func(other api.Certificate) bool { return other.Info == added.Info }):
		return nil, nil
	case len(known) > 0 && !upsert:
		return nil, model.Errorf(model.Invalid, "key for '%s' (subtype: '%s') already exists, and upsert was not specified", c.ServerName, c.SubType)
	}
	removeSSH(data, same)
	data[knownHostsKey] += line + "\n"
	return []api.Certificate{added}, nil
}

// RemoveSSH takes out the keys that pass the filter, and returns them. Every other line stays.
func RemoveSSH(data map[string]string, f model.CertificateFilter) []api.Certificate {
	return removeSSH(data, func(c api.Certificate) bool { return passes(f, c) })
}

func removeSSH(data map[string]string, unwanted func(api.Certificate) bool) (removed []api.Certificate) {
	var kept strings.Builder
	for line := range strings.Lines(data[knownHostsKey]) {
		if c, ok := describeSSH(line); ok && unwanted(c) {
			removed = append(removed, c)
		} else {
			kept.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	data[knownHostsKey] = kept.String()
	return removed
}
