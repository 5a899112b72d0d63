package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/spf13/cobra"
	"golang.org/x/oauth2"

	"headway/web/argo"
	"headway/web/auth"
)

// signInAtProvider gets an ID token as a public client with PKCE, and trades it for a session.
func signInAtProvider(cmd *cobra.Command, c *client, port int) (argo.Token, error) {
	ctx, cancel := context.WithTimeoutCause(cmd.Context(), auth.TripSpan, errors.New("the browser did not come back in time"))
	defer cancel()
	settings, err := call[auth.CLIClient](ctx, c, request{method: http.MethodGet, path: sessionPath + "/sso"})
	if err != nil {
		return argo.Token{}, err
	}
	provider, err := oidc.NewProvider(ctx, settings.Issuer)
	if err != nil {
		return argo.Token{}, fmt.Errorf("discover the provider %s: %w", settings.Issuer, err)
	}
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return argo.Token{}, fmt.Errorf("--sso-port: %w", err)
	}
	_, bound, _ := net.SplitHostPort(listener.Addr().String())
	flow := oauth2.Config{ClientID: settings.ClientID, Scopes: settings.Scopes, Endpoint: provider.Endpoint(), RedirectURL: "http://localhost:" + bound + "/auth/callback"}
	flow.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	fmt.Fprintf(cmd.ErrOrStderr(), "Open this address in a browser on this machine:\n\n  %s\n\n", oneLine(flow.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier))))
	code, err := awaitCode(ctx, listener, state)
	if err != nil {
		return argo.Token{}, err
	}
	tokens, err := flow.Exchange(ctx, code, oauth2.VerifierOption(verifier))
	if err != nil {
		return argo.Token{}, fmt.Errorf("exchange the code; the provider must know %s as a public client: %w", settings.ClientID, err)
	}
	idToken, _ := tokens.Extra("id_token").(string)
	return call[argo.Token](ctx, c, request{method: http.MethodPost, path: sessionPath + "/sso", body: argo.Token{Token: idToken}})
}

// awaitCode serves until the browser comes back with this state.
func awaitCode(ctx context.Context, listener net.Listener, state string) (string, error) {
	answers := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != state {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintln(w, "You can close this tab and go back to the terminal.")
		select {
		case answers <- r.URL.Query():
		default:
		}
	})}
	go func() { _ = server.Serve(listener) }() // It ends with the shutdown below.
	defer func() {
		grace, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = server.Shutdown(grace) // A browser's spare connection need not be waited for.
	}()
	select {
	case answer := <-answers:
		if answer.Has("error") {
			return "", fmt.Errorf("the provider answered %s: %s", answer.Get("error"), answer.Get("error_description"))
		}
		return answer.Get("code"), nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}
