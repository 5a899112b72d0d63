package store

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// ErrRevoked is Revoke's answer to every caller but the first.
var ErrRevoked = errors.New("the token is revoked")

// Revoke ends a session that would last until expires. If it cannot be stored, it still holds until a restart.
func (s *Store) Revoke(ctx context.Context, session string, expires time.Time) error {
	if !s.revoked.mark(session, expires) {
		return ErrRevoked
	}
	var known atomic.Bool
	err := s.keep(ctx, func(ctx context.Context, tx *sql.Tx, _ *dialect) error {
		first, err := saveRevoked(ctx, tx, session, expires)
		known.Store(!first)
		return err
	})
	if err == nil && known.Load() {
		return ErrRevoked // By another replica.
	}
	return err
}

func saveRevoked(ctx context.Context, tx *sql.Tx, session string, expires time.Time) (first bool, err error) {
	result, err := tx.ExecContext(ctx, `INSERT INTO revoked_sessions (id, expires_at) VALUES ($1, $2) ON CONFLICT DO NOTHING`, session, expires.UnixMicro())
	if err != nil {
		return false, err
	}
	added, err := result.RowsAffected()
	return added > 0, err
}

// Revoked reports whether a session was revoked. It answers from memory.
func (s *Store) Revoked(session string) bool {
	s.revoked.mu.Lock()
	defer s.revoked.mu.Unlock()
	_, revoked := s.revoked.ends[session]
	return revoked
}

// Revocations returns each revoked session, with the time at which it would have ended.
func (s *Store) Revocations() map[string]time.Time { return s.revoked.all() }

// revocations are the revoked sessions that are known. It is safe for concurrent use, and its zero value is ready.
type revocations struct {
	mu   sync.Mutex
	ends map[string]time.Time
}

func (r *revocations) all() map[string]time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.ends)
}

func (r *revocations) mark(session string, expires time.Time) (first bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ends == nil {
		r.ends = map[string]time.Time{}
	}
	_, known := r.ends[session]
	r.ends[session] = expires
	return !known
}

func (r *revocations) expire(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.ends, func(_ string, expires time.Time) bool { return expires.Before(now) })
}

// load adds those of a database.
func (r *revocations) load(ctx context.Context, tx *sql.Tx) error {
	return eachRow(ctx, tx, `SELECT id, expires_at FROM revoked_sessions`, nil, func(row *sql.Rows) (bool, error) {
		var session string
		var micros int64
		if err := row.Scan(&session, &micros); err != nil {
			return false, err
		}
		r.mark(session, time.UnixMicro(micros))
		return true, nil
	})
}
