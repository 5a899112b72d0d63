package source

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"

	"headway/syncer/internal/config/settings"
)

// As in Argo CD, a render may reach a repository that its project does not list, such as that of a chart's dependency.
// But it gets only what anyone on the internet would: no credentials, no private CA, and no private address.

var errNotPublic = errors.New("it is not a public HTTPS address")

// reserved are the ranges, beside those of IsPrivate, that lead into a cloud's or a site's own network.
var reserved = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("240.0.0.0/4"), netip.MustParsePrefix("64:ff9b:1::/48"),
}

// nat64 has an IPv4 address in its last four bytes.
var nat64 = netip.MustParsePrefix("64:ff9b::/96")

func isPublic(address netip.Addr) bool {
	if address = address.Unmap().WithZone(""); nat64.Contains(address) {
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	return address.IsGlobalUnicast() && !address.IsPrivate() && !slices.ContainsFunc(reserved, func(p netip.Prefix) bool { return p.Contains(address) })
}

// MayBePublic is false where the address alone shows that it is not. One with no scheme is that of a registry.
func MayBePublic(address string) bool {
	if !strings.Contains(address, "://") && !scpLike.MatchString(address) {
		address = "oci://" + address
	}
	parsed, err := parseURL(address)
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "oci" {
		return false
	}
	literal, err := netip.ParseAddr(parsed.Hostname())
	return err != nil || isPublic(literal)
}

// locatePublic shares nothing with a remote that a project does list, not even git objects.
func locatePublic(spec Spec, s *settings.Snapshot) (*remote, error) {
	at, err := newRemote(spec, settings.Repository{URL: spec.URL}, &settings.Snapshot{Params: s.Params})
	if err != nil {
		return nil, err
	}
	at.public, at.key, at.storeKey = true, digestOf(at.key, "public"), digestOf(at.storeKey, "public")
	return at, nil
}

func dialOnlyPublic(_, address string, _ syscall.RawConn) error {
	if to, err := netip.ParseAddrPort(address); err != nil || !isPublic(to.Addr()) {
		return errNotPublic
	}
	return nil
}

// checkPublic is for a request that goes through a proxy, where no dial shows its address.
func checkPublic(ctx context.Context, to *url.URL) error {
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", to.Hostname())
	if err != nil || slices.ContainsFunc(addresses, func(a netip.Addr) bool { return !isPublic(a) }) {
		return errNotPublic
	}
	return nil
}
