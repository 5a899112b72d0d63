package web

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
)

func FuzzReturnAddressStaysUnderTheBasePath(f *testing.F) {
	for _, seed := range []string{"/apps/shop?tab=diff", "//other.test", `/#/../\other.test`, "/a/%2e%2e/../x", "/.. ", "/?/../..", "/./%2f/x", "/%2fother.test/ "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, back string) {
		for _, base := range []string{"", "/cd"} {
			w := httptest.NewRecorder()
			http.Redirect(w, httptest.NewRequest(http.MethodPost, "/login", nil), base+localPath(back), http.StatusSeeOther)
			location := w.Header().Get("Location")
			// A browser drops white space, and reads a backslash as a slash and %2e as a dot.
			asRead := strings.NewReplacer("\t", "", "\n", "", "\r", "", `\`, "/", "%2e", ".", "%2E", ".").Replace(strings.TrimSpace(location))
			to, err := (&url.URL{Scheme: "https", Host: "headway.test", Path: base + "/login"}).Parse(asRead)
			if err != nil || to.Host != "headway.test" || !strings.HasPrefix(to.Path+"/", base+"/") {
				t.Errorf("%q leads to %q (%v)", back, location, err)
			}
		}
	})
}

// The fuzzer's processes each sign the same token, so it has no time in it but a fixed one.
func FuzzOnlyTheSignedTokenNamesACaller(f *testing.F) {
	s := newSite(f, nil)
	good := sign(f, jwt.SigningMethodHS256, []byte(signingKey), jwt.MapClaims{"iss": "argocd", "sub": "ada:login", "iat": 1767225600})
	signed := good[:strings.LastIndexByte(good, '.')+1]
	if !s.works(good) {
		f.Fatal("the good token is refused")
	}
	f.Add("Bearer "+good, "")
	f.Add("Basic eDp5", `other=1; argocd.token="`+good+`"`)
	f.Add("bearer  "+signed, "argocd.token="+good)
	f.Add("", "argocd.token=e30.e30.")
	revoked := newSite(f, nil)
	revoked.as(good, "DELETE /api/v1/session", "")
	f.Fuzz(func(t *testing.T, authorization, cookie string) {
		token := tokenOf(&http.Request{Header: http.Header{"Authorization": {authorization}, "Cookie": {cookie}}})
		caller, err := s.authority.Identify(t.Context(), token, "")
		if caller.SignedIn() && (err != nil || caller.Name != "ada" || !strings.HasPrefix(token, signed)) || !caller.SignedIn() && token == good {
			t.Errorf("%q is taken for %q (%v)", token, caller.Name, err)
		}
		if caller, _ = revoked.authority.Identify(t.Context(), token, ""); caller.SignedIn() {
			t.Errorf("%q outlives the end of its session", token)
		}
	})
}
