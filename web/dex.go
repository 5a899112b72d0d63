package web

import (
	"errors"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	"headway/syncer/model"
	"headway/web/dex"
)

const dexPattern = dex.Path + "/*"

// proxyDex shows Dex at the address that its issuer and its connectors' callbacks have had under Argo CD.
func (s *Server) proxyDex(w http.ResponseWriter, r *http.Request) {
	server, issuer := s.authority.Dex()
	if server == nil {
		s.refuse(w, r, model.Errorf(model.NotFound, "there is nothing at this address"))
		return
	}
	// Dex's pages have scripts of their own, and its connectors may go by the referrer.
	w.Header().Set("Content-Security-Policy", "frame-ancestors 'none'")
	(&httputil.ReverseProxy{
		Transport: server,
		Rewrite: func(p *httputil.ProxyRequest) {
			own, _ := url.Parse(issuer) // The settings have checked it.
			p.Out.URL.Path, p.Out.URL.RawPath = own.Path+strings.TrimPrefix(r.URL.Path, dex.Path), ""
			p.Out.Header.Del("Cookie")
			for _, cookie := range r.Cookies() {
				if cookie.Name != sessionCookie && !strings.HasPrefix(cookie.Name, "headway.") {
					p.Out.AddCookie(cookie)
				}
			}
		},
		// That page of Dex's quotes the query, and so could show a stranger's text at this address.
		ModifyResponse: func(resp *http.Response) error {
			if resp.StatusCode == http.StatusInternalServerError {
				return errors.New("the answer of Dex is 500; its log has the reason")
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if strings.Contains(r.Header.Get("Accept"), "text/html") {
				s.failSSO(w, r, err)
				return
			}
			s.config.Log.WarnContext(r.Context(), "a request to Dex failed", "error", err)
			http.Error(w, "Dex has failed; Headway's log has the reason", http.StatusBadGateway)
		},
	}).ServeHTTP(w, r)
}
