package source

import (
	"errors"
	"net"
	"testing"
)

func TestOnlyAddressesOnTheInternetArePublic(t *testing.T) {
	t.Parallel()
	for address, want := range map[string]bool{
		"203.0.113.7": true, "2001:db8::1": true, "64:ff9b::cb00:7107": true,
		"127.0.0.1": false, "::1": false, "0.0.0.0": false, "10.1.2.3": false, "172.16.0.1": false, "192.168.1.1": false, "169.254.1.1": false,
		"100.64.0.1": false, "fd00::1": false, "fe80::1": false, "::ffff:10.0.0.1": false, "64:ff9b::a00:1": false, "224.0.0.1": false,
	} {
		host := net.JoinHostPort(address, "443")
		if dialed := !errors.Is(dialOnlyPublic("tcp", host, nil), errNotPublic); dialed != want || MayBePublic("https://"+host+"/a.git") != want {
			t.Errorf("%s: public is not %v", address, want)
		}
	}
	for address, want := range map[string]bool{
		"https://git.example/a": true, "oci://registry.example/a": true, "registry.example/charts": true,
		"http://git.example/a": false, "ssh://git.example/a": false, "git@git.example:a.git": false, "": false,
	} {
		if MayBePublic(address) != want {
			t.Errorf("%q: may be public is not %v", address, want)
		}
	}
}
