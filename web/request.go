package web

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"headway/web/grpc"

	"headway/syncer/model"
)

const sessionCookie = "argocd.token"

var errForeign = model.Errorf(model.Refused,
	"the request came from another site; if a proxy changes the Host header, set url in argocd-cm to the address that browsers use")

func setSafetyHeaders(h http.Header) {
	// form-action is left open, as browsers apply it to the redirect that ends a session at the OIDC provider.
	h.Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; object-src 'none'; frame-ancestors 'none'")
	h.Set("X-Frame-Options", "DENY")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}

// tokenOf prefers gRPC's metadata to a bearer token, and that to the cookie. Other schemes belong to a proxy in front.
func tokenOf(r *http.Request) string {
	if token := r.Header.Get("Token"); token != "" && grpc.Is(r) {
		return token
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return cookieOf(r, sessionCookie)
}

func cookieOf(r *http.Request, name string) string {
	if cookie, err := r.Cookie(name); err == nil {
		return cookie.Value
	}
	return ""
}

func isUpgrade(r *http.Request) bool { return r.Header.Get("Upgrade") != "" }

// checkOrigin refuses a change, or a websocket, that a page of another origin asks for.
func (s *Server) checkOrigin(r *http.Request) error {
	asked := *r
	if isUpgrade(r) {
		asked.Method = http.MethodPost
	}
	if s.origins.Check(&asked) == nil {
		return nil
	}
	for _, own := range s.ownURLs() {
		if r.Header.Get("Origin") == own.Scheme+"://"+own.Host {
			return nil
		}
	}
	return errForeign
}

func (s *Server) ownURLs() []*url.URL {
	var urls []*url.URL
	for _, text := range s.authority.URLs() {
		if parsed, err := url.Parse(text); err == nil && parsed.Host != "" {
			urls = append(urls, parsed)
		}
	}
	return urls
}

// externalURL is where the browser that sent r reaches Headway, with the base path and no slash at the end.
func (s *Server) externalURL(r *http.Request) string {
	urls := s.ownURLs()
	if len(urls) == 0 {
		return s.schemeOf(r) + "://" + r.Host + s.config.BasePath
	}
	own := urls[max(0, slices.IndexFunc(urls, func(u *url.URL) bool { return u.Host == r.Host }))]
	return own.Scheme + "://" + own.Host + s.config.BasePath
}

// schemeOf believes anyone's word for HTTPS, since that can only make their own cookie stricter.
func (s *Server) schemeOf(r *http.Request) string {
	declared := slices.ContainsFunc(s.ownURLs(), func(u *url.URL) bool { return u.Host == r.Host && u.Scheme == "https" })
	if declared || r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		return "https"
	}
	return "http"
}

// addressOf returns the nearest hop of the request that is not a trusted proxy.
func (s *Server) addressOf(r *http.Request) string {
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil {
		return ""
	}
	address := peer.Addr().Unmap()
	for _, hop := range slices.Backward(strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")) {
		earlier, err := netip.ParseAddr(strings.TrimSpace(hop))
		if err != nil || !slices.ContainsFunc(s.config.TrustedProxies, func(p netip.Prefix) bool { return p.Contains(address) }) {
			break
		}
		address = earlier.Unmap()
	}
	return address.String()
}
