package store

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// build makes a database from the first format's SQL text, and then runs more on it.
func build(t *testing.T, more string) (dir string) {
	t.Helper()
	text, err := os.ReadFile("testdata/format1.sql")
	check(t, err)
	dir = t.TempDir()
	db, err := connect(filepath.Join(dir, fileName), "", 1)
	check(t, err)
	_, err = db.ExecContext(t.Context(), string(text)+more)
	check(t, err)
	check(t, db.Close())
	return dir
}

func TestFirstFormatStillOpens(t *testing.T) {
	t.Parallel()
	s, ctx := openIn(t, build(t, "")), t.Context()
	op, err := s.Operation(ctx, "op-1")
	check(t, err)
	if len(op.Steps()) != 1 || op.Steps()[0].Evidence[0].Text != "no such table" {
		t.Fatalf("the steps are %+v", op.Steps())
	}

	// Written out again, the values must have every stored field: none was renamed or removed.
	again, err := encode(op)
	check(t, err)
	text, err := os.ReadFile("testdata/format1.sql")
	check(t, err)
	for i, data := range [][]byte{again.head, again.steps[0][0]} {
		var got, want any
		check(t, json.Unmarshal(data, &got))
		check(t, json.NewDecoder(strings.NewReader("{"+strings.Split(string(text), "'{")[i+1])).Decode(&want))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}

	entries, err := s.Audit(ctx, AuditFilter{})
	check(t, err)
	want := []AuditEntry{{ID: 1, Time: epoch, Actor: "ada", Address: "192.0.2.1", Action: "sync", App: "shop", Detail: "prune", Error: "permission denied"}}
	if diff := cmp.Diff(want, entries); diff != "" || !s.Revoked("session-1") {
		t.Errorf("the audit trail or the revoked session is lost\n%s", diff)
	}
	check(t, s.SaveOperation(ctx, operation("op-2", "shop", epoch.AddDate(0, 0, 1), "step")))
	if got := ids(t, s, Filter{App: "shop"}); got != "op-2 op-1" {
		t.Errorf("the history is %q", got)
	}
}

func TestNewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	dir := build(t, `INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1);`)
	for range 2 {
		if _, err := Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "a newer release") {
			t.Errorf("Open gives %v", err)
		}
	}
}

func TestDamagedFileIsSetAside(t *testing.T) {
	t.Parallel()
	dir, junk := t.TempDir(), bytes.Repeat([]byte("junk"), 2000)
	check(t, os.WriteFile(filepath.Join(dir, fileName), junk, 0o600))
	check(t, openIn(t, dir).SaveOperation(t.Context(), operation("op", "shop", epoch)))
	kept, err := filepath.Glob(filepath.Join(dir, "headway-damaged-*.db"))
	if check(t, err); len(kept) != 1 {
		t.Fatalf("kept %v", kept)
	}
	if data, _ := os.ReadFile(kept[0]); !bytes.Equal(data, junk) {
		t.Error("the damaged file was changed")
	}
}

func TestBackupOfAnOpenStoreIsRestored(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), t.Context()
	s := openIn(t, dir)
	check(t, s.SaveOperation(ctx, operation("before", "shop", epoch, "step")))
	var backup bytes.Buffer
	check(t, Backup(ctx, dir, &backup))
	check(t, s.SaveOperation(ctx, operation("after", "shop", epoch, "step")))

	newer, err := os.ReadFile(filepath.Join(build(t, `INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1);`), fileName))
	check(t, err)
	for name, bad := range map[string][]byte{"empty": nil, "text": []byte("Error from server: pod not found"), "cut": backup.Bytes()[:backup.Len()/2], "newer": newer} {
		if err := Restore(ctx, dir, bytes.NewReader(bad)); err == nil || !strings.Contains(err.Error(), "nothing was changed") {
			t.Errorf("a backup that is %s gives %v", name, err)
		}
	}
	check(t, Restore(ctx, dir, &backup))
	if got := ids(t, s, Filter{}); got != "after before" {
		t.Errorf("the open history became %q", got)
	}
	check(t, s.Close())
	if got := ids(t, openIn(t, dir), Filter{}); got != "before" {
		t.Errorf("the restored history is %q", got)
	}
	kept, _ := filepath.Glob(filepath.Join(dir, "headway-replaced-*.db"))
	if scratch, _ := filepath.Glob(filepath.Join(dir, "scratch*")); len(kept) != 1 || len(scratch) > 0 {
		t.Errorf("the folder has %v and %v, want only the replaced history", kept, scratch)
	}
}
