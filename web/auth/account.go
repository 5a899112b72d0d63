package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/bcrypt"

	"headway/store"
	"headway/syncer/api"
	"headway/syncer/model"
)

// The lengths of a new password, in bytes. bcrypt reads no more than the second.
const shortestPassword, longestPassword = 8, 72

// decoyHash is checked for a user who does not exist, so that the answer takes as long.
var decoyHash = sync.OnceValue(func() []byte {
	hash, _ := bcrypt.GenerateFromPassword([]byte(rand.Text()), bcrypt.DefaultCost) // It fails only on a long password.
	return hash
})

// Session is a token that a sign-in gave.
type Session struct {
	Token   string
	Expires time.Time
	// SignOutHint is the ID token, revoked, if the provider wants it back at the sign-out.
	SignOutHint string
}

// SignIn checks a local account's password, and begins a session.
func (a *Authority) SignIn(ctx context.Context, name, password, address string) (Session, error) {
	s, err := a.settings()
	if err != nil {
		return Session{}, err
	}
	account := s.accounts[name]
	err = a.checkPassword(ctx, account, name, password, address)
	a.engine.CountSignIn(err == nil)
	if err == nil || errors.Is(err, ErrCredentials) || errors.Is(err, ErrLocked) && a.guesses.firstRefusal(name, address) {
		// An unknown name is often a password in the wrong field.
		actor := "unknown user"
		if account != nil {
			actor = name
		}
		a.audit(ctx, store.AuditEntry{Actor: actor, Address: address, Action: "sign-in"}, err)
	}
	if err != nil {
		return Session{}, err
	}
	c := newClaims(IssuerLocal, name+":"+capabilityLogin, s.sessionSpan)
	c.Password = s.fingerprint(account)
	token, err := s.sign(c)
	return Session{Token: token, Expires: c.ExpiresAt.Time}, err
}

// SignIn is Authority.SignIn, from the caller's address.
func (id *Identity) SignIn(ctx context.Context, name, password string) (Session, error) {
	return id.authority.SignIn(ctx, name, password, id.address)
}

// checkPassword takes an account that may be nil.
func (a *Authority) checkPassword(ctx context.Context, account *Account, name, password, address string) error {
	// Taking the slot first also keeps a burst of right passwords from counting as so many wrong ones.
	select {
	case a.hashing <- struct{}{}:
		defer func() { <-a.hashing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !a.guesses.take(name, address, account != nil, time.Now()) {
		return ErrLocked
	}
	if !account.can(capabilityLogin) || len(account.passwordHash) == 0 {
		_ = bcrypt.CompareHashAndPassword(decoyHash(), []byte(password))
		return ErrCredentials
	}
	if bcrypt.CompareHashAndPassword(account.passwordHash, []byte(password)) != nil {
		return ErrCredentials
	}
	a.guesses.forgive(name, address)
	return nil
}

// OwnAccount is the name of the caller's local account, if they have one.
func (id *Identity) OwnAccount() string { return id.account }

// Accounts returns the local accounts that the caller may see, by name.
func (id *Identity) Accounts() []*Account {
	all := slices.SortedFunc(maps.Values(id.settings.accounts), func(a, b *Account) int { return cmp.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(all, func(account *Account) bool { return account.Name != id.account && !id.Can(GetAccount, account.Name) })
}

// Account returns a local account that is the caller's own, or on which they have p. No name means their own.
func (id *Identity) Account(p Permission, name string) (*Account, error) {
	name = cmp.Or(name, id.account)
	if (name == "" || name != id.account) && !id.Can(p, name) {
		return nil, ErrDenied
	}
	account := id.settings.accounts[name]
	if account == nil {
		return nil, model.Errorf(model.NotFound, "there is no local account %q; add accounts.NAME to argocd-cm", name)
	}
	return account, nil
}

// SetPassword changes an account's password, which ends its sessions and tokens. A local caller must give their own.
func (id *Identity) SetPassword(ctx context.Context, name, callersPassword, password string) (err error) {
	defer func() { id.Audit(ctx, "set-password", "", "account "+cmp.Or(name, id.account), err) }()
	account, err := id.Account(UpdateAccount, name)
	if err != nil {
		return err
	}
	if len(password) < shortestPassword || len(password) > longestPassword {
		return model.Errorf(model.Invalid, "a password must have %d to %d bytes", shortestPassword, longestPassword)
	}
	if id.account != "" {
		err := id.authority.checkPassword(ctx, id.settings.accounts[id.account], id.account, callersPassword, id.address)
		if errors.Is(err, ErrCredentials) {
			return model.Errorf(model.Invalid, "the current password of %s does not match", id.account)
		} else if err != nil {
			return err
		}
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
	if err != nil {
		return err
	}
	return id.authority.engine.UpdateAccessSecret(ctx, func(data map[string][]byte) error {
		prefix := secretPrefix(account.Name)
		data[prefix+suffixPassword] = hash
		data[prefix+suffixPasswordChanged] = []byte(time.Now().UTC().Format(time.RFC3339))
		delete(data, prefix+suffixTokens)
		return nil
	})
}

// IssueToken gives an account an API token that lasts for span, or until it is revoked if that is 0. tokenID may be empty.
func (id *Identity) IssueToken(ctx context.Context, name, tokenID string, span time.Duration) (token string, err error) {
	name, tokenID = cmp.Or(name, id.account), cmp.Or(tokenID, rand.Text())
	defer func() { id.Audit(ctx, "create-token", "", "token "+tokenID+" of account "+name, err) }()
	account, err := id.Account(UpdateAccount, name)
	if err != nil {
		return "", err
	}
	if !account.can(capabilityAPIKey) {
		return "", model.Errorf(model.Invalid, "account %s may not have tokens: it must be enabled, with apiKey in accounts.%[1]s of argocd-cm", name)
	}
	token, record, err := id.settings.mint(name+":"+capabilityAPIKey, tokenID, span)
	if err != nil {
		return "", err
	}
	if err := id.editTokens(ctx, name, func(tokens []api.RoleToken) ([]api.RoleToken, error) { return addToken(tokens, record) }); err != nil {
		return "", err
	}
	return token, nil
}

// RevokeToken ends one of an account's API tokens.
func (id *Identity) RevokeToken(ctx context.Context, name, tokenID string) (err error) {
	defer func() { id.Audit(ctx, "revoke-token", "", "token "+tokenID+" of account "+name, err) }()
	account, err := id.Account(UpdateAccount, name)
	if err != nil {
		return err
	}
	return id.editTokens(ctx, account.Name, func(tokens []api.RoleToken) ([]api.RoleToken, error) {
		named := func(t api.RoleToken) bool { return t.ID == tokenID }
		if !slices.ContainsFunc(tokens, named) {
			return nil, model.Errorf(model.NotFound, "account %s has no token %q", account.Name, tokenID)
		}
		return slices.DeleteFunc(tokens, named), nil
	})
}

func (id *Identity) editTokens(ctx context.Context, account string, edit func([]api.RoleToken) ([]api.RoleToken, error)) error {
	key := secretPrefix(account) + suffixTokens
	return id.authority.engine.UpdateAccessSecret(ctx, func(data map[string][]byte) error {
		tokens, err := parseTokens(data[key])
		if err != nil {
			return model.Errorf(model.Conflict, "argocd-secret %s is not a JSON list of tokens: fix or remove that key", key)
		}
		if tokens, err = edit(tokens); err != nil {
			return err
		}
		data[key], err = json.Marshal(tokens)
		return err
	})
}

// mint signs an API token, and returns the record that must be stored for it to work.
func (s *settings) mint(subject, tokenID string, span time.Duration) (string, api.RoleToken, error) {
	if span < 0 || len(tokenID) > 128 {
		return "", api.RoleToken{}, model.Errorf(model.Invalid, "a token needs a life that is not negative, and an id of at most 128 bytes")
	}
	c := newClaims(IssuerLocal, subject, span)
	c.ID = tokenID
	record := api.RoleToken{ID: tokenID, IssuedAt: c.IssuedAt.Unix()}
	if c.ExpiresAt != nil {
		record.ExpiresAt = c.ExpiresAt.Unix()
	}
	token, err := s.sign(c)
	return token, record, err
}

// addToken also drops the records of tokens that have expired.
func addToken(tokens []api.RoleToken, added api.RoleToken) ([]api.RoleToken, error) {
	tokens = slices.DeleteFunc(tokens, func(t api.RoleToken) bool { return t.ExpiresAt != 0 && t.ExpiresAt <= added.IssuedAt })
	if slices.ContainsFunc(tokens, func(t api.RoleToken) bool { return t.ID == added.ID }) {
		return nil, model.Errorf(model.Conflict, "there is a token with the id %q already", added.ID)
	}
	return append(tokens, added), nil
}
