package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"headway/store"
	"headway/syncer/model"
)

const (
	revokedKey = "sessions"
	// shareLimit is how long a sign-out waits for the cluster, and sharePause how soon Run tries again.
	shareLimit = 10 * time.Second
	sharePause = 2 * time.Second
)

// revocations has, for each revoked session, the time at which it would have ended.
type revocations map[string]time.Time

// parseRevocations reads lines of a session and its end in Unix seconds.
func parseRevocations(text []byte) revocations {
	all := revocations{}
	for line := range strings.Lines(string(text)) {
		session, end, _ := strings.Cut(strings.TrimSpace(line), " ")
		if seconds, err := strconv.ParseInt(end, 10, 64); err == nil {
			all[session] = time.Unix(seconds, 0)
		}
	}
	return all
}

func (r revocations) text() (text []byte) {
	for _, session := range slices.Sorted(maps.Keys(r)) {
		text = fmt.Appendf(text, "%s %d\n", session, r[session].Unix())
	}
	return text
}

// without returns the sessions that have not ended and that known lacks.
// The store also keeps used-up sign-in tickets, which are no sessions and have shorter names.
func (r revocations) without(known revocations) revocations {
	rest, now := revocations{}, time.Now()
	for session, end := range r {
		if _, ok := known[session]; !ok && end.After(now) && len(session) == 2*sha256.Size {
			rest[session] = end
		}
	}
	return rest
}

// SignOut revokes the caller's session on every process, or says that it could not. An API token is no session, and stays good.
func (id *Identity) SignOut(ctx context.Context) error {
	if id.settings == nil {
		return errStarting
	}
	if id.session == "" {
		return nil
	}
	a, ctx := id.authority, context.WithoutCancel(ctx)
	stored := a.store.Revoke(ctx, id.session, id.expires)
	if errors.Is(stored, store.ErrRevoked) {
		stored = nil
	}
	err := a.share(ctx, revocations{id.session: id.expires})
	switch observing := model.CodeOf(err) == model.Refused; {
	case observing && stored == nil:
		err = nil // An observer signs with a key of its own, so no other process takes its sessions.
	case observing:
		err = model.Errorf(model.Unavailable, "the session is revoked only until a restart: %w", stored)
	case err != nil:
		err = model.Errorf(model.Unavailable, "the session is revoked on this process, but others accept it until it can be recorded in the cluster, which is tried again: %w", err)
	}
	id.Audit(ctx, "sign-out", "", "", err)
	return err
}

// share adds sessions to the list in the cluster, and drops those that have ended.
func (a *Authority) share(ctx context.Context, added revocations) error {
	ctx, cancel := context.WithTimeout(ctx, shareLimit)
	defer cancel()
	return a.engine.UpdateRevoked(ctx, func(data map[string][]byte) error {
		all := parseRevocations(data[revokedKey]).without(nil)
		maps.Copy(all, added)
		data[revokedKey] = all.text()
		return nil
	})
}

// Run copies revocations both ways between the store and the cluster until ctx ends, so that losing either one loses none.
func (a *Authority) Run(ctx context.Context) error {
	failure := ""
	for {
		if err := a.exchange(ctx); err == nil || model.CodeOf(err) == model.Refused {
			failure = ""
		} else if err.Error() != failure && ctx.Err() == nil {
			failure = err.Error()
			a.log.WarnContext(ctx, "revoked sessions cannot be recorded in the cluster, so other processes still accept them", "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(sharePause):
		}
	}
}

func (a *Authority) exchange(ctx context.Context) error {
	if a.engine.Access() == nil {
		return nil
	}
	s, err := a.settings()
	if err != nil {
		return err
	}
	for session, end := range s.revoked.without(a.store.Revocations()) {
		_ = a.store.Revoke(ctx, session, end) // It holds from memory, and the store's status has the fault.
	}
	if unshared := revocations(a.store.Revocations()).without(s.listed); len(unshared) > 0 {
		return a.share(ctx, unshared)
	}
	return nil
}
