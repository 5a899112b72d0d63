package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"headway/web/auth"
)

const (
	callbackPath = "/auth/callback"
	tripCookie   = "headway.sso"
	hintCookie   = "headway.sign-out"
)

// sessions begins and ends sessions, with their cookie, for both the form and the API.
type sessions struct{ server *Server }

func (s sessions) Begin(w http.ResponseWriter, r *http.Request, name, password string) (string, error) {
	session, err := s.server.authority.SignIn(r.Context(), name, password, s.server.addressOf(r))
	if err != nil {
		return "", err
	}
	s.server.setCookie(w, r, sessionCookie, session.Token, time.Until(session.Expires))
	return session.Token, nil
}

func (s sessions) End(w http.ResponseWriter, r *http.Request) error {
	s.server.setCookie(w, r, sessionCookie, "", -time.Second)
	return auth.From(r.Context()).SignOut(r.Context())
}

// Run shares the revoked sessions with the other processes, until ctx ends.
func (s *Server) Run(ctx context.Context) error { return s.authority.Run(ctx) }

func (s *Server) setCookie(w http.ResponseWriter, r *http.Request, name, value string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: cmp.Or(s.config.BasePath, "/"), MaxAge: int(life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: s.schemeOf(r) == "https",
	})
}

// localPath returns the path and query of an address that can only lead to a page of this server, and else the first page.
// A fragment is dropped: http.Redirect cleans it as a part of the path, which would make `/\host` of `/#/../\host`.
func localPath(address string) string {
	address, _, _ = strings.Cut(address, "#")
	parsed, err := url.Parse(address)
	if err != nil || len(address) > 2000 || !strings.HasPrefix(address, "/") || strings.HasPrefix(address, "//") ||
		strings.HasPrefix(parsed.Path, "//") || strings.Contains(parsed.Path, `\`) || strings.Contains(parsed.Path+"/", "/../") {
		return "/"
	}
	return parsed.RequestURI()
}

func (s *Server) signInPage(code, back string) string {
	query := url.Values{}
	if code != "" {
		query.Set("error", code)
	}
	if back = localPath(back); back != "/" {
		query.Set("return", back)
	}
	return (&url.URL{Path: s.config.BasePath + "/login", RawQuery: query.Encode()}).String()
}

func (s *Server) signIn(w http.ResponseWriter, r *http.Request) {
	back := localPath(r.PostFormValue("return"))
	_, err := sessions{s}.Begin(w, r, strings.TrimSpace(r.PostFormValue("username")), r.PostFormValue("password"))
	switch {
	case err == nil:
		http.Redirect(w, r, s.config.BasePath+back, http.StatusSeeOther)
	case errors.Is(err, auth.ErrCredentials):
		http.Redirect(w, r, s.signInPage(auth.SignInWrong, back), http.StatusSeeOther)
	case errors.Is(err, auth.ErrLocked):
		http.Redirect(w, r, s.signInPage(auth.SignInLocked, back), http.StatusSeeOther)
	default:
		s.refusePage(w, r, err)
	}
}

func (s *Server) signOut(w http.ResponseWriter, r *http.Request) {
	if err := (sessions{s}).End(w, r); err != nil {
		s.refusePage(w, r, err)
		return
	}
	hint := cookieOf(r, hintCookie)
	if hint != "" {
		s.setCookie(w, r, hintCookie, "", -time.Second)
	}
	http.Redirect(w, r, cmp.Or(auth.From(r.Context()).ProviderSignOut(s.externalURL(r), hint), s.signInPage("", "")), http.StatusSeeOther)
}

func (s *Server) beginSSO(w http.ResponseWriter, r *http.Request) {
	back := localPath(r.URL.Query().Get("return"))
	location, ticket, err := s.authority.BeginSSO(r.Context(), s.externalURL(r)+callbackPath, back)
	if err != nil {
		s.failSSO(w, r, err)
		return
	}
	s.setCookie(w, r, tripCookie, ticket, auth.TripSpan)
	http.Redirect(w, r, location, http.StatusSeeOther)
}

func (s *Server) finishSSO(w http.ResponseWriter, r *http.Request) {
	session, back, err := s.authority.FinishSSO(r.Context(), cookieOf(r, tripCookie), r.URL.Query(), s.addressOf(r))
	if err != nil {
		s.failSSO(w, r, err)
		return
	}
	s.setCookie(w, r, tripCookie, "", -time.Second)
	if session.SignOutHint != "" {
		s.setCookie(w, r, hintCookie, session.SignOutHint, time.Until(session.Expires))
	}
	s.setCookie(w, r, sessionCookie, session.Token, time.Until(session.Expires))
	http.Redirect(w, r, s.config.BasePath+back, http.StatusSeeOther)
}

// failSSO keeps the reason off the page, where text from a link would pass for Headway's.
func (s *Server) failSSO(w http.ResponseWriter, r *http.Request, err error) {
	s.config.Log.WarnContext(r.Context(), "single sign-on failed", "address", s.addressOf(r), "error", err)
	http.Redirect(w, r, s.signInPage(auth.SignInSSO, ""), http.StatusSeeOther)
}
