package auth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

// said are the claims of a token, or of the user info.
type said map[string]any

// doubtsEmail reports whether the provider says that the user may have typed in any address. Some say so in a string, and Entra ID in a claim of its own.
func (c said) doubtsEmail() bool {
	return strings.EqualFold(fmt.Sprint(c["email_verified"]), "false") || strings.EqualFold(fmt.Sprint(c["xms_edov"]), "false")
}

// groups reads the claims that name groups. Each is a string or a list of them. An address that is in doubt is none, whichever claim repeats it.
func (s *settings) groups(claims said, emailInDoubt bool) []string {
	var groups []string
	for _, claim := range s.groupClaims {
		values, isList := claims[claim].([]any)
		if !isList {
			values = []any{claims[claim]}
		}
		for _, value := range values {
			if group, ok := value.(string); ok && (!emailInDoubt || claim != "email" && value != claims["email"]) {
				groups = append(groups, group)
			}
		}
	}
	return groups
}

// moreGroups asks for those that are not in an ID token, with the access token that came with it.
func (s *settings) moreGroups(ctx context.Context, p *provider, token *oidc.IDToken, access *oauth2.Token) (groups []string, err error) {
	var inToken said
	if err := token.Claims(&inToken); err != nil {
		return nil, err
	}
	if s.oidc.EnableUserInfoGroups {
		if groups, err = s.userInfoGroups(ctx, p, token.Subject, access, inToken.doubtsEmail()); err != nil {
			return nil, fmt.Errorf("read the user's groups: %w", err)
		}
	}
	// Entra ID leaves out the groups of a user who has over 200, and says so.
	if elsewhere, _ := inToken["_claim_names"].(map[string]any); !s.oidc.Azure.EnableUserGroupOverageClaim || elsewhere["groups"] == nil && inToken["hasgroups"] == nil {
		return groups, nil
	}
	more, err := memberGroups(ctx, p.client, cmp.Or(s.oidc.Azure.GraphAPIEndpoint, "https://graph.microsoft.com/v1.0"), access)
	if err != nil {
		return nil, fmt.Errorf("read the user's groups from Microsoft Graph, which needs the permission User.Read: %w", err)
	}
	return append(groups, s.groups(said{"groups": more}, false)...), nil
}

func (s *settings) userInfoGroups(ctx context.Context, p *provider, subject string, access *oauth2.Token, emailInDoubt bool) ([]string, error) {
	from := p.Provider
	if base := s.oidc.UserInfoBaseURL; base != "" {
		from = (&oidc.ProviderConfig{UserInfoURL: strings.TrimRight(base, "/") + s.oidc.UserInfoPath}).NewProvider(ctx)
	}
	info, err := from.UserInfo(ctx, oauth2.StaticTokenSource(access))
	if err != nil {
		return nil, err
	}
	var claims said
	if info.Subject != subject || info.Claims(&claims) != nil {
		return nil, errors.New("the provider's user info is not about the user who signed in")
	}
	return s.groups(claims, emailInDoubt || claims.doubtsEmail()), nil
}

// memberGroups goes to the address in the settings, never to the one in the token.
func memberGroups(ctx context.Context, client *http.Client, graph string, access *oauth2.Token) ([]any, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimRight(graph, "/")+"/me/getMemberGroups", strings.NewReader(`{"securityEnabledOnly": true}`))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	access.SetAuthHeader(req)
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	var reply struct{ Value []any }
	if resp.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(resp.Body, 4<<20)).Decode(&reply) != nil || reply.Value == nil {
		return nil, fmt.Errorf("it answered %s, with no list", resp.Status)
	}
	return reply.Value, nil
}

// askedGroups are those that moreGroups gave at a sign-in in a browser. They serve the same user's command line, which brings no access token.
type askedGroups struct {
	groups []string
	until  time.Time
}

func (a *Authority) rememberGroups(c claims, groups []string) {
	a.askedGroups.Add(c.Provider+" "+c.Subject, askedGroups{groups, c.ExpiresAt.Time})
}

// claimsOf is externalClaims for a token that a command line has brought.
func (a *Authority) claimsOf(s *settings, token *oidc.IDToken) (claims, error) {
	c, err := s.externalClaims(token)
	known, _ := a.askedGroups.Get(c.Provider + " " + c.Subject)
	if asked, ok := known.(askedGroups); ok && time.Now().Before(asked.until) {
		c.Groups = append(c.Groups, asked.groups...)
	}
	return c, err
}
