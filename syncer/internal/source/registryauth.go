package source

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"headway/syncer/internal/credentials"
)

// registryClient answers a registry's challenges. Its requests have no body.
type registryClient struct {
	*auth.Client
	tokens credentials.Source
	last   atomic.Pointer[credentials.Token]
}

func newRegistryClient(at *remote) *registryClient {
	c := &registryClient{tokens: at.tokens}
	c.Client = &auth.Client{Client: at.http(), Cache: auth.NewCache(), Credential: func(ctx context.Context, host string) (auth.Credential, error) {
		token, err := c.tokens.Token(ctx)
		if err != nil {
			return auth.EmptyCredential, err
		}
		c.last.Store(&token)
		// It gives them to the registry's own host only.
		return auth.StaticCredential(at.url.Host, auth.Credential{Username: token.Username, Password: token.Password, AccessToken: token.Bearer})(ctx, host)
	}}
	return c
}

// Do tries once more if the credentials are refused, and new ones can be had.
func (c *registryClient) Do(req *http.Request) (*http.Response, error) {
	resp, err := c.Client.Do(req)
	refusal, _ := errors.AsType[*errcode.ErrorResponse](err)
	refused := err == nil && resp.StatusCode == http.StatusUnauthorized || refusal != nil && refusal.StatusCode == http.StatusUnauthorized
	if last := c.last.Load(); !refused || last == nil || !c.tokens.Refused(*last) {
		return resp, err
	}
	if err == nil {
		_ = resp.Body.Close()
	}
	return c.Client.Do(req)
}
