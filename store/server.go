package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"headway/syncer/model"
)

const (
	serverConnections = 8
	// probeTimeout is how long a server may hang before it counts as down. Calls in flight then end, and new ones fail at once.
	probeTimeout, probeEvery = 3 * time.Second, time.Second
	upgradeTimeout           = 10 * time.Minute
)

// server is a history in PostgreSQL. It is safe for concurrent use.
type server struct {
	db      *sql.DB
	name    string
	revoked *revocations
	// prepared is for probe alone.
	prepared bool

	mu      sync.Mutex
	contact model.Contact
	// up ends when a probe fails. It is nil while the server is down.
	up   context.Context
	down context.CancelCauseFunc
	// writeFault is that of the last write, which a server may refuse although it answers.
	writeFault model.Contact
}

// openServer makes no call. Its error does not quote the URL, which may hold a password.
func openServer(databaseURL string, revoked *revocations) (*server, error) {
	config, err := pgx.ParseConfig(databaseURL)
	if err != nil || !strings.HasPrefix(databaseURL, "postgres://") && !strings.HasPrefix(databaseURL, "postgresql://") {
		return nil, errors.New("the database URL cannot be used. Write postgres://USER:PASSWORD@HOST:5432/DATABASE, " +
			"with special characters percent-encoded, and check that the files which it names can be read")
	}
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "headway")
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(serverConnections)
	db.SetMaxIdleConns(serverConnections)
	db.SetConnMaxIdleTime(time.Minute)
	name := fmt.Sprintf("PostgreSQL at %s/%s", net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))), config.Database)
	return &server{db: db, name: name, revoked: revoked, contact: model.Contact{Error: name + " has not been reached yet"}}, nil
}

func (s *server) close() error { return s.db.Close() }

func (s *server) transact(ctx context.Context, writes bool, work func(context.Context, *sql.Tx) error) error {
	s.mu.Lock()
	up, fault := s.up, s.contact.Error
	s.mu.Unlock()
	if up == nil {
		return errors.New(fault)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(up, cancel)()
	if !writes {
		return transact(ctx, s.db, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}, work)
	}
	err := transact(ctx, s.db, nil, func(ctx context.Context, tx *sql.Tx) error {
		// A replica that is frozen must not keep its rows locked for the one that takes over.
		if _, err := tx.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = '10s'`); err != nil {
			return err
		}
		return work(ctx, tx)
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.writeFault = model.Contact{}
	} else {
		s.writeFault.Fail(fmt.Errorf("%s cannot be written: %w", s.name, err), time.Now().Add(probeEvery))
	}
	return err
}

func (s *server) maintain(ctx context.Context) time.Duration {
	_ = s.probe(ctx) // status has the outcome.
	return probeEvery
}

// probe makes or upgrades the tables unless that is done, and reads the sessions that other replicas have revoked.
func (s *server) probe(ctx context.Context) error {
	err := s.reach(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case ctx.Err() != nil:
	case err == nil:
		if s.contact = (model.Contact{LastSuccess: time.Now()}); s.up == nil {
			s.up, s.down = context.WithCancelCause(context.WithoutCancel(ctx))
		}
	default:
		if s.contact.Since.IsZero() {
			slog.ErrorContext(ctx, "the history cannot be reached; operations go on", "database", s.name, "error", err)
			s.contact.Since = time.Now()
		}
		if s.contact.Fail(fmt.Errorf("%s cannot be used: %w", s.name, err), time.Now().Add(probeEvery)); s.up != nil {
			s.down(err)
			s.up = nil
		}
	}
	return err
}

func (s *server) reach(ctx context.Context) error {
	soon, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if s.prepared {
		err := transact(soon, s.db, nil, s.revoked.load)
		s.prepared = err == nil // It may come back empty.
		return err
	}
	if err := s.db.PingContext(soon); err != nil {
		return err
	}
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, uint64(upgradeTimeout/time.Second)))
	if err != nil {
		return err
	}
	long, cancel := context.WithTimeout(ctx, upgradeTimeout)
	defer cancel()
	if _, err := upgrade(long, s.db, goose.DialectPostgres, "migrations/postgresql", goose.WithSessionLocker(locker)); err != nil {
		return err
	}
	s.prepared = true
	return s.reach(ctx)
}

func (s *server) status() model.Part {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.contact.Error == "" && s.writeFault.Error != "" {
		return model.Part{Contact: s.writeFault, Detail: s.name}
	}
	return model.Part{Contact: s.contact, Detail: s.name}
}
