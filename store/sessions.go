package store

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"time"
)

// ErrRevoked is Revoke's answer to every caller but the first.
var ErrRevoked = errors.New("the token is revoked")

// Revoke ends a session that would last until expires. If it cannot be stored, it still holds until a restart.
func (s *Store) Revoke(ctx context.Context, session string, expires time.Time) error {
	if !s.markRevoked(session, expires) {
		return ErrRevoked
	}
	return s.exec(ctx, `INSERT OR REPLACE INTO revoked_sessions (id, expires_at) VALUES (?, ?)`, session, expires.UnixMicro())
}

// Revoked reports whether a session was revoked. It answers from memory.
func (s *Store) Revoked(session string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, revoked := s.revoked[session]
	return revoked
}

// Revocations returns each revoked session, with the time at which it would have ended.
func (s *Store) Revocations() map[string]time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.revoked)
}

func (s *Store) markRevoked(session string, expires time.Time) (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, known := s.revoked[session]
	s.revoked[session] = expires
	return !known
}

func (s *Store) loadRevoked(ctx context.Context, db *sql.DB) error {
	return transact(ctx, db, func(ctx context.Context, tx *sql.Tx) error {
		return eachRow(ctx, tx, `SELECT id, expires_at FROM revoked_sessions`, nil, func(row *sql.Rows) (bool, error) {
			var session string
			var micros int64
			if err := row.Scan(&session, &micros); err != nil {
				return false, err
			}
			s.markRevoked(session, time.UnixMicro(micros))
			return true, nil
		})
	})
}

// loadRevokedReadOnly is for a disk so full that SQLite cannot make the files that even a reader needs.
func (s *Store) loadRevokedReadOnly(ctx context.Context, path string) {
	if db, err := connect(path, "mode=ro&immutable=1", 1); err == nil {
		_ = s.loadRevoked(ctx, db) // A new file has none, and Status reports any other fault.
		_ = db.Close()
	}
}
