// Package postgres runs the real PostgreSQL on loopback.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"headway/test/sandbox/child"
	"headway/test/sandbox/scope"
)

// nobody is the user and group that PostgreSQL runs as in place of root, which it refuses.
const nobody = 65534

// Find returns the directory of PostgreSQL's programs, which Debian keeps off the PATH.
func Find() (string, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // The pattern is valid.
	if len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	path, err := exec.LookPath("initdb")
	if err != nil {
		return "", errors.New("PostgreSQL is not installed: install Debian's postgresql, or put initdb on PATH")
	}
	return filepath.Dir(path), nil
}

// Server is one PostgreSQL, with a directory of its own.
type Server struct {
	Port string

	t             scope.T
	programs, dir string
	process       *child.Process
	databases     atomic.Int64
}

// Start runs a new one until t ends.
func Start(t scope.T) *Server {
	t.Helper()
	programs, err := Find()
	scope.Check(t, err)
	s := &Server{t: t, programs: programs}
	s.dir, err = os.MkdirTemp("", "headway-postgres-") // Another user must reach it.
	scope.Check(t, err)
	t.Cleanup(func() {
		s.Stop()
		_ = os.RemoveAll(s.dir)
	})
	if os.Getuid() == 0 {
		scope.Check(t, os.Chown(s.dir, nobody, nobody))
	}
	if out, err := s.command("initdb", "--no-sync", "--username=headway", "--auth=trust", "--encoding=UTF8", "--locale=C").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	s.Port, err = child.ReservePort()
	scope.Check(t, err)
	s.Start()
	return s
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.programs, program), append([]string{"-D", filepath.Join(s.dir, "data")}, args...)...)
	cmd.Dir, cmd.Env = s.dir, []string{"HOME=" + s.dir}
	if os.Getuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

// Start starts it again after Stop, and waits until it answers.
func (s *Server) Start() {
	s.t.Helper()
	var err error
	s.process, err = child.Start(s.command("postgres", "-h", "127.0.0.1", "-p", s.Port, "-k", "", "-F", "-c", "shared_buffers=32MB"), filepath.Join(s.dir, "log"))
	scope.Check(s.t, err)
	for end := time.Now().Add(2 * time.Minute); s.Exec("postgres", "SELECT 1") != nil; time.Sleep(50 * time.Millisecond) {
		if s.process.Ended() || time.Now().After(end) {
			s.t.Fatalf("PostgreSQL did not start:\n%s", s.process.Tail(20))
		}
	}
}

// Stop ends it as a crash would.
func (s *Server) Stop() {
	if s.process != nil {
		s.process.Signal(syscall.SIGQUIT)
		<-s.process.Done()
		s.process = nil
	}
}

// Running is false between Stop and Start.
func (s *Server) Running() bool { return s.process != nil }

// URL is that of a database.
func (s *Server) URL(database string) string {
	return "postgres://headway:not-checked@127.0.0.1:" + s.Port + "/" + database + "?sslmode=disable"
}

// Exec runs a statement in a database.
func (s *Server) Exec(database, statement string) error {
	ctx := context.WithoutCancel(s.t.Context())
	conn, err := pgx.Connect(ctx, s.URL(database))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}

// NewDatabase returns the URL of an empty one.
func (s *Server) NewDatabase(t scope.T) string {
	t.Helper()
	name := fmt.Sprint("history", s.databases.Add(1))
	scope.Check(t, s.Exec("postgres", "CREATE DATABASE "+name))
	return s.URL(name)
}
