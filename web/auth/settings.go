package auth

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/model"
)

const (
	adminName             = "admin"
	defaultSessionSpan    = 24 * time.Hour
	capabilityLogin       = "login"
	capabilityAPIKey      = "apiKey"
	accountPrefix         = "accounts."
	suffixPassword        = ".password"
	suffixPasswordChanged = ".passwordMtime"
	suffixTokens          = ".tokens"
)

// settings is a model.Access, parsed. It never changes.
type settings struct {
	// listed are the revoked sessions that the cluster has now, and revoked also those that it had before.
	listed, revoked revocations
	source          *model.Access
	// key signs Headway's own tokens.
	key         []byte
	accounts    map[string]*Account
	policy      *policy
	anonymous   bool
	sessionSpan time.Duration
	// groupClaims are the claims of a provider's token that name groups.
	groupClaims []string
	// urls are the addresses at which users reach Headway.
	urls     []string
	oidc     *oidcConfig
	problems []string
}

// Account is a local user, in the shape of Argo CD's API.
type Account struct {
	Name         string   `json:"name" pb:"1"`
	Enabled      bool     `json:"enabled" pb:"2"`
	Capabilities []string `json:"capabilities" pb:"3"`
	Tokens       []Token  `json:"tokens,omitempty" pb:"4"`

	passwordHash    []byte
	passwordChanged time.Time
}

// Token describes an API token that has not been revoked. Times are seconds since 1970.
type Token struct {
	ID        string `json:"id" pb:"1"`
	IssuedAt  int64  `json:"issuedAt" pb:"2"`
	ExpiresAt int64  `json:"expiresAt,omitempty" pb:"3"`
}

// can reports whether the account, which may be nil, is usable in this way.
func (a *Account) can(capability string) bool {
	return a != nil && a.Enabled && slices.Contains(a.Capabilities, capability)
}

func parseSettings(access *model.Access) *settings {
	s := &settings{
		source:      access,
		key:         access.Secret["server.secretkey"],
		policy:      parsePolicy(access.RBAC, access.Projects),
		anonymous:   access.Config["users.anonymous.enabled"] == "true",
		sessionSpan: defaultSessionSpan,
	}
	s.problems = slices.Clone(s.policy.problems)
	s.parseAccounts()
	if text := access.Config["users.session.duration"]; text != "" {
		if span, err := ParseSpan(text); err != nil || span <= 0 {
			s.problemf("argocd-cm users.session.duration: %q is not a duration such as 12h; sessions last 24h", text)
		} else {
			s.sessionSpan = span
		}
	}
	if err := yaml.Unmarshal([]byte(cmp.Or(access.RBAC["scopes"], "[groups]")), &s.groupClaims); err != nil {
		s.problemf("argocd-rbac-cm scopes: expected a list such as [groups, email]; no group counts")
	}
	if err := yaml.Unmarshal([]byte(access.Config["additionalUrls"]), &s.urls); err != nil {
		s.problemf("argocd-cm additionalUrls: expected a list of URLs")
	}
	if url := strings.TrimSpace(access.Config["url"]); url != "" {
		s.urls = slices.Insert(s.urls, 0, url)
	}
	s.parseOIDC()
	return s
}

// ParseSpan reads a duration, or a whole number of days such as "90d".
func ParseSpan(text string) (time.Duration, error) {
	number, inDays := strings.CutSuffix(text, "d")
	if !inDays {
		return time.ParseDuration(text)
	}
	days, err := strconv.ParseUint(number, 10, 16) // More would overflow.
	return time.Duration(days) * 24 * time.Hour, err
}

func (s *settings) problemf(format string, args ...any) {
	s.problems = append(s.problems, fmt.Sprintf(format, args...))
}

func (s *settings) parseAccounts() {
	config := s.source.Config
	s.accounts = map[string]*Account{adminName: {Name: adminName, Capabilities: []string{capabilityLogin}}}
	for key, value := range config {
		// A colon would let an account pass for a role.
		if name, ok := strings.CutPrefix(key, accountPrefix); ok && name != "" && !strings.ContainsAny(name, ".:") {
			account := cmp.Or(s.accounts[name], &Account{Name: name})
			for capability := range strings.SplitSeq(value, ",") {
				if capability = strings.TrimSpace(capability); capability != "" && !slices.Contains(account.Capabilities, capability) {
					account.Capabilities = append(account.Capabilities, capability)
				}
			}
			s.accounts[name] = account
		}
	}
	for name, account := range s.accounts {
		prefix := secretPrefix(name)
		// Any value but a plain yes turns the account off: a typing error must not leave it open.
		enabled := strings.ToLower(strings.TrimSpace(config[prefix+".enabled"]))
		account.Enabled = enabled == "" || enabled == "true"
		account.passwordHash = []byte(strings.TrimSpace(string(s.source.Secret[prefix+suffixPassword])))
		account.passwordChanged, _ = time.Parse(time.RFC3339, string(s.source.Secret[prefix+suffixPasswordChanged]))
		tokens, err := parseTokens(s.source.Secret[prefix+suffixTokens])
		if err != nil {
			s.problemf("argocd-secret %s is not a JSON list of tokens, so none of them works", prefix+suffixTokens)
		}
		for _, token := range tokens {
			account.Tokens = append(account.Tokens, Token{ID: token.ID, IssuedAt: token.IssuedAt, ExpiresAt: token.ExpiresAt})
		}
	}
}

// secretPrefix is how an account's keys begin.
func secretPrefix(account string) string {
	if account == adminName {
		return adminName
	}
	return accountPrefix + account
}

func parseTokens(data []byte) ([]api.RoleToken, error) {
	var tokens []api.RoleToken
	if len(data) > 0 {
		if err := json.Unmarshal(data, &tokens); err != nil {
			return nil, err
		}
	}
	return tokens, nil
}

// resolve returns a setting's value, reading "$key" and "$secret:key" from Secrets.
func (s *settings) resolve(value string) (string, error) {
	key, ok := strings.CutPrefix(value, "$")
	if !ok {
		return value, nil
	}
	data := s.source.Secret
	if name, inner, named := strings.Cut(key, ":"); named {
		data, key = s.source.Referable[name], inner
	}
	found, ok := data[key]
	if !ok {
		return "", fmt.Errorf("no Secret holds %s; one other than argocd-secret needs the label app.kubernetes.io/part-of=argocd", value)
	}
	return strings.TrimSpace(string(found)), nil
}

func (s *settings) project(name string) *api.AppProject {
	for _, project := range s.source.Projects {
		if project.Name == name {
			return project
		}
	}
	return nil
}
